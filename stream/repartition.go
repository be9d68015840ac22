package stream

import (
	"fmt"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/plan"
)

// Repartition sends the stream through a topic of the app's own, so that equal
// keys meet. Steps that need that do it themselves: call it to share one topic
// between them, to change the partition count, or to mend an input that is not
// partitioned by its keys.
func (s Stream[K, V]) Repartition(name string, opts ...Option) Stream[K, V] {
	o := newOptions(opts)
	out, keying := repartition(s.port, name, nil, o)
	o.finish(out.node)
	return Stream[K, V]{port: out, keying: keying}
}

// keyed returns the stream's records partitioned as want says or, if that is
// nil, by their key in any way. It repartitions only if they are not.
func keyed[K, V any](s Stream[K, V], name string, want *keying[K], o *options) (*port[K, V], *keying[K]) {
	if s.keying != nil && (want == nil || s.keying.same(want)) {
		return s.port, s.keying
	}
	return repartition(s.port, name, want, o)
}

// repartition is [shuffle] with the serdes that the options give.
func repartition[K, V any](in *port[K, V], name string, to *keying[K], o *options) (*port[K, V], *keying[K]) {
	sink := in.b.add("Repartition", in.node)
	if to == nil {
		keys := keySerde[K](sink, o)
		to = &keying[K]{keys, murmur2.forKeys(keys)}
	}
	return shuffle(sink, in, name, to, valueSerde[V](sink, o), o.partitions(sink)), to
}

// shuffle sends a port's records through a repartition topic. sink is a new
// node after the port's.
func shuffle[K, V any](sink node, in *port[K, V], name string, to *keying[K], values serde.Serde[V], partitions int) *port[K, V] {
	out := &port[K, V]{node: sink.feed(name, partitions)}
	in.listen(func(t *engine.Task) emit[K, V] { return shuffler(t, sink, to.keys, values, to.place) })
	from := &relayed[K, V]{out.node, to.keys, values}
	sink.b.program().Handlers[out.Node] = func(t *engine.Task) engine.Handler {
		next, decodeKey := out.open(t), keyDecoder(to.keys)
		return engine.Handler{Handle: func(r *batch.Record) error {
			k, v, err := from.decodeWith(decodeKey, r)
			if err != nil {
				return err
			}
			return next(k, v)
		}}
	}
	sink.Feeds.Format = formatOf(to.keys, values)
	return out
}

// shuffler returns the code that writes to a repartition topic in a task.
func shuffler[K, V any](t *engine.Task, sink node, keys serde.Serde[K], values serde.Serde[V], place placement.Func) emit[K, V] {
	topic, encoder := t.Shuffle(sink.Feeds), newEncoder(keys)
	var value []byte
	return func(k K, v V) error {
		key, err := encoder.encode(k)
		if err != nil {
			return err
		}
		if value, err = values.Append(topic.Stamp(value[:0]), v); err != nil {
			return fmt.Errorf("encoding a %T: %w", v, err)
		}
		topic.Send(place(key, topic.Partitions()), key, value)
		return nil
	}
}

// feed makes n the writer of a new repartition topic, and returns its reader.
func (n node) feed(name string, partitions int) node {
	if name == "" {
		n.mistake("the name is empty: a repartition topic is found again by its name")
	}
	reader := n.b.add("Repartitioned")
	n.Name, reader.Name = name, name
	n.Feeds = n.b.program().Read(reader.Node, plan.Source{Topic: n.b.program().Internal(name, "repartition"), Sink: n.Node, Partitions: partitions})
	return reader
}
