package store

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

// errMoved means that something else has moved the shard since its position was read.
var errMoved = errors.New("the shard has moved")

// bulkOffsets is the length of a restore for which Pebble's compaction waits.
const bulkOffsets = 5000

// A reading is one call's reading of a shard's changelog.
type reading struct {
	shard    *Shard
	forever  bool
	healer   bool // whether this is the reading that others wait for, after damage
	progress func(done, total int64)
	watch    *restoreWatch // may be nil
}

// Restore brings the shard up to its changelog's committed end, from wherever
// it is. If tombstones that it needs are gone, it reconciles. progress, which
// may be nil, is told how many offsets are done, of how many. What an
// interrupted call has done is kept.
func (sh *Shard) Restore(ctx context.Context, progress func(done, total int64)) error {
	return reading{shard: sh, progress: progress}.run(ctx)
}

// Follow restores the shard, and then keeps it up to date until ctx ends.
func (sh *Shard) Follow(ctx context.Context) error {
	return reading{shard: sh, forever: true}.run(ctx)
}

// RestoreAll restores shards side by side. progress, which may be nil, is told
// the sums over all of them, by one goroutine at a time.
func RestoreAll(ctx context.Context, shards []*Shard, progress func(done, total int64)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var mu sync.Mutex
	var sum struct{ done, total int64 }
	expected, err := expectedOffsets(ctx, shards)
	if err != nil {
		return err
	}
	for _, n := range expected {
		sum.total += n
	}
	var work sync.WaitGroup
	readers := make(token, min(max(runtime.GOMAXPROCS(0), minReaders), maxReaders))
	for i, sh := range shards {
		if readers.acquire(ctx) != nil {
			break
		}
		work.Go(func() {
			defer readers.release()
			lastDone, lastTotal := int64(0), expected[i]
			err := sh.Restore(ctx, func(done, total int64) {
				mu.Lock()
				defer mu.Unlock()
				sum.done, sum.total = sum.done+done-lastDone, sum.total+total-lastTotal
				if lastDone, lastTotal = done, total; progress != nil {
					progress(sum.done, sum.total)
				}
			})
			if err != nil {
				cancel(err)
			}
		})
	}
	work.Wait()
	return context.Cause(ctx)
}

// How many shards RestoreAll reads at a time: enough to hide a network's
// delay, and few enough for their buffers not to matter.
const minReaders, maxReaders = 4, 8

// expectedOffsets returns how many offsets each shard lacks.
func expectedOffsets(ctx context.Context, shards []*Shard) (lacks []int64, err error) {
	bounds := map[string][]driver.Bounds{}
	for _, sh := range shards {
		topic := sh.name.Topic
		if bounds[topic] == nil {
			if bounds[topic], err = sh.store.driver.Bounds(ctx, topic); err != nil {
				return nil, err
			}
		}
		if sh.name.Index >= len(bounds[topic]) {
			return nil, deleted(sh)
		}
		b := bounds[topic][sh.name.Index]
		lacks = append(lacks, max(b.End-max(b.Start, sh.Position().Offset), 0))
	}
	return lacks, nil
}

func (r reading) run(ctx context.Context) (err error) {
	sh := r.shard
	if !r.forever || !sh.restored() { // following on from a restore is not another
		r.watch = watchRestore(ctx, sh)
	}
	defer func() { r.watch.end(err) }()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(sh.store.ctx, func() { cancel(context.Cause(sh.store.ctx)) })()
	for {
		err := r.read(ctx)
		if lostPlace(err) {
			if err = r.reconcile(ctx, err); err == nil {
				continue
			}
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !errors.Is(err, errMoved):
			return fmt.Errorf("restoring topic %q, partition %d: %w", sh.name.Topic, sh.name.Index, err)
		}
	}
}

// lostPlace reports whether err means that reading on would leave wrong rows.
func lostPlace(err error) bool {
	_, outside := errors.AsType[*driver.RangeError](err)
	return outside || errors.Is(err, driver.ErrMissedDeletes)
}

func (r reading) lock(ctx context.Context) error {
	sh := r.shard
	if !r.healer {
		return sh.lock(ctx)
	}
	sh.mu.Lock()
	err := sh.err
	if err != nil {
		sh.mu.Unlock()
	}
	return err
}

// read adds records to the shard with one reader.
func (r reading) read(ctx context.Context) error {
	sh := r.shard
	if err := r.lock(ctx); err != nil {
		return err
	}
	at := sh.position
	sh.mu.Unlock()
	wake := make(chan struct{}, 1)
	reader, err := sh.store.driver.Reader(ctx, sh.name.Partition, at, driver.ReadOptions{Guarded: true, Wake: wake})
	if err != nil {
		return err
	}
	defer reader.Close()
	start, end := reader.Position().Offset, reader.End()
	if !r.forever && end-start >= bulkOffsets {
		defer sh.store.disk.Postpone()()
	}
	var records []batch.Record
	for polled := false; ; polled = true {
		if err := r.advance(ctx, at, records, reader.Position()); err != nil {
			return err
		}
		at = reader.Position()
		done, total := min(at.Offset, end)-start, end-start
		if r.watch.reach(done, total); r.progress != nil {
			r.progress(done, total)
		}
		if !r.forever && at.Offset >= end {
			return nil
		}
		if polled && len(records) == 0 {
			select {
			case <-wake:
			case <-ctx.Done():
			}
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if records, err = reader.Poll(); err != nil {
			return err
		}
		end = driver.Goal(reader, end) // compaction may have moved a live key past it
	}
}

// advance adds the records between two positions, if the shard is at the first.
func (r reading) advance(ctx context.Context, from driver.Position, records []batch.Record, to driver.Position) error {
	sh := r.shard
	if err := sh.store.makeRoom(ctx); err != nil {
		return err
	}
	if err := r.lock(ctx); err != nil {
		return err
	}
	defer sh.mu.Unlock()
	if sh.position.Offset != from.Offset {
		return errMoved
	}
	sh.put(records)
	sh.moveTo(to)
	return nil
}
