package table

import (
	"context"
	"iter"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
)

// An Index finds the rows of a table in a topology by a term of type T. The Index
// method of that table makes it.
type Index[K, V, T any] opaqueIndex[K, V, T]

type opaqueIndex[K, V, T any] = view.Index[K, V, T]

// Lookup yields the rows that an index files under a term, in the order of their
// keys. It is a scan of all partitions, and reads only those rows.
func (v *View[K, V]) Lookup[T any](ctx context.Context, index Index[K, V, T], term T) iter.Seq2[Row[K, V], error] {
	entries, r, err := view.Index[K, V, T](index).Between(v.typed().Source(), term, term)
	return scanIndex(ctx, v.typed(), entries, store.Prefix(r.From), err)
}

// LookupRange is [View.Lookup] for the terms from from up to, and not including,
// to, in the order of the terms.
func (v *View[K, V]) LookupRange[T any](ctx context.Context, index Index[K, V, T], from, to T) iter.Seq2[Row[K, V], error] {
	entries, r, err := view.Index[K, V, T](index).Between(v.typed().Source(), from, to)
	return scanIndex(ctx, v.typed(), entries, r, err)
}

// scanIndex yields the rows for a range of entries or, if that could not be made, err.
func scanIndex[K, V any](ctx context.Context, t *view.Typed[K, V], entries *view.Source, r store.Range, err error) iter.Seq2[Row[K, V], error] {
	return func(yield func(Row[K, V], error) bool) {
		if err != nil {
			yield(Row[K, V]{}, t.Source().Wrap(err))
			return
		}
		for raw, err := range entries.Scan(ctx, r) {
			var row Row[K, V]
			if err == nil {
				if raw, err = view.RowOf(raw); err == nil {
					row.Time = time.UnixMilli(raw.Time).UTC()
					row.Key, row.Value, err = t.DecodeRow(raw)
				}
				err = entries.Wrap(err)
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}
