package store

import (
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store/disk"
)

const (
	// tombstoneDelay is how long an unflushed tombstone may hold compaction back.
	tombstoneDelay = 2 * time.Second
	// patrolEvery is how long any row stays unflushed, a floor unrefreshed, and
	// the shard of a deleted topic on the disk.
	patrolEvery = time.Minute
)

// maintain flushes, and answers to the disk's troubles, until the store closes.
// Each error here is kept by the disk, and so reaches the store's users.
func (s *Store) maintain() {
	tick, stop := clock.After(s.clock, tombstoneDelay)
	defer func() { stop() }()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.wake:
		case <-tick:
			tick, stop = clock.After(s.clock, tombstoneDelay)
			s.disk.Shed()
			if s.ownsLog() && slices.ContainsFunc(s.list(), (*Shard).holdsTombstones) {
				s.flushDue.Store(true)
			}
		}
		s.disk.Tidy()
		if s.disk.Damaged() {
			_ = s.recover(s.ctx, disk.ErrDamaged)
		}
		if s.flushDue.Swap(false) {
			_ = s.Flush(s.ctx)
		} else if s.budget.flushDue() {
			_ = s.flushIf(s.ctx, s.budget.flushDue)
		}
		if err := s.disk.Err(); err != nil {
			s.logger.Error("the local state has failed", "error", err)
			_ = s.shutDown(err)
			return
		}
		if s.cursors.due.Load() {
			s.moveCursors(s.ctx)
		}
	}
}

func (sh *Shard) holdsTombstones() bool {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return sh.tombstones && !sh.scratch
}

// patrol does the chores that may wait for a network, until the store closes.
func (s *Store) patrol() {
	for {
		byTopic := map[string][]*Shard{}
		for _, sh := range s.list() {
			if !sh.scratch {
				byTopic[sh.name.Topic] = append(byTopic[sh.name.Topic], sh)
			}
		}
		for topic, shards := range byTopic {
			if err := s.visit(topic, shards); err != nil {
				s.logger.Debug("the local state could not be checked against its topic", "topic", topic, "error", err)
			}
		}
		if clock.Sleep(s.ctx, s.clock, patrolEvery) != nil {
			return
		}
		s.Nudge()
	}
}

// visit drops the shards whose topic is gone, and refreshes the floors of the rest.
func (s *Store) visit(name string, shards []*Shard) error {
	topic, err := s.driver.Topic(s.ctx, name)
	if err != nil && !errors.Is(err, driver.ErrNoTopic) {
		return err
	}
	gone := slices.DeleteFunc(slices.Clone(shards), func(sh *Shard) bool { return sh.topicID == topic.ID })
	if len(gone) > 0 || !s.traits.Shared {
		return s.drop(s.ctx, gone, deleted)
	}
	bounds, err := s.driver.Bounds(s.ctx, name)
	for _, sh := range shards {
		if err == nil && sh.inUse.Load() && sh.name.follower == 0 && sh.name.Index < len(bounds) {
			sh.refreshFloor(bounds[sh.name.Index])
		}
	}
	return err
}

// maxMarkers is how many offsets past a quiet shard are worth reading, to see
// whether they are all transaction markers.
const maxMarkers = 16

var errRecords = errors.New("there are records to read")

// refreshFloor notes that a shard which has all of its changelog has missed no
// tombstone so far. Without it, a quiet table would be read again at each start.
func (sh *Shard) refreshFloor(b driver.Bounds) {
	from, to := sh.Position(), driver.Position{Offset: b.End, Floor: b.Floor}
	if from.Offset == driver.Oldest || from.Offset > b.End || b.End-from.Offset > maxMarkers {
		return
	}
	if from.Offset < b.End {
		var err error
		to, err = driver.ReadToEnd(sh.store.ctx, sh.store.driver, sh.name.Partition, from, true,
			func([]batch.Record) error { return errRecords })
		if err != nil {
			return
		}
	}
	_ = reading{shard: sh}.advance(sh.store.ctx, from, nil, to) // if it has moved, its floor is fresh
}
