package console

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/wire"
)

const (
	defaultRecords = 50
	maxStretch     = 10_000 // records
)

// topicOf returns the topic that a call names, and how to show its records.
func (c *Console) topicOf(k *call) (t driver.Topic, style wire.Style, err error) {
	style.Raw = k.flag("raw")
	if t, err = c.core.Driver().Topic(k.ctx, k.r.PathValue("topic")); err == nil && !style.Raw {
		style.Topic, _, err = c.core.Description(k.ctx, t.Name)
	}
	return t, style, cmp.Or(k.err, err)
}

func sizeOf(r wire.Record) int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// newest returns the last of some records that fit in a page, and whether they fill it.
func newest(records []wire.Record, limit int) (_ []wire.Record, full bool) {
	size := 0
	for i := len(records) - 1; i >= 0; i-- {
		if size += sizeOf(records[i]); len(records)-i == limit || size > maxPageBytes {
			return records[i:], true
		}
	}
	return records, false
}

func (c *Console) lastRecords(k *call) error {
	limit := int(k.number("limit", defaultRecords, 1, maxPageRows))
	topic, style, err := c.topicOf(k)
	if err != nil {
		return err
	}
	bounds, err := c.core.Driver().Bounds(k.ctx, topic.Name)
	var last []wire.Record
	for p, b := range bounds {
		some, err := c.tail(k.ctx, driver.Partition{Topic: topic.Name, Index: p}, b, style, limit)
		if err != nil {
			return err
		}
		last, _ = newest(mergeByTime(last, some), limit)
	}
	return k.reply(wire.Records{Records: last}, err)
}

// mergeByTime keeps the order within each list, whatever its times.
func mergeByTime(a, b []wire.Record) (merged []wire.Record) {
	for len(a) > 0 && len(b) > 0 {
		if *b[0].Time < *a[0].Time {
			merged, b = append(merged, b[0]), b[1:]
		} else {
			merged, a = append(merged, a[0]), a[1:]
		}
	}
	return slices.Concat(merged, a, b)
}

// tail returns a partition's last records. Offsets have gaps, so it reads from
// ever further back until it has enough.
func (c *Console) tail(ctx context.Context, p driver.Partition, b driver.Bounds, style wire.Style, limit int) (last []wire.Record, err error) {
	for reach, full := int64(limit), b.Start == b.End; !full && err == nil; reach *= 8 {
		from := driver.Position{Offset: b.End - reach}
		if from.Offset <= b.Start {
			from.Offset = driver.Oldest
		}
		last = nil
		_, err = driver.ReadToEnd(ctx, c.core.Driver(), p, from, false, func(polled []batch.Record) error {
			for _, r := range polled[max(0, len(polled)-limit):] {
				last = append(last, style.Show(r, p.Index))
			}
			last, full = newest(last, limit)
			return nil
		})
		full = full || from.Offset == driver.Oldest
	}
	return last, err
}

// readPartition answers with what one poll of a reader gives.
func (c *Console) readPartition(k *call) error {
	limit, guarded := int(k.number("limit", defaultRecords, 1, maxStretch)), k.flag("guarded")
	from := driver.Position{Offset: k.number("offset", driver.Oldest, driver.Oldest, math.MaxInt64), Floor: k.number("floor", 0, math.MinInt64, math.MaxInt64)}
	topic, style, err := c.topicOf(k)
	if err != nil {
		return err
	}
	p := driver.Partition{Topic: topic.Name, Index: int(k.within("the partition", k.r.PathValue("partition"), 0, int64(topic.Partitions-1)))}
	if k.err != nil {
		return k.err
	}
	wake := make(chan struct{}, 1)
	reader, err := c.core.Driver().Reader(k.ctx, p, from, driver.ReadOptions{Guarded: guarded, Wake: wake})
	if err != nil {
		return err
	}
	defer reader.Close()
	polled, err := reader.Poll()
	for ; err == nil && len(polled) == 0 && reader.Position().Offset < reader.End(); polled, err = reader.Poll() {
		select {
		case <-wake:
		case <-k.ctx.Done():
			return context.Cause(k.ctx)
		}
	}
	if err != nil {
		return err
	}
	s, size := wire.Stretch{Next: reader.Position().Offset, Floor: reader.Position().Floor, End: reader.End(), Superseded: driver.Goal(reader, 0)}, 0
	for i, r := range polled {
		if i == limit || size > maxPageBytes {
			s.Next = r.Offset
			break
		}
		s.Records = append(s.Records, style.Show(r, p.Index))
		size += sizeOf(s.Records[i])
	}
	return k.reply(s, nil)
}
