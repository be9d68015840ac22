package stream

import (
	"time"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
)

// A Table is the latest value of each key. The steps after it see every update
// and every delete, and [App.View] queries it.
type Table[K, V any] struct {
	port   *port[K, update[V]]
	keying *keying[K]
	name   string // of the nearest stored table

	// wantOld makes the table's updates carry their old values.
	wantOld func()
	// lookup returns a task's way to read rows.
	lookup func(*engine.Task) func(K) (row[V], error)
	past   *past[K, V] // nil unless it is versioned

	final  func() Table[K, V]    // nil unless its rows are windows that close
	stored *stored[K, V]         // nil if its rows are computed from another's
	timeOf *func(K, V) time.Time // set on a source alone
}

// A row is the result of a lookup.
type row[V any] struct {
	value V
	time  int64
	ok    bool
}

// stored is the state of a table that keeps its rows.
type stored[K, V any] struct {
	state[V]
	keys      serde.Serde[K]
	sendOld   bool
	retention *retention // nil if it keeps each row until it is replaced or deleted
}

// newTable makes n a table that keeps its rows, with the serdes that the options
// give. n changes them through [Table.writer].
func newTable[K, V any](n node, name string, keying *keying[K], o *options) Table[K, V] {
	return storedTable(n, name, keying, keySerde[K](n, o), valueSerde[V](n, o))
}

func storedTable[K, V any](n node, name string, keying *keying[K], keys serde.Serde[K], values serde.Serde[V]) Table[K, V] {
	s := &stored[K, V]{state: newState(n, name, schema.Of(keys), values), keys: keys}
	s.Place = keying.placeStored(keys)
	return Table[K, V]{
		port: &port[K, update[V]]{node: n}, keying: keying, name: name, stored: s,
		wantOld: func() { s.sendOld = true },
		lookup: func(t *engine.Task) func(K) (row[V], error) {
			return (&writer[K, V]{rows: s.open(t), keys: newEncoder(keys)}).get
		},
	}
}

// writer returns a task's way to change a stored table.
func (t Table[K, V]) writer(task *engine.Task) *writer[K, V] {
	w := &writer[K, V]{task: task, rows: t.stored.open(task), keys: newEncoder(t.stored.keys), sendOld: t.stored.sendOld}
	if len(t.port.listeners) > 0 {
		w.next = t.port.open(task)
	}
	if r := t.stored.retention; r != nil {
		w.keeper, w.values = r.open(task, &w.rows.Cache, w.expire), t.stored.values
	}
	return w
}

// ToStream returns the table's updates. It leaves out deletes, which
// [Table.Changes] has.
func (t Table[K, V]) ToStream() Stream[K, V] {
	out := step(t.port, "ToStream", func(_ *engine.Task, next emit[K, V]) emit[K, update[V]] {
		return func(k K, u update[V]) error {
			if !u.HasNew {
				return nil
			}
			return next(k, u.New)
		}
	})
	return Stream[K, V]{port: out, keying: t.keying}
}

// Changes returns the table's updates and deletes. C is always inferred.
func (t Table[K, V]) Changes[C Change[V]]() Stream[K, C] {
	out := step(t.port, "Changes", func(_ *engine.Task, next emit[K, C]) emit[K, update[V]] {
		return func(k K, u update[V]) error {
			if u.Expired {
				return nil
			}
			return next(k, C(Change[V]{u.New, !u.HasNew}))
		}
	})
	return Stream[K, C]{port: out, keying: t.keying}
}

// Filter keeps the rows for which keep returns true. A row that stops passing is
// deleted. The result keeps no rows of its own: see [Table.Materialize].
func (t Table[K, V]) Filter(keep func(K, V) bool) Table[K, V] {
	t.wantOld()
	out := derive(t, "Filter", func(k K, v V) (V, bool) { return v, keep(k, v) })
	out.port.need(keep != nil)
	return out
}

// MapValues replaces each row's value, and passes deletes on. The result keeps
// no rows of its own, so f runs again for old values and lookups: see
// [Table.Materialize].
func (t Table[K, V]) MapValues[V2 any](f func(K, V) V2) Table[K, V2] {
	out := derive(t, "MapValues", func(k K, v V) (V2, bool) { return f(k, v), true })
	out.port.need(f != nil)
	return out
}

// derive returns a table whose rows f computes from another's, or leaves out.
func derive[K, V, V2 any](t Table[K, V], kind string, f func(K, V) (V2, bool)) Table[K, V2] {
	apply := func(k K, v V, ok bool) (zero V2, _ bool) {
		if ok {
			if v2, ok := f(k, v); ok {
				return v2, true
			}
		}
		return zero, false
	}
	out := step(t.port, kind, func(_ *engine.Task, next emit[K, update[V2]]) emit[K, update[V]] {
		return func(k K, u update[V]) error {
			out := update[V2]{Stale: u.Stale, Expired: u.Expired}
			out.New, out.HasNew = apply(k, u.New, u.HasNew)
			out.Old, out.HasOld = apply(k, u.Old, u.HasOld)
			if kind == "Filter" && t.past == nil && !out.HasOld && !out.HasNew {
				return nil
			}
			return next(k, out)
		}
	})
	var final func() Table[K, V2]
	if t.final != nil {
		final = func() Table[K, V2] { return derive(t.final(), kind, f) }
	}
	through := func(lookup func(*engine.Task) func(K) (row[V], error)) func(*engine.Task) func(K) (row[V2], error) {
		return func(task *engine.Task) func(K) (row[V2], error) {
			get := lookup(task)
			return func(k K) (row[V2], error) {
				r, err := get(k)
				v, ok := apply(k, r.value, r.ok)
				return row[V2]{v, r.time, ok}, err
			}
		}
	}
	derived := Table[K, V2]{port: out, keying: t.keying, name: t.name, final: final, wantOld: t.wantOld, lookup: through(t.lookup)}
	if t.past != nil {
		derived.past = &past[K, V2]{t.past.history, through(t.past.lookup)}
	}
	return derived
}

// Materialize returns the same table with rows of its own, so that it has a view.
func (t Table[K, V]) Materialize(name string, opts ...Option) Table[K, V] {
	o := newOptions(opts)
	out := retained(newTable[K, V](t.port.b.add("Materialize", t.port.node), name, t.keying, o), o, true)
	o.finish(out.port.node)
	out.port.Copies()
	t.port.listen(func(task *engine.Task) emit[K, update[V]] {
		return out.writer(task).mirror
	})
	return out
}

// ToTable returns the table of each key's latest value. To delete rows too, use
// [Grouped.Aggregate].
func (s Stream[K, V]) ToTable(name string, opts ...Option) Table[K, V] {
	o := newOptions(opts)
	in, keying := keyed(s, name, nil, o)
	out := retained(newTable[K, V](in.b.add("ToTable", in.node), name, keying, o), o, true)
	out.port.Ordered = true
	o.finish(out.port.node)
	in.listen(func(task *engine.Task) emit[K, V] {
		w := out.writer(task)
		return func(k K, v V) error { return w.copyIn(k, v, true) }
	})
	return out
}
