package stream

import (
	"bytes"
	"fmt"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/foreign"
)

// JoinForeign joins each row to the row of right that its foreign key names. The
// result has t's keys, and follows the changes of both tables, whose partition
// counts may differ. key returns false for a row that refers to nothing. It runs
// on old values too, so it must depend on its arguments alone.
//
// A row asks the partition that has its foreign key, through two repartition
// topics. So the result trails its inputs, and may skip a state that was brief.
func (t Table[K, V]) JoinForeign[F, V2, R any](name string, right Table[F, V2], key func(K, V) (F, bool), f func(V, V2) R, opts ...Option) Table[K, R] {
	out := joinForeign(t, right, key, "JoinForeign", name, opts, func(l V, r Maybe[V2]) (none R, _ bool) {
		if !r.OK {
			return none, false
		}
		return f(l, r.Value), true
	})
	out.port.need(f != nil)
	return out
}

// LeftJoinForeign is [Table.JoinForeign] with a row for each row of t.
func (t Table[K, V]) LeftJoinForeign[F, V2, R any](name string, right Table[F, V2], key func(K, V) (F, bool), f func(V, Maybe[V2]) R, opts ...Option) Table[K, R] {
	out := joinForeign(t, right, key, "LeftJoinForeign", name, opts, func(l V, r Maybe[V2]) (R, bool) { return f(l, r), true })
	out.port.need(f != nil)
	return out
}

// A foreignJoin is a foreign-key join that is being built. Package foreign
// describes its messages.
type foreignJoin[K, V, F, V2, R any] struct {
	left   Table[K, V]
	right  Table[F, V2]
	out    Table[K, R]
	key    func(K, V) (F, bool)
	join   func(V, Maybe[V2]) (R, bool)
	values serde.Serde[V2]

	asker, answerer node
	subscriptions   state[[]byte]
}

func joinForeign[K, V, F, V2, R any](left Table[K, V], right Table[F, V2], key func(K, V) (F, bool), kind, name string, opts []Option, f func(V, Maybe[V2]) (R, bool)) Table[K, R] {
	left.wantOld()
	b, o := left.port.b, newOptions(opts)
	j := &foreignJoin[K, V, F, V2, R]{left: left, right: right, key: key, join: f, asker: b.add("Subscribe", left.port.node)}
	requests := j.asker.feed(name+"-requests", 0)
	j.answerer = b.add("Answer", requests, right.port.node)
	j.subscriptions = sideState(j.answerer, name+"-subscriptions", serde.Bytes())
	j.subscriptions.Sorted = true
	answers := j.answerer.feed(name+"-answers", 0)
	n := b.add(kind, answers, left.port.node)
	j.out, j.values = newTable[K, R](n, name, left.keying, o), valueSerde[V2](n, o)
	j.asker.Feeds.Format = formatOf(right.keying.keys, serde.Bytes())
	j.answerer.Feeds.Format = formatOf(left.keying.keys, j.values)
	// Event time goes the way of a request, so that it never overtakes one.
	j.answerer.Pacer, n.Pacer = requests.Node, answers.Node
	n.Copies()
	n.need(key != nil)
	o.finish(n)

	left.port.listen(j.onLeft)
	right.port.listen(j.onRight)
	b.program().Handlers[requests.Node], b.program().Handlers[answers.Node] = j.onRequest, j.onAnswer
	return j.out
}

// foreignKeys returns a way to a row's encoded foreign key, which is nil if it
// has none, and valid until the next call.
func (j *foreignJoin[K, V, F, V2, R]) foreignKeys() func(k K, v V, present bool) ([]byte, error) {
	keys := newEncoder(j.right.keying.keys)
	return func(k K, v V, present bool) ([]byte, error) {
		if present {
			if key, ok := j.key(k, v); ok {
				return keys.encode(key)
			}
		}
		return nil, nil
	}
}

// onLeft moves a changed row's subscription. A row that refers to nothing needs
// no answer, and is settled at once.
func (j *foreignJoin[K, V, F, V2, R]) onLeft(t *engine.Task) emit[K, update[V]] {
	w, keys, oldKey, newKey := j.out.writer(t), newEncoder(j.left.keying.keys), j.foreignKeys(), j.foreignKeys()
	asker := foreign.NewAsker(t, j.asker.Feeds, j.right.keying.place)
	return func(k K, u update[V]) error {
		if u.Stale && !u.Expired || !u.HasOld && !u.HasNew {
			return nil
		}
		row, err := keys.encode(k)
		if err != nil {
			return err
		}
		from, err := oldKey(k, u.Old, u.HasOld)
		if err != nil {
			return err
		}
		to, err := newKey(k, u.New, u.HasNew)
		if err != nil {
			return err
		}
		if asker.Move(row, from, to); to != nil {
			return nil
		} else if u.Expired {
			return w.forget(k)
		}
		var r R
		present := false
		if u.HasNew {
			r, present = j.join(u.New, Maybe[V2]{})
		}
		return settle(w, k, r, present, !u.HasNew, t.Time)
	}
}

func (j *foreignJoin[K, V, F, V2, R]) registry(t *engine.Task) *foreign.Registry {
	return foreign.NewRegistry(t, j.subscriptions.open(t), j.answerer.Feeds, j.left.keying.place)
}

// onRequest notes a subscription, and answers it.
func (j *foreignJoin[K, V, F, V2, R]) onRequest(t *engine.Task) engine.Handler {
	registry, get, values := j.registry(t), j.right.lookup(t), newEncoder(j.values)
	return engine.Handler{Handle: registry.Handler(func(key []byte) (value []byte, time int64, err error) {
		f, err := j.right.keying.keys.Decode(key)
		if err != nil {
			return nil, 0, fmt.Errorf("decoding the foreign key: %w", err)
		}
		r, err := get(f)
		if err == nil && r.ok {
			value, err = values.encode(r.value)
		}
		return value, r.time, err
	})}
}

// onRight tells a changed row's subscribers.
func (j *foreignJoin[K, V, F, V2, R]) onRight(t *engine.Task) emit[F, update[V2]] {
	registry, keys, values := j.registry(t), newEncoder(j.right.keying.keys), newEncoder(j.values)
	return func(f F, u update[V2]) error {
		if u.Stale {
			return nil
		}
		key, err := keys.encode(f)
		var value []byte
		if err == nil && u.HasNew {
			value, err = values.encode(u.New)
		}
		if err != nil {
			return err
		}
		return registry.Announce(key, value)
	}
}

// onAnswer joins an answer to the row that asked, if that still refers to it.
func (j *foreignJoin[K, V, F, V2, R]) onAnswer(t *engine.Task) engine.Handler {
	w, get, foreignKey := j.out.writer(t), j.left.lookup(t), j.foreignKeys()
	return engine.Handler{Handle: func(record *batch.Record) error {
		about, value, err := foreign.ReadAnswer(record.Value)
		if err != nil {
			return err
		}
		k, err := j.left.keying.keys.Decode(record.Key)
		if err != nil {
			return fmt.Errorf("decoding the key: %w", err)
		}
		l, err := get(k)
		if err != nil {
			return err
		}
		if key, err := foreignKey(k, l.value, l.ok); err != nil || key == nil || !bytes.Equal(key, about) {
			return err
		}
		right := Maybe[V2]{OK: value != nil}
		if right.OK {
			if right.Value, err = j.values.Decode(value); err != nil {
				return fmt.Errorf("decoding the value: %w", err)
			}
		}
		r, present := j.join(l.value, right)
		return settle(w, k, r, present, false, t.Time)
	}}
}
