package store_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/vfs"
)

// noise returns text that does not compress.
func noise(r *rand.Rand, n int) string {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(r.Uint32())
	}
	return string(b)
}

// numbered returns rows from to to, with values of the given size or, below zero, tombstones.
func numbered(from, to, size int) map[string]string {
	r, rows := rand.New(rand.NewPCG(uint64(from), 1)), map[string]string{}
	for i := from; i < to; i++ {
		key := fmt.Sprintf("key-%06d", i)
		if rows[key] = deleted; size >= 0 {
			rows[key] = noise(r, size)
		}
	}
	return rows
}

func TestReadsMergeAllLayers(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
			r.open()
			key := func() string { return fmt.Sprintf("%03x\xff", random.IntN(600))[:random.IntN(5)] }
			for range 150 {
				rows := map[string]string{}
				for range 1 + random.IntN(60) {
					rows[key()] = []string{deleted, "", noise(random, 200)}[random.IntN(3)]
				}
				r.write(rows)
				switch random.IntN(20) {
				case 0:
					r.reopen()
				case 1, 2:
					r.must(r.store.Flush(r.ctx))
				}
				r.check(store.Range{From: []byte(key()), To: []byte(key()), Reverse: random.IntN(2) == 0})
				r.check(store.Prefix([]byte(key())))
				for range 20 {
					r.checkKey(key())
				}
			}
			r.check(store.Range{Reverse: true})
		})
	}
}

func TestScanIsAsOfItsStart(t *testing.T) {
	r := newRig(t)
	r.open()
	r.write(numbered(0, 100, 10))
	r.must(r.store.Flush(r.ctx))
	r.write(numbered(100, 200, 10))
	rows := 0
	for _, err := range r.shard.Scan(store.Range{}) {
		r.must(err)
		if rows++; rows == 1 {
			r.write(numbered(0, 200, -1))
			r.must(r.store.Flush(r.ctx))
		}
	}
	if rows != 200 {
		t.Errorf("the scan gave %d rows, want 200", rows)
	}
	r.check(store.Range{})
}

func TestWarmStartReplaysOnlyTheTail(t *testing.T) {
	r := newRig(t)
	r.open()
	r.write(numbered(0, 500, 10))
	if read := r.reopen(); read != 0 {
		t.Errorf("after Close, %d offsets were replayed", read)
	}
	r.write(numbered(490, 520, 5))
	crashed := r.options.FS.(*vfs.Mem).Crash(1)
	r.options.FS = crashed
	if read := r.reopen(); read != 30 {
		t.Errorf("after a power loss, %d offsets were replayed, want 30", read)
	}
	r.check(store.Range{})
	if offset, ok := r.store.Held(r.topic, 0); !ok || offset != 530 {
		t.Errorf("Held = %d, %v", offset, ok)
	}
}

func TestApplyCatchesUpWithRecordsOfOthers(t *testing.T) {
	r := newRig(t)
	r.open()
	r.commit(numbered(0, 5, 10))
	r.write(numbered(5, 10, 10))
	r.check(store.Range{})
}

func TestStateOfAnotherTopicOrLogIsDropped(t *testing.T) {
	r := newRig(t)
	r.open()
	r.write(numbered(0, 50, 10))
	if _, err := r.store.Shard(r.ctx, r.topic, 0); err == nil {
		t.Error("a shard was given out twice")
	}
	r.must(r.store.Close())
	r.must(r.driver.DeleteTopic(r.ctx, "rows"))
	var err error
	r.topic, err = r.driver.CreateTopic(r.ctx, "rows", 1, driver.Changelog, nil)
	r.must(err)
	clear(r.model)
	r.commit(numbered(100, 200, 10))
	r.open()
	r.check(store.Range{})
	r.must(r.store.Close())

	other := newRig(t)
	other.options.FS, other.topic.ID = r.options.FS, r.topic.ID
	other.store, err = store.Open(other.options)
	other.must(err)
	if _, ok := other.store.Held(other.topic, 0); ok {
		t.Error("the state of another log was kept")
	}
}

func TestDeletedTopicLeavesTheDisk(t *testing.T) {
	r := newRig(t)
	r.open()
	r.write(numbered(0, 3000, 100))
	r.must(r.store.Flush(r.ctx))
	r.must(r.driver.DeleteTopic(r.ctx, "rows"))
	r.eventually("the shard's files go", func() bool { return r.tableBytes() < 30_000 })
	if _, _, err := r.shard.Get([]byte("a"), nil); !errors.Is(err, driver.ErrNoTopic) {
		t.Errorf("Get: %v", err)
	}
}

func TestDeletedRowsLeaveTheDisk(t *testing.T) {
	r := newRig(t)
	r.options.Budget = 0
	r.open()
	r.write(numbered(0, 10_000, 100))
	r.must(r.store.Flush(r.ctx))
	r.write(numbered(0, 9_900, -1))
	r.eventually("the deleted rows go", func() bool { return r.tableBytes() < 100_000 })
	r.check(store.Range{})
}

