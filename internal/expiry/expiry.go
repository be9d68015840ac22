// Package expiry visits each record of a changelog once it has reached an age,
// so that its writer can delete what has expired.
//
// A changelog lists writes in the order of their times, so a sweep reads that,
// one age behind the writer, and needs no index.
package expiry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/commit"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
)

// expiryCursor holds, for each partition, the time and offset of the last record
// that was checked for expiry, and the topic's ID. They are in its data, since
// its own offset would hold tombstones back for a whole TTL. The time serves in
// a copy of the log. It cannot serve alone: a clock that is set back puts older
// times after it.
const expiryCursor = "_weir_ttl"

const (
	// expiryGrain is the least time between two sweeps, so that rows which
	// expire close together share a commit.
	expiryGrain = time.Second
	// expiryBatch bounds the records checked in one transaction, for which writers wait.
	expiryBatch = 4096
)

// A Sweep is the expiry of one of a writer's tables.
type Sweep struct {
	Log    *core.Log
	Writer *commit.Writer
	Topic  driver.Topic
	Age    time.Duration
	// Check is given each record that is no tombstone, at least once, when its
	// time is not after cutoff.
	Check func(tx *commit.Tx, r *batch.Record, cutoff int64) error
	// Limit, if not nil, returns the offset from which records must wait, however old.
	Limit func(context.Context, driver.Partition) (int64, error)
}

// Rows is the Check that deletes a table's rows which no later write has renewed.
func Rows(table int) func(*commit.Tx, *batch.Record, int64) error {
	return func(tx *commit.Tx, r *batch.Record, cutoff int64) error {
		row, ok, err := tx.Stored(table, r.Key)
		if ok && row.Time <= cutoff {
			return tx.Delete(table, r.Key)
		}
		return err
	}
}

// Rewind makes the topic's next [Sweep.Run] visit all its records again.
func Rewind(tx *commit.Tx, topic driver.Topic) {
	for p := range topic.Partitions {
		mark(tx, driver.Partition{Topic: topic.Name, Index: p}, nil)
	}
}

func mark(tx *commit.Tx, p driver.Partition, data []byte) {
	tx.SetCursor(driver.Cursor{
		Name: expiryCursor, Partition: p,
		Position: driver.Position{Offset: driver.Oldest}, Data: data,
	})
}

// A sweeper sweeps one partition.
type sweeper struct {
	Sweep
	partition driver.Partition
	offset    int64 // of the next record to check
	started   bool  // whether offset is known
	due       time.Time
}

// Run sweeps until ctx ends or the writer does.
func (w Sweep) Run(ctx context.Context) {
	c := w.Log.Clock()
	sweepers := make([]sweeper, w.Topic.Partitions)
	for p := range sweepers {
		sweepers[p] = sweeper{Sweep: w, partition: driver.Partition{Topic: w.Topic.Name, Index: p}}
	}
	for w.Writer.Err() == nil {
		now := c.Now()
		for p := range sweepers {
			s := &sweepers[p]
			if s.due.After(now) && !s.due.After(now.Add(w.Age)) { // or else the clock was set back
				continue
			}
			if err := s.sweep(ctx, now); err != nil && ctx.Err() == nil && w.Writer.Err() == nil {
				w.Log.Logger().Warn("expired rows could not be deleted yet", "table", w.Topic.Name, "partition", p, "error", err)
			}
		}
		next := slices.MinFunc(sweepers, func(a, b sweeper) int { return a.due.Compare(b.due) }).due
		if soonest := now.Add(min(expiryGrain, w.Age)); next.Before(soonest) {
			next = soonest
		}
		if sleepUntil(ctx, c, next, w.Age) != nil {
			return
		}
	}
}

func sleepUntil(ctx context.Context, c clock.Clock, t time.Time, longest time.Duration) error {
	due, stop := clock.After(c, min(t.Sub(c.Now()), longest))
	defer stop()
	if c.Now().Before(t) { // the clock may have jumped since it was read
		select {
		case <-due:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// start finds where the last sweep, of any process, stopped.
func (s *sweeper) start(ctx context.Context, cutoff int64) error {
	d := s.Log.Driver()
	cursors, err := d.Cursors(ctx, expiryCursor)
	s.offset = driver.Oldest
	for _, c := range cursors {
		var millis, offset int64
		var topicID string
		switch fields, _ := fmt.Sscan(string(c.Data), &millis, &offset, &topicID); {
		case c.Partition != s.partition || fields == 0:
		case millis > cutoff: // the TTL was raised, or the clock set back
		case fields == 3 && topicID == s.Topic.ID:
			s.offset, err = s.within(ctx, offset)
		default:
			s.offset, err = d.OffsetAt(ctx, s.partition, millis)
		}
	}
	s.started = err == nil
	return err
}

// within returns offset if the partition still has it, and otherwise its start.
func (s *sweeper) within(ctx context.Context, offset int64) (int64, error) {
	bounds, err := s.Log.Driver().Bounds(ctx, s.Topic.Name)
	if i := s.partition.Index; err != nil || i >= len(bounds) || offset < bounds[i].Start || offset > bounds[i].End {
		return driver.Oldest, err
	}
	return offset, nil
}

// sweep checks the records that are a TTL old, and sets when the next will be.
func (s *sweeper) sweep(ctx context.Context, now time.Time) error {
	cutoff := now.Add(-s.Age).UnixMilli()
	if !s.started {
		if err := s.start(ctx, cutoff); err != nil {
			return err
		}
	}
	limit, err := s.limit(ctx)
	if err != nil {
		return err
	}
	due := now.Add(s.Age) // of whatever is written next
	at, err := driver.ReadToEnd(ctx, s.Log.Driver(), s.partition, driver.Position{Offset: s.offset}, false, func(records []batch.Record) error {
		young := slices.IndexFunc(records, func(r batch.Record) bool { return r.Value != nil && (r.Time > cutoff || r.Offset >= limit) })
		old := records
		if young >= 0 {
			old = records[:young]
		}
		for some := range slices.Chunk(old, expiryBatch) {
			if err := s.Writer.Do(ctx, func(tx *commit.Tx) error { return s.check(tx, some, cutoff) }); err != nil {
				return err
			}
			s.offset = some[len(some)-1].Offset + 1
		}
		if young < 0 {
			return nil
		}
		s.offset, due = records[young].Offset, time.UnixMilli(records[young].Time).Add(s.Age)
		return errYoung
	})
	switch {
	case err == nil:
		s.offset = at.Offset
	case !errors.Is(err, errYoung):
		s.started = false
		return err
	}
	// A record from the future must not put off the sweeps for longer than a TTL.
	if s.due = now.Add(s.Age); due.Before(s.due) {
		s.due = due
	}
	return nil
}

var errYoung = errors.New("a record has not expired")

func (s *sweeper) limit(ctx context.Context) (int64, error) {
	if s.Limit == nil {
		return math.MaxInt64, nil
	}
	return s.Limit(ctx, s.partition)
}

// check checks some records, and notes how far it has got.
func (s *sweeper) check(tx *commit.Tx, records []batch.Record, cutoff int64) error {
	var last *batch.Record
	for i := range records {
		if r := &records[i]; r.Key != nil && r.Value != nil {
			if err := s.Check(tx, r, cutoff); err != nil {
				return err
			}
			last = r
		}
	}
	if last != nil {
		mark(tx, s.partition, fmt.Appendf(nil, "%d %d %s", last.Time, last.Offset, s.Topic.ID))
	}
	return nil
}
