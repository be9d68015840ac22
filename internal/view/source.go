// Package view reads a table whose partitions are shards of the local store.
//
// A [Source] works on bytes, and knows which partitions can be read here. A
// [Typed] adds the serdes, and is what a table.View is inside. Both are safe for
// concurrent use.
package view

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/internal/store"
)

// ErrElsewhere means that another instance has a partition that a read needs.
var ErrElsewhere = errors.New("another instance has this partition: ask that one")

// Config describes a table.
type Config struct {
	Name       string
	Topic      string // its changelog; empty means Name
	Partitions int
	// Place returns a key's partition. Nil means murmur2 of the whole key.
	Place func(key []byte) int
	// Anywhere makes Get try all partitions, for a topic that others wrote.
	Anywhere bool
	Clock    clock.Clock
	// TTL, if not zero, hides each row once that long has passed since its time.
	TTL time.Duration
	// Visible, if not nil, hides the rows for which it returns false.
	Visible func(store.Row) bool
	// Indexes holds the sources of its secondary indexes, by name.
	Indexes map[string]*Source
}

// A Source is the rows of a table. At first every partition is pending.
type Source struct {
	config Config
	state  atomic.Pointer[state]

	mu       sync.Mutex // held to change the state
	watchers map[*store.Watcher][]*store.Shard
}

// A state is never changed once it is published.
type state struct {
	shards  []*store.Shard // nil where a partition cannot be read
	away    []bool
	err     error
	changed chan struct{} // closed when there is a newer state
}

// NewSource returns a source that serves no partition yet.
func NewSource(c Config) *Source {
	if c.Topic == "" {
		c.Topic = c.Name
	}
	if c.Clock == nil {
		c.Clock = clock.System{}
	}
	s := &Source{config: c, watchers: map[*store.Watcher][]*store.Shard{}}
	s.state.Store(&state{shards: make([]*store.Shard, c.Partitions), away: make([]bool, c.Partitions), changed: make(chan struct{})})
	return s
}

// Config returns the table's description. Its Place is nil for the default placement.
func (s *Source) Config() Config { return s.config }

// Place returns a key's partition.
func (s *Source) Place(key []byte) int {
	switch {
	case s.config.Partitions == 1:
		return 0
	case s.config.Place != nil:
		return s.config.Place(key)
	}
	return placement.Murmur2(key, s.config.Partitions)
}

// Serve lets reads of a partition go on, in a shard that is restored.
func (s *Source) Serve(partition int, sh *store.Shard) {
	s.change(func(st *state) {
		st.shards[partition], st.away[partition] = sh, false
		for w, shards := range s.watchers {
			if shards[partition] != sh {
				w.Fail(fmt.Errorf("%w, since partition %d was restored afresh: watch again", store.ErrBehind, partition))
			}
		}
	})
}

// Pending makes reads of a partition wait.
func (s *Source) Pending(partition int) {
	s.change(func(st *state) { st.shards[partition], st.away[partition] = nil, false })
}

// Elsewhere makes reads that need a partition fail with [ErrElsewhere].
func (s *Source) Elsewhere(partition int) {
	s.change(func(st *state) {
		st.shards[partition], st.away[partition] = nil, true
		s.endWatchers(elsewhere(partition))
	})
}

// Fail makes all reads fail from now on. The first error stays.
func (s *Source) Fail(err error) {
	s.change(func(st *state) {
		if st.err == nil {
			st.err = err
		}
		s.endWatchers(err)
	})
}

func elsewhere(partition int) error { return fmt.Errorf("partition %d: %w", partition, ErrElsewhere) }

func (s *Source) endWatchers(err error) {
	for w := range s.watchers {
		w.Fail(err)
	}
}

func (s *Source) change(edit func(*state)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.state.Load()
	st := &state{slices.Clone(old.shards), slices.Clone(old.away), old.err, make(chan struct{})}
	edit(st)
	s.state.Store(st)
	close(old.changed)
}

// await waits until the partitions in [from, to) can all be read.
func (s *Source) await(ctx context.Context, from, to int) (*state, error) {
	for ctx.Err() == nil {
		st := s.state.Load()
		if st.err != nil {
			return nil, st.err
		}
		if i := slices.Index(st.away[from:to], true); i >= 0 {
			return nil, elsewhere(from + i)
		}
		if !slices.Contains(st.shards[from:to], nil) {
			return st, nil
		}
		select {
		case <-st.changed:
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}

// Wrap names the table in an error.
func (s *Source) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("table %q: %w", s.config.Name, err)
}

// Shows reports whether a row is neither expired nor hidden.
func (s *Source) Shows(row store.Row) bool {
	c := &s.config
	return (c.TTL == 0 || row.Time > c.Clock.Now().Add(-c.TTL).UnixMilli()) && (c.Visible == nil || c.Visible(row))
}

// Get returns a key's row, with its Value appended to buf[:0].
func (s *Source) Get(ctx context.Context, key, buf []byte) (store.Row, bool, error) {
	home, tries := s.Place(key), 1
	if s.config.Anywhere {
		tries = s.config.Partitions
	}
	for i := range tries {
		p := (home + i) % s.config.Partitions
		st, err := s.await(ctx, p, p+1)
		if err != nil {
			return store.Row{}, false, s.Wrap(err)
		}
		row, ok, err := st.shards[p].GetContext(ctx, key, buf)
		if err != nil {
			return store.Row{}, false, s.Wrap(err)
		}
		if ok && s.Shows(row) {
			return row, true, nil
		}
	}
	return store.Row{}, false, nil
}

// Scan yields the rows of a range in key order, over all partitions, as of one
// moment. A Row is valid until the next.
func (s *Source) Scan(ctx context.Context, r store.Range) iter.Seq2[store.Row, error] {
	return s.scan(ctx, 0, s.config.Partitions, r)
}

// ScanPartition is Scan within one partition.
func (s *Source) ScanPartition(ctx context.Context, partition int, r store.Range) iter.Seq2[store.Row, error] {
	return s.scan(ctx, partition, partition+1, r)
}

func (s *Source) scan(ctx context.Context, from, to int, r store.Range) iter.Seq2[store.Row, error] {
	return func(yield func(store.Row, error) bool) {
		st, err := s.await(ctx, from, to)
		if err == nil {
			_, err = s.emit(ctx, st.shards[from:to], r, nil, yield)
		}
		if err != nil {
			yield(store.Row{}, s.Wrap(err))
		}
	}
}

// emit yields the visible rows of a snapshot, and reports whether more are wanted.
func (s *Source) emit(ctx context.Context, shards []*store.Shard, r store.Range, w *store.Watcher, yield func(store.Row, error) bool) (more bool, err error) {
	rows, err := store.NewSnapshot(ctx, shards, r, w)
	if err != nil {
		return false, err
	}
	defer rows.Close()
	for ctx.Err() == nil {
		if err := s.state.Load().err; err != nil {
			return false, err
		}
		row, ok := rows.Next()
		if !ok {
			return true, rows.Err()
		}
		if s.Shows(row) && !yield(row, nil) {
			return false, nil
		}
	}
	return false, context.Cause(ctx)
}
