package fetch

import (
	"context"
	"fmt"

	"github.com/weir/weir/changelog/kafka/internal/cluster"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

// A Poll stops at the first batch that takes it past either limit.
const (
	pollBytes   = 512 << 10
	pollRecords = 8192
)

// A Reader is a [driver.Reader] of one Kafka partition.
type Reader struct {
	fetcher   *Fetcher
	partition driver.Partition
	topic     cluster.TopicID
	policy    cluster.Policy
	guarded   bool
	raw       bool
	wake      chan<- struct{}

	// These belong to the reader's user.
	position   driver.Position
	end        int64
	superseded int64
	records    []batch.Record

	// These are guarded by fetcher.mu.
	leader   int32
	busy     bool  // a fetch for it is under way, or its leader is being looked for
	next     int64 // the offset to fetch
	stable   int64 // the last stable offset, as last heard
	cleaned  int64 // the last stable offset when it last met a gap
	floor    floor // of next
	fresh    bool  // it started at Oldest, and has fetched nothing
	large    bool  // its batches may be larger than its share of the read-ahead
	stalled  bool  // its last fetch brought nothing, even allowing for that
	queue    []batch.Batch
	floors   []int64       // of the start of each batch in queue
	queued   int           // bytes
	err      error         // what follows the queue
	answered chan struct{} // sent to whenever a fetch for it has ended
}

// Open opens a reader of committed records.
func (f *Fetcher) Open(ctx context.Context, p driver.Partition, from driver.Position, options driver.ReadOptions) (*Reader, error) {
	return f.open(ctx, &Reader{partition: p, position: from, guarded: options.Guarded, wake: options.Wake})
}

// OpenRaw opens a guarded reader of all that a partition holds: markers, and
// open and aborted transactions too. It is read with [Reader.Take].
func (f *Fetcher) OpenRaw(ctx context.Context, p driver.Partition, wake chan<- struct{}) (*Reader, error) {
	return f.open(ctx, &Reader{partition: p, position: driver.Position{Offset: driver.Oldest}, guarded: true, raw: true, wake: wake})
}

func (f *Fetcher) open(ctx context.Context, r *Reader) (*Reader, error) {
	p, now := r.partition, f.clock.Now().UnixMilli()
	if r.position.Floor == Foreign && r.position.Offset != driver.Oldest {
		return nil, cluster.Recreated(p.Topic, "its reader's position means nothing there, so reset the reader")
	}
	route, err := f.cluster.FreshRoute(ctx, p.Topic)
	if err != nil {
		return nil, err
	}
	if r.policy, err = f.cluster.Policy(ctx, route); err != nil {
		return nil, err
	}
	if err := route.Check(p.Index); err != nil {
		return nil, err
	}
	bounds, err := f.cluster.Bounds(ctx, p)
	if err != nil {
		return nil, err
	}
	if r.fresh = r.position.Offset == driver.Oldest; r.fresh {
		r.position = driver.Position{Offset: bounds[0].Start, Floor: now}
	}
	r.fetcher, r.topic, r.leader = f, route.ID, route.Leaders[p.Index]
	r.next, r.floor.millis, r.end, r.stable = r.position.Offset, r.position.Floor, bounds[0].End, bounds[0].End
	if err := r.fit(bounds[0]); err != nil {
		return nil, err
	}
	r.floor.observe(r.next, r.stable, now)
	r.position = driver.Position{Offset: r.next, Floor: r.floor.millis}

	r.answered = make(chan struct{}, 1)
	if err := f.add(r); err != nil || r.position.Offset == r.end {
		return r, err
	}
	// The first Poll is to have records, or a user that moves from offset to
	// offset by opening readers might never get any.
	select {
	case <-r.answered:
		return r, nil
	case <-f.ctx.Done():
		return r, driver.ErrClosed
	case <-ctx.Done():
		r.Close()
		return r, context.Cause(ctx)
	}
}

func (f *Fetcher) add(r *Reader) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return driver.ErrClosed
	}
	f.readers[r] = struct{}{}
	f.schedule(r)
	return nil
}

// fit checks the offset to fetch against the partition's bounds. The start may
// pass it where the reader loses nothing that compaction would have left it.
func (r *Reader) fit(b driver.Bounds) error {
	switch {
	case r.next >= b.Start && r.next <= b.End:
		return nil
	case r.next < b.Start && r.fresh:
	case r.next < b.Start && !r.policy.Delete:
		if err := r.checkGap(); err != nil {
			return err
		}
	default:
		return &driver.RangeError{Topic: r.partition.Topic, Partition: r.partition.Index, Offset: r.next, Start: b.Start, End: b.End}
	}
	r.next, r.cleaned = b.Start, b.End
	return nil
}

