package window

import (
	"bytes"
	"context"
	"iter"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
)

// Query yields the committed windows of a key that start in [from, to), in order.
func Query(ctx context.Context, source *view.Source, l Layout, key []byte, from, to int64) iter.Seq2[store.Row, error] {
	partition := source.Place(l.Append(nil, key, Span{}))
	if l == ByKey {
		r := store.Range{From: l.Append(nil, key, Span{from, from}), To: l.Append(nil, key, Span{to, to})}
		return source.ScanPartition(ctx, partition, r)
	}
	// A key's windows lie apart, so this leaps from each end that has rows to
	// the next.
	return func(yield func(store.Row, error) bool) {
		for end, more := from, true; more; {
			more = false
			for row, err := range source.ScanPartition(ctx, partition, store.Range{From: l.Append(nil, key, Span{End: end})}) {
				var found []byte
				var w Span
				if err == nil {
					found, w, err = l.Cut(row.Key)
				}
				if err != nil {
					yield(store.Row{}, err)
					return
				}
				order := bytes.Compare(found, key)
				if more = w.Start < to; more && order == 0 && w.Start >= from {
					more = yield(row, nil)
				}
				if end = w.End; order >= 0 {
					end++
				}
				break
			}
		}
	}
}
