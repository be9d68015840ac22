package changelog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
)

// A TypedTopic writes and reads a topic through serdes. It is safe for
// concurrent use, and needs no closing.
type TypedTopic[K, V any] struct {
	log    *Log
	name   string
	keys   serde.Serde[K]
	values serde.Serde[V]
}

// A Message is a decoded [Record]. Its fields mean the same.
type Message[K, V any] struct {
	Key       K
	Value     V
	Tombstone bool
	Headers   []Header
	Time      time.Time

	// These are set in a message that was read.
	Partition int
	Offset    int64

	topic string
	floor floor
}

// Cursor returns the cursor just past a message that was read.
func (m Message[K, V]) Cursor(name string) Cursor {
	return Record{Topic: m.topic, Partition: m.Partition, Offset: m.Offset, floor: m.floor}.Cursor(name)
}

// A TopicOption configures [OpenTopic].
type TopicOption func(*topicOptions)

type topicOptions struct{ create TopicConfig }

// CreateWith gives the settings with which a missing topic is created. One that
// exists keeps its own, but is refused if config asks for another number of
// partitions.
func CreateWith(config TopicConfig) TopicOption {
	return func(o *topicOptions) { o.create = config }
}

// OpenTopic gives a topic types. It creates a missing topic, by default with one
// partition: see [CreateWith].
func OpenTopic[K, V any](ctx context.Context, log *Log, name string, keys serde.Serde[K], values serde.Serde[V], options ...TopicOption) (*TypedTopic[K, V], error) {
	if keys == nil || values == nil {
		return nil, fmt.Errorf("topic %q needs a serde for its keys and one for its values", name)
	}
	var o topicOptions
	for _, set := range options {
		if set != nil {
			set(&o)
		}
	}
	named, err := o.create.named()
	if err = errors.Join(err, schema.Check(keys), schema.Check(values)); err != nil {
		return nil, fmt.Errorf("topic %q: %w", name, err)
	}
	if _, err := log.core().Ensure(ctx, name, o.create.Partitions, driver.Plain, named); err != nil {
		return nil, err
	}
	return &TypedTopic[K, V]{log, name, keys, values}, nil
}

// Put appends one value.
func (t *TypedTopic[K, V]) Put(ctx context.Context, key K, value V) error {
	return t.Append(ctx, Message[K, V]{Key: key, Value: value})
}

// Delete appends a tombstone.
func (t *TypedTopic[K, V]) Delete(ctx context.Context, key K) error {
	return t.Append(ctx, Message[K, V]{Key: key, Tombstone: true})
}

// Append appends all the messages or none, as [Log.Append] does.
func (t *TypedTopic[K, V]) Append(ctx context.Context, messages ...Message[K, V]) (err error) {
	records := make([]Record, len(messages))
	for i, m := range messages {
		if records[i], err = t.Record(m); err != nil {
			return err
		}
	}
	return t.log.Append(ctx, records...)
}

// Record encodes a message, for a [Log.Commit] with other topics or cursors.
func (t *TypedTopic[K, V]) Record(m Message[K, V]) (r Record, err error) {
	r = Record{Topic: t.name, Tombstone: true, Headers: m.Headers, Time: m.Time}
	if r.Key, err = schema.Encode(t.keys, m.Key); err != nil {
		return Record{}, fmt.Errorf("topic %q: encoding a key: %w", t.name, err)
	}
	if !m.Tombstone {
		if r.Value, err = schema.Encode(t.values, m.Value); err != nil {
			return Record{}, fmt.Errorf("topic %q, key %.100q: encoding the value: %w", t.name, r.Key, err)
		}
		r.Tombstone = r.Value == nil // as a serde.Nullable may ask
	}
	return r, nil
}

// Read is [Log.Read], decoded. A record that cannot be decoded gives an error,
// with a message that holds its place, and the caller may go on past it. So
// does one with no key, unless the keys are [serde.Nullable].
func (t *TypedTopic[K, V]) Read(ctx context.Context, options ...ReadOption) iter.Seq2[Message[K, V], error] {
	return func(yield func(Message[K, V], error) bool) {
		for r, err := range t.log.Read(ctx, t.name, options...) {
			m := Message[K, V]{
				Tombstone: r.Tombstone, Headers: r.Headers, Time: r.Time,
				Partition: r.Partition, Offset: r.Offset, topic: r.Topic, floor: r.floor,
			}
			if err == nil {
				if err = t.decode(&r, &m); err != nil {
					err = fmt.Errorf("topic %q, partition %d, offset %d: %w", t.name, r.Partition, r.Offset, err)
				}
			}
			if !yield(m, err) {
				return
			}
		}
	}
}

func (t *TypedTopic[K, V]) decode(r *Record, m *Message[K, V]) (err error) {
	if r.Key == nil {
		if _, ok := t.keys.(schema.Nuller[K]); !ok {
			return errors.New("the record has no key: read the keys with serde.Nullable")
		}
	}
	if m.Key, err = t.keys.Decode(r.Key); err != nil {
		return fmt.Errorf("decoding the key: %w", err)
	}
	if !r.Tombstone {
		if m.Value, err = t.values.Decode(r.Value); err != nil {
			return fmt.Errorf("decoding the value: %w", err)
		}
	}
	return nil
}
