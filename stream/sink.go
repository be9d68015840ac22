package stream

import (
	"fmt"

	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
)

// To writes the stream to a topic. A missing one is created, with as many
// partitions as the stream has.
func (s Stream[K, V]) To(topic string, keys serde.Serde[K], values serde.Serde[V], opts ...Option) {
	n := s.port.b.add("To", s.port.node)
	placing := n.write(topic, keys, values, opts)
	s.port.listen(func(t *engine.Task) emit[K, V] {
		out, w := t.Planned(topic), newSender(t, keys, values, placing)
		return func(k K, v V) error { return w.send(out, k, v, true) }
	})
}

// Route writes each record to the topic that f names for it. Missing topics are
// created as by [Stream.To].
func (s Stream[K, V]) Route(f func(K, V) string, keys serde.Serde[K], values serde.Serde[V], opts ...Option) {
	n := s.port.b.add("Route", s.port.node)
	n.need(f != nil)
	placing := n.sink(keys, values, opts)
	s.port.listen(func(t *engine.Task) emit[K, V] {
		w := newSender(t, keys, values, placing)
		return func(k K, v V) error {
			out, err := t.Output(f(k, v))
			if err != nil {
				return fmt.Errorf("routing: %w", err)
			}
			return w.send(out, k, v, true)
		}
	})
}

// To writes the table's changes to a topic, and its deletes as tombstones. A
// missing topic is created compacted.
func (t Table[K, V]) To(topic string, keys serde.Serde[K], values serde.Serde[V], opts ...Option) {
	n := t.port.b.add("To", t.port.node)
	placing := n.write(topic, keys, values, opts)
	n.Deletes = true
	t.port.listen(func(task *engine.Task) emit[K, update[V]] {
		out, w := task.Planned(topic), newSender(task, keys, values, placing)
		return func(k K, u update[V]) error {
			if u.Expired {
				return nil
			}
			return w.send(out, k, u.New, u.HasNew)
		}
	})
}

// write makes n the writer of a user's topic.
func (n node) write(topic string, keys, values any, opts []Option) placing {
	n.Name, n.Writes = topic, topic
	n.b.program().CheckTopic(n.Node, topic)
	return n.sink(keys, values, opts)
}

func (n node) sink(keys, values any, opts []Option) placing {
	n.checkEdge(keys, values)
	o := newOptions(opts)
	defer o.finish(n)
	return option(o, placingOption, murmur2).forKeys(keys)
}

// A sender encodes one task's records for users' topics.
type sender[K, V any] struct {
	placing
	home   int // the task's partition, where records with no key go
	keys   *encoder[K]
	values *encoder[V]
}

func newSender[K, V any](t *engine.Task, keys serde.Serde[K], values serde.Serde[V], p placing) *sender[K, V] {
	return &sender[K, V]{p, t.Partition(), newEncoder(keys), newEncoder(values)}
}

// send writes a record, or a tombstone unless hasValue.
func (s *sender[K, V]) send(out *engine.Output, k K, v V, hasValue bool) error {
	key, err := s.keys.encode(k)
	var value []byte
	if err == nil && hasValue {
		value, err = s.values.encode(v)
	}
	if err != nil {
		return err
	}
	partition := s.home % out.Partitions()
	if key != nil {
		partition = s.place(key, out.Partitions())
	}
	out.Send(partition, key, value)
	return nil
}
