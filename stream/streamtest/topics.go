package streamtest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
)

// A Record goes into a topology, or has come out of it.
type Record[K, V any] struct {
	Key       K
	Value     V
	Tombstone bool      // deletes the key, and has no Value
	Time      time.Time // on the way in, zero means the wall clock's
	Headers   []changelog.Header
}

// String shows the record as key=value, or as key=∅ for a tombstone.
func (r Record[K, V]) String() string {
	if r.Tombstone {
		return fmt.Sprintf("%v=∅", r.Key)
	}
	return fmt.Sprintf("%v=%v", r.Key, r.Value)
}

// An Input writes to a topic that the topology reads.
type Input[K, V any] struct {
	d      *Driver
	topic  string
	keys   serde.Serde[K]
	values serde.Serde[V]
}

// Input returns the way into a topic.
func (d *Driver) Input[K, V any](topic string, keys serde.Serde[K], values serde.Serde[V]) Input[K, V] {
	return Input[K, V]{d, topic, keys, values}
}

// Pipe sends a record at the wall clock's time.
func (in Input[K, V]) Pipe(key K, value V) {
	in.d.t.Helper()
	in.Send(Record[K, V]{Key: key, Value: value})
}

// PipeAt sends a record with an event time.
func (in Input[K, V]) PipeAt(key K, value V, t time.Time) {
	in.d.t.Helper()
	in.Send(Record[K, V]{Key: key, Value: value, Time: t})
}

// Delete sends a tombstone at the wall clock's time.
func (in Input[K, V]) Delete(key K) {
	in.d.t.Helper()
	in.Send(Record[K, V]{Key: key, Tombstone: true})
}

// Send sends records in one commit.
func (in Input[K, V]) Send(records ...Record[K, V]) {
	in.d.t.Helper()
	if err := in.Try(records...); err != nil {
		in.d.t.Fatal(err)
	}
}

// Try is [Input.Send] for a test that expects the app to fail, and returns why.
func (in Input[K, V]) Try(records ...Record[K, V]) (err error) {
	raw := make([]batch.Record, len(records))
	for i, r := range records {
		if raw[i].Key, err = schema.Encode(in.keys, r.Key); err == nil && !r.Tombstone {
			raw[i].Value, err = schema.Encode(in.values, r.Value)
		}
		if err != nil {
			return fmt.Errorf("topic %q, record %d: %w", in.topic, i, err)
		}
		raw[i].Time = cmp.Or(r.Time, in.d.Now()).UnixMilli()
		for _, h := range r.Headers {
			raw[i].Headers = raw[i].Headers.With(h.Name, h.Value)
		}
	}
	return in.d.try(func(ctx context.Context) error { return in.d.send(ctx, in.topic, raw) })
}

// send places records as the topology expects them, and sees them through.
func (d *Driver) send(ctx context.Context, name string, records []batch.Record) error {
	topic, err := d.core().Driver().Topic(ctx, name)
	if err != nil {
		return err
	}
	place := placement.Murmur2
	for _, s := range (*engine.Draft)(d.builder).Program().Sources {
		if s.Topic == name && s.Place != nil {
			place = s.Place
		}
	}
	builders := make([]batch.Builder, topic.Partitions)
	for _, r := range records {
		builders[place(r.Key, len(builders))].Add(r.Time, r.Key, r.Value, r.Headers)
	}
	var commit driver.Commit
	for i := range builders {
		if builders[i].Size() > 0 {
			commit.Appends = append(commit.Appends, driver.Append{Partition: driver.Partition{Topic: name, Index: i}, Run: builders[i].Take(nil)})
		}
	}
	if _, err := d.core().Commit(ctx, commit); err != nil {
		return err
	}
	return d.settle(ctx)
}

// An Output reads a topic that the topology writes.
type Output[K, V any] struct {
	d      *Driver
	topic  string
	keys   serde.Serde[K]
	values serde.Serde[V]
	read   map[int]int64
}

// Output returns the way out of a topic.
func (d *Driver) Output[K, V any](topic string, keys serde.Serde[K], values serde.Serde[V]) Output[K, V] {
	return Output[K, V]{d, topic, keys, values, map[int]int64{}}
}

// Read returns the records written since the last call: those of the first
// partition in order, then those of the second, and so on.
func (out Output[K, V]) Read() (records []Record[K, V]) {
	out.d.t.Helper()
	nullable := schema.Of(out.values).Nullable
	out.d.must(func(ctx context.Context) error {
		return out.d.receive(ctx, out.topic, out.read, func(raw batch.Record) (err error) {
			r := Record[K, V]{Tombstone: raw.Value == nil, Time: time.UnixMilli(raw.Time).UTC()}
			for name, value := range raw.Headers.All() {
				r.Headers = append(r.Headers, changelog.Header{Name: name, Value: slices.Clone(value)})
			}
			if r.Key, err = out.keys.Decode(raw.Key); err == nil && (!r.Tombstone || nullable) {
				r.Value, err = out.values.Decode(raw.Value)
			}
			records = append(records, r)
			return err
		})
	})
	return records
}

// receive visits a topic's records past the offsets in read, and moves those on.
func (d *Driver) receive(ctx context.Context, name string, read map[int]int64, visit func(batch.Record) error) error {
	topic, err := d.core().Driver().Topic(ctx, name)
	for i := 0; err == nil && i < topic.Partitions; i++ {
		var end driver.Position
		end, err = driver.ReadToEnd(ctx, d.core().Driver(), driver.Partition{Topic: name, Index: i}, driver.Position{Offset: read[i]}, false,
			func(records []batch.Record) error {
				for _, r := range records {
					if err := visit(r); err != nil {
						return fmt.Errorf("topic %q, partition %d, offset %d: %w", name, i, r.Offset, err)
					}
				}
				return nil
			})
		read[i] = end.Offset
	}
	return err
}
