package stream

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/window"
	"github.com/weir/weir/table"
)

// Windowed is the key of one window. Its times are whole milliseconds, in UTC.
// All the windows of one Key are in the same partition.
type Windowed[K any] struct {
	Key        K
	Start, End time.Time
}

func windowOf[K any](key K, w window.Span) Windowed[K] {
	return Windowed[K]{key, time.UnixMilli(w.Start).UTC(), time.UnixMilli(w.End).UTC()}
}

// canonical returns the default serde of these keys.
func (*Windowed[K]) canonical() any { return WindowedKeys(defaultKeys[K]()) }

// WindowedKeys returns the serde of windowed keys, for a source or a sink, which
// then places its records by the inner key. The bytes sort by key and then start.
func WindowedKeys[K any](inner serde.Serde[K]) serde.Serde[Windowed[K]] {
	return windowedSerde[K, Windowed[K]]{inner, window.ByKey}
}

type windowedSerde[K any, WK Windowed[K]] struct {
	inner  serde.Serde[K]
	layout window.Layout
}

func (s windowedSerde[K, WK]) Check() error          { return schema.Check(s.inner) }
func (s windowedSerde[K, WK]) Format() schema.Format { return s.layout.Format(schema.Of(s.inner)) }

func (s windowedSerde[K, WK]) Append(dst []byte, key WK) ([]byte, error) {
	w := Windowed[K](key)
	// The inner key is encoded in dst's spare room, and the whole after it.
	with, err := s.inner.Append(dst, w.Key)
	if err != nil {
		return dst, err
	}
	all := s.layout.Append(with, with[len(dst):], window.Span{Start: w.Start.UnixMilli(), End: w.End.UnixMilli()})
	return append(all[:len(dst)], all[len(with):]...), nil
}

func (s windowedSerde[K, WK]) Decode(data []byte) (zero WK, err error) {
	inner, w, err := s.layout.Cut(data)
	if err != nil {
		return zero, err
	}
	key, err := s.inner.Decode(inner)
	return WK(windowOf(key, w)), err
}

// windowedKeying returns the keying of the windows of records with another.
func windowedKeying[K any, WK Windowed[K]](by *keying[K]) *keying[WK] {
	if by.keys == nil { // a mistake, which has been noted
		return &keying[WK]{placing: by.placing}
	}
	return &keying[WK]{windowedSerde[K, WK]{by.keys, window.ByKey}, by.byInner()}
}

// forKeys returns the placing of a serde's keys: that of their inner keys, if
// they are windowed.
func (p placing) forKeys(keys any) placing {
	if s, ok := keys.(interface{ Format() schema.Format }); ok {
		for f := s.Format(); f.Serde == schema.SerdeWindowed; f = *f.Inner {
			p = p.byInner()
		}
	}
	return p
}

func (p placing) byInner() placing {
	return placing{p.name + " of the inner key", placeInner(window.ByKey, p.place)}
}

func placeInner(l window.Layout, place placement.Func) placement.Func {
	return func(key []byte, n int) int {
		if inner, _, err := l.Cut(key); err == nil { // or else it is a bad record, wherever it is
			key = inner
		}
		return place(key, n)
	}
}

// Windows yields the committed windows of one key that start at from or later,
// and before to, in order. It fails as the reads of [App.View] do. Each window is
// as of the moment when it is read.
func (a *App) Windows[K, V any](ctx context.Context, t Table[Windowed[K], V], key K, from, to time.Time) iter.Seq2[table.Row[Windowed[K], V], error] {
	typed := (*view.Typed[Windowed[K], V])(a.View(t))
	return func(yield func(table.Row[Windowed[K], V], error) bool) {
		var row table.Row[Windowed[K], V]
		keys, ok := typed.Keys().(windowedSerde[K, Windowed[K]])
		if !ok {
			yield(row, typed.Source().Wrap(errors.New("its KeySerde is not made by WindowedKeys, so a key's windows cannot be found")))
			return
		}
		inner, err := keys.inner.Append(nil, key)
		if err != nil {
			yield(row, typed.Source().Wrap(err))
			return
		}
		for raw, err := range window.Query(ctx, typed.Source(), keys.layout, inner, ceilMillis(from), ceilMillis(to)) {
			if row = (table.Row[Windowed[K], V]{}); err == nil {
				row.Time = time.UnixMilli(raw.Time).UTC()
				row.Key, row.Value, err = typed.DecodeRow(raw)
				err = typed.Source().Wrap(err)
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}

func ceilMillis(t time.Time) int64 { return t.Add(time.Millisecond - 1).UnixMilli() }
