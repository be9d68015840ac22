package stream

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/plan"
	"github.com/weir/weir/stream/internal/rows"
	"github.com/weir/weir/table"
)

// Stream reads a topic as a stream of events. Records with a null value are
// skipped and counted, and a null key is a bad record, unless the serde is
// [serde.Nullable].
func (b *Builder) Stream[K, V any](topic string, keys serde.Serde[K], values serde.Serde[V], opts ...Option) Stream[K, V] {
	o := newOptions(opts)
	src := newSource(b.add("Stream"), plan.Source{Topic: topic}, keys, values, o)
	o.finish(src.node)
	out := &port[K, V]{node: src.node}
	src.handle(func(t *engine.Task, read *reader[K, V]) engine.Handler {
		next := out.open(t)
		return engine.Handler{SkipsNull: !schema.Of(values).Nullable, Handle: func(r *batch.Record) error {
			if err := read.record(r); err != nil {
				return err
			}
			return next(read.key, read.value)
		}}
	})
	return Stream[K, V]{port: out, keying: src.keying, timeOf: &src.timeOf}
}

// A Change is an update or a delete of a row.
type Change[V any] struct {
	Value   V // zero if Deleted
	Deleted bool
}

// Changes reads a topic as a stream of updates and deletes.
func (b *Builder) Changes[K, V any](topic string, keys serde.Serde[K], values serde.Serde[V], opts ...Option) Stream[K, Change[V]] {
	o := newOptions(opts)
	src := newSource(b.add("Changes"), plan.Source{Topic: topic, Guarded: true}, keys, values, o)
	o.finish(src.node)
	out := &port[K, Change[V]]{node: src.node}
	src.handle(func(t *engine.Task, read *reader[K, V]) engine.Handler {
		next := out.open(t)
		return engine.Handler{Handle: func(r *batch.Record) error {
			if err := read.record(r); err != nil {
				return err
			}
			return next(read.key, Change[V]{read.value, r.Value == nil})
		}}
	})
	return Stream[K, Change[V]]{port: out, keying: src.keying}
}

// Table reads a topic as a table: each key's last value, until a tombstone
// deletes it. The table is named after the topic, and has a changelog of its own.
func (b *Builder) Table[K, V any](topic string, keys serde.Serde[K], values serde.Serde[V], opts ...Option) Table[K, V] {
	o := newOptions(opts)
	src := newSource(b.add("Table"), plan.Source{Topic: topic, Table: true, Guarded: true}, keys, values, o)
	out := retained(newTable[K, V](src.node, option(o, "Name", topic), src.keying, o), o, true)
	out.timeOf = &src.timeOf
	o.finish(src.node)
	src.handle(func(t *engine.Task, read *reader[K, V]) engine.Handler {
		w := out.writer(t)
		return engine.Handler{
			Handle: func(r *batch.Record) error {
				if err := read.record(r); err != nil {
					return err
				}
				return w.write(read.key, read.value, r.Value != nil)
			},
			Reconcile: func(has func([]byte) (bool, error), pause func() error) error {
				return w.keepOnly(newEncoder(keys), has, pause)
			},
		}
	})
	return out
}

// From reads a plain table, with its serdes and its partitioning, as
// [Builder.Table] reads a topic.
func (b *Builder) From[K, V any](t *table.Table[K, V], opts ...Option) Table[K, V] {
	typed := (*view.Typed[K, V])(t.View)
	return b.Table(t.Name(), typed.Keys(), typed.Values(), append(placedLike(typed.Source()), opts...)...)
}

// placedLike returns the options of a source whose topic is a table's changelog.
func placedLike(s *view.Source) []Option {
	if s.Config().Place == nil {
		return []Option{{tablePlacingOption, murmur2}}
	}
	return []Option{{tablePlacingOption, placing{"that of table " + s.Config().Name, func(key []byte, n int) int { return s.Place(key) % n }}}}
}

// keepOnly deletes the rows whose key, as a topic encodes it, has refuses. All
// rows are committed.
func (w *writer[K, V]) keepOnly(topicKeys *encoder[K], has func([]byte) (bool, error), pause func() error) error {
	for row, err := range w.rows.Committed(store.Range{}) {
		if err != nil {
			return &rows.Failure{Err: err}
		}
		key, err := w.keys.serde.Decode(row.Key)
		if err != nil {
			return err
		}
		encoded, err := topicKeys.encode(key)
		if err != nil {
			return err
		}
		if live, err := has(encoded); err != nil {
			return err
		} else if live {
			continue
		}
		var zero V
		time := w.task.Time
		w.task.Time = max(time, row.Time) // in a versioned table, an older delete would not take the row
		if err := errors.Join(w.write(key, zero, false), pause()); err != nil {
			return err
		}
		w.task.Time = time
	}
	return nil
}

