package stream

import "github.com/weir/weir/stream/internal/engine"

// Grouped is a stream whose records are to be aggregated by key.
type Grouped[K, V any] struct {
	stream Stream[K, V]
}

// GroupByKey groups the stream by the keys that it has.
func (s Stream[K, V]) GroupByKey() Grouped[K, V] { return Grouped[K, V]{s} }

// GroupBy groups the stream by a new key, through a repartition topic that is
// named after the aggregate.
func (s Stream[K, V]) GroupBy[K2 any](key func(K, V) K2) Grouped[K2, V] {
	keyed := s.SelectKey(key)
	keyed.port.Kind = "GroupBy"
	return Grouped[K2, V]{keyed}
}

// Aggregate folds each key's records into a row. f gets the zero A for a key
// with no row, and may change it in place. Returning false deletes the row, from
// the table, its changelog and the disk.
func (g Grouped[K, V]) Aggregate[A any](name string, f func(A, V) (A, bool), opts ...Option) Table[K, A] {
	out := aggregate(g.stream, "Aggregate", name, opts, func(a A, _ bool, v V) (A, bool) { return f(a, v) })
	out.port.Ordered = true
	out.port.need(f != nil)
	return out
}

// Reduce combines each key's values into one. A key's first value is taken as
// it is.
func (g Grouped[K, V]) Reduce(name string, f func(V, V) V, opts ...Option) Table[K, V] {
	o := newOptions(opts)
	in, keying := keyed(g.stream, name, nil, o)
	out := retained(newTable[K, V](in.b.add("Reduce", in.node), name, keying, o), o, false)
	out.port.Ordered = true
	out.port.need(f != nil)
	o.finish(out.port.node)
	reduce := func(sum V, found bool, v V) (V, bool) {
		if found {
			v = f(sum, v)
		}
		return v, true
	}
	in.listen(func(t *engine.Task) emit[K, V] {
		w := out.writer(t)
		return func(k K, v V) error {
			v, err := w.rows.Copy(v) // it may become the row
			if err != nil {
				return err
			}
			return fold(w, k, v, reduce)
		}
	})
	return out
}

// Count counts each key's records.
func (g Grouped[K, V]) Count(name string, opts ...Option) Table[K, int64] {
	return aggregate(keysOf(g.stream), "Count", name, opts, func(n int64, _ bool, _ struct{}) (int64, bool) { return n + 1, true })
}

// keysOf drops a stream's values, so that a repartition need not carry them.
func keysOf[K, V any](s Stream[K, V]) Stream[K, struct{}] {
	out := &port[K, struct{}]{node: s.port.node}
	s.port.listen(func(t *engine.Task) emit[K, V] {
		next := out.open(t)
		return func(k K, _ V) error { return next(k, struct{}{}) }
	})
	return Stream[K, struct{}]{port: out, keying: s.keying}
}

func aggregate[K, V, A any](s Stream[K, V], kind, name string, opts []Option, f func(A, bool, V) (A, bool)) Table[K, A] {
	o := newOptions(opts)
	in, keying := keyed(s, name, nil, o)
	out := retained(newTable[K, A](in.b.add(kind, in.node), name, keying, o), o, false)
	o.finish(out.port.node)
	in.listen(func(t *engine.Task) emit[K, V] {
		w := out.writer(t)
		return func(k K, v V) error { return fold(w, k, v, f) }
	})
	return out
}
