package stream

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/rows"
)

// ErrUnavailable is for a step or a [Sink] to wrap when something that it needs
// is down. The task then goes back to its last commit and tries again, for as
// long as it takes, and the record is never a bad one.
var ErrUnavailable = serde.ErrUnavailable

// ForEach calls f for each record once it is committed, and at least once. It is
// a [Stream.Call] with no result, and takes the same options. F is always inferred.
func (s Stream[K, V]) ForEach[F ~func(context.Context, K, V) error](name string, f F, opts ...Option) {
	out := s.Call(name, func(ctx context.Context, k K, v V) (struct{}, error) { return struct{}{}, f(ctx, k, v) }, opts...)
	out.port.Kind = "ForEach"
	out.port.need(f != nil)
}

// A Sink is an outside system that takes committed changes exactly once, by
// storing a [Position] with them. See package pgsink for one.
//
// An error from it stops the app, unless it wraps [ErrUnavailable].
type Sink[K, V any] interface {
	// Open makes this process the writer of one partition's changes, and returns
	// the position that was last stored for it, or the zero one. Writers that
	// were opened for it before should fail from now on. ctx ends when the
	// writer is no longer used.
	Open(ctx context.Context, partition int) (SinkWriter[K, V], Position, error)
}

// A SinkWriter applies some changes, in order, and stores the position after
// them, all or nothing. It keeps no reference to changes.
type SinkWriter[K, V any] func(ctx context.Context, changes []Pair[K, Change[V]], after Position) error

// A Position is how many of a partition's changes a [Sink] has. Unlike an offset,
// it holds when the log is copied.
type Position struct {
	// Epoch is another number after the app has been reset, when the count
	// starts again.
	Epoch int64
	Count int64
}

// Sink gives the stream's records to an outside system once they are committed.
// S is always inferred.
func (s Stream[K, V]) Sink[S Sink[K, V]](name string, sink S, opts ...Option) {
	deliver(s.port, s.keying, name, sink, opts, func(v V) (V, bool) { return v, true })
}

// Sink gives the table's updates and deletes to an outside system once they are
// committed. S is always inferred.
func (t Table[K, V]) Sink[S Sink[K, V]](name string, sink S, opts ...Option) {
	deliver(current(t.port), t.keying, name, sink, opts, func(u update[V]) (V, bool) { return u.New, u.HasNew })
}

// deliver numbers a port's records, relays them, and writes them to a sink.
func deliver[K, In, V any](in *port[K, In], keying *keying[K], name string, sink Sink[K, V], opts []Option, value func(In) (V, bool)) {
	o := newOptions(opts)
	counted := in.b.add("Number", in.node)
	counted.need(sink != nil)
	counter := newCounter(counted, name)
	values := numberedSerde[V]{valueSerde[V](counted, o)}
	out := &port[K, numbered[V]]{node: counted}
	in.listen(func(t *engine.Task) emit[K, In] {
		next, count := out.open(t), counter(t)
		return func(k K, in In) error {
			position, err := count()
			if err != nil {
				return err
			}
			v, present := value(in)
			return next(k, numbered[V]{position, Change[V]{v, !present}})
		}
	})
	r := relay(out, keying, "Sink", name, serde.Serde[numbered[V]](values), o)
	o.finish(r.node)
	r.b.program().Handlers[r.Node] = func(t *engine.Task) engine.Handler {
		d := &delivery[K, V]{task: t, name: name, sink: sink, from: r}
		t.OnTick(func(int64) (int64, error) { return rows.Never, neverSkipped(d.flush) })
		return engine.Handler{Handle: func(record *batch.Record) error {
			return neverSkipped(func() error { return d.take(record) })
		}}
	}
}

// neverSkipped keeps a failure of f, or its panic, from passing for a bad record.
// To skip that would leave a gap.
func neverSkipped(f func() error) error {
	if err := engine.Guard(f); err != nil {
		return &rows.Failure{Err: err}
	}
	return nil
}

