package stream

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/rows"
)

// JoinGrace makes a join to a [Versioned] table hold each record until the
// stream's event time is d past it, so that versions which arrive late are in
// place. Records then come out by time and key, and one that is already that old
// joins at once. d must not be longer than the table's history.
//
// The held records are a store, named after the table unless [Name] is given.
func JoinGrace(d time.Duration) Option { return Option{"JoinGrace", d} }

// hold delays each record until event time is a span past it.
func hold[K, V any](in *port[K, V], name string, keys serde.Serde[K], span time.Duration, o *options) *port[K, V] {
	out := &port[K, V]{node: in.b.add("Hold", in.node)}
	values := valueSerde[V](out.node, o)
	room := newWaitingRoom(out.node, name, span, formatOf(keys, values))
	in.listen(func(t *engine.Task) emit[K, V] {
		next, keyOf, valueOf := out.open(t), newEncoder(keys), newEncoder(values)
		w := room.open(t, func(key, value []byte) error {
			k, err := keys.Decode(key)
			if err != nil {
				return fmt.Errorf("decoding a held key: %w", err)
			}
			v, err := values.Decode(value)
			if err != nil {
				return fmt.Errorf("decoding a held value: %w", err)
			}
			return next(k, v)
		})
		return func(k K, v V) error {
			if t.Time <= w.released() {
				return next(k, v)
			}
			key, err := keyOf.encode(k)
			if err != nil {
				return err
			}
			value, err := valueOf.encode(v)
			if err != nil {
				return err
			}
			return w.add(key, value)
		}
	})
	return out
}

// A waitingRoom is a store of records by time, key and order of arrival. A row holds
// a record's headers, escaped, and then its value. The row at [rows.Never] counts
// arrivals.
type waitingRoom struct {
	node
	records state[[]byte]
}

func newWaitingRoom(n node, name string, span time.Duration, holds schema.Topic) waitingRoom {
	n.Timed, n.Holds, n.Delay = true, true, n.spanMillis(span)
	records := sideState(n, name, serde.Bytes())
	records.Sorted = true
	records.Format.Value, records.Format.Note = holds.Value, "held records with keys in "+nameOfKeys(holds.Key)
	return waitingRoom{n, records}
}

// waiting is a waitingRoom in one task.
type waiting struct {
	task     *engine.Task
	clock    *engine.Clock
	delay    int64
	records  *rows.Of[[]byte]
	schedule *rows.Schedule
	name     []byte
}

var errHeld = errors.New("a held record is damaged")

func (r waitingRoom) open(t *engine.Task, release func(key, value []byte) error) *waiting {
	w := &waiting{task: t, clock: t.Clock(r.Node), delay: r.Delay, records: r.records.open(t)}
	w.schedule = rows.NewSchedule(&w.records.Cache)
	visit := func(time int64, name []byte, s rows.Slot) error {
		record, _, _ := w.records.Get(s) // it is loaded
		key, _, errKey := ordered.CutBytes(name)
		headers, value, errHeaders := ordered.CutBytes(record)
		if errKey != nil || errHeaders != nil {
			return &rows.Failure{Err: errHeld}
		}
		t.Time, t.Headers = time, headers
		return release(key, value)
	}
	w.clock.OnAdvance(func() error { return w.schedule.Drain(w.released(), visit) })
	return w
}

// released is the time up to which records have come out.
func (w *waiting) released() int64 { return w.clock.Now - w.delay }

// add holds the record at hand.
func (w *waiting) add(key, value []byte) error {
	t, counter := w.task, w.schedule.At(rows.Never, nil)
	last, _, err := w.records.Get(counter)
	if err != nil {
		return err
	}
	var count uint64
	if len(last) == 8 {
		count = binary.BigEndian.Uint64(last)
	}
	arrival := binary.BigEndian.AppendUint64(last[:0], count+1)
	w.records.Put(counter, arrival, t.Time)
	w.name = append(ordered.AppendBytes(w.name[:0], key), arrival...)
	record := append(ordered.AppendBytes(make([]byte, 0, len(t.Headers)+2+len(value)), t.Headers), value...)
	w.records.Insert(w.schedule.At(t.Time, w.name), record, t.Time)
	return nil
}
