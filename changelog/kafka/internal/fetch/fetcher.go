// Package fetch reads Kafka partitions ahead of their readers.
//
// All of a process's readers share a few loops for each broker, so a request
// serves many partitions. A loop verifies batches and drops aborted ones.
// Records are decoded by the reader's own goroutine. A broker that is away is
// waited for without limit.
package fetch

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/changelog/kafka/internal/cluster"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
)

const (
	// readAhead is shared among the readers. One that holds its share fetches
	// no more. A fetch brings another share, or as much as the topic's largest batch.
	readAhead          = 32 << 20
	minShare, maxShare = 64 << 10, 2 << 20
	maxResponseBytes   = 16 << 20

	// pollWait is how long a broker holds a request that finds nothing, and so
	// how long a reader that has just caught up may wait to join the next.
	pollWait = 100 * time.Millisecond
	// errorPause is the wait before a partition that failed is fetched again.
	errorPause = 50 * time.Millisecond
	// warnEvery spaces the warnings about partitions that cannot be fetched.
	warnEvery = 30 * time.Second
)

// A lane is a kind of request. Each has its own connections, so that a reader
// with a backlog never queues behind a request that waits for news.
type lane int

const (
	tailing lane = iota // committed records yet to come
	rawLane             // all records
	behind              // committed records that are known to be there, from this lane up

	// A broker serves a connection on one thread, and one request at a time, so a
	// backlog is spread over several.
	behindLanes = 4
	lanes       = behind + behindLanes
)

type loopKey struct {
	broker int32
	lane   lane
}

// A Fetcher serves the readers of one cluster. It is safe for concurrent use.
type Fetcher struct {
	cluster *cluster.Cluster
	clock   clock.Clock // for floors
	logger  *slog.Logger
	lines   [lanes]*cluster.Line
	ctx     context.Context
	cancel  context.CancelFunc
	wg      sync.WaitGroup

	mu      sync.Mutex
	readers map[*Reader]struct{}
	loops   map[loopKey]chan struct{} // each wakes its loop
	warned  time.Time
	closed  bool
}

// New returns a fetcher with no readers.
func New(c *cluster.Cluster, floors clock.Clock, logger *slog.Logger) (*Fetcher, error) {
	f := &Fetcher{cluster: c, clock: floors, logger: logger, readers: map[*Reader]struct{}{}, loops: map[loopKey]chan struct{}{}}
	f.ctx, f.cancel = context.WithCancel(c.Life())
	for i := range f.lines {
		var err error
		if f.lines[i], err = c.NewLine(); err != nil {
			f.Close()
			return nil, err
		}
	}
	return f, nil
}

// Close fails the readers, and stops the loops.
func (f *Fetcher) Close() {
	f.mu.Lock()
	f.closed = true
	for r := range f.readers {
		r.fail(driver.ErrClosed)
	}
	f.mu.Unlock()
	f.cancel()
	f.wg.Wait()
	for _, line := range f.lines {
		if line != nil {
			line.Close()
		}
	}
}

func (f *Fetcher) share() int { return min(max(readAhead/max(len(f.readers), 1), minShare), maxShare) }

// due returns the loop that should fetch for a reader now, if any should.
func (f *Fetcher) due(r *Reader) (loopKey, bool) {
	key := loopKey{r.leader, tailing}
	if r.raw {
		key.lane = rawLane
	} else if r.next < r.stable && !r.stalled {
		key.lane = behind + lane(r.partition.Index%behindLanes)
	}
	return key, !r.busy && r.err == nil && r.queued < f.share()
}

// schedule wakes the loop that a reader is due in. f.mu is held.
func (f *Fetcher) schedule(r *Reader) {
	key, due := f.due(r)
	if !due || f.closed {
		return
	}
	if f.loops[key] == nil {
		wake := make(chan struct{}, 1)
		f.loops[key] = wake
		f.wg.Go(func() { f.loop(key, wake) })
	}
	driver.Signal(f.loops[key])
}

func (f *Fetcher) loop(key loopKey, wake <-chan struct{}) {
	for {
		select {
		case <-wake:
			if wants := f.gather(key); len(wants) > 0 {
				f.fetch(key, wants)
			}
		case <-f.ctx.Done():
			return
		}
	}
}

// A want is one partition of a request, and the readers that stand at its offset.
type want struct {
	topic   cluster.TopicID
	offset  int64
	bytes   int
	readers []*Reader
}

// gather claims the readers that are due. A request names a partition once, so
// of its readers those furthest behind go first.
func (f *Fetcher) gather(key loopKey) map[driver.Partition]*want {
	f.mu.Lock()
	defer f.mu.Unlock()
	wants := map[driver.Partition]*want{}
	for r := range f.readers {
		if in, due := f.due(r); !due || in != key {
			continue
		}
		w := wants[r.partition]
		if w != nil {
			driver.Signal(f.loops[key]) // one of the two may be left for the next request
		}
		if w == nil || r.next < w.offset {
			w = &want{topic: r.topic, offset: r.next, bytes: f.share()}
			wants[r.partition] = w
		}
		if r.next == w.offset && r.topic == w.topic {
			if w.readers = append(w.readers, r); r.large {
				w.bytes = max(w.bytes, min(r.policy.MaxMessageBytes, maxResponseBytes))
			}
		}
	}
	for _, w := range wants {
		for _, r := range w.readers {
			r.busy = true
		}
	}
	return wants
}

