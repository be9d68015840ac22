package stream

import (
	"github.com/weir/weir/stream/internal/engine"
)

// Join returns a table with a row for each key that both tables have. A change
// of either updates it. If the two are partitioned by different hashes or key
// encodings, the right one is repartitioned.
func (t Table[K, V]) Join[V2, R any](name string, right Table[K, V2], f func(V, V2) R, opts ...Option) Table[K, R] {
	out := joinTables(t, right, "Join", name, opts, func(l Maybe[V], r Maybe[V2]) (none R, _ bool) {
		if !l.OK || !r.OK {
			return none, false
		}
		return f(l.Value, r.Value), true
	})
	out.port.need(f != nil)
	return out
}

// LeftJoin is [Table.Join] with a row for each key that t has.
func (t Table[K, V]) LeftJoin[V2, R any](name string, right Table[K, V2], f func(V, Maybe[V2]) R, opts ...Option) Table[K, R] {
	out := joinTables(t, right, "LeftJoin", name, opts, func(l Maybe[V], r Maybe[V2]) (none R, _ bool) {
		if !l.OK {
			return none, false
		}
		return f(l.Value, r), true
	})
	out.port.need(f != nil)
	return out
}

// OuterJoin is [Table.Join] with a row for each key that either table has.
func (t Table[K, V]) OuterJoin[V2, R any](name string, right Table[K, V2], f func(Maybe[V], Maybe[V2]) R, opts ...Option) Table[K, R] {
	out := joinTables(t, right, "OuterJoin", name, opts, func(l Maybe[V], r Maybe[V2]) (none R, _ bool) {
		if !l.OK && !r.OK {
			return none, false
		}
		return f(l, r), true
	})
	out.port.need(f != nil)
	return out
}

// joinTables keeps the result in a store. Its old values then come from what
// was emitted, and stay right when one record changes both sides.
func joinTables[K, L, V, R any](left Table[K, L], right Table[K, V], kind, name string, opts []Option, f func(Maybe[L], Maybe[V]) (R, bool)) Table[K, R] {
	o := newOptions(opts)
	if !right.keying.same(left.keying) {
		right = moveTable(right, name+"-right", left.keying, o)
	}
	out := newTable[K, R](left.port.b.add(kind, left.port.node, right.port.node), name, left.keying, o)
	o.finish(out.port.node)
	out.port.Copies()
	joinSide(left, right, out, f)
	joinSide(right, left, out, func(r Maybe[V], l Maybe[L]) (R, bool) { return f(l, r) })
	return out
}

// joinSide updates a join's result at each change of one of its sides.
func joinSide[K, A, B, R any](side Table[K, A], other Table[K, B], out Table[K, R], f func(Maybe[A], Maybe[B]) (R, bool)) {
	side.port.listen(func(t *engine.Task) emit[K, update[A]] {
		w, get := out.writer(t), other.lookup(t)
		return func(k K, u update[A]) error {
			b, err := get(k)
			if u.Expired && !b.ok && err == nil { // it has gone from both sides
				return w.forget(k)
			}
			if u.Stale || err != nil {
				return err
			}
			r, present := f(Maybe[A]{u.New, u.HasNew}, Maybe[B]{b.value, b.ok})
			if b.ok {
				return settle(w, k, r, present, true, max(t.Time, b.time))
			}
			return settle(w, k, r, present, false, t.Time)
		}
	})
}

// settle stores a join's result for a key. If there is none and was none, a
// delete is passed on only if insist says so.
func settle[K, R any](w *writer[K, R], k K, r R, present, insist bool, time int64) error {
	slot, err := w.find(k)
	if err != nil {
		return err
	}
	u := update[R]{HasNew: present}
	if w.sendOld || !present {
		if u.Old, u.HasOld, err = w.rows.Get(slot); err != nil {
			return err
		}
	}
	if present {
		// The result may point into the rows of either side.
		if u.New, err = w.rows.Copy(r); err != nil {
			return err
		}
	} else if !u.HasOld && !insist {
		return nil
	}
	return w.apply(k, slot, u, time)
}

// moveTable returns a copy of a table that is partitioned as to says.
func moveTable[K, V any](t Table[K, V], name string, to *keying[K], o *options) Table[K, V] {
	sink := t.port.b.add("Repartition", t.port.node)
	sink.Copies()
	values := valueSerde[V](sink, o)
	in := shuffle(sink, t.port, name, to, updateSerde[V]{values: values, newOnly: true}, o.partitions(sink))
	out := storedTable(in.b.add("Materialize", in.node), name, to, keySerde[K](sink, o), values)
	in.listen(func(task *engine.Task) emit[K, update[V]] {
		return out.writer(task).mirror
	})
	return out
}
