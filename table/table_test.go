package table_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

func TestZeroIsAValueAndOnlyATombstoneDeletes(t *testing.T) {
	r := newRig(t)
	rows := r.open()
	r.must(errors.Join(rows.Put(r.ctx, "", ""), rows.Put(r.ctx, "gone", "x"), rows.Delete(r.ctx, "gone")))
	for range 2 {
		if _, ok, err := rows.Get(r.ctx, ""); !ok || err != nil {
			t.Errorf("the empty row: %v, %v", ok, err)
		}
		r.check(rows.View, map[string]string{"": ""})
		r.must(r.log.Close())
		r.log = r.openLog()
		rows = r.open()
	}
	if got, want := r.records(), []string{"=", "gone=x", "gone deleted"}; !slices.Equal(got, want) {
		t.Errorf("the changelog has %q, want %q", got, want)
	}
}

func TestScansMergePartitionsInKeyOrder(t *testing.T) {
	r := newRig(t)
	rows := r.open(table.Partitions(7))
	all := numbered(300, "v")
	r.putAll(rows, all)
	r.check(rows.View, all)
	keys := slices.Sorted(maps.Keys(all))
	for name, c := range map[string]struct{ got, want []string }{
		"Range":     {r.keys(rows.Range(r.ctx, keys[10], keys[20])), keys[10:20]},
		"backwards": {r.keys(rows.Range(r.ctx, keys[20], keys[10])), nil},
		"to empty":  {r.keys(rows.Range(r.ctx, "", "")), nil},
		"From":      {r.keys(rows.From(r.ctx, keys[290])), keys[290:]},
		"Prefix":    {r.keys(rows.Prefix(r.ctx, "key-001")), keys[100:200]},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("%s: got %q", name, c.got)
		}
	}
}

func TestKeysWithOnePrefixShareAPartition(t *testing.T) {
	for _, option := range []table.Option{table.PartitionBySeparator('-'), table.PartitionByPrefix(3)} {
		r := newRig(t)
		rows := r.open(table.Partitions(8), option)
		r.putAll(rows, numbered(50, "v"))
		r.must(rows.Put(r.ctx, "key", "v"))
		used := map[int]bool{}
		for record, err := range r.log.Read(r.ctx, "rows") {
			r.must(err)
			used[record.Partition] = true
		}
		if len(used) != 1 {
			t.Errorf("the keys are in partitions %v", used)
		}
		follower, err := table.Follow(r.ctx, r.log, "rows", serde.String(), serde.String())
		r.must(err)
		for key := range numbered(50, "") {
			if _, ok, err := follower.Get(r.ctx, key); !ok {
				t.Errorf("a follower misses %q: %v", key, err)
			}
		}
	}
}

