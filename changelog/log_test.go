package changelog_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
)

// A fixture is a log in memory with one topic, "t".
type fixture struct {
	*testing.T
	ctx context.Context
	log *changelog.Log
}

func newFixture(t *testing.T, config changelog.TopicConfig, options ...changelog.Option) fixture {
	log, err := changelog.OpenMemory(append(options, changelog.ManualCompaction())...)
	f := fixture{t, t.Context(), log}
	f.ok(err)
	t.Cleanup(func() { f.ok(log.Close()) })
	f.ok(log.CreateTopic(f.ctx, "t", config))
	return f
}

func (f fixture) ok(err error) {
	f.Helper()
	f.is(err, nil)
}

func (f fixture) is(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got the error %v, want %v", err, want)
	}
}

func (f fixture) read(options ...changelog.ReadOption) (records []changelog.Record, err error) {
	for r, err := range f.log.Read(f.ctx, "t", options...) {
		if err != nil {
			return records, err
		}
		records = append(records, r)
	}
	return records, nil
}

func (f fixture) wantKeys(want string, options ...changelog.ReadOption) {
	f.Helper()
	records, err := f.read(options...)
	f.ok(err)
	var got string
	for _, r := range records {
		got += string(r.Key)
	}
	if got != want {
		f.Fatalf("read the keys %q, want %q", got, want)
	}
}

func keyed(key string) changelog.Record { return changelog.Record{Topic: "t", Key: []byte(key)} }

func TestRecordsComeBackAsTheyWent(t *testing.T) {
	f := newFixture(t, changelog.TopicConfig{})
	at := time.UnixMilli(-5).UTC()
	in := []changelog.Record{
		{Topic: "t", Time: at},
		{Topic: "t", Time: at, Key: []byte{}, Tombstone: true},
		{Topic: "t", Time: at, Key: []byte("k"), Value: []byte("v"), Headers: []changelog.Header{{"h", []byte("1")}, {"h", nil}}},
	}
	f.ok(f.log.Append(f.ctx, in...))
	got, err := f.read()
	f.ok(err)
	in[0].Value = []byte{} // no tombstone
	for i, r := range got {
		if r := (changelog.Record{Topic: r.Topic, Time: r.Time, Key: r.Key, Value: r.Value, Tombstone: r.Tombstone, Headers: r.Headers}); !reflect.DeepEqual(r, in[i]) {
			t.Errorf("%+v came back as %+v", in[i], r)
		}
	}
	if len(got) != len(in) {
		t.Errorf("read %d records", len(got))
	}
}

