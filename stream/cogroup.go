package stream

import (
	"slices"
	"strconv"

	"github.com/weir/weir/stream/internal/engine"
)

// Cogrouped is several streams, of any value types, that are to be folded into one
// row of type A for each key.
type Cogrouped[K, A any] struct {
	members []member[K, A]
}

// A member is one stream of a cogroup.
type member[K, A any] struct {
	b      *Builder
	keying *keying[K]
	// place partitions the stream as to says or, if that is nil, in any way. feed
	// then connects it to the table.
	place func(name string, to *keying[K], o *options) (_ node, _ *keying[K], feed func(Table[K, A]))
}

// Cogroup starts a cogroup with this stream. f folds its records, as in
// [Grouped.Aggregate].
func (g Grouped[K, V]) Cogroup[A any](f func(A, V) (A, bool)) Cogrouped[K, A] {
	return Cogrouped[K, A]{}.With(g, f)
}

// With adds a stream, and the function that folds its records.
func (c Cogrouped[K, A]) With[V any](g Grouped[K, V], f func(A, V) (A, bool)) Cogrouped[K, A] {
	step := func(a A, _ bool, v V) (A, bool) { return f(a, v) }
	place := func(name string, to *keying[K], o *options) (node, *keying[K], func(Table[K, A])) {
		in, keying := keyed(g.stream, name, to, o)
		return in.node, keying, func(out Table[K, A]) {
			out.port.need(f != nil)
			in.listen(func(t *engine.Task) emit[K, V] {
				w := out.writer(t)
				return func(k K, v V) error { return fold(w, k, v, step) }
			})
		}
	}
	return Cogrouped[K, A]{append(slices.Clip(c.members), member[K, A]{g.stream.port.b, g.stream.keying, place})}
}

// Aggregate folds all the streams into one table, oldest record first. A stream
// that needs a repartition topic gets one named after the table and its own
// position, so add new streams last.
func (c Cogrouped[K, A]) Aggregate(name string, opts ...Option) Table[K, A] {
	var to *keying[K]
	for _, m := range slices.Backward(c.members) {
		if m.keying != nil {
			to = m.keying
		}
	}
	o, parents, feeds := newOptions(opts), make([]node, len(c.members)), make([]func(Table[K, A]), len(c.members))
	for i, m := range c.members {
		var got *keying[K]
		if parents[i], got, feeds[i] = m.place(name+"-"+strconv.Itoa(i+1), to, o); to == nil {
			to = got
		}
	}
	out := retained(newTable[K, A](c.members[0].b.add("Cogroup", parents...), name, to, o), o, false)
	out.port.Ordered = true
	o.finish(out.port.node)
	for _, feed := range feeds {
		feed(out)
	}
	return out
}
