package stream

import (
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/plan"
	"github.com/weir/weir/stream/internal/retain"
	"github.com/weir/weir/stream/internal/rows"
)

// TTL deletes each row of a table once the wall clock is d past the row's time.
// The steps after it see that delete once, and no view or lookup returns the row.
// An app that is behind goes by the time of the records that it is reading, so a
// replay joins and aggregates as a live run did.
//
// It is for [Builder.Table], [Stream.ToTable], [Table.Materialize], and the
// aggregates of a [Grouped] or [Cogrouped] stream. It costs a second store, with
// an entry for each row. d can change between runs, but not come or go.
func TTL(d time.Duration) Option { return Option{"TTL", d} }

// Versioned makes a table keep each version of a row until event time is history
// past that version's end, so that [Stream.JoinTable] finds the row as of each
// record's time. The current row is then the latest by time, not the last to
// arrive, and a change that is older than the history is dropped as late.
//
// It is for [Builder.Table], [Stream.ToTable] and [Table.Materialize].
func Versioned(history time.Duration) Option { return Option{"Versioned", history} }

// A retention is how long a stored table keeps its rows, or their old versions.
// One of its spans is zero.
type retention struct {
	node
	ttl, history int64
	times        state[struct{}]
	versions     state[[]byte]
}

// newRetention reads the options of a table, and returns nil if it has none of
// them. canVersion says whether its rows are set whole, not folded.
func newRetention(n node, table *plan.Store, o *options, canVersion bool) *retention {
	span := func(name string) int64 {
		const unset = time.Duration(math.MinInt64)
		d := option(o, name, unset)
		if d == unset {
			return 0
		}
		return n.spanMillis(d)
	}
	r := &retention{node: n, ttl: span("TTL")}
	if canVersion {
		r.history = span("Versioned")
	}
	switch {
	case r.ttl > 0 && r.history > 0:
		n.mistake("a table takes TTL or Versioned, and not both")
	case r.ttl > 0:
		table.TTL = time.Duration(r.ttl) * time.Millisecond
		table.Format.Note = "with a TTL"
	case r.history > 0:
		r.versions = sideState(n, table.Name+"-versions", serde.Bytes())
		r.versions.Sorted = true
		table.Format.Note = "versioned"
	default:
		return nil
	}
	n.Timed, r.times = true, newAgenda(n, table.Name+"-times").state
	return r
}

// A keeper carries out a retention in one task. One of its fields is nil.
type keeper struct {
	ttl     *retain.TTL
	history *retain.History
}

// open returns a task's keeper. expire deletes a row, and is needed under a TTL.
func (r *retention) open(t *engine.Task, table *rows.Cache, expire func(rows.Slot, int64) error) keeper {
	return t.Once(r, func() any {
		if r.ttl > 0 {
			return keeper{ttl: retain.NewTTL(t, table, r.times.open(t), r.ttl, expire)}
		}
		return keeper{history: retain.NewHistory(t, t.Clock(r.Node), table, r.versions.open(t), r.times.open(t), r.history)}
	}).(keeper)
}

// A past is the way to a versioned table's old rows.
type past[K, V any] struct {
	history int64
	// lookup returns a task's way to read rows as of the record at hand.
	lookup func(*engine.Task) func(K) (row[V], error)
}

// retained returns a stored table with the retention that its options give.
func retained[K, V any](t Table[K, V], o *options, canVersion bool) Table[K, V] {
	s, latest := t.stored, t.lookup
	if s.retention = newRetention(t.port.node, s.Store, o, canVersion); s.retention == nil {
		return t
	}
	lookup := func(task *engine.Task) func(K) (row[V], error) {
		get, keys, r := latest(task), newEncoder(s.keys), s.retention
		var history *retain.History
		if r.history > 0 {
			history = r.open(task, &s.open(task).Cache, nil).history
		}
		return func(k K) (row[V], error) {
			found, err := get(k)
			if err != nil || history == nil && !retain.Expired(task, found.time, r.ttl) || history != nil && found.ok && found.time <= task.Time {
				return found, err
			}
			var old row[V]
			if history == nil {
				return old, nil
			}
			key, err := keys.encode(k)
			var value []byte
			if err == nil {
				value, old.time, err = history.AsOf(key, task.Time)
			}
			if old.ok = value != nil; old.ok {
				old.value, err = s.values.Decode(value)
			}
			return old, err
		}
	}
	if s.retention.history > 0 {
		t.past = &past[K, V]{s.retention.history, lookup}
	} else {
		t.lookup = lookup
	}
	return t
}

// claim is find for a key whose row is about to change. A row that has expired is
// deleted first, whether or not the sweep has come to it.
func (w *writer[K, V]) claim(k K) (rows.Slot, error) {
	slot, err := w.find(k)
	if err != nil || w.ttl == nil {
		return slot, err
	}
	due, expired, err := w.ttl.Due(slot)
	if expired {
		err = w.expire(slot, due)
	}
	return slot, err
}

func (w *writer[K, V]) expire(slot rows.Slot, time int64) error {
	k, err := w.keys.serde.Decode(w.rows.Key(slot))
	if err != nil {
		return &rows.Failure{Err: fmt.Errorf("decoding an expired key: %w", err)}
	}
	u := update[V]{HasOld: w.sendOld}
	if u.HasOld {
		u.Old, _, _ = w.rows.Get(slot) // it is loaded
	}
	headers := w.task.Headers
	w.task.Headers = nil
	err = w.apply(k, slot, u, time)
	w.task.Headers = headers
	return err
}

// admit reports whether an update of a versioned table replaces its row, and
// deals with one that does not.
func (w *writer[K, V]) admit(k K, slot rows.Slot, u update[V]) (current bool, err error) {
	fate, err := w.history.Admit(slot, u.HasNew, w.task.Time)
	if fate == retain.Late {
		w.task.Counters.Late++
	}
	if fate != retain.Stale || err != nil {
		return fate == retain.Current, err
	}
	var value []byte
	if u.HasNew {
		if value, err = newEncoder(w.values).encode(u.New); err != nil {
			return false, err
		}
	}
	if err = w.history.Insert(slot, value, w.task.Time); err != nil || w.next == nil {
		return false, err
	}
	u.Stale = true
	return false, w.next(k, u)
}
