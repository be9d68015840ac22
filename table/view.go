package table

import (
	"context"
	"iter"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/serde"
)

// A View reads the committed rows of a table, a follower or a table in a
// topology. A read waits while the rows that it needs are being restored. Each
// value is decoded afresh, so the caller may change it.
//
// A scan shows all partitions, those of each instance as of one moment, in the
// order of the encoded keys. That is the keys' own order with serde.String,
// serde.Bytes and serde.Ordered. If it fails, its last pair carries the error.
type View[K, V any] opaqueView[K, V]

type opaqueView[K, V any] = view.Typed[K, V]

// A Row is a key and its value.
type Row[K, V any] struct {
	Key   K
	Value V
	Time  time.Time // of the record that wrote it, in UTC
}

// A Change is what [View.Watch] yields.
type Change[K, V any] struct {
	Key     K
	Value   V // zero if Deleted
	Time    time.Time
	Deleted bool
	Initial bool // whether the row was there when the watch began
}

func newView[K, V any](s *view.Source, keys serde.Serde[K], values serde.Serde[V]) *View[K, V] {
	return (*View[K, V])(view.NewTyped(s, keys, values))
}

func (v *View[K, V]) typed() *view.Typed[K, V] { return (*view.Typed[K, V])(v) }

// Name returns the table's name.
func (v *View[K, V]) Name() string { return v.typed().Source().Config().Name }

// Get returns a key's value, and whether it has one.
func (v *View[K, V]) Get(ctx context.Context, key K) (value V, ok bool, err error) {
	t := v.typed()
	k, err := t.EncodeKey(key)
	if err != nil {
		return value, false, t.Source().Wrap(err)
	}
	row, ok, err := t.Source().Get(ctx, k, nil)
	if !ok {
		return value, false, err
	}
	value, err = t.DecodeValue(row)
	return value, err == nil, t.Source().Wrap(err)
}

// All yields every row.
func (v *View[K, V]) All(ctx context.Context) iter.Seq2[Row[K, V], error] {
	return v.scan(ctx, store.Range{}, nil)
}

// Range yields the rows with keys from from up to, and not including, to.
func (v *View[K, V]) Range(ctx context.Context, from, to K) iter.Seq2[Row[K, V], error] {
	var r store.Range
	var err error
	if r.From, err = v.typed().EncodeKey(from); err == nil {
		r.To, err = v.typed().EncodeKey(to)
	}
	return v.scan(ctx, r, err)
}

// From yields the rows with keys from from on.
func (v *View[K, V]) From(ctx context.Context, from K) iter.Seq2[Row[K, V], error] {
	k, err := v.typed().EncodeKey(from)
	return v.scan(ctx, store.Range{From: k}, err)
}

// Prefix yields the rows whose keys, which are strings or bytes, begin with prefix.
func (v *View[K, V]) Prefix(ctx context.Context, prefix K) iter.Seq2[Row[K, V], error] {
	k, err := v.typed().EncodeKey(prefix)
	return v.scan(ctx, store.Prefix(k), err)
}

// PrefixFields yields the rows whose keys, which are structs in serde.Ordered,
// begin with the fields of prefix: a struct with the key's first few fields.
func (v *View[K, V]) PrefixFields[P any](ctx context.Context, prefix P) iter.Seq2[Row[K, V], error] {
	k, err := encodeFields(v.typed().Keys(), prefix)
	return v.scan(ctx, store.Prefix(k), err)
}

// scan yields the rows of r or, if that could not be made, err.
func (v *View[K, V]) scan(ctx context.Context, r store.Range, err error) iter.Seq2[Row[K, V], error] {
	t := v.typed()
	return func(yield func(Row[K, V], error) bool) {
		if err != nil {
			yield(Row[K, V]{}, t.Source().Wrap(err))
			return
		}
		for raw, err := range t.Source().Scan(ctx, r) {
			var row Row[K, V]
			if err == nil {
				row.Time = time.UnixMilli(raw.Time).UTC()
				row.Key, row.Value, err = t.DecodeRow(raw)
				err = t.Source().Wrap(err)
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}

// Watch yields the present rows, and then every change, with no gap between.
// The changes to one key come in order. It goes on until the loop ends, or
// until it yields an error: that of ctx, [ErrClosed], or [ErrBehind] once 16 MiB
// of changes are waiting, since a watcher never holds a writer up.
func (v *View[K, V]) Watch(ctx context.Context) iter.Seq2[Change[K, V], error] {
	t := v.typed()
	return func(yield func(Change[K, V], error) bool) {
		for raw, err := range t.Source().Watch(ctx) {
			var c Change[K, V]
			if err == nil {
				c = Change[K, V]{Time: time.UnixMilli(raw.Time).UTC(), Deleted: raw.Value == nil, Initial: raw.Initial}
				c.Key, c.Value, err = t.DecodeRow(raw.Row)
				err = t.Source().Wrap(err)
			}
			if !yield(c, err) || err != nil {
				return
			}
		}
	}
}
