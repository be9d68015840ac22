package debezium

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/cdc/internal/events"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// Table reads a topic of one table's events as a table, which is named after
// the topic. keys and values decode its rows, as cdc.KeyColumn and cdc.Rows do.
// The options are those of [stream.Grouped.Aggregate].
//
// An event that cannot be applied is a bad record, with its offset. A truncate
// has no key, so it has a place among the other events only in a topic of one
// partition, and is a bad record in any other.
func Table[K, V any](b *stream.Builder, topic string, keys serde.Serde[K], values serde.Serde[V], config Config, opts ...stream.Option) stream.Table[K, V] {
	decoder, err := events.NewDecoder(config.options())
	s := &source[K, V]{
		config: config, decoder: decoder, keys: keys, values: values,
		entries: stream.NewState[string, events.Entry](topic + "-entries"),
	}
	return b.Changes(topic, messageKeys{errors.Join(err, schema.Check(keys), schema.Check(values))}, serde.Bytes()).
		Process(topic+"-events", s.apply, s.forget, stream.Uses(s.entries)).
		// A message is placed by its key's bytes, which hold a schema. This places
		// the rows by their keys, as other tables are.
		GroupByKey().
		Aggregate(topic, func(_ V, c stream.Change[V]) (V, bool) { return c.Value, !c.Deleted }, opts...)
}

// messageKeys reads a key as it is, and a null one as empty. It carries a
// table's mistakes to the builder.
type messageKeys struct{ mistake error }

func (k messageKeys) Check() error { return k.mistake }
func (messageKeys) Format() schema.Format {
	return schema.Format{Serde: schema.SerdeString, Nullable: true}
}
func (messageKeys) Append(dst []byte, key string) ([]byte, error) { return append(dst, key...), nil }
func (messageKeys) Decode(data []byte) (string, error)            { return string(data), nil }

type source[K, V any] struct {
	config  Config
	decoder *events.Decoder
	keys    serde.Serde[K]
	values  serde.Serde[V]
	entries *stream.State[string, events.Entry] // by the row's key, and one under leftKey
}

// leftKey holds a row between the two halves of a change of its key.
const leftKey = "left"

// The headers of the delete and of the create that a change of key becomes.
const newKeyHeader, oldKeyHeader = "__debezium.newkey", "__debezium.oldkey"

func (s *source[K, V]) apply(c *stream.Context[K, stream.Change[V]], messageKey string, message stream.Change[[]byte]) error {
	key, value, err := s.config.toJSON([]byte(messageKey), message.Value)
	if err != nil {
		return err
	}
	e, err := s.decoder.Decode(key, value)
	if err != nil {
		return err
	}
	p := partition[K, V]{s, c}
	switch {
	case e.Op == events.Truncate && c.Partitions() > 1:
		return fmt.Errorf("a truncate has no order among the events of %d partitions: give the topic one, or delete rows in place of truncating", c.Partitions())
	case e.Op == events.Upsert && s.config.Flattened && p.hasHeader(oldKeyHeader):
		e.Op = events.Create
	}
	if _, err = e.Apply(p); e.Op == events.Create {
		if _, ok := c.Get(s.entries, leftKey); ok {
			c.Delete(s.entries, leftKey)
		}
	}
	return err
}

// forget drops the position of a row that has stayed deleted. Each timer is
// named after its row's key.
func (s *source[K, V]) forget(c *stream.Context[K, stream.Change[V]], _, key string) error {
	if entry, ok := c.Get(s.entries, key); ok && entry.Row == nil {
		c.Delete(s.entries, key)
	}
	return nil
}

// A partition is the [events.Store] of the task at hand.
type partition[K, V any] struct {
	*source[K, V]
	c *stream.Context[K, stream.Change[V]]
}

func (p partition[K, V]) hasHeader(name string) bool {
	return slices.ContainsFunc(p.c.Headers(), func(h changelog.Header) bool { return h.Name == name })
}

func (p partition[K, V]) Get(key []byte) (events.Entry, error) {
	entry, _ := p.c.Get(p.entries, string(key))
	return entry, nil
}

func (p partition[K, V]) Put(key []byte, was, now events.Entry) error {
	changed := !bytes.Equal(was.Row, now.Row)
	if changed {
		if err := p.emit(key, now.Row); err != nil {
			return err
		}
	}
	switch {
	case !changed && was.Mark == now.Mark:
	case now.Row != nil:
		p.c.Put(p.entries, string(key), now)
	case now.Mark == events.Mark{}:
		p.c.Delete(p.entries, string(key))
	default:
		p.c.Put(p.entries, string(key), now)
		p.c.SetClockTimer(string(key), p.c.Now().Add(events.Memory))
	}
	return nil
}

func (p partition[K, V]) emit(key, row []byte) error {
	k, err := p.keys.Decode(key)
	change := stream.Change[V]{Deleted: row == nil}
	if err == nil && row != nil {
		change.Value, err = p.values.Decode(row)
	}
	if err == nil {
		p.c.Emit(k, change)
	}
	return err
}

func (p partition[K, V]) Keys(visit func(key []byte) error) error {
	for key, entry := range p.c.All(p.entries) {
		if key == leftKey || entry.Row == nil {
			continue
		}
		if err := visit([]byte(key)); err != nil {
			return err
		}
	}
	return nil
}

func (p partition[K, V]) Leave(entry events.Entry) {
	// Among several partitions, only a position shows that two halves belong together.
	if p.hasHeader(newKeyHeader) && (p.c.Partitions() == 1 || entry.Position != events.Position{}) {
		p.c.Put(p.entries, leftKey, entry)
	}
}

func (p partition[K, V]) Left() events.Entry {
	entry, _ := p.c.Get(p.entries, leftKey)
	return entry
}
