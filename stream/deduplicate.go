package stream

import (
	"time"

	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
)

// Deduplicate drops a record if one with the same key and ID has passed, until
// event time is more than span past that one's time. Then the ID is forgotten, so
// state follows the IDs of one span. To compare IDs across keys, make the ID the
// key first.
func (s Stream[K, V]) Deduplicate[ID any](name string, span time.Duration, id func(K, V) ID, opts ...Option) Stream[K, V] {
	o := newOptions(opts)
	in, keying := keyed(s, name, nil, o)
	out := &port[K, V]{node: in.b.add("Deduplicate", in.node)}
	out.need(id != nil)
	keys, ids := keySerde[K](out.node, o), keySerde[ID](out.node, o)
	open := newSeen(out.node, name, span)
	o.finish(out.node)
	in.listen(func(t *engine.Task) emit[K, V] {
		next, first, keys, ids := out.open(t), open(t), newEncoder(keys), newEncoder(ids)
		return func(k K, v V) error {
			key, err := keys.encode(k)
			if err != nil {
				return err
			}
			id, err := ids.encode(id(k, v))
			if err != nil {
				return err
			}
			if ok, err := first(key, id); err != nil || !ok {
				return err
			}
			return next(k, v)
		}
	})
	return Stream[K, V]{port: out, keying: keying}
}

// spanMillis checks the length of a step's stretch of time.
func (n node) spanMillis(span time.Duration) int64 {
	if span < time.Millisecond {
		n.mistake("the span is %v, and must be at least a millisecond", span)
	}
	return span.Milliseconds()
}

// newSeen gives n the stores of a set that forgets. Its result opens them in a
// task, as a function that adds an ID, and reports whether it was new.
func newSeen(n node, name string, span time.Duration) func(*engine.Task) func(key, id []byte) (bool, error) {
	n.Timed, n.Ordered = true, true
	millis := n.spanMillis(span)
	seen, expiry := newState(n, name, schema.Opaque("key and ID"), serde.MsgPack[struct{}]()), newAgenda(n, name+"-due")
	return func(t *engine.Task) func(key, id []byte) (bool, error) {
		seen, expiry, clock := seen.open(t), expiry.open(t), t.Clock(n.Node)
		forget := func(_ int64, entry []byte) error {
			seen.Delete(seen.Find(entry), t.Time)
			return nil
		}
		clock.OnAdvance(func() error { return expiry.DrainEach(clock.Now, forget) })
		var entry []byte
		return func(key, id []byte) (bool, error) {
			entry = append(ordered.AppendBytes(entry[:0], key), id...)
			slot := seen.Find(entry)
			if found, err := seen.Has(slot); found || err != nil {
				return false, err
			}
			seen.Put(slot, struct{}{}, t.Time)
			expiry.add(t.Time+millis+1, entry)
			return true, nil
		}
	}
}