// newCounter gives n a store with one row in each partition. Its result opens
// that in a task, as a function that returns the next position.
func newCounter(n node, name string) func(*engine.Task) func() (Position, error) {
	s := newState(n, name, schema.Opaque("count"), serde.MsgPack[Position]())
	n.Keyed, s.Outside = false, true
	return func(t *engine.Task) func() (Position, error) {
		counts, key := s.open(t), []byte("count")
		return func() (Position, error) {
			slot := counts.Find(key)
			p, found, err := counts.Get(slot)
			if !found {
				p.Epoch = t.WallClock().Now().UnixNano()
			}
			p.Count++
			counts.Put(slot, p, t.Time)
			return p, err
		}
	}
}

// A delivery is a sink in one task. It gathers the records of one turn.
type delivery[K, V any] struct {
	task *engine.Task
	name string
	sink Sink[K, V]
	from *relayed[K, numbered[V]]

	write   SinkWriter[K, V] // nil until it is open
	at      Position         // after changes
	changes []Pair[K, Change[V]]
}

func (d *delivery[K, V]) open() error {
	if d.write != nil {
		return nil
	}
	return d.blame(d.task.Blocking(func() (err error) {
		if d.write, d.at, err = d.sink.Open(d.task.Context(), d.task.Partition()); err == nil && d.write == nil {
			err = errors.New("its Open returned no writer")
		}
		return err
	}))
}

func (d *delivery[K, V]) blame(err error) error {
	if err != nil {
		err = fmt.Errorf("sink %q, partition %d: %w", d.name, d.task.Partition(), err)
	}
	return err
}

func (d *delivery[K, V]) take(record *batch.Record) error {
	k, v, err := d.from.decode(record)
	if err == nil {
		err = d.open()
	}
	if err != nil {
		return err
	}
	has := d.at.Count
	if v.Epoch != d.at.Epoch {
		has = 0
	}
	if v.Count > has+1 {
		return d.blame(fmt.Errorf("it has %d changes, and had taken %d: if it was emptied or restored from a backup, empty it and reset the app", has, v.Count-1))
	}
	if v.Count > has {
		d.changes, d.at = append(d.changes, Pair[K, Change[V]]{k, v.Change}), v.Position
	}
	return nil
}

// flush runs before the task can commit its position past the changes.
func (d *delivery[K, V]) flush() error {
	if err := d.open(); err != nil || len(d.changes) == 0 {
		return err
	}
	err := d.task.Blocking(func() error { return d.write(d.task.Context(), d.changes, d.at) })
	clear(d.changes)
	d.changes = d.changes[:0]
	return d.blame(err)
}

// A numbered is a change on its way to a sink.
type numbered[V any] struct {
	Position
	Change[V]
}

// numberedSerde writes the epoch in 8 bytes, then as a uvarint twice the count,
// plus one for a delete, and then any value.
type numberedSerde[V any] struct{ values serde.Serde[V] }

func (s numberedSerde[V]) Format() schema.Format { return schema.Of(s.values) }

func (s numberedSerde[V]) Append(dst []byte, n numbered[V]) ([]byte, error) {
	dst = binary.BigEndian.AppendUint64(dst, uint64(n.Epoch))
	if n.Deleted {
		return binary.AppendUvarint(dst, uint64(2*n.Count+1)), nil
	}
	return s.values.Append(binary.AppendUvarint(dst, uint64(2*n.Count)), n.Value)
}

func (s numberedSerde[V]) Decode(data []byte) (n numbered[V], err error) {
	count, size := binary.Uvarint(data[min(8, len(data)):])
	if size <= 0 {
		return n, errors.New("it has no position")
	}
	n.Position = Position{int64(binary.BigEndian.Uint64(data)), int64(count / 2)}
	if n.Deleted = count%2 == 1; !n.Deleted {
		n.Value, err = s.values.Decode(data[8+size:])
	}
	return n, err
}