func TestOpenRefusesWithARemedy(t *testing.T) {
	r := newRig(t)
	open := func(name string, options ...table.Option) error {
		_, err := table.Open(r.ctx, r.log, name, serde.String(), serde.String(), options...)
		return err
	}
	rows := r.open(table.Partitions(2))
	twice := open("rows")
	r.must(rows.Close())
	r.must(r.log.CreateTopic(r.ctx, "plain", changelog.TopicConfig{}))
	_, keys := table.Open(r.ctx, r.log, "rows", serde.Int64(), serde.String())
	_, values := table.Open(r.ctx, r.log, "rows", serde.String(), serde.Int64())
	_, readOnly := table.Open(r.ctx, r.openReadOnly(), "rows", serde.String(), serde.String())
	_, follow := table.Follow(r.ctx, r.log, "plain", serde.String(), serde.String())
	_, misread := table.Follow(r.ctx, r.log, "rows", serde.String(), serde.Int64())
	for want, err := range map[string]error{
		"already open":           twice,
		"keys: ":                 keys,
		`table "rows": values`:   values,
		`topic "rows": values`:   misread,
		"use Follow":             readOnly,
		"only a compacted":       follow,
		"must be compacted":      open("plain"),
		"has 2 partitions":       open("rows", table.Partitions(3)),
		"partitioned by the":     open("rows", table.PartitionByPrefix(1)),
		"cannot be both":         open("new", table.PartitionByPrefix(1), table.PartitionBySeparator('/')),
		"partitions, not 0":      open("new", table.Partitions(0)),
		"at least 1ms":           open("new", table.TTL(-1)),
		"segment.bytes":          open("new", table.TopicSettings(map[string]string{"segment.byte": "1MiB"})),
		"use TTL":                open("new", table.TopicSettings(map[string]string{"cleanup.policy": "delete"})),
		"NoCursor is for Follow": open("new", table.NoCursor()),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	r.must(open("rows"))
}

func increment(value string, _ bool) (string, bool, error) {
	n, _ := strconv.Atoi(value)
	return strconv.Itoa(n + 1), true, nil
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	r := newRig(t)
	rows := r.open(table.Partitions(3))
	var work sync.WaitGroup
	for range 8 {
		work.Go(func() {
			for i := range 60 {
				if err := rows.Update(r.ctx, strconv.Itoa(i%3), increment); err != nil {
					t.Error(err)
				}
				// A refusal must not take the writes that share its commit with it.
				if i%20 == 0 && !errors.Is(rows.Put(r.ctx, "0", strings.Repeat("x", 2<<20)), driver.ErrTooLarge) {
					t.Error("a huge row was not refused")
				}
			}
		})
	}
	work.Wait()
	r.check(rows.View, map[string]string{"0": "160", "1": "160", "2": "160"})
}

func TestAFailedBatchChangesNothing(t *testing.T) {
	r := newRig(t)
	rows := r.open()
	refusal := errors.New("no")
	var kept *table.Batch[string, string]
	err := rows.Batch(r.ctx, func(b *table.Batch[string, string]) error {
		kept = b
		r.must(b.Put("a", "1"))
		if value, _, _ := b.Get("a"); value != "1" {
			t.Errorf("the batch reads %q for its own write", value)
		}
		return refusal
	})
	if !errors.Is(err, refusal) || kept.Put("b", "2") == nil {
		t.Errorf("Batch: %v, or the batch outlived its function", err)
	}
	func() {
		defer func() { _ = recover() }()
		_ = rows.Batch(r.ctx, func(b *table.Batch[string, string]) error { panic(b.Put("c", "3")) })
	}()
	r.must(rows.Put(r.ctx, "d", "4"))
	r.check(rows.View, map[string]string{"d": "4"})
}

func TestANullIsNeitherKeyNorValue(t *testing.T) {
	r := newRig(t)
	nullable, text := serde.Nullable(serde.String()), "a"
	rows, err := table.Open(r.ctx, r.log, "rows", nullable, nullable)
	r.must(err)
	if rows.Put(r.ctx, nil, &text) == nil || rows.Put(r.ctx, &text, nil) == nil || len(r.records()) > 0 {
		t.Error("a null was written")
	}
}

func TestReadersSeeABatchWholeOrNotAtAll(t *testing.T) {
	r := newRig(t, changelog.MemoryBudget(1<<20))
	rows := r.open(table.Partitions(4))
	r.putAll(rows, numbered(40, "0"))
	ctx, cancel := context.WithCancel(r.ctx)
	var work sync.WaitGroup
	defer work.Wait()
	defer cancel()
	work.Go(func() {
		for ctx.Err() == nil {
			values := map[string]int{}
			for row, err := range rows.All(r.ctx) {
				if values[row.Value]++; err != nil {
					t.Error(err)
				}
			}
			if !slices.Equal(slices.Collect(maps.Values(values)), []int{40}) {
				t.Errorf("a scan saw %d batches", len(values))
			}
		}
	})
	for i := range 60 {
		r.putAll(rows, numbered(40, fmt.Sprintf("%0200d", i)))
	}
	r.putAll(rows, numbered(40, strings.Repeat("staged", 40_000)))
}

func TestWatchHasNoGap(t *testing.T) {
	r := newRig(t, changelog.MemoryBudget(1<<20))
	rows := r.open(table.Partitions(2))
	r.must(rows.Put(r.ctx, "n", "0"))
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() {
		for range 300 {
			if err := rows.Update(r.ctx, "n", increment); err != nil {
				t.Error(err)
			}
		}
	})
	last := -1
	for c, err := range rows.Watch(r.ctx) {
		r.must(err)
		n, _ := strconv.Atoi(c.Value)
		if c.Initial != (last < 0) || last >= 0 && n != last+1 {
			t.Fatalf("after %d came %+v", last, c)
		}
		if last = n; n == 300 {
			break
		}
	}
}

func TestASlowWatcherEndsAndHoldsNobodyUp(t *testing.T) {
	r := newRig(t)
	rows := r.open()
	r.must(rows.Put(r.ctx, "a", "1"))
	var last error
	for c, err := range rows.Watch(r.ctx) {
		for i := 0; c.Initial && i < 20; i++ {
			r.must(rows.Put(r.ctx, "a", strings.Repeat("x", 1_000_000)))
		}
		last = err
	}
	if !errors.Is(last, table.ErrBehind) {
		t.Errorf("the watch ended with %v", last)
	}
}

