package kafka_test

import (
	"context"
	"fmt"
	"reflect"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/driver/drivertest"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

func memory(t *testing.T, options ...changelog.Option) *changelog.Log {
	t.Helper()
	log, err := changelog.OpenMemory(options...)
	ok(t, err)
	t.Cleanup(func() { ok(t, log.Close()) })
	return log
}

// fill makes a topic of three partitions, the last of them empty, with cursors
// named topic-0 to topic-6 that have read that many records of each of the others.
func fill(ctx context.Context, t *testing.T, log *changelog.Log, topic string) (cursors []string) {
	t.Helper()
	ok(t, log.CreateTopic(ctx, topic, changelog.TopicConfig{Partitions: 3, Settings: map[string]string{"max.message.bytes": "2MiB"}}))
	for i := range 7 {
		cursors = append(cursors, fmt.Sprint(topic, "-", i))
		for partition := range 2 {
			ok(t, log.Commit(ctx, nil, changelog.Cursor{Name: cursors[i], Topic: topic, Partition: partition, Offset: int64(i), Data: []byte{byte(i)}}))
			if i < 6 {
				r := changelog.Record{Topic: topic, Pinned: true, Partition: partition, Key: fmt.Append(nil, "key-", i), Tombstone: i == 2}
				if i > 2 {
					r.Value, r.Headers = fmt.Append(nil, partition, i), []changelog.Header{{Name: "h", Value: []byte{byte(i)}}}
				}
				ok(t, log.Append(ctx, r))
			}
		}
	}
	return cursors
}

// contents returns a topic's records by partition, since only those have an order.
func contents(ctx context.Context, t *testing.T, log *changelog.Log, topic string, options ...changelog.ReadOption) map[int][]string {
	t.Helper()
	partitions := map[int][]string{}
	for r, err := range log.Read(ctx, topic, options...) {
		ok(t, err)
		partitions[r.Partition] = append(partitions[r.Partition], fmt.Sprintf("%q %q %t %v %d", r.Key, r.Value, r.Tombstone, r.Headers, r.Time.UnixMilli()))
	}
	return partitions
}

func wantSame(ctx context.Context, t *testing.T, copied, original *changelog.Log, topic string, cursors []string) {
	t.Helper()
	for i, name := range cursors {
		got, want := contents(ctx, t, copied, topic, changelog.FromCursor(name)), contents(ctx, t, original, topic, changelog.FromCursor(name))
		if !reflect.DeepEqual(got, want) || len(got[1]) != 6-i {
			t.Fatalf("cursor %s reads %v, want %v", name, got, want)
		}
		if stored, err := copied.Cursors(ctx, name); err != nil || len(stored) != 2 || stored[0].Data[0] != byte(i) {
			t.Fatalf("cursor %s is %+v, %v", name, stored, err)
		}
	}
}

func TestCopyThereAndBack(t *testing.T) {
	t.Parallel()
	ctx, c := patient(t), kafkatest.New(t)
	original, cluster, back, topic := memory(t), open(t, c), memory(t), c.Name("events")
	cursors := fill(ctx, t, original, topic)

	copied, err := changelog.Copy(ctx, cluster, original)
	if want := []changelog.Copied{{Topic: topic, Partitions: 3, Records: 12, Cursors: 14}}; err != nil || !reflect.DeepEqual(copied, want) {
		t.Fatalf("copied %+v, %v", copied, err)
	}
	wantSame(ctx, t, cluster, original, topic, cursors)
	_, err = changelog.Copy(ctx, back, cluster, topic)
	ok(t, err)
	wantSame(ctx, t, back, original, topic, cursors)
	want, err := original.Topic(ctx, topic)
	ok(t, err)
	if got, err := back.Topic(ctx, topic); err != nil || !reflect.DeepEqual(got.TopicConfig, want.TopicConfig) {
		t.Fatalf("the settings came back as %+v, %v, want %+v", got.TopicConfig, err, want.TopicConfig)
	}
}

func TestInterruptedCopyGoesOn(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		ctx, c, faults := patient(t), kafkatest.New(t), drivertest.NewFaults(seed, drivertest.Rates{Abort: 0.15, Unknown: 0.3})
		original, cluster, topic := memory(t), open(t, c, func(o *core.Options) { o.Wrap = faults.Wrap }), c.Name("events")
		cursors := fill(ctx, t, original, topic)
		_, err := changelog.Copy(ctx, cluster, original)
		for ; driver.Interrupted(err); _, err = changelog.Copy(ctx, cluster, original) {
			if stored, err := cluster.Cursors(ctx, cursors[0]); err != nil || len(stored) > 0 && len(contents(ctx, t, cluster, topic)[1]) < 6 {
				t.Fatalf("seed %d: cursors came before records: %+v, %v", seed, stored, err)
			}
		}
		if err != nil || faults.Counts() == (drivertest.Counts{}) {
			t.Fatalf("seed %d: %v after %+v", seed, err, faults.Counts())
		}
		wantSame(ctx, t, cluster, original, topic, cursors)
	}
}

