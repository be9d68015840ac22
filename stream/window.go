package stream

import (
	"time"

	"github.com/weir/weir/stream/internal/window"
)

// Windows cut event time into stretches, each with an aggregate of its own. All
// their durations are whole milliseconds.
type Windows struct{ spec window.Spec }

// Tumbling windows follow one another with no gap and no overlap, from the start
// of 1970, UTC. A window holds its start, and not its end.
func Tumbling(size time.Duration) Windows { return Hopping(size, size) }

// Hopping windows are [Tumbling] ones that overlap: one starts every advance.
func Hopping(size, advance time.Duration) Windows {
	return Windows{window.Spec{Kind: window.Hopping, Size: size, Advance: advance}}
}

// Sliding windows follow the records: there is one for each distinct set of a
// key's records that are at most size apart. A window holds its start and its
// end. A record updates every window that holds it, about two for each record
// near it, so a busy key is better served by [Hopping].
func Sliding(size time.Duration) Windows {
	return Windows{window.Spec{Kind: window.Sliding, Size: size}}
}

// Grace keeps a window open for that much event time past its end, for records
// that are out of order. The default is none.
func (w Windows) Grace(d time.Duration) Windows {
	w.spec.Grace = d
	return w
}

// Retention keeps a window, for queries, until that much event time past its
// end. By default it expires when it closes.
func (w Windows) Retention(d time.Duration) Windows {
	w.spec.Retention = d
	return w
}

// IdleTimeout closes windows without waiting for a later record, once the input
// has been quiet for that long. It closes none before the wall clock has passed
// its end and grace. By default only records move time.
func (w Windows) IdleTimeout(d time.Duration) Windows {
	w.spec.Idle = d
	return w
}

// SessionWindows are each key's bursts of activity.
type SessionWindows struct{ spec window.Spec }

// Session windows run from one record of a key to another, both included, with
// no pause longer than gap between. A record between two sessions merges them.
func Session(gap time.Duration) SessionWindows {
	return SessionWindows{window.Spec{Kind: window.Session, Size: gap}}
}

// Grace keeps a session open for that much event time past its end and its gap.
// The default is none.
func (w SessionWindows) Grace(d time.Duration) SessionWindows {
	return SessionWindows(Windows(w).Grace(d))
}

// Retention is as in [Windows.Retention].
func (w SessionWindows) Retention(d time.Duration) SessionWindows {
	return SessionWindows(Windows(w).Retention(d))
}

// IdleTimeout is as in [Windows.IdleTimeout].
func (w SessionWindows) IdleTimeout(d time.Duration) SessionWindows {
	return SessionWindows(Windows(w).IdleTimeout(d))
}

// A WindowedStream is a stream whose records are to be aggregated by key and
// window. In its methods WK is always inferred, and [KeySerde] is for K.
type WindowedStream[K, V any] struct {
	stream Stream[K, V]
	spec   window.Spec
	late   func(Stream[K, V])
}

// Window aggregates each key's records by window.
func (g Grouped[K, V]) Window(w Windows) WindowedStream[K, V] {
	return WindowedStream[K, V]{stream: g.stream, spec: w.spec}
}

// Late gives use the stream of the records that no window takes, once the
// aggregate is added. With or without it, [Stats] counts them.
func (w WindowedStream[K, V]) Late(use func(Stream[K, V])) WindowedStream[K, V] {
	w.late = use
	return w
}

// Aggregate is [Grouped.Aggregate] for each window.
func (w WindowedStream[K, V]) Aggregate[A any, WK Windowed[K]](name string, f func(A, V) (A, bool), opts ...Option) Table[WK, A] {
	return windowed[K, V, A, WK](w, name, opts, aggregating(f, nil))
}

// Reduce is [Grouped.Reduce] for each window.
func (w WindowedStream[K, V]) Reduce[WK Windowed[K]](name string, f func(V, V) V, opts ...Option) Table[WK, V] {
	out := windowed[K, V, V, WK](w, name, opts, folding[V, V]{kind: "Reduce", merge: f, add: func(sum V, found bool, v V) (V, bool) {
		if found {
			v = f(sum, v)
		}
		return v, true
	}})
	out.port.need(f != nil)
	return out
}

// Count counts each key's records in each window.
func (w WindowedStream[K, V]) Count[WK Windowed[K]](name string, opts ...Option) Table[WK, int64] {
	if w.late != nil {
		return windowed[K, V, int64, WK](w, name, opts, counting[V]())
	}
	keys := WindowedStream[K, struct{}]{stream: keysOf(w.stream), spec: w.spec}
	return windowed[K, struct{}, int64, WK](keys, name, opts, counting[struct{}]())
}

// A SessionStream is a [WindowedStream] of sessions. When a session grows or
// merges, its old row is deleted, and a row with the new bounds follows.
type SessionStream[K, V any] struct {
	windows WindowedStream[K, V]
}

// Sessions aggregates each key's records by session.
func (g Grouped[K, V]) Sessions(w SessionWindows) SessionStream[K, V] {
	return SessionStream[K, V]{g.Window(Windows(w))}
}

// Late is as in [WindowedStream.Late].
func (s SessionStream[K, V]) Late(use func(Stream[K, V])) SessionStream[K, V] {
	return SessionStream[K, V]{s.windows.Late(use)}
}

// Aggregate is [Grouped.Aggregate] for each session. merge combines two sessions
// before f adds the record between them, and may change either in place.
func (s SessionStream[K, V]) Aggregate[A any, WK Windowed[K]](name string, f func(A, V) (A, bool), merge func(earlier, later A) A, opts ...Option) Table[WK, A] {
	out := windowed[K, V, A, WK](s.windows, name, opts, aggregating(f, merge))
	out.port.need(merge != nil)
	return out
}

// Reduce is [Grouped.Reduce] for each session. f merges sessions too.
func (s SessionStream[K, V]) Reduce[WK Windowed[K]](name string, f func(V, V) V, opts ...Option) Table[WK, V] {
	return s.windows.Reduce[WK](name, f, opts...)
}

// Count counts the records of each session.
func (s SessionStream[K, V]) Count[WK Windowed[K]](name string, opts ...Option) Table[WK, int64] {
	return s.windows.Count[WK](name, opts...)
}

// Final returns a windowed aggregate's results alone: each window once, when it
// closes, in order of end and then key. It may follow the aggregate's
// [Table.Filter] and [Table.MapValues]. The result keeps no rows of its own.
func (t Table[K, V]) Final() Table[K, V] {
	if t.final == nil {
		t.port.b.add("Final", t.port.node).mistake("it must follow a windowed aggregate, since only windows close")
		return t
	}
	return t.final()
}
