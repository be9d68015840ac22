// Package view reads a table whose partitions are shards of the local store.
//
// A [Source] works on bytes. It knows which partitions can be read here, and asks
// its [Peers] for the others. A [Typed] adds the serdes, and is what a table.View
// is inside. Both are safe for concurrent use.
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
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
)

// ErrElsewhere means that another instance has a partition that a read needs.
var ErrElsewhere = errors.New("another instance has this partition")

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
	// Terms is how the terms are encoded, if it is itself an index.
	Terms schema.Format
	// Peers, if not nil, answer for the partitions that are elsewhere.
	Peers *Peers
}

// A Source is the rows of a table. At first every partition is pending.
type Source struct {
	config Config
	all    []int  // the partitions
	remote Reader // if not nil, it has all the rows
	state  atomic.Pointer[state]

	mu       sync.Mutex                        // held to change the state
	watchers map[*store.Watcher][]*store.Shard // nil where a partition is not watched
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
	for p := range c.Partitions {
		s.all = append(s.all, p)
	}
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
			if shards[partition] != nil && shards[partition] != sh {
				w.Fail(fmt.Errorf("%w, since partition %d was restored afresh: watch again", store.ErrBehind, partition))
			}
		}
	})
}

// Pending makes reads of a partition wait.
func (s *Source) Pending(partition int) {
	s.change(func(st *state) { st.shards[partition], st.away[partition] = nil, false })
}

// Elsewhere sends reads of a partition to the peers. Without any, they fail with
// [ErrElsewhere].
func (s *Source) Elsewhere(partition int) {
	s.change(func(st *state) {
		st.shards[partition], st.away[partition] = nil, true
		for w, shards := range s.watchers {
			if shards[partition] != nil {
				w.Fail(elsewhere(partition))
			}
		}
	})
}

// Fail makes all reads fail from now on. The first error stays.
func (s *Source) Fail(err error) {
	s.change(func(st *state) {
		if st.err == nil {
			st.err = err
		}
		for w := range s.watchers {
			w.Fail(err)
		}
	})
}

// elsewhere is the error of a partition that this process does not have.
type elsewhere int

func (p elsewhere) Error() string {
	return fmt.Sprintf("partition %d: %v: ask that one, or give each a console with Advertise", int(p), ErrElsewhere)
}

func (elsewhere) Unwrap() error { return ErrElsewhere }

func (s *Source) change(edit func(*state)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.state.Load()
	st := &state{slices.Clone(old.shards), slices.Clone(old.away), old.err, make(chan struct{})}
	edit(st)
	s.state.Store(st)
	close(old.changed)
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
	if s.remote != nil {
		row, ok, err := s.remote.Get(ctx, key, buf)
		return row, ok, s.Wrap(err)
	}
	home, tries := s.Place(key), 1
	if s.config.Anywhere {
		tries = s.config.Partitions
	}
	for i := range tries {
		p := (home + i) % s.config.Partitions
		row, ok, err := local{s, s.all[p : p+1]}.Get(ctx, key, buf)
		if err != nil && s.moving(err) {
			row, ok, err = s.forward(ctx, p, key, buf)
		}
		if ok || err != nil {
			return row, ok, s.Wrap(err)
		}
	}
	return store.Row{}, false, nil
}

// Scan yields the rows of a range in key order, over all partitions. Those of one
// instance are as of one moment. A Row is valid until the next.
func (s *Source) Scan(ctx context.Context, r store.Range) iter.Seq2[store.Row, error] {
	return s.scan(ctx, s.all, r)
}

// ScanPartition is Scan within one partition.
func (s *Source) ScanPartition(ctx context.Context, partition int, r store.Range) iter.Seq2[store.Row, error] {
	return s.scan(ctx, s.all[partition:partition+1], r)
}

func (s *Source) scan(ctx context.Context, partitions []int, r store.Range) iter.Seq2[store.Row, error] {
	return gather(ctx, s, partitions, func(ctx context.Context, readers []Reader) iter.Seq2[store.Row, error] {
		return mergeScans(ctx, readers, r)
	})
}
