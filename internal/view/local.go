package view

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/weir/weir/internal/store"
)

// A Reader reads a whole table, as a [Source] does, or some of its partitions.
type Reader interface {
	Get(ctx context.Context, key, buf []byte) (store.Row, bool, error)
	Scan(ctx context.Context, r store.Range) iter.Seq2[store.Row, error]
	Feed(ctx context.Context, w Watching) iter.Seq2[Change, error]
}

// Local returns a reader of some partitions for another instance, once they show
// what the log has committed. It forwards nothing.
func (s *Source) Local(ctx context.Context, partitions []int) (Reader, error) {
	partitions = slices.Compact(slices.Sorted(slices.Values(partitions)))
	for _, p := range partitions {
		if p < 0 || p >= s.config.Partitions {
			return nil, s.Wrap(fmt.Errorf("it has no partition %d", p))
		}
		if peers := s.config.Peers; peers != nil && peers.Applied != nil {
			if err := peers.Applied(ctx, p); err != nil {
				return nil, s.Wrap(err)
			}
		}
	}
	return local{s, partitions}, nil
}

// local reads partitions in this process. Its errors do not name the table.
type local struct {
	*Source
	partitions []int
}

// await waits until the partitions can all be read.
func (l local) await(ctx context.Context) (*state, error) {
	for ctx.Err() == nil {
		st, ready := l.state.Load(), true
		if st.err != nil {
			return nil, st.err
		}
		for _, p := range l.partitions {
			if st.away[p] {
				return nil, elsewhere(p)
			}
			ready = ready && st.shards[p] != nil
		}
		if ready {
			return st, nil
		}
		select {
		case <-st.changed:
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}

func (l local) Get(ctx context.Context, key, buf []byte) (store.Row, bool, error) {
	st, err := l.await(ctx)
	if err != nil {
		return store.Row{}, false, err
	}
	for _, p := range l.partitions {
		row, ok, err := st.shards[p].GetContext(ctx, key, buf)
		if err != nil {
			return store.Row{}, false, err
		}
		if ok && l.Shows(row) {
			return row, true, nil
		}
	}
	return store.Row{}, false, nil
}

func (l local) Scan(ctx context.Context, r store.Range) iter.Seq2[store.Row, error] {
	return func(yield func(store.Row, error) bool) {
		st, err := l.await(ctx)
		if err == nil {
			_, err = l.emit(ctx, st, r, nil, yield)
		}
		if err != nil {
			yield(store.Row{}, err)
		}
	}
}

// emit yields the visible rows of a snapshot, and reports whether more are wanted.
func (l local) emit(ctx context.Context, st *state, r store.Range, w *store.Watcher, yield func(store.Row, error) bool) (more bool, err error) {
	shards := make([]*store.Shard, len(l.partitions))
	for i, p := range l.partitions {
		shards[i] = st.shards[p]
	}
	rows, err := store.NewSnapshot(ctx, shards, r, w)
	if err != nil {
		return false, err
	}
	defer rows.Close()
	for ctx.Err() == nil {
		if err := l.state.Load().err; err != nil {
			return false, err
		}
		row, ok := rows.Next()
		if !ok {
			return true, rows.Err()
		}
		if l.Shows(row) && !yield(row, nil) {
			return false, nil
		}
	}
	return false, context.Cause(ctx)
}