// A source is a node that reads a user's topic.
type source[K, V any] struct {
	node
	keying *keying[K]
	values serde.Serde[V]
	timeOf func(K, V) time.Time // nil for the records' own times
}

func newSource[K, V any](n node, want plan.Source, keys serde.Serde[K], values serde.Serde[V], o *options) *source[K, V] {
	n.checkEdge(keys, values)
	carry(n, values)
	return &source[K, V]{node: n, keying: &keying[K]{keys, n.read(want, keys, o)}, values: values}
}

// read makes n a reader of a user's topic, and returns how its keys are placed.
func (n node) read(want plan.Source, keys any, o *options) placing {
	placing := option(o, tablePlacingOption, option(o, placingOption, murmur2).forKeys(keys))
	want.From, want.Place = option(o, startOption, plan.Start{}), placing.place
	if long, ok := keys.(interface{ Placed(key []byte) []byte }); ok { // the topic's keys hold more than is decoded
		want.Place = func(key []byte, n int) int { return placing.place(long.Placed(key), n) }
	}
	n.Name = want.Topic
	n.b.program().Read(n.Node, want)
	return placing
}

// handle sets the source's code.
func (s *source[K, V]) handle(build func(*engine.Task, *reader[K, V]) engine.Handler) {
	s.b.program().Handlers[s.Node] = func(t *engine.Task) engine.Handler {
		read := &reader[K, V]{
			source: s, decodeKey: keyDecoder(s.keying.keys), offset: -1,
			nullKeys: schema.Of(s.keying.keys).Nullable, nullValues: schema.Of(s.values).Nullable,
		}
		h := build(t, read)
		if s.timeOf != nil {
			h.TimeOf = read.time
		}
		return h
	}
}

// A reader decodes a source's records in one task.
type reader[K, V any] struct {
	source               *source[K, V]
	decodeKey            func([]byte) (K, error)
	nullKeys, nullValues bool

	offset int64 // of the record that key and value are from
	key    K
	value  V
}

var errNullKey = errors.New("the key is null: read the topic with serde.Nullable, or give its records keys")

// record decodes r, unless that has been done to learn its time.
func (d *reader[K, V]) record(r *batch.Record) (err error) {
	if r.Offset == d.offset {
		return nil
	}
	if d.offset = -1; r.Key == nil && !d.nullKeys {
		return errNullKey
	}
	if d.key, err = d.decodeKey(r.Key); err != nil {
		return fmt.Errorf("decoding the key: %w", err)
	}
	if r.Value == nil && !d.nullValues {
		var zero V
		d.value = zero
	} else if d.value, err = d.source.values.Decode(r.Value); err != nil {
		return fmt.Errorf("decoding the value: %w", err)
	}
	d.offset = r.Offset
	return nil
}

// time returns a record's custom event time. A tombstone has its own.
func (d *reader[K, V]) time(r *batch.Record) (int64, error) {
	if r.Value == nil && !d.nullValues {
		return r.Time, nil
	}
	if err := d.record(r); err != nil {
		return 0, err
	}
	return eventMillis(d.source.timeOf(d.key, d.value))
}

func eventMillis(t time.Time) (int64, error) {
	if year := t.Year(); year > 9999 || t.UnixMilli() < 0 {
		return 0, fmt.Errorf("the event time %v is not in the years 1970 to 9999", t)
	}
	return t.UnixMilli(), nil
}

// EventTime takes each record's time from its content, in place of the time
// that it was written with. It must follow [Builder.Stream] directly, and applies
// to every reader of that topic in the app.
func (s Stream[K, V]) EventTime(f func(K, V) time.Time) Stream[K, V] {
	setTimeOf(s.port.node, s.timeOf, f)
	return s
}

// EventTime is [Stream.EventTime] for [Builder.Table]. A tombstone keeps the
// time that it was written with.
func (t Table[K, V]) EventTime(f func(K, V) time.Time) Table[K, V] {
	setTimeOf(t.port.node, t.timeOf, f)
	return t
}

func setTimeOf[F any](n node, timeOf *F, f F) {
	if timeOf == nil {
		n.b.add("EventTime", n).mistake("it must follow the source directly, since inputs are merged by their time")
		return
	}
	*timeOf = f
}