func TestOneBadRecordRefusesAllOfACommit(t *testing.T) {
	f := newFixture(t, changelog.TopicConfig{Policy: changelog.Compact, MaxMessageBytes: 1000})
	for want, bad := range map[string]changelog.Record{
		changelog.ErrNullKey.Error():  {Topic: "t"},
		changelog.ErrTooLarge.Error(): {Topic: "t", Key: []byte("k"), Value: make([]byte, 1000)},
		changelog.ErrNoTopic.Error():  {Topic: "missing"},
		"no partition 1":              {Topic: "t", Key: []byte("k"), Pinned: true, Partition: 1},
		"cannot have a value":         {Topic: "t", Key: []byte("k"), Value: []byte("v"), Tombstone: true},
	} {
		err := f.log.Commit(f.ctx, []changelog.Record{keyed("a"), bad}, changelog.Cursor{Name: "c", Topic: "t"})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	f.is(f.log.Commit(f.ctx, []changelog.Record{keyed("a")}, changelog.Cursor{Name: "c", Topic: "t", Offset: 9}), changelog.ErrOutOfRange)
	f.wantKeys("")
	if cursors, err := f.log.Cursors(f.ctx, "c"); len(cursors) > 0 || err != nil {
		t.Errorf("the cursors are %v, %v", cursors, err)
	}
}

func TestKeysArePlacedAsInKafka(t *testing.T) {
	f := newFixture(t, changelog.TopicConfig{Partitions: 12})
	pinned := keyed("abc")
	pinned.Pinned, pinned.Partition = true, 11
	f.ok(f.log.Append(f.ctx, keyed("foobar"), keyed("abc"), pinned))
	for partition, key := range map[int]string{6: "foobar", 3: "abc", 11: "abc", 0: ""} {
		f.wantKeys(key, changelog.Partitions(partition))
	}
}

func TestWhereAReadStartsAndEnds(t *testing.T) {
	f := newFixture(t, changelog.TopicConfig{})
	for i, key := range []string{"a", "b", "c"} {
		r := keyed(key)
		r.Time = time.Unix(int64(i), 0)
		f.ok(f.log.Append(f.ctx, r))
	}
	f.ok(f.log.Commit(f.ctx, nil, changelog.Cursor{Name: "c", Topic: "t", Offset: 1}))
	f.wantKeys("c", changelog.FromOffsets(map[int]int64{0: 2}))
	f.wantKeys("bc", changelog.FromTime(time.UnixMilli(1)))
	f.wantKeys("", changelog.FromTime(time.Unix(9, 0)))
	f.wantKeys("", changelog.FromEnd())
	f.wantKeys("bc", changelog.FromCursor("c"))
	f.ok(f.log.DeleteCursor(f.ctx, "c"))
	f.wantKeys("abc", changelog.FromCursor("c"))
	_, err := f.read(changelog.FromOffsets(map[int]int64{0: 4}))
	f.is(err, changelog.ErrOutOfRange)

	for r, err := range f.log.Read(f.ctx, "t") { // it does not chase its own appends
		f.ok(errors.Join(err, f.log.Append(f.ctx, r)))
	}
	f.wantKeys("abcabc")
}

func TestACursorKnowsWhetherItMissedADelete(t *testing.T) {
	f := newFixture(t, changelog.TopicConfig{Policy: changelog.Compact, Settings: map[string]string{"delete.retention.ms": "0"}})
	gone := keyed("b")
	gone.Tombstone = true
	f.ok(f.log.Append(f.ctx, keyed("a"), keyed("b"), gone, keyed("c")))
	before, err := f.read()
	f.ok(err)
	_, err = f.log.Compact(f.ctx, "t")
	f.ok(err)
	after, err := f.read()
	f.ok(err)

	f.ok(f.log.Commit(f.ctx, nil, before[0].Cursor("old"), after[0].Cursor("new")))
	f.wantKeys("c", changelog.FromCursor("new"))
	_, err = f.read(changelog.FromCursor("old"))
	f.is(err, changelog.ErrMissedDeletes)
}

// The bubble also fails the test if a goroutine outlives the log.
func TestAFollowerWaitsWithoutPollingUntilItIsEnded(t *testing.T) {
	errStop := errors.New("stop")
	for _, want := range []error{errStop, changelog.ErrNoTopic, changelog.ErrClosed} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, changelog.TopicConfig{Partitions: 3})
			following := f
			var cancel context.CancelCauseFunc
			following.ctx, cancel = context.WithCancelCause(f.ctx)
			defer cancel(nil)
			var records []changelog.Record
			var err error
			go func() { records, err = following.read(changelog.Follow()) }()
			for _, key := range []string{"a", "b", "c"} {
				synctest.Wait()
				f.ok(f.log.Append(f.ctx, keyed(key)))
			}
			synctest.Wait()
			switch {
			case errors.Is(want, errStop):
				cancel(errStop)
			case errors.Is(want, changelog.ErrNoTopic):
				f.ok(f.log.DeleteTopic(f.ctx, "t"))
			default:
				f.ok(f.log.Close())
			}
			synctest.Wait()
			if f.is(err, want); len(records) != 3 {
				t.Errorf("the follower got %d records", len(records))
			}
		})
	}
}

func TestConcurrentAppendsAreWholeAndInOrder(t *testing.T) {
	f := newFixture(t, changelog.TopicConfig{Partitions: 2, SegmentBytes: 4096})
	const writers, each = 8, 50
	var group sync.WaitGroup
	for w := range writers {
		group.Go(func() {
			for n := range each {
				a := changelog.Record{Topic: "t", Key: fmt.Append(nil, w), Value: fmt.Append(nil, n), Pinned: true, Partition: w % 2}
				b := a
				b.Partition = 1 - a.Partition
				err := f.log.Append(f.ctx, a, b)
				topic, topicErr := f.log.Topic(f.ctx, "t")
				if err = errors.Join(err, topicErr); err != nil || topic.Extents[0].End != topic.Extents[1].End {
					t.Errorf("the extents are %v, %v", topic.Extents, err)
					return
				}
			}
		})
	}
	group.Wait()
	records, err := f.read()
	f.ok(err)
	next := map[string]int{}
	for _, r := range records {
		source := fmt.Sprintf("%d %s", r.Partition, r.Key)
		if string(r.Value) != fmt.Sprint(next[source]) {
			t.Fatalf("got %+v after %d others of its writer", r, next[source])
		}
		next[source]++
	}
	if len(records) != 2*writers*each {
		t.Errorf("read %d records", len(records))
	}
}

