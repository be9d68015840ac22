package stream

import (
	"fmt"
	"time"

	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/rows"
)

// Rolled is a value, with an aggregate of its key's last stretch of time.
type Rolled[V, A any] struct {
	Value     V
	Aggregate A
}

// Rolling gives each record together with an aggregate of its key's records in
// the span that ends at the key's latest: itself included, and one exactly a span
// old not. A record that is older than that is passed on without being added,
// and counted as late. A key is forgotten once event time is a span past it.
//
// subtract undoes add, for a record that leaves the span. Where nothing can, as
// for a maximum, it is nil, and the span is then added up again. R is always
// inferred.
func (s Stream[K, V]) Rolling[A any, R Rolled[V, A]](name string, span time.Duration, add, subtract func(A, V) A, opts ...Option) Stream[K, R] {
	o := newOptions(opts)
	in, keying := keyed(s, name, nil, o)
	n := in.b.add("Rolling", in.node)
	n.Timed, n.Ordered = true, true
	n.need(add != nil)
	keys, millis := keySerde[K](n, o), n.spanMillis(span)
	heads := newState(n, name, schema.Of(keys), valueSerde[stretch[A]](n, o))
	records := newState(n, name+"-records", schema.Opaque("key, time and number"), valueSerde[V](n, o))
	heads.Format.Note, records.Sorted = fmt.Sprint("rolling over ", span), true
	expiry := newAgenda(n, name+"-due")
	o.finish(n)

	out := &port[K, R]{node: n}
	in.listen(func(t *engine.Task) emit[K, V] {
		r := &rolling[V, A]{t, millis, add, subtract, heads.open(t), records.open(t), expiry.open(t)}
		next, keys, clock := out.open(t), newEncoder(keys), t.Clock(n.Node)
		clock.OnAdvance(func() error { return r.expiry.DrainEach(clock.Now, r.expire) })
		return func(k K, v V) error {
			key, err := keys.encode(k)
			if err != nil {
				return err
			}
			sum, err := r.roll(key, v)
			if err != nil {
				return err
			}
			return next(k, R(Rolled[V, A]{v, sum}))
		}
	})
	return Stream[K, R]{port: out, keying: keying}
}

// A stretch is one key's aggregate.
type stretch[A any] struct {
	Aggregate      A
	Oldest, Latest int64 // the times of its records
	Added          int64 // how many it has ever had, to number them
}

// rolling is a Rolling step in one task.
type rolling[V, A any] struct {
	task          *engine.Task
	span          int64
	add, subtract func(A, V) A
	heads         *rows.Of[stretch[A]]
	records       *rows.Of[V]
	expiry        taskAgenda // once for each key
}

// since returns the range of a key's records from a time on.
func since(key []byte, time int64) store.Range {
	prefix := ordered.AppendBytes(nil, key)
	return store.Range{To: ordered.PrefixEnd(prefix), From: ordered.AppendInt64(prefix, time)}
}

func (r *rolling[V, A]) roll(key []byte, v V) (sum A, err error) {
	now, slot := r.task.Time, r.heads.Find(key)
	head, found, err := r.heads.Lend(slot)
	if err != nil {
		return sum, err
	}
	if !found {
		head.Oldest, head.Latest = now, now
	}
	if now <= head.Latest-r.span {
		r.task.Counters.Late++
		return r.share(head)
	}
	if head.Latest = max(head.Latest, now); head.Oldest <= head.Latest-r.span {
		if err := r.shed(key, &head); err != nil {
			return sum, err
		}
	}
	kept, err := r.records.Copy(v)
	if err != nil {
		return sum, err
	}
	head.Aggregate, head.Oldest, head.Added = r.add(head.Aggregate, v), min(head.Oldest, now), head.Added+1
	r.records.Insert(r.records.Find(ordered.AppendInt64(since(key, now).From, head.Added)), kept, now)
	if r.heads.Put(slot, head, head.Latest); !found {
		r.expiry.add(now+r.span, key)
	}
	return r.share(head)
}

// shed takes the records that have left the span out of a key's aggregate.
func (r *rolling[V, A]) shed(key []byte, head *stretch[A]) error {
	var afresh A
	from, left := since(key, head.Oldest), false
	head.Oldest = head.Latest
	err := r.records.Scan(from, func(slot rows.Slot) (bool, error) {
		v, _, err := r.records.Get(slot)
		if time := r.records.Time(slot); time > head.Latest-r.span {
			if head.Oldest, left = min(head.Oldest, time), true; r.subtract == nil {
				afresh = r.add(afresh, v)
			}
			return r.subtract == nil, err
		}
		if r.records.Delete(slot, r.task.Time); r.subtract != nil {
			head.Aggregate = r.subtract(head.Aggregate, v)
		}
		return true, err
	})
	if !left || r.subtract == nil { // starting from zero also ends any drift of floats
		head.Aggregate = afresh
	}
	return err
}

// expire forgets a key, unless it has had records since its timer was set.
func (r *rolling[V, A]) expire(due int64, key []byte) error {
	slot := r.heads.Find(key)
	head, _, err := r.heads.Get(slot)
	if err != nil {
		return err
	}
	if head.Latest+r.span > due {
		r.expiry.add(head.Latest+r.span, key)
		return nil
	}
	r.heads.Delete(slot, due)
	return r.records.Scan(since(key, head.Oldest), func(slot rows.Slot) (bool, error) {
		r.records.Delete(slot, due)
		return true, nil
	})
}

// share returns a key's aggregate for later steps to keep.
func (r *rolling[V, A]) share(head stretch[A]) (A, error) {
	head, err := r.heads.Copy(head)
	return head.Aggregate, err
}