func newRequest(l lane, wants map[driver.Partition]*want) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.MinBytes, request.MaxBytes = 1, maxResponseBytes
	if l < behind {
		request.MaxWaitMillis = int32(pollWait.Milliseconds())
	}
	if l != rawLane {
		request.IsolationLevel = 1 // read_committed
	}
	topics := map[cluster.TopicID]int{}
	for p, w := range wants { // in a new order each time, so that a full response starves none
		i, ok := topics[w.topic]
		if !ok {
			i, topics[w.topic] = len(request.Topics), len(request.Topics)
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: p.Topic, TopicID: w.topic})
		}
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = int32(p.Index), w.offset, int32(w.bytes)
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, partition)
	}
	return request
}

func (f *Fetcher) fetch(key loopKey, wants map[driver.Partition]*want) {
	request, sent := newRequest(key.lane, wants), f.clock.Now().UnixMilli()
	response, err := request.RequestWith(f.ctx, f.lines[key.lane].Broker(key.broker))
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
		for _, t := range response.Topics {
			// An answer gives a topic's name or its ID, depending on its version.
			i := slices.IndexFunc(request.Topics, func(asked kmsg.FetchRequestTopic) bool { return asked.Topic == t.Topic || asked.TopicID == t.TopicID })
			for _, answer := range t.Partitions {
				if i < 0 {
					break
				}
				p := cluster.Partition(request.Topics[i].Topic, answer.Partition)
				if len(response.Topics) > 1 || len(t.Partitions) > 1 {
					answer.RecordBatches = slices.Clone(answer.RecordBatches) // or a slow reader would hold all of the response
				}
				if w := wants[p]; w != nil {
					delete(wants, p)
					f.deliver(p, w, answer, key.lane == rawLane, sent)
				}
			}
		}
	}
	for p, w := range wants {
		f.recover(p, w, cluster.Worse(err, cluster.Unanswered(p)))
	}
}

func (f *Fetcher) deliver(p driver.Partition, w *want, answer kmsg.FetchResponseTopicPartition, raw bool, sentMillis int64) {
	if err := cluster.TopicError(answer.ErrorCode, p.Topic, "Read"); errors.Is(err, kerr.CorruptMessage) {
		f.release(w, func(r *Reader) { r.fail(damaged(p, w.offset, err)) })
		return
	} else if err != nil {
		f.recover(p, w, err)
		return
	}
	c, err := sift(answer.RecordBatches, w.offset, answer.AbortedTransactions, raw)
	f.release(w, func(r *Reader) {
		if r.accept(c, answer.LastStableOffset, sentMillis); err != nil {
			r.fail(damaged(p, c.next, err))
		}
	})
}

// release hands claimed readers back, after a change to each that is still open.
func (f *Fetcher) release(w *want, change func(*Reader)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range w.readers {
		if r.busy = false; r.err == nil {
			change(r)
			f.schedule(r)
		}
		driver.Signal(r.answered)
	}
}

// recover finds out, beside the loop, why a partition could not be fetched.
func (f *Fetcher) recover(p driver.Partition, w *want, cause error) {
	f.cluster.Forget(p.Topic)
	f.wg.Go(func() {
		leader, bounds, err := f.investigate(p, w.topic, cause)
		f.release(w, func(r *Reader) {
			switch {
			case f.ctx.Err() != nil:
				r.fail(driver.ErrClosed)
			case cluster.IsTransient(err):
				if now := cluster.Wall.Now(); now.Sub(f.warned) > warnEvery {
					f.warned = now
					f.logger.Warn("cannot fetch from Kafka, and still trying", "partition", p.String(), "error", err)
				}
			case err != nil:
				r.fail(err)
			default:
				if r.leader = leader; bounds != nil {
					r.err = r.fit(bounds[0])
					driver.Signal(r.wake)
				}
			}
		})
	})
}

// investigate returns a partition's leader and, if the cause calls for them, its bounds.
func (f *Fetcher) investigate(p driver.Partition, id cluster.TopicID, cause error) (leader int32, bounds []driver.Bounds, err error) {
	outside := errors.Is(cause, kerr.OffsetOutOfRange)
	if !outside && !cluster.IsTransient(cause) {
		return 0, nil, cause
	}
	if err := clock.Sleep(f.ctx, cluster.Wall, errorPause); err != nil {
		return 0, nil, err
	}
	route, err := f.cluster.RouteOf(f.ctx, p)
	if err != nil {
		return 0, nil, err
	}
	if route.ID != id {
		return 0, nil, cluster.Recreated(p.Topic, "reset its reader, and start it again")
	}
	if outside {
		bounds, err = f.cluster.Bounds(f.ctx, p)
	}
	return route.Leaders[p.Index], bounds, err
}