func TestCallsAfterClose(t *testing.T) {
	r := newRig(t)
	rows := r.open()
	r.must(rows.Put(r.ctx, "a", "1"))
	follower, err := table.Follow(r.ctx, r.log, "rows", serde.String(), serde.String())
	r.must(err)
	var watchErr error
	for _, watchErr = range rows.Watch(r.ctx) {
		r.must(r.log.Close())
	}
	_, _, getErr := rows.Get(r.ctx, "a")
	_, _, followErr := follower.Get(r.ctx, "a")
	_, openErr := table.Open(r.ctx, r.log, "rows", serde.String(), serde.String())
	for i, err := range []error{watchErr, getErr, followErr, openErr, rows.Put(r.ctx, "a", "2"), follower.CatchUp(r.ctx)} {
		if !errors.Is(err, table.ErrClosed) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	r.must(errors.Join(rows.Close(), follower.Close(), rows.Wait(r.ctx), follower.Wait(r.ctx)))
}

func TestCloseSaysWhyATableFailed(t *testing.T) {
	r := newRig(t)
	rows := r.open()
	usurper, err := (*core.Log)(r.log).Driver().Writer(r.ctx, "_weir_table_rows")
	r.must(err)
	defer usurper.Close()
	// As an opening in another process does.
	_, err = usurper.Commit(r.ctx, driver.Commit{Cursors: []driver.Cursor{
		{Name: "_weir_writer", Partition: driver.Partition{Topic: "rows"}, Position: driver.Position{Offset: driver.Oldest}, Data: []byte("other 0")},
	}})
	r.must(err)
	for i, err := range []error{rows.Put(r.ctx, "a", "1"), rows.Wait(r.ctx), rows.Close(), rows.Close(), rows.Wait(r.ctx)} {
		if !errors.Is(err, table.ErrFenced) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

func TestARestoreFinishesOnce(t *testing.T) {
	r := newRig(t)
	r.putAll(r.open(table.Partitions(3)), numbered(100, "v"))
	r.must(errors.Join(r.log.Close(), r.disk.RemoveAll("data/state")))
	r.log = r.openLog()
	bounds, err := r.log.Topic(r.ctx, "rows")
	r.must(err)
	want := table.Progress{Table: "rows", Partition: -1, Finished: true}
	for _, e := range bounds.Extents {
		want.Done += e.End
	}
	want.Total = want.Done
	var finished []table.Progress
	note := table.OnRestore(func(p table.Progress) {
		if p.Finished || len(finished) > 0 {
			finished = append(finished, p)
		}
	})
	for _, load := range []func(){func() { r.open(note) }, func() { r.follow(r.openReadOnly(), note) }} {
		finished = nil
		if load(); want.Done != 100 || !slices.Equal(finished, []table.Progress{want}) {
			t.Errorf("got %+v, want %+v", finished, want)
		}
	}
}

func TestCloseDuringARestore(t *testing.T) {
	r := newRig(t)
	rows := r.open()
	r.putAll(rows, numbered(100, "v"))
	var work sync.WaitGroup
	defer work.Wait()
	follower, err := table.Follow(r.ctx, r.log, "rows", serde.String(), serde.String(), table.OnRestore(func(table.Progress) {
		work.Go(func() { _ = r.log.Close() })
	}))
	if work.Wait(); err == nil { // the restore won the race
		_, _, err = follower.Get(r.ctx, "a")
	}
	if !errors.Is(err, table.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

// A bubble also fails if any goroutine outlives the log.
func TestUnderSynctest(t *testing.T) {
	for range 2 {
		synctest.Test(t, func(t *testing.T) {
			r := &rig{T: t, ctx: t.Context()}
			var err error
			r.log, err = changelog.OpenMemory()
			r.must(err)
			defer r.log.Close()
			rows := r.open(table.TTL(5 * time.Minute))
			r.putAll(rows, numbered(500, "v"))
			time.Sleep(4 * time.Minute)
			r.must(rows.Put(r.ctx, "late", "v"))
			r.check(rows.View, func() map[string]string { all := numbered(500, "v"); all["late"] = "v"; return all }())
			time.Sleep(3 * time.Minute)
			r.check(rows.View, map[string]string{"late": "v"})
		})
	}
}
