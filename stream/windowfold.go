package stream

import (
	"fmt"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/plan"
	"github.com/weir/weir/stream/internal/rows"
	"github.com/weir/weir/stream/internal/window"
)

// A folding is what a windowed aggregate does with values.
type folding[V, A any] struct {
	kind  string
	add   func(row A, found bool, v V) (A, bool)
	merge func(A, A) A
}

func aggregating[V, A any](f func(A, V) (A, bool), merge func(A, A) A) folding[V, A] {
	out := folding[V, A]{kind: "Aggregate", merge: merge}
	if f != nil {
		out.add = func(a A, _ bool, v V) (A, bool) { return f(a, v) }
	}
	return out
}

func counting[V any]() folding[V, int64] {
	return folding[V, int64]{"Count", func(n int64, _ bool, _ V) (int64, bool) { return n + 1, true }, func(m, n int64) int64 { return m + n }}
}

// windowed adds a windowed aggregate.
func windowed[K, V, A any, WK Windowed[K]](w WindowedStream[K, V], name string, opts []Option, f folding[V, A]) Table[WK, A] {
	o := newOptions(opts)
	in, by := keyed(w.stream, name, nil, o)
	n := in.b.add("Windowed"+f.kind, in.node)
	n.need(f.add != nil)
	// Only a count in fixed windows comes out the same in any order, and even its
	// event time is right only if several inputs are taken in theirs.
	n.Ordered = f.kind != "Count" || w.spec.Kind != window.Hopping || len(n.Sources(false)) > 1

	inner, layout := keySerde[K](n, o), w.spec.Layout()
	out := storedTable(n, name, windowedKeying[K, WK](by), windowedSerde[K, WK]{inner, layout}, valueSerde[A](n, o))
	out.stored.Place = placeInner(layout, by.placeStored(inner))
	step := newWindowStep(n, out.stored.Store, w.spec)
	o.finish(n)

	open := func(t *engine.Task) *window.Aggregate { return step.open(t, &out.stored.open(t).Cache) }
	late, final := &port[K, V]{node: n}, &port[WK, update[A]]{}
	in.listen(func(t *engine.Task) emit[K, V] {
		windows, keys, drop := open(t), newEncoder(inner), late.open(t)
		fold := &windowFolder[K, V, A, WK]{folding: f, writer: out.writer(t), inner: inner, copied: n.Copied, final: final.open(t)}
		if f.kind == "Reduce" {
			fold.own = any(fold.rows).(*rows.Of[V])
		}
		windows.Start(fold)
		return func(k K, v V) error {
			key, err := keys.encode(k)
			if err != nil {
				return err
			}
			fold.key, fold.in, fold.seeded = k, v, false
			if isLate, err := windows.Add(key); err != nil || !isLate {
				return err
			}
			return drop(k, v)
		}
	})
	rowOf := out.lookup
	out.final = func() Table[WK, A] {
		final.node = step.finalNode()
		return Table[WK, A]{port: final, keying: out.keying, name: name, wantOld: func() {}, lookup: func(t *engine.Task) func(WK) (row[A], error) {
			windows, get := open(t), rowOf(t)
			return func(k WK) (row[A], error) {
				if !windows.Closed(Windowed[K](k).End.UnixMilli()) {
					return row[A]{}, nil
				}
				return get(k)
			}
		}}
	}
	if w.late != nil {
		w.late(Stream[K, V]{port: late, keying: by})
	}
	return out
}

// A windowStep is the part of a windowed aggregate that needs no types.
type windowStep struct {
	node  node
	final node // nil until it is asked for
	spec  window.Spec
	notes state[int64]
}

func newWindowStep(n node, windows *plan.Store, spec window.Spec) *windowStep {
	if err := spec.Check(); err != nil {
		n.mistake("%w", err)
	}
	windows.Sorted, windows.Format.Note = true, spec.String()
	return &windowStep{node: n, spec: spec, notes: newNotes(n, windows.Name)}
}

// newNotes gives a step the store in which package window keeps its timers.
func newNotes(n node, name string) state[int64] {
	notes := newState(n, name+"-timers", schema.Of(serde.Ordered[window.NoteKey]()), serde.Int64())
	n.Timed, notes.Sorted = true, true
	return notes
}

func (s *windowStep) finalNode() node {
	if s.final.Node == nil {
		s.final = s.node.b.add("Final", s.node)
		s.final.Timed, s.final.Holds, s.final.Delay = true, true, s.spec.Delay()
	}
	return s.final
}

