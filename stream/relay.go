package stream

import (
	"fmt"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
)

// A relayed is a node that reads records back from a topic of the app's own.
type relayed[K, V any] struct {
	node
	keys   serde.Serde[K]
	values serde.Serde[V]
}

// relay sends records through such a topic, in the partitions that they are in.
// Its reader sees only what is committed, and can take its time without holding
// up the steps before it. The caller sets its handler.
func relay[K, V any](in *port[K, V], keying *keying[K], kind, name string, values serde.Serde[V], o *options) *relayed[K, V] {
	sink := in.b.add("Relay", in.node)
	r := &relayed[K, V]{node: sink.feed(name, 0), values: values}
	if r.keys = option[serde.Serde[K]](o, "KeySerde", nil); r.keys == nil && keying != nil {
		r.keys = keying.keys
	}
	if r.keys == nil {
		r.keys = keySerde[K](sink, o)
	}
	if r.Kind = kind; values == nil {
		r.values = valueSerde[V](sink, o)
	}
	sink.Feeds.Local, sink.Feeds.Format = true, formatOf(r.keys, r.values)
	in.listen(func(t *engine.Task) emit[K, V] {
		return shuffler(t, sink, r.keys, r.values, func([]byte, int) int { return t.Partition() })
	})
	return r
}

func (r *relayed[K, V]) decode(record *batch.Record) (K, V, error) {
	return r.decodeWith(r.keys.Decode, record)
}

func (r *relayed[K, V]) decodeWith(decodeKey func([]byte) (K, error), record *batch.Record) (k K, v V, err error) {
	if k, err = decodeKey(record.Key); err != nil {
		return k, v, fmt.Errorf("decoding the key: %w", err)
	}
	if v, err = r.values.Decode(record.Value); err != nil {
		err = fmt.Errorf("decoding the value: %w", err)
	}
	return k, v, err
}
