package stream

import (
	"context"
	"time"

	"github.com/weir/weir/stream/internal/engine"
)

// A Stream is an unbounded sequence of records. Its methods add steps, and one
// stream can feed any number of them.
type Stream[K, V any] struct {
	port   *port[K, V]
	keying *keying[K]            // nil once the key may have changed
	timeOf *func(K, V) time.Time // set on a source alone
}

// Filter keeps the records for which keep returns true.
func (s Stream[K, V]) Filter(keep func(K, V) bool) Stream[K, V] {
	out := step(s.port, "Filter", func(_ *engine.Task, next emit[K, V]) emit[K, V] {
		return func(k K, v V) error {
			if !keep(k, v) {
				return nil
			}
			return next(k, v)
		}
	})
	out.need(keep != nil)
	return Stream[K, V]{port: out, keying: s.keying}
}

// Map replaces each record's key and value. A step that needs keys together
// repartitions the result, which [Stream.MapValues] avoids.
func (s Stream[K, V]) Map[K2, V2 any](f func(K, V) (K2, V2)) Stream[K2, V2] {
	out := step(s.port, "Map", func(_ *engine.Task, next emit[K2, V2]) emit[K, V] {
		return func(k K, v V) error { return next(f(k, v)) }
	})
	out.need(f != nil)
	return Stream[K2, V2]{port: out}
}

// MapValues replaces each record's value.
func (s Stream[K, V]) MapValues[V2 any](f func(K, V) V2) Stream[K, V2] {
	out := step(s.port, "MapValues", func(_ *engine.Task, next emit[K, V2]) emit[K, V] {
		return func(k K, v V) error { return next(k, f(k, v)) }
	})
	out.need(f != nil)
	return Stream[K, V2]{port: out, keying: s.keying}
}

// SelectKey replaces each record's key.
func (s Stream[K, V]) SelectKey[K2 any](f func(K, V) K2) Stream[K2, V] {
	out := step(s.port, "SelectKey", func(_ *engine.Task, next emit[K2, V]) emit[K, V] {
		return func(k K, v V) error { return next(f(k, v), v) }
	})
	out.need(f != nil)
	return Stream[K2, V]{port: out}
}

// A Pair is a key with a value.
type Pair[K, V any] struct {
	Key   K
	Value V
}

// FlatMap replaces each record by any number of records.
func (s Stream[K, V]) FlatMap[K2, V2 any](f func(K, V) []Pair[K2, V2]) Stream[K2, V2] {
	out := step(s.port, "FlatMap", func(_ *engine.Task, next emit[K2, V2]) emit[K, V] {
		return func(k K, v V) error {
			for _, p := range f(k, v) {
				if err := next(p.Key, p.Value); err != nil {
					return err
				}
			}
			return nil
		}
	})
	out.need(f != nil)
	return Stream[K2, V2]{port: out}
}

// FlatMapValues replaces each record by any number with the same key.
func (s Stream[K, V]) FlatMapValues[V2 any](f func(K, V) []V2) Stream[K, V2] {
	out := step(s.port, "FlatMapValues", func(_ *engine.Task, next emit[K, V2]) emit[K, V] {
		return func(k K, v V) error {
			for _, v2 := range f(k, v) {
				if err := next(k, v2); err != nil {
					return err
				}
			}
			return nil
		}
	})
	out.need(f != nil)
	return Stream[K, V2]{port: out, keying: s.keying}
}

// TryMapValues is [Stream.MapValues] with a function that can fail, which makes
// the record a bad one. The context ends when the task is revoked or closed.
func (s Stream[K, V]) TryMapValues[V2 any](f func(context.Context, K, V) (V2, error)) Stream[K, V2] {
	out := step(s.port, "TryMapValues", func(t *engine.Task, next emit[K, V2]) emit[K, V] {
		return func(k K, v V) error {
			v2, err := f(t.RecordContext(), k, v)
			if err != nil {
				return err
			}
			return next(k, v2)
		}
	})
	out.need(f != nil)
	return Stream[K, V2]{port: out, keying: s.keying}
}

// TryMap is [Stream.Map] with a function that can fail, as in
// [Stream.TryMapValues].
func (s Stream[K, V]) TryMap[K2, V2 any](f func(context.Context, K, V) (K2, V2, error)) Stream[K2, V2] {
	out := step(s.port, "TryMap", func(t *engine.Task, next emit[K2, V2]) emit[K, V] {
		return func(k K, v V) error {
			k2, v2, err := f(t.RecordContext(), k, v)
			if err != nil {
				return err
			}
			return next(k2, v2)
		}
	})
	out.need(f != nil)
	return Stream[K2, V2]{port: out}
}

// Peek shows f each record as it passes. That is before the commit, so f may see
// a record more than once.
func (s Stream[K, V]) Peek(f func(K, V)) Stream[K, V] {
	out := s.Filter(func(k K, v V) bool {
		f(k, v)
		return true
	})
	out.port.Kind = "Peek"
	out.port.need(f != nil)
	return out
}

// Branch splits the stream. A record goes to the stream of the first test that
// it passes, or to the last stream, of which there is one more than tests.
func (s Stream[K, V]) Branch(tests ...func(K, V) bool) []Stream[K, V] {
	n := s.port.b.add("Branch", s.port.node)
	branches := make([]Stream[K, V], len(tests)+1)
	for i := range branches {
		n.need(i == len(tests) || tests[i] != nil)
		branches[i] = Stream[K, V]{port: &port[K, V]{node: n}, keying: s.keying}
	}
	s.port.listen(func(t *engine.Task) emit[K, V] {
		next := make([]emit[K, V], len(branches))
		for i, b := range branches {
			next[i] = b.port.open(t)
		}
		return func(k K, v V) error {
			i := 0
			for i < len(tests) && !tests[i](k, v) {
				i++
			}
			return next[i](k, v)
		}
	})
	return branches
}

// Merge makes one stream of several. Among inputs, the oldest record goes first.
func (s Stream[K, V]) Merge(others ...Stream[K, V]) Stream[K, V] {
	out := Stream[K, V]{port: &port[K, V]{}, keying: s.keying}
	parents := []node{s.port.node}
	s.port.listen(out.port.open)
	for _, other := range others {
		parents = append(parents, other.port.node)
		other.port.listen(out.port.open)
		if !other.keying.same(s.keying) {
			out.keying = nil
		}
	}
	out.port.node = s.port.b.add("Merge", parents...)
	return out
}
