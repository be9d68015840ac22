package changelog

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/driver"
)

// A ReadOption says where a read starts or ends. Of several starts, the last counts.
type ReadOption func(*readOptions)

type readOptions struct {
	follow     bool
	partitions []int
	start      func(context.Context, *plan) error // moves the spans' starts
}

// Follow keeps reading, and waits for new records, until the context ends.
func Follow() ReadOption { return func(o *readOptions) { o.follow = true } }

// Partitions reads only those partitions, if any are given.
func Partitions(partitions ...int) ReadOption {
	return func(o *readOptions) { o.partitions = partitions }
}

// FromOffsets starts each partition at the offset given for it, and any other
// at its beginning.
func FromOffsets(offsets map[int]int64) ReadOption {
	return from(func(_ context.Context, p *plan) error {
		for index, offset := range offsets {
			if index < 0 || index >= len(p.spans) {
				return noPartition(p.topic.Name, index, len(p.spans))
			}
			p.spans[index].from.Offset = offset
		}
		return nil
	})
}

// FromTime starts each partition at its first record whose time is t or later.
func FromTime(t time.Time) ReadOption {
	return from(func(ctx context.Context, p *plan) (err error) {
		for i := 0; i < len(p.spans) && err == nil; i++ {
			p.spans[i].from.Offset, err = p.driver.OffsetAt(ctx, p.spans[i].partition, t.UnixMilli())
		}
		return err
	})
}

// FromEnd skips the records that exist when the iteration starts.
func FromEnd() ReadOption {
	return from(func(_ context.Context, p *plan) error {
		for i := range p.spans {
			p.spans[i].from.Offset = p.spans[i].end
		}
		return nil
	})
}

// FromCursor starts each partition at the cursor of that name, or at its
// beginning if it has none. Reading moves no cursor: [Log.Commit] does.
func FromCursor(name string) ReadOption {
	return from(func(ctx context.Context, p *plan) error {
		if name == "" {
			return errUnnamedCursor
		}
		cursors, err := p.driver.Cursors(ctx, name)
		for _, c := range cursors {
			if c.Partition.Topic == p.topic.Name && c.Partition.Index < len(p.spans) {
				p.spans[c.Partition.Index].from = c.Position
			}
		}
		return err
	})
}

func from(start func(context.Context, *plan) error) ReadOption {
	return func(o *readOptions) { o.start = start }
}

// A plan is what one read covers.
type plan struct {
	driver driver.Driver
	topic  driver.Topic
	spans  []span
	follow bool
}

// A span is the part of one partition that is to be read.
type span struct {
	partition driver.Partition
	from      driver.Position
	end       int64
}

func newPlan(ctx context.Context, d driver.Driver, topic string, options []ReadOption) (*plan, error) {
	var o readOptions
	for _, set := range options {
		if set != nil {
			set(&o)
		}
	}
	t, err := d.Topic(ctx, topic)
	if err != nil {
		return nil, err
	}
	bounds, err := d.Bounds(ctx, topic)
	if err != nil {
		return nil, err
	}
	p := &plan{driver: d, topic: t, follow: o.follow}
	for i, b := range bounds {
		p.spans = append(p.spans, span{driver.Partition{Topic: topic, Index: i}, driver.Position{Offset: driver.Oldest, Floor: b.Floor}, b.End})
	}
	if o.start != nil {
		if err := o.start(ctx, p); err != nil {
			return nil, err
		}
	}
	for _, index := range o.partitions {
		if index < 0 || index >= len(bounds) {
			return nil, noPartition(topic, index, len(bounds))
		}
	}
	if len(o.partitions) > 0 {
		p.spans = slices.DeleteFunc(p.spans, func(s span) bool { return !slices.Contains(o.partitions, s.partition.Index) })
	}
	if o.follow {
		for i := range p.spans {
			p.spans[i].end = math.MaxInt64
		}
	}
	return p, nil
}