// open returns a task's windows. With a Final they run on its clock, which shows
// the same time, so that they have emitted before time moves on after it.
func (s *windowStep) open(t *engine.Task, windows *rows.Cache) *window.Aggregate {
	return t.Once(s, func() any {
		n := s.node
		if s.final.Node != nil {
			n = s.final
		}
		return window.NewAggregate(t, n.Node, s.spec, n == s.final, windows, s.notes.open(t))
	}).(*window.Aggregate)
}

// A windowFolder is a task's [window.Folder].
type windowFolder[K, V, A any, WK Windowed[K]] struct {
	folding[V, A]
	*writer[WK, A]
	inner  serde.Serde[K]
	final  emit[WK, update[A]]
	copied bool        // whether a later step wants to know of expiry
	own    *rows.Of[V] // copies a value that may become a row

	key    K // of the record at hand
	in     V
	seed   A
	seeded bool
}

func (f *windowFolder[K, V, A, WK]) Fold(s rows.Slot, w window.Span, time int64) (kept bool, err error) {
	row, found, err := f.rows.Lend(s)
	u, in := update[A]{HasOld: found && f.sendOld}, f.in
	if err == nil && u.HasOld {
		u.Old, err = f.rows.Copy(row)
	}
	if err == nil && f.own != nil {
		in, err = f.own.Copy(in)
	}
	if err != nil {
		return false, err
	}
	if f.seeded {
		row, found, f.seeded = f.seed, true, false
	}
	if row, u.HasNew = f.add(row, found, in); u.HasNew {
		u.New = row
	}
	return u.HasNew, f.pass(s, w, u, time)
}

// pass stores an update of one of the record's windows, and passes it on.
func (f *windowFolder[K, V, A, WK]) pass(s rows.Slot, w window.Span, u update[A], time int64) error {
	if f.next == nil && u.HasNew {
		f.rows.Put(s, u.New, time)
		return nil
	}
	return f.apply(WK(windowOf(f.key, w)), s, u, time)
}

func (f *windowFolder[K, V, A, WK]) Recall(s rows.Slot) (err error) {
	if f.seed, f.seeded, err = f.rows.Get(s); err == nil {
		f.seed, err = f.rows.Copy(f.seed)
	}
	return err
}

func (f *windowFolder[K, V, A, WK]) Absorb(s rows.Slot, w window.Span) error {
	row, found, err := f.rows.Lend(s)
	if err != nil || !found {
		return err
	}
	if err := f.pass(s, w, update[A]{Old: row, HasOld: true}, w.End); err != nil {
		return err
	}
	if f.seeded {
		row = f.merge(f.seed, row)
	}
	f.seed, f.seeded = row, true
	return nil
}

func (f *windowFolder[K, V, A, WK]) Clone(to, from rows.Slot) error {
	err := f.Recall(from)
	if f.seeded = false; err == nil {
		f.rows.Put(to, f.seed, f.rows.Time(from))
	}
	return err
}

func (f *windowFolder[K, V, A, WK]) Announce(s rows.Slot, w window.Span, again bool) error {
	row, found, err := f.rows.Get(s)
	if err != nil || !found {
		return err
	}
	return f.pass(s, w, update[A]{Old: row, HasOld: again && f.sendOld, New: row, HasNew: true}, f.rows.Time(s))
}

func (f *windowFolder[K, V, A, WK]) Close(s rows.Slot, key []byte, w window.Span) error {
	row, found, err := f.rows.Get(s)
	if err != nil || !found {
		return err
	}
	k, err := f.inner.Decode(key)
	if err != nil {
		return fmt.Errorf("decoding the key %.100q of a window: %w", key, err)
	}
	before := f.task.Time
	f.task.Time = f.rows.Time(s)
	err = f.final(WK(windowOf(k, w)), update[A]{New: row, HasNew: true})
	f.task.Time = before
	return err
}

func (f *windowFolder[K, V, A, WK]) Expire(s rows.Slot, key []byte, w window.Span) error {
	if !f.copied {
		f.rows.Delete(s, f.task.Time)
		return nil
	}
	row, found, err := f.rows.Get(s)
	if err != nil || !found {
		return err
	}
	k, err := f.inner.Decode(key)
	if err != nil {
		return fmt.Errorf("decoding the key %.100q of a window: %w", key, err)
	}
	gone, u := WK(windowOf(k, w)), update[A]{Old: row, HasOld: true, Stale: true, Expired: true}
	if err := f.apply(gone, s, u, f.task.Time); err != nil {
		return err
	}
	return f.final(gone, u)
}
