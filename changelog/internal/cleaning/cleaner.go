// Package cleaning is the embedded log's compactor.
//
// A survey of a partition gives a plan, as a pure function. A job carries the
// plan out with a sweep, which puts segments through a sieve and swaps them for
// their survivors. Compaction, tombstone expiry, retention and erasure differ
// only in their sieve. A swap is the one commit point: before it, a crash
// leaves files that the next open deletes, and after it, the manifest says what
// replaces what.
//
// A Cleaner is safe for concurrent use. One job at a time has a partition's
// claim; appends and reads never wait for it.
package cleaning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/telemetry"
	"github.com/weir/weir/internal/vfs"
)

const (
	// maxCleaners bounds the pool, since each cleaner has buffers of its own.
	maxCleaners = 64
	// budgetShare is the part of the log's memory budget that the pool takes.
	budgetShare    = 4
	defaultHoldCap = 24 * time.Hour
)

// State is the local store, as far as cleaning concerns it.
type State interface {
	// Erase removes from the store's files every value that the topic has since
	// replaced or deleted.
	Erase(ctx context.Context, topic driver.Topic) error
	// Nudge asks the store to move its cursors soon.
	Nudge()
}

// A Cleaner looks after the partitions of one log.
type Cleaner struct {
	log       *embedded.Log
	local     State
	fs        vfs.FS
	clock     clock.Clock
	logger    *slog.Logger
	telemetry *telemetry.Telemetry
	readOnly  bool
	memory    int64 // of each workspace
	fills     int   // of the key map in one pass, at most
	maxHold   time.Duration
	throttle  throttle

	pool    chan *workspace // the idle ones; taken after a claim, never before
	erasing chan struct{}   // held through an erasure; taken before a claim

	life    context.Context // ends at Close
	end     context.CancelCauseFunc
	running sync.WaitGroup

	mu     sync.Mutex                         // also orders running.Add before Close's Wait
	claims map[driver.Partition]chan struct{} // by name, as folders are; closed on release
	// unrecorded holds the failures that the disk would not take.
	unrecorded map[*embedded.Partition]segment.Cleaning
}

