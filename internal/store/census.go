package store

import (
	"context"
	"sync"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/status"
)

// A write does not know whether its key has a row, so rows are counted by
// reading them. That happens only on request, and for a bounded share of the time.
const (
	// restFactor is how much longer than it works the census rests.
	restFactor = 100
	// restOwed is how much rest may be put off, so that small tables are counted at once.
	restOwed = time.Second
	// A count that is slower than this has waited, which earns no rest.
	slowestStart, slowestRow = 50 * time.Millisecond, 20 * time.Microsecond
	// countPatience is how long Count waits for a large shard.
	countPatience = 200 * time.Millisecond
)

// A census counts the rows of one shard after another.
type census struct {
	mu sync.Mutex
	// paused is nil between rounds. It is closed when a round first rests, or ends.
	paused chan struct{}
	rested time.Time // when the work so far is paid for; the round's own
}

// figures are what a shard tells of itself, guarded by Shard.mu.
type figures struct {
	counted      bool
	countedAt    driver.Position
	rows, bytes  int64
	hits, misses int64
	restore      status.Restore
	restored     bool
}

// Count counts the rows of the shards in use that have changed. It returns
// early if that takes long, and the counting goes on.
func (s *Store) Count(ctx context.Context) {
	c := &s.census
	c.mu.Lock()
	if c.paused == nil {
		paused := make(chan struct{})
		c.paused = paused
		s.spawn(func() { s.countAll(sync.OnceFunc(func() { close(paused) })) })
	}
	paused := c.paused
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, countPatience)
	defer cancel()
	select {
	case <-paused:
	case <-ctx.Done():
	}
}

func (s *Store) countAll(pause func()) {
	c := &s.census
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.paused = nil
		pause()
	}()
	for _, sh := range s.list() {
		if !sh.uncounted() {
			continue
		}
		if rest := c.rested.Sub(s.clock.Now().Add(restOwed)); rest > 0 {
			pause()
			if clock.Sleep(s.ctx, s.clock, rest) != nil {
				return
			}
		}
		started := s.clock.Now()
		longest := slowestStart + slowestRow*time.Duration(sh.count())
		if c.rested.Before(started) {
			c.rested = started
		}
		c.rested = c.rested.Add(restFactor * min(s.clock.Now().Sub(started), longest))
	}
}

func (sh *Shard) uncounted() bool {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	f := &sh.figures
	stale := !f.counted || f.countedAt.Offset != sh.position.Offset
	return stale && sh.inUse.Load() && !sh.scratch && !f.restore.Active
}

func (sh *Shard) count() (rows int64) {
	at := sh.Position() // no later than the scan's, so a change meanwhile brings another count
	var bytes int64
	c := scanner{shard: sh, ctx: sh.store.ctx}
	defer c.close()
	for c.restart(); c.next(); {
		rows, bytes = rows+1, bytes+int64(len(c.row.Key)+len(c.row.Value))
		if rows%4096 == 0 && sh.store.ctx.Err() != nil {
			return rows
		}
	}
	if c.err != nil {
		return rows // the shard's user is told of that
	}
	sh.mu.Lock()
	defer sh.mu.Unlock()
	f := &sh.figures
	f.counted, f.countedAt, f.rows, f.bytes = true, at, rows, bytes
	return rows
}

// CountHits adds reads that a cache above the shard has answered.
func (sh *Shard) CountHits(n int64) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.figures.hits += n
}

// Status describes the shard.
func (sh *Shard) Status() status.Partition {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	f := &sh.figures
	return status.Partition{
		Partition: sh.name.Index, Position: max(sh.position.Offset, 0), Counted: f.counted, Rows: f.rows, Bytes: f.bytes,
		CacheHits: f.hits, CacheMisses: f.misses, Restore: f.restore,
	}
}

// Describe completes a table's status from its shards, which are in order. One
// that would be running is restoring while any of them is.
func Describe(t status.Table, shards []*Shard) status.Table {
	t.Partitions = make([]status.Partition, len(shards))
	for i, sh := range shards {
		if t.Partitions[i] = sh.Status(); t.Partitions[i].Restore.Active && t.State == status.Running {
			t.State = status.Restoring
		}
	}
	return t
}
