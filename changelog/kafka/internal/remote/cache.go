package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weir/weir/changelog/kafka/internal/cluster"
	"github.com/weir/weir/changelog/kafka/internal/fetch"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

// A cursorCache follows the cursors' topic, from its first use on.
//
// Every task on the cluster writes there, so a reader of committed records
// would stand still whenever any process died in a commit. The cache reads all
// records instead, and holds each transaction's until its marker comes. A commit
// returns only once its marker is there, so the high watermark covers it.
type cursorCache struct {
	cluster *cluster.Cluster
	fetcher *fetch.Fetcher
	wg      sync.WaitGroup

	mu      sync.Mutex
	current *reading // nil before the first use, and after a failure
}

// A reading is one pass over the topic. It is guarded by the cache's mutex.
type reading struct {
	ledger
	offset  int64
	err     error
	changed chan struct{} // closed and replaced at each change
}

// close waits for the reading, which ends with the fetcher.
func (c *cursorCache) close() {
	c.mu.Lock() // no reading starts after this, since the cluster is closed
	c.current = nil
	c.mu.Unlock()
	c.wg.Wait()
}

// snapshot returns the value of each key, as of now or later.
func (c *cursorCache) snapshot(ctx context.Context) (values map[string][]byte, err error) {
	ends, err := c.cluster.Offsets(ctx, cluster.End, cursorPartition)
	if errors.Is(err, driver.ErrNoTopic) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = c.await(ctx, func(r *reading) bool {
		if r.offset >= ends[cursorPartition] {
			values = r.values()
		}
		return values != nil
	})
	return values, err
}

// awaitMarker waits until the transaction in which a producer wrote up to an
// offset has ended.
func (c *cursorCache) awaitMarker(ctx context.Context, producer, end int64) error {
	return c.await(ctx, func(r *reading) bool {
		open := r.open[producer]
		return r.offset > end && (len(open) == 0 || open[0].Offset >= end)
	})
}

// await waits until done, which it calls under the mutex, returns true.
func (c *cursorCache) await(ctx context.Context, done func(*reading) bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for r := c.current; ; {
		if err := context.Cause(c.cluster.Life()); err != nil {
			return err
		}
		if r == nil || errors.Is(r.err, driver.ErrMissedDeletes) {
			r = c.start()
		}
		if r.err != nil || done(r) {
			return r.err
		}
		changed := r.changed
		c.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		c.mu.Lock()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// start returns the current reading, and begins one if there is none.
func (c *cursorCache) start() *reading {
	if c.current == nil {
		r := &reading{ledger: newLedger(), changed: make(chan struct{})}
		c.current = r
		c.wg.Go(func() {
			err := c.follow(r)
			c.mu.Lock()
			defer c.mu.Unlock()
			r.err, c.current = err, nil
			close(r.changed)
		})
	}
	return c.current
}

func (c *cursorCache) follow(r *reading) error {
	wake := make(chan struct{}, 1)
	reader, err := c.fetcher.OpenRaw(c.cluster.Life(), cursorPartition, wake)
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		batches, err := reader.Take()
		if err != nil {
			return err
		}
		if err := c.apply(r, batches, reader.Position().Offset); err != nil {
			return err
		}
		if len(batches) == 0 {
			<-wake
		}
	}
}

func (c *cursorCache) apply(r *reading, batches []batch.Batch, offset int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range batches {
		if err := r.add(b); err != nil {
			return fmt.Errorf("topic %q, offset %d: %w", cursorPartition.Topic, b.Base(), err)
		}
	}
	r.offset = offset
	close(r.changed)
	r.changed = make(chan struct{})
	return nil
}

// A ledger folds a partition's batches into the last committed record of each key.
type ledger struct {
	last map[string]batch.Record  // tombstones too
	open map[int64][]batch.Record // by producer: its transaction so far
}

func newLedger() ledger { return ledger{map[string]batch.Record{}, map[int64][]batch.Record{}} }

func (l ledger) add(b batch.Batch) (err error) {
	producer, outcome := b.Producer(), fetch.NoOutcome
	if b.Control() {
		outcome, err = fetch.Marker(b)
	} else if l.open[producer], err = slices.Clone(b).AppendRecords(l.open[producer]); !b.Transactional() {
		outcome = fetch.Committed
	}
	if err != nil || outcome == fetch.NoOutcome {
		return err
	}
	for _, r := range l.open[producer] {
		// Of two transactions that overlap, the later record wins, as it does in compaction.
		if last, ok := l.last[string(r.Key)]; outcome == fetch.Committed && (!ok || r.Offset > last.Offset) {
			l.last[string(r.Key)] = r
		}
	}
	delete(l.open, producer)
	return nil
}

func (l ledger) values() map[string][]byte {
	values := make(map[string][]byte, len(l.last))
	for key, r := range l.last {
		if r.Value != nil {
			values[key] = r.Value
		}
	}
	return values
}
