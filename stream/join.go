package stream

import (
	"time"

	"github.com/weir/weir/stream/internal/engine"
)

// A Maybe is a side of a join that can be absent. A zero value that is present
// is told apart by OK.
type Maybe[V any] struct {
	Value V // zero unless OK
	OK    bool
}

// Or returns the value if there is one, and otherwise fallback.
func (m Maybe[V]) Or(fallback V) V {
	if m.OK {
		return m.Value
	}
	return fallback
}

// JoinTable joins each record to the table's row for its key, and drops a record
// that has none. A change of the table emits nothing. A [Versioned] table is read
// as of the record's time: see also [JoinGrace].
//
// Inputs are taken oldest first, so a record may not meet a row whose time is
// later than its own. To join old events, give the table's records older times.
//
// A stream that is partitioned otherwise than the table goes through a
// repartition topic, named after the table unless [Name] is given.
func (s Stream[K, V]) JoinTable[T, R any](t Table[K, T], f func(V, T) R, opts ...Option) Stream[K, R] {
	out := joinTable(s, t, "JoinTable", opts, false, func(v V, t T, _ bool) R { return f(v, t) })
	out.port.need(f != nil)
	return out
}

// LeftJoinTable is [Stream.JoinTable] that keeps the records with no row.
func (s Stream[K, V]) LeftJoinTable[T, R any](t Table[K, T], f func(V, Maybe[T]) R, opts ...Option) Stream[K, R] {
	out := joinTable(s, t, "LeftJoinTable", opts, true, func(v V, t T, ok bool) R { return f(v, Maybe[T]{t, ok}) })
	out.port.need(f != nil)
	return out
}

func joinTable[K, V, T, R any](s Stream[K, V], t Table[K, T], kind string, opts []Option, left bool, f func(V, T, bool) R) Stream[K, R] {
	o := newOptions(opts)
	name := option(o, "Name", t.name+"-join")
	in, _ := keyed(s, name, t.keying, o)
	lookup, grace := t.lookup, option(o, "JoinGrace", time.Duration(0))
	if t.past != nil {
		lookup = t.past.lookup
	}
	if grace != 0 {
		in = hold(in, name+"-held", t.keying.keys, grace, o)
		if t.past == nil || t.past.history < grace.Milliseconds() {
			in.mistake("a grace of %v needs a table that is Versioned for at least as long", grace)
		}
	}
	out := step(in, kind, func(task *engine.Task, next emit[K, R]) emit[K, V] {
		get := lookup(task)
		return func(k K, v V) error {
			r, err := get(k)
			if err != nil || !r.ok && !left {
				return err
			}
			return next(k, f(v, r.value, r.ok))
		}
	})
	out.looksAt(t.port.node)
	out.Ordered = true
	o.finish(out.node)
	return Stream[K, R]{port: out, keying: t.keying}
}