func TestSettingsAreTypedAndNamed(t *testing.T) {
	want := changelog.TopicConfig{
		Partitions: 2, Policy: changelog.CompactAndDelete, SegmentBytes: 1 << 20, SegmentAge: time.Hour, MinDirtyRatio: 0.25,
		MinCompactionLag: time.Second, MaxCompactionLag: changelog.Forever, DeleteRetention: time.Minute,
		Retention: changelog.Forever, RetentionBytes: 1 << 30, MaxMessageBytes: 5000, Compression: "zstd",
	}
	f := newFixture(t, want)
	topic, err := f.log.Topic(f.ctx, "t")
	f.ok(errors.Join(err, f.log.CreateTopic(f.ctx, "copy", topic.TopicConfig)))
	if want.Settings = topic.Settings; !reflect.DeepEqual(topic.TopicConfig, want) || topic.Settings["min.compaction.lag.ms"] != "1000" {
		t.Errorf("got %+v, want %+v", topic.TopicConfig, want)
	}
	for name, wrong := range map[string]changelog.TopicConfig{
		"2 partitions":   {Partitions: 3},
		"segment.bytes":  {SegmentBytes: -1},
		"cleanup.policy": {Policy: changelog.Compact, Settings: map[string]string{"cleanup.policy": "delete"}},
		"retention.ms":   {Settings: map[string]string{"retension.ms": "1"}},
	} {
		if err := f.log.AlterTopic(f.ctx, "t", wrong); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%+v gave %v", wrong, err)
		}
	}
	f.is(f.log.CreateTopic(f.ctx, "t", want), changelog.ErrTopicExists)
}

func TestATypedReadTellsNullsAndBadRecordsApart(t *testing.T) {
	f := newFixture(t, changelog.TopicConfig{})
	nullable, err := changelog.OpenTopic(f.ctx, f.log, "t", serde.Nullable(serde.String()), serde.String())
	f.ok(err)
	f.ok(errors.Join(nullable.Put(f.ctx, nil, "7"), nullable.Put(f.ctx, new(""), ""), nullable.Put(f.ctx, new(""), "0")))
	numbers, err := changelog.OpenTopic(f.ctx, f.log, "t", serde.String(), serde.JSON[int]())
	f.ok(err)
	var got []string
	for m, err := range numbers.Read(f.ctx) {
		if err != nil && !strings.Contains(err.Error(), fmt.Sprint("offset ", m.Offset)) {
			t.Errorf("%q does not name the place", err)
		}
		got = append(got, fmt.Sprint(m.Cursor("c").Offset, m.Tombstone, err != nil))
	}
	if got := strings.Join(got, ", "); got != "1 false true, 2 false true, 3 false false" {
		t.Errorf("got %s", got)
	}
}

func TestCreateWithLeavesAnExistingTopicAlone(t *testing.T) {
	f := newFixture(t, changelog.TopicConfig{Partitions: 2})
	open := func(config changelog.TopicConfig) error {
		_, err := changelog.OpenTopic(f.ctx, f.log, "t", serde.String(), serde.String(), changelog.CreateWith(config))
		return err
	}
	f.ok(open(changelog.TopicConfig{Partitions: 2, Retention: time.Hour}))
	if topic, err := f.log.Topic(f.ctx, "t"); err != nil || topic.Retention != changelog.Forever {
		t.Errorf("the retention is %v: %v", topic.Retention, err)
	}
	for want, config := range map[string]changelog.TopicConfig{
		"2 partitions, not 3": {Partitions: 3},
		"retention.ms":        {Settings: map[string]string{"retension.ms": "1"}},
	} {
		if err := open(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one about %s", err, want)
		}
	}
}