func TestCopyAgainRewindsNothing(t *testing.T) {
	t.Parallel()
	ctx, from, to := patient(t), memory(t), memory(t)
	cursors := fill(ctx, t, from, "events")
	_, err := changelog.Copy(ctx, to, from)
	ok(t, err)
	ok(t, to.Commit(ctx, nil, changelog.Cursor{Name: cursors[0], Topic: "events", Offset: 6}))
	if again, err := changelog.Copy(ctx, to, from); err != nil || again[0].Records != 0 || again[0].Cursors != 0 {
		t.Fatalf("a second copy did %+v, %v", again, err)
	}
	if got := contents(ctx, t, to, "events", changelog.FromCursor(cursors[0])); len(got[0]) != 0 {
		t.Fatalf("the cursor went back, and reads %v", got[0])
	}
	for _, partition := range []int{2, 1} { // one that was empty, and one that was not
		ok(t, from.Append(ctx, changelog.Record{Topic: "events", Pinned: true, Partition: partition}))
		_, err = changelog.Copy(ctx, to, from)
		says(t, err, fmt.Sprint("partition ", partition), "copied before", "delete the copy")
	}
}

func TestCopyRefuses(t *testing.T) {
	t.Parallel()
	ctx, from, used, narrow := patient(t), memory(t), memory(t), memory(t)
	fill(ctx, t, from, "a")
	fill(ctx, t, from, "b")
	fill(ctx, t, used, "b")
	ok(t, narrow.CreateTopic(ctx, "a", changelog.TopicConfig{Partitions: 2}))

	_, err := changelog.Copy(ctx, from, from)
	says(t, err, "itself")
	_, err = changelog.Copy(ctx, used, from, "c")
	is(t, err, changelog.ErrNoTopic)
	_, err = changelog.Copy(ctx, used, from, "_weir_catalog")
	says(t, err, "leave it out")
	_, err = changelog.Copy(ctx, narrow, from)
	says(t, err, `"a" has 2 partitions`)
	_, err = changelog.Copy(ctx, used, from)
	says(t, err, `"b" already has records`)
	_, err = used.Topic(ctx, "a")
	is(t, err, changelog.ErrNoTopic)
}

// A meddler calls a function whenever a topic is created.
type meddler struct {
	driver.Driver
	meddle func()
}

func (m meddler) CreateTopic(ctx context.Context, name string, partitions int, role driver.Role, config map[string]string) (driver.Topic, error) {
	m.meddle()
	return m.Driver.CreateTopic(ctx, name, partitions, role, config)
}

func TestCopyOfARunningAppWritesNoCursor(t *testing.T) {
	t.Parallel()
	ctx, from := patient(t), memory(t)
	cursors := fill(ctx, t, from, "events")
	to := memory(t, func(o *core.Options) {
		o.Wrap = func(d driver.Driver) driver.Driver {
			return meddler{d, func() { ok(t, from.Commit(ctx, nil, changelog.Cursor{Name: cursors[0], Topic: "events", Offset: 3})) }}
		}
	})
	_, err := changelog.Copy(ctx, to, from)
	says(t, err, cursors[0], "moved during the copy")
	if stored, err := to.Cursors(ctx, cursors[1]); len(stored) != 0 || err != nil {
		t.Fatalf("the copy has cursors %+v, %v", stored, err)
	}
}

func TestCopiesFromTwoLogsRunSideBySide(t *testing.T) {
	t.Parallel()
	ctx, c, first, second := patient(t), kafkatest.New(t), memory(t), memory(t)
	cursors := fill(ctx, t, first, c.Name("first"))
	fill(ctx, t, second, c.Name("second"))
	cluster := open(t, c, func(o *core.Options) {
		o.Wrap = func(d driver.Driver) driver.Driver {
			return meddler{d, func() {
				_, err := changelog.Copy(ctx, open(t, c), second)
				ok(t, err)
			}}
		}
	})
	_, err := changelog.Copy(ctx, cluster, first)
	ok(t, err)
	wantSame(ctx, t, cluster, first, c.Name("first"), cursors)
}

func TestCopiedTableKeepsItsRowsAndItsTombstonesLonger(t *testing.T) {
	t.Parallel()
	ctx, c := patient(t), kafkatest.New(t)
	from, to, name := memory(t), open(t, c), c.Name("profiles")
	original := openTable(t, from, name, table.Partitions(2))
	for _, key := range []string{"a", "b", "c"} {
		ok(t, original.Put(ctx, key, "of "+key))
	}
	ok(t, original.Delete(ctx, "b"))
	ok(t, original.Close())
	_, err := changelog.Copy(ctx, to, from, name)
	ok(t, err)

	if topic, err := (*core.Log)(to).Driver().Topic(ctx, name); err != nil || !topic.Compacted() || topic.Config["delete.retention.ms"] != "86400000" {
		t.Fatalf("the copy is %+v, %v", topic, err)
	}
	if _, err := table.Open(ctx, to, name, serde.String(), serde.Int64()); err == nil {
		t.Fatal("the copy opened with another value type, so its description was lost")
	}
	wantRows(t, openTable(t, to, name).View, map[string]string{"a": "of a", "c": "of c"})
}