// New returns a cleaner that works only when asked, until [Cleaner.Background]. o has
// been filled.
func New(log *embedded.Log, local State, t *telemetry.Telemetry, o core.Options) (*Cleaner, error) {
	switch {
	case o.Cleaners < 0 || o.Cleaners > maxCleaners:
		return nil, fmt.Errorf("CompactionWorkers is %d: ask for 1 to %d", o.Cleaners, maxCleaners)
	case o.CleanerMemory < 0 || o.CleanerRate < 0 || o.TombstoneHold < 0:
		return nil, errors.New("CompactionMemory, CompactionRate and TombstoneHold cannot be negative")
	}
	cleaners := cmp.Or(o.Cleaners, 1)
	c := &Cleaner{
		log: log, local: local, fs: log.FS(), clock: o.Clock, logger: o.Logger, telemetry: t, readOnly: o.ReadOnly,
		memory:   cmp.Or(o.CleanerMemory, o.MemoryBudget/budgetShare) / int64(cleaners),
		fills:    maxFills,
		maxHold:  cmp.Or(o.TombstoneHold, defaultHoldCap),
		throttle: throttle{clock: o.Clock, rate: o.CleanerRate},
		pool:     make(chan *workspace, cleaners),
		erasing:  make(chan struct{}, 1),
		claims:   map[driver.Partition]chan struct{}{},

		unrecorded: map[*embedded.Partition]segment.Cleaning{},
	}
	for range cleaners {
		c.pool <- new(workspace)
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c, nil
}

// Close stops all work, and waits for it.
func (c *Cleaner) Close() error {
	c.mu.Lock()
	c.end(core.ErrClosed)
	c.mu.Unlock()
	c.running.Wait()
	return nil
}

// enter starts a call, whose context also ends at Close.
func (c *Cleaner) enter(ctx context.Context, writes bool) (_ context.Context, leave func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := cmp.Or(context.Cause(c.life), context.Cause(ctx)); err != nil {
		return nil, nil, err
	}
	if writes && c.readOnly {
		return nil, nil, driver.ErrReadOnly
	}
	c.running.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.life, func() { cancel(core.ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
		c.running.Done()
	}, nil
}

// each calls f for each of a topic's partitions. One that fails does not stop
// the others.
func (c *Cleaner) each(ctx context.Context, topic string, writes bool, f func(context.Context, *embedded.Partition) error) error {
	ctx, leave, err := c.enter(ctx, writes)
	if err != nil {
		return err
	}
	defer leave()
	partitions, err := c.partitions(topic)
	for _, p := range partitions {
		if failure := f(ctx, p); failure != nil {
			err = errors.Join(err, placed(p, failure))
			if ctx.Err() != nil {
				break
			}
		}
	}
	return err
}

// partitions returns those of one topic. To the log, no name means all topics.
func (c *Cleaner) partitions(topic string) ([]*embedded.Partition, error) {
	if topic == "" {
		return nil, fmt.Errorf(`topic "": %w`, driver.ErrNoTopic)
	}
	return c.log.Partitions(topic)
}

func placed(p *embedded.Partition, err error) error {
	return fmt.Errorf("topic %q, partition %d: %w", p.Name().Topic, p.Name().Index, err)
}

func (c *Cleaner) look(p *embedded.Partition) (survey, error) {
	snapshot, err := p.Snapshot()
	c.mu.Lock()
	if state, ok := c.unrecorded[p]; ok {
		snapshot.Failure, snapshot.Failed = state.Failure, state.Failed
	}
	c.mu.Unlock()
	return survey{Snapshot: snapshot, holds: p.Holds(), holdCap: c.maxHold, now: c.clock.Now().UnixMilli()}, err
}

// tryClaim takes a partition, or returns a channel that is closed when it is free.
func (c *Cleaner) tryClaim(p *embedded.Partition) (busy <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if released, ok := c.claims[p.Name()]; ok {
		return released
	}
	c.claims[p.Name()] = make(chan struct{})
	return nil
}

func (c *Cleaner) release(p *embedded.Partition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.claims[p.Name()])
	delete(c.claims, p.Name())
}

// withJob runs f with the partition's claim and a workspace. Each time that the
// partition changes under it, f is run again on a new survey.
func (c *Cleaner) withJob(ctx context.Context, p *embedded.Partition, f func(*job) error) error {
	for busy := c.tryClaim(p); busy != nil; busy = c.tryClaim(p) {
		select {
		case <-busy:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	defer c.release(p)
	j := &job{Cleaner: c, partition: p, work: new(effort)}
	select {
	case j.workspace = <-c.pool:
		defer func() { c.pool <- j.workspace }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for {
		err := cmp.Or(context.Cause(ctx), j.resurvey())
		if err == nil {
			err = f(j)
		}
		if !errors.Is(err, embedded.ErrChanged) {
			return err
		}
	}
}

// passing reports whether err ends a job through no fault of its partition.
func passing(err error) bool {
	return errors.Is(err, embedded.ErrChanged) || errors.Is(err, driver.ErrNoTopic) ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, driver.ErrClosed)
}

// shrink lets go of the memory of the idle workspaces.
func (c *Cleaner) shrink() {
	for range cap(c.pool) {
		select {
		case <-c.pool:
			c.pool <- new(workspace)
		default:
		}
	}
}

// Explain returns the plan for each of a topic's partitions.
func (c *Cleaner) Explain(ctx context.Context, topic string) (decisions []compactor.Decision, err error) {
	err = c.each(ctx, topic, false, func(_ context.Context, p *embedded.Partition) error {
		s, err := c.look(p)
		if err == nil {
			plan := s.plan()
			decisions = append(decisions, compactor.Decision{Topic: topic, Partition: p.Name().Index, Action: plan.action, Reason: plan.reason()})
		}
		return err
	})
	return decisions, err
}

// Stats describes each of a topic's partitions.
func (c *Cleaner) Stats(ctx context.Context, topic string) (all []compactor.Stats, err error) {
	err = c.each(ctx, topic, false, func(_ context.Context, p *embedded.Partition) error {
		s, err := c.look(p)
		if err == nil {
			stats := s.stats()
			stats.Topic, stats.Partition = topic, p.Name().Index
			all = append(all, stats)
		}
		return err
	})
	return all, err
}

// Compact does now all that a topic's settings allow.
func (c *Cleaner) Compact(ctx context.Context, topic string) (results []compactor.Result, err error) {
	defer c.shrink()
	err = c.each(ctx, topic, true, func(ctx context.Context, p *embedded.Partition) error {
		first, err := c.look(p)
		if err != nil {
			return err
		}
		started := c.clock.Now()
		return c.withJob(ctx, p, func(j *job) error {
			if err := j.report(ctx, j.cleanBelow(ctx, first.End)); err != nil {
				return err
			}
			before, after := first.stats(), j.stats()
			results = append(results, compactor.Result{
				Topic: topic, Partition: p.Name().Index,
				RecordsBefore: before.Records, RecordsAfter: after.Records, BytesBefore: before.Bytes, BytesAfter: after.Bytes,
				BytesRead: j.work.read, BytesWritten: j.work.written, Passes: j.work.passes, Duration: c.clock.Now().Sub(started),
			})
			return nil
		})
	})
	return results, err
}
