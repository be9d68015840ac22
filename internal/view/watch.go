package view

import (
	"bytes"
	"context"
	"iter"

	"github.com/weir/weir/internal/store"
)

// A Change is a row, or a tombstone, that a watcher is given.
type Change struct {
	store.Row
	Initial bool // whether it was there when the watch began
	Synced  bool // no row, but the mark that follows the initial ones in a feed
}

// Watching says what a feed is to carry.
type Watching struct {
	Prefix      []byte // of the keys
	ChangesOnly bool   // leaves the present rows out
}

// Watch yields the present rows in key order, and then every change, in order
// for each partition. It ends only with an error. A Change is valid until the next.
func (s *Source) Watch(ctx context.Context) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		for c, err := range s.Feed(ctx, Watching{}) {
			if !c.Synced && !yield(c, err) {
				return
			}
		}
	}
}

// Feed is Watch for some keys, with a mark between the rows and the changes.
func (s *Source) Feed(ctx context.Context, w Watching) iter.Seq2[Change, error] {
	return gather(ctx, s, s.all, func(ctx context.Context, readers []Reader) iter.Seq2[Change, error] {
		return mergeFeeds(ctx, readers, w)
	})
}

func (l local) Feed(ctx context.Context, w Watching) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		if err := l.feed(ctx, w, yield); err != nil {
			yield(Change{}, err)
		}
	}
}

func (l local) feed(ctx context.Context, want Watching, yield func(Change, error) bool) error {
	w := store.NewWatcher()
	defer w.Close()
	st, err := l.enlist(ctx, w)
	if err != nil {
		return err
	}
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.watchers, w)
	}()
	present := store.Prefix(want.Prefix)
	if want.ChangesOnly {
		present = store.Range{To: []byte{}}
	}
	more, err := l.emit(ctx, st, present, w, func(row store.Row, _ error) bool {
		return yield(Change{Row: row, Initial: true}, nil)
	})
	if err != nil || !more || !yield(Change{Synced: true}, nil) {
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
			if visible := l.config.Visible; !bytes.HasPrefix(row.Key, want.Prefix) || row.Value != nil && visible != nil && !visible(row) {
				continue
			}
			if !yield(Change{Row: row}, nil) {
				return nil
			}
		}
	}
}

// enlist waits until the partitions are served, and notes w as their watcher.
func (l local) enlist(ctx context.Context, w *store.Watcher) (*state, error) {
	for {
		st, err := l.await(ctx)
		if err != nil {
			return nil, err
		}
		watched := make([]*store.Shard, len(st.shards))
		for _, p := range l.partitions {
			watched[p] = st.shards[p]
		}
		l.mu.Lock()
		current := st == l.state.Load()
		if current {
			l.watchers[w] = watched
		}
		l.mu.Unlock()
		if current {
			return st, nil
		}
	}
}
