package view

import (
	"context"
	"iter"

	"github.com/weir/weir/internal/store"
)

// A Change is a row, or a tombstone, that a watcher is given.
type Change struct {
	store.Row
	Initial bool // whether it was there when the watch began
}

// Watch yields the present rows in key order, and then every change, in order
// for each partition. It ends only with an error. A Change is valid until the next.
func (s *Source) Watch(ctx context.Context) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		if err := s.watch(ctx, yield); err != nil {
			yield(Change{}, s.Wrap(err))
		}
	}
}

func (s *Source) watch(ctx context.Context, yield func(Change, error) bool) error {
	w := store.NewWatcher()
	defer w.Close()
	shards, err := s.enlist(ctx, w)
	if err != nil {
		return err
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers, w)
	}()
	more, err := s.emit(ctx, shards, store.Range{}, w, func(row store.Row, _ error) bool {
		return yield(Change{Row: row, Initial: true}, nil)
	})
	if err != nil || !more {
		return err
	}
	for {
		changes, err := w.Next(ctx)
		if err != nil {
			return err
		}
		for r := range changes.All() {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			row := store.Row{Key: r.Key, Value: r.Value, Time: r.Time}
			// A change is passed on even if it has expired since: its tombstone follows.
			if visible := s.config.Visible; row.Value != nil && visible != nil && !visible(row) {
				continue
			}
			if !yield(Change{Row: row}, nil) {
				return nil
			}
		}
	}
}

// enlist waits until all partitions are served, and notes w as their watcher.
func (s *Source) enlist(ctx context.Context, w *store.Watcher) ([]*store.Shard, error) {
	for {
		st, err := s.await(ctx, 0, s.config.Partitions)
		if err != nil {
			return nil, err
		}
		s.mu.Lock()
		current := st == s.state.Load()
		if current {
			s.watchers[w] = st.shards
		}
		s.mu.Unlock()
		if current {
			return st.shards, nil
		}
	}
}
