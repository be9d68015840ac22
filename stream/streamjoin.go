package stream

import (
	"fmt"
	"time"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/rows"
	"github.com/weir/weir/stream/internal/window"
)

// A JoinWindow says how close in time the records of two streams must be to
// match. All its durations are whole milliseconds.
type JoinWindow struct{ spec window.JoinSpec }

// Within matches records that are at most d apart, in either order.
func Within(d time.Duration) JoinWindow { return JoinWindow{window.JoinSpec{Before: d, After: d}} }

// Before sets how much earlier than a left record a right one may be.
func (w JoinWindow) Before(d time.Duration) JoinWindow {
	w.spec.Before = d
	return w
}

// After sets how much later than a left record a right one may be.
func (w JoinWindow) After(d time.Duration) JoinWindow {
	w.spec.After = d
	return w
}

// Grace waits that much more event time for a match that is out of order. The
// default is none.
func (w JoinWindow) Grace(d time.Duration) JoinWindow {
	w.spec.Grace = d
	return w
}

// IdleTimeout passes unmatched records on as [Windows.IdleTimeout] closes windows.
func (w JoinWindow) IdleTimeout(d time.Duration) JoinWindow {
	w.spec.Idle = d
	return w
}

// Join pairs each record with every record of another stream that has the same
// key and is within the window. A result has the later time of its two records.
// Each side is kept for the window's length and its grace.
func (s Stream[K, V]) Join[V2, R any](name string, right Stream[K, V2], w JoinWindow, f func(V, V2) R, opts ...Option) Stream[K, R] {
	out := joinStreams(s, right, "Join", name, w, opts, func(l Maybe[V], r Maybe[V2]) R { return f(l.Value, r.Value) })
	out.port.need(f != nil)
	return out
}

// LeftJoin is [Stream.Join], and also passes on each of this stream's records
// that has found no match, once its window and the grace have passed.
func (s Stream[K, V]) LeftJoin[V2, R any](name string, right Stream[K, V2], w JoinWindow, f func(V, Maybe[V2]) R, opts ...Option) Stream[K, R] {
	out := joinStreams(s, right, "LeftJoin", name, w, opts, func(l Maybe[V], r Maybe[V2]) R { return f(l.Value, r) })
	out.port.need(f != nil)
	return out
}

// OuterJoin is [Stream.LeftJoin] for the unmatched records of both streams.
func (s Stream[K, V]) OuterJoin[V2, R any](name string, right Stream[K, V2], w JoinWindow, f func(Maybe[V], Maybe[V2]) R, opts ...Option) Stream[K, R] {
	out := joinStreams(s, right, "OuterJoin", name, w, opts, f)
	out.port.need(f != nil)
	return out
}

func joinStreams[K, L, V, R any](left Stream[K, L], right Stream[K, V], kind, name string, w JoinWindow, opts []Option, f func(Maybe[L], Maybe[V]) R) Stream[K, R] {
	o, by := newOptions(opts), left.keying
	if by == nil {
		by = right.keying
	}
	lefts, by := keyed(left, name+"-left", by, o)
	rights, _ := keyed(right, name+"-right", by, o)
	n := lefts.b.add(kind, lefts.node, rights.node)
	out := &port[K, R]{node: n}
	open, keys := n.joinWithin(name, w.spec), keySerde[K](n, o)
	l, r := newJoinRecords[L](n, name+"-left", schema.Of(keys), o), newJoinRecords[V](n, name+"-right", schema.Of(keys), o)
	o.finish(n)

	feedJoin(lefts, out, keys, l, r, kind != "Join", func(t *engine.Task) *window.Side { return &open(t).Left },
		func(v L, other Maybe[V]) R { return f(Maybe[L]{v, true}, other) })
	feedJoin(rights, out, keys, r, l, kind == "OuterJoin", func(t *engine.Task) *window.Side { return &open(t).Right },
		func(v V, other Maybe[L]) R { return f(other, Maybe[V]{v, true}) })
	return Stream[K, R]{port: out, keying: by}
}

// joinWithin makes n a windowed join, and returns the way to a task's.
func (n node) joinWithin(name string, spec window.JoinSpec) func(*engine.Task) *window.Join {
	if n.Name = name; name == "" {
		n.mistake("the name is empty: state is found again by its name")
	}
	if err := spec.Check(); err != nil {
		n.mistake("%w", err)
	}
	if n.Ordered, n.Holds = true, n.Kind != "Join"; n.Holds {
		n.Delay = spec.Delay()
	}
	notes := newNotes(n, name)
	notes.Format.Note = spec.String()
	return func(t *engine.Task) *window.Join {
		return t.Once(&notes, func() any { return window.NewJoin(t, n.Node, spec, notes.open(t)) }).(*window.Join)
	}
}

// newJoinRecords gives a join the store of one side's records.
func newJoinRecords[V any](n node, name string, keys schema.Format, o *options) state[V] {
	records := newState(n, name, schema.Numbered(keys), valueSerde[V](n, o))
	records.Sorted = true
	return records
}

// feedJoin connects one side of a join. alone says whether its unmatched records
// are passed on.
func feedJoin[K, V, O, R any](in *port[K, V], out *port[K, R], keys serde.Serde[K], own state[V], other state[O], alone bool,
	open func(*engine.Task) *window.Side, f func(V, Maybe[O]) R,
) {
	in.listen(func(t *engine.Task) emit[K, V] {
		side, mine, theirs, next, encoder := open(t), own.open(t), other.open(t), out.open(t), newEncoder(keys)
		var key K
		var value V
		side.Rows = &mine.Cache
		side.Keep = func(s rows.Slot) error {
			v, err := mine.Copy(value)
			if err == nil {
				mine.Insert(s, v, t.Time)
			}
			return err
		}
		side.Match = func(s rows.Slot) error {
			v, _, err := theirs.Get(s)
			if err != nil {
				return err
			}
			return next(key, f(value, Maybe[O]{v, true}))
		}
		if alone {
			side.Alone = func() error { return next(key, f(value, Maybe[O]{})) }
			side.Release = func(s rows.Slot, encoded []byte) error {
				v, found, err := mine.Get(s)
				if err != nil || !found {
					return err
				}
				k, err := keys.Decode(encoded)
				if err != nil {
					return fmt.Errorf("decoding the key %.100q of an unmatched record: %w", encoded, err)
				}
				return next(k, f(v, Maybe[O]{}))
			}
		}
		return func(k K, v V) error {
			encoded, err := encoder.encode(k)
			if err != nil {
				return err
			}
			key, value = k, v
			return side.Add(encoded)
		}
	})
}