func TestCursorIsFlushedPastTombstones(t *testing.T) {
	r := newRig(t)
	cursor := func() int64 {
		cursors, err := r.driver.Cursors(r.ctx, "_weir_store")
		r.must(err)
		if len(cursors) == 0 {
			return driver.Oldest
		}
		return cursors[0].Offset
	}
	r.open()
	r.write(numbered(0, 10, 10))
	r.must(r.store.Flush(r.ctx))
	r.write(numbered(0, 3, -1))
	if at := cursor(); at != 10 {
		t.Errorf("the cursor is at %d, and Pebble at 10", at)
	}
	r.eventually("the cursor passes the tombstones", func() bool { return cursor() == 13 })
}

func TestFilterSparesReadsAndHidesNoRow(t *testing.T) {
	r := newRig(t)
	r.open()
	r.write(numbered(0, 2000, 10))
	r.reopen() // which forgets the filter
	next := 2000
	r.eventually("a filter is built", func() bool {
		r.write(numbered(next, next+20, 10)) // flushes go on meanwhile
		r.must(r.store.Flush(r.ctx))
		next += 20
		for i := range 500 {
			r.checkKey(fmt.Sprintf("key-%06d+%d", i, next))
		}
		return r.shard.Filtered()
	})
	for key := range r.model {
		r.checkKey(key)
	}
	passed := 0
	for i := range 2000 {
		if r.shard.MayHave(fmt.Appendf(nil, "missing-%d", i)) {
			passed++
		}
	}
	if fill := float64(next) / 2000; fill < 3 && passed > 200 {
		t.Errorf("%d of 2000 missing keys pass the filter", passed)
	}
}

func TestAllowancesShareTheBudget(t *testing.T) {
	r := newRig(t)
	r.open()
	first := r.store.Allowance()
	whole := first.Limit()
	second := r.store.Allowance()
	if first.Limit() != whole/2 {
		t.Errorf("two share %d as %d each", whole, first.Limit())
	}
	second.Release()
	second.Release()
	if first.Limit() != whole {
		t.Errorf("alone again: %d, want %d", first.Limit(), whole)
	}
}

func TestUseAfterClose(t *testing.T) {
	r := newRig(t)
	r.open()
	r.write(numbered(0, 10, 10))
	r.must(r.store.Flush(r.ctx))
	var last error
	for _, last = range r.shard.Scan(store.Range{}) {
		r.must(r.store.Close())
	}
	_, _, getErr := r.shard.Get([]byte("a"), nil)
	_, shardErr := r.store.Shard(r.ctx, r.topic, 0)
	for i, err := range []error{last, getErr, shardErr, r.store.Apply(r.commit(numbered(0, 1, 1))), r.shard.Restore(r.ctx, nil)} {
		if !errors.Is(err, driver.ErrClosed) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

func TestOneProcessForEachFolder(t *testing.T) {
	r := newRig(t)
	r.open()
	r.write(numbered(0, 10, 10))
	if _, err := store.Open(r.options); !errors.Is(err, vfs.ErrLocked) || !strings.Contains(err.Error(), "state") {
		t.Errorf("a second Open: %v", err)
	}
	if read := r.reopen(); read != 0 {
		t.Errorf("the refusal cost a replay of %d offsets", read)
	}
}

// sharedLog stands in for Kafka, where a floor is the time of catching up.
type sharedLog struct{ driver.Driver }

const freshFloor = 12345

func (s sharedLog) Traits() driver.Traits {
	traits := s.Driver.Traits()
	traits.Shared = true
	return traits
}

func (s sharedLog) Bounds(ctx context.Context, topic string) ([]driver.Bounds, error) {
	bounds, err := s.Driver.Bounds(ctx, topic)
	for i := range bounds {
		bounds[i].Floor = freshFloor
	}
	return bounds, err
}

func TestAQuietWriterKeepsItsFloorFresh(t *testing.T) {
	r := newRig(t)
	r.options.Driver = sharedLog{r.driver}
	r.open()
	r.write(numbered(0, 10, 10))
	r.eventually("the floor is refreshed", func() bool { return r.shard.Position() == driver.Position{Offset: 10, Floor: freshFloor} })
}

func TestALargeFlushIsCompressedIfItCanBe(t *testing.T) {
	const count, size = 5000, 1000
	for _, repeats := range []int{1, 10} {
		r := newRig(t)
		r.options.Budget = 0
		r.open()
		rows, rng := map[string]string{}, rand.New(rand.NewPCG(1, 1))
		for i := range count {
			rows[fmt.Sprint(i)] = strings.Repeat(noise(rng, size/repeats), repeats)
		}
		r.write(rows)
		r.must(r.store.Flush(r.ctx))
		r.check(store.Range{})
		if got, most := r.tableBytes(), 2*count*size/repeats; got > most {
			t.Errorf("values of %d equal parts take %d bytes, want at most %d", repeats, got, most)
		}
	}
}
