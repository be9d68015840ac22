package changelog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/internal/telemetry"
)

// A Record is one entry of a topic.
type Record struct {
	Topic string
	// Key is nil for no key, which differs from an empty one.
	Key   []byte
	Value []byte
	// Tombstone deletes the key, and has no Value. Nothing else deletes: a nil
	// Value alone is an empty value.
	Tombstone bool
	Headers   []Header
	// Time is when the event happened, to the millisecond. Zero means now. It
	// reads back in UTC.
	Time time.Time

	// Pinned makes an append use Partition. Otherwise the key chooses, as in
	// Kafka's Java client, and the keyless records of one append stay together.
	Pinned    bool
	Partition int
	// Offset is set in a record that was read.
	Offset int64

	floor floor
}

// A Header is a named value beside a record's own. Names may repeat.
type Header struct {
	Name  string
	Value []byte
}

// Append adds records to topics that exist, all or none. They are durable and
// visible when it returns, and keep their order within each partition.
// Concurrent appends share a sync. It keeps no reference to the records.
//
// If ctx is within a trace, each record that has no traceparent header gains
// the W3C trace context.
func (l *Log) Append(ctx context.Context, records ...Record) error {
	return l.Commit(ctx, records)
}

// Commit is [Log.Append] that also moves cursors, in the same atomic step. A
// program that reads from a cursor, and commits it with the records that it has
// made, processes each input exactly once.
func (l *Log) Commit(ctx context.Context, records []Record, cursors ...Cursor) (err error) {
	var c driver.Commit
	if c.Appends, err = l.encode(ctx, records); err != nil {
		return err
	}
	if c.Cursors, err = l.storedCursors(ctx, cursors); err != nil {
		return err
	}
	_, err = l.core().Commit(ctx, c)
	return err
}

// An outbox is an append's records for one topic.
type outbox struct {
	topic    string
	builders []*batch.Builder // by partition
	keyless  int
}

func (l *Log) encode(ctx context.Context, records []Record) (appends []driver.Append, err error) {
	now, limit := l.core().Clock().Now(), l.core().Driver().Traits().BatchBytes
	traced := telemetry.Carrier(ctx)
	outboxes := map[string]*outbox{}
	var out *outbox
	for i := range records {
		r := &records[i]
		if out == nil || out.topic != r.Topic {
			out = outboxes[r.Topic]
		}
		if out == nil {
			partitions, err := l.countPartitions(ctx, r.Topic)
			if err != nil {
				return nil, err
			}
			out = &outbox{r.Topic, make([]*batch.Builder, partitions), rand.IntN(partitions)}
			outboxes[r.Topic] = out
		}
		index, err := out.place(r)
		if err != nil {
			return nil, fmt.Errorf("topic %q, record %d of the append: %w", r.Topic, i, err)
		}
		if out.builders[index] == nil {
			out.builders[index] = &batch.Builder{Limit: limit}
			appends = append(appends, driver.Append{Partition: driver.Partition{Topic: r.Topic, Index: index}})
		}
		r.addTo(out.builders[index], now, traced)
	}
	for i, a := range appends {
		appends[i].Run = outboxes[a.Partition.Topic].builders[a.Partition.Index].Take(nil)
	}
	return appends, nil
}

// A partitionCounter is a driver that can count a topic's partitions more
// cheaply than it can describe the topic.
type partitionCounter interface {
	Partitions(ctx context.Context, topic string) (int, error)
}

func (l *Log) countPartitions(ctx context.Context, topic string) (int, error) {
	if d, ok := core.As[partitionCounter](l.core()); ok {
		return d.Partitions(ctx, topic)
	}
	t, err := l.core().Driver().Topic(ctx, topic)
	return t.Partitions, err
}

// place checks a record, and returns its partition.
func (o *outbox) place(r *Record) (int, error) {
	switch {
	case r.Tombstone && len(r.Value) > 0:
		return 0, errors.New("a tombstone cannot have a value")
	case r.Pinned && (r.Partition < 0 || r.Partition >= len(o.builders)):
		return 0, fmt.Errorf("there is no partition %d: the topic has 0 to %d", r.Partition, len(o.builders)-1)
	case r.size() > batch.MaxSize/2:
		return 0, fmt.Errorf("%w: it has %d bytes, and no max.message.bytes admits more than %d", ErrTooLarge, r.size(), batch.MaxSize/2)
	case r.Pinned:
		return r.Partition, nil
	case r.Key == nil:
		return o.keyless, nil
	}
	return placement.Murmur2(r.Key, len(o.builders)), nil
}

func (r *Record) size() int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Name) + len(h.Value)
	}
	return size
}

func (r *Record) addTo(b *batch.Builder, at time.Time, traced telemetry.TraceContext) {
	if !r.Time.IsZero() {
		at = r.Time
	}
	value := r.Value
	if r.Tombstone {
		value = nil
	} else if value == nil {
		value = []byte{}
	}
	var headers batch.Headers
	for _, h := range r.Headers {
		headers = headers.With(h.Name, h.Value)
	}
	b.Add(at.UnixMilli(), r.Key, value, traced.Inject(headers))
}