// checkGap decides whether the reader may pass offsets that are gone. While
// none is, no tombstone can be, however old the position.
func (r *Reader) checkGap() error {
	if !r.guarded || !r.policy.Compact || trusted(r.floor.millis, r.fetcher.clock.Now().UnixMilli(), r.policy.DeleteRetention) {
		return nil
	}
	return fmt.Errorf("topic %q, partition %d, offset %d: %w, or may have been: the reader is further behind than delete.retention.ms, %v, so it must start again",
		r.partition.Topic, r.partition.Index, r.next, driver.ErrMissedDeletes, r.policy.DeleteRetention)
}

// accept queues what a fetch that was sent at some time has brought.
func (r *Reader) accept(c chunk, stable, sentMillis int64) {
	if c.gap {
		if err := r.checkGap(); err != nil {
			r.fail(err)
			return
		}
		r.cleaned = stable
	}
	for _, b := range c.batches {
		r.queue, r.floors, r.queued = append(r.queue, b), append(r.floors, r.floor.millis), r.queued+len(b)
	}
	moved := c.next > r.next
	news := moved || stable > r.stable
	starved := !moved && stable > r.next
	r.large, r.stalled = r.large || starved, r.large && starved
	r.next, r.stable, r.fresh = c.next, stable, r.fresh && !moved
	r.floor.observe(r.next, stable, sentMillis)
	if news {
		driver.Signal(r.wake)
	}
}

func (r *Reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	driver.Signal(r.wake)
}

// Take returns the next batches that have arrived, and moves past them.
func (r *Reader) Take() ([]batch.Batch, error) {
	f := r.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(r.queue) == 0 && r.err != nil {
		return nil, r.err
	}
	count, size, records := 0, 0, 0
	for ; count < len(r.queue) && size < pollBytes && records < pollRecords; count++ {
		size += len(r.queue[count])
		records += r.queue[count].Count()
	}
	r.position.Floor = r.floor.millis
	if count > 0 {
		r.position.Floor = r.floors[0]
	}
	taken := append([]batch.Batch(nil), r.queue[:count]...)
	clear(r.queue[:count])
	r.queue, r.floors, r.queued = r.queue[count:], r.floors[count:], r.queued-size
	if r.position.Offset = r.next; len(r.queue) > 0 {
		r.position.Offset = r.queue[0].Base()
	}
	r.end, r.superseded = max(r.end, r.stable, r.cleaned, r.position.Offset), r.cleaned
	if count > 0 {
		f.schedule(r)
	}
	return taken, nil
}

// Poll returns the next records that have arrived.
func (r *Reader) Poll() ([]batch.Record, error) {
	for {
		from := r.position
		batches, err := r.Take()
		if len(batches) == 0 {
			clear(r.records) // an idle reader holds on to no response
			r.records = r.records[:0]
			return nil, err
		}
		r.records = r.records[:0]
		for _, b := range batches {
			if r.records, err = b.AppendRecords(r.records); err != nil {
				r.position = from
				err = damaged(r.partition, b.Base(), err)
				r.stop(err)
				return nil, err
			}
		}
		records := r.records
		for len(records) > 0 && records[0].Offset < from.Offset { // a fetch starts at a batch
			records = records[1:]
		}
		if len(records) > 0 {
			return records, nil
		}
	}
}

func damaged(p driver.Partition, offset int64, err error) error {
	return fmt.Errorf("topic %q, partition %d, offset %d: %w: check the broker's copy of the partition", p.Topic, p.Index, offset, err)
}

// Position is past all that has been returned.
func (r *Reader) Position() driver.Position { return r.position }

// End is the high watermark at opening, or a later last stable offset.
func (r *Reader) End() int64 { return r.end }

// Superseded is the last stable offset when the reader last met a gap, since a
// broker's cleaner looks no further than that.
func (r *Reader) Superseded() int64 { return r.superseded }

// Close stops fetching for the reader.
func (r *Reader) Close() { r.stop(driver.ErrClosed) }

func (r *Reader) stop(cause error) {
	r.fetcher.mu.Lock()
	defer r.fetcher.mu.Unlock()
	delete(r.fetcher.readers, r)
	r.queue, r.floors, r.err = nil, nil, cause
}
