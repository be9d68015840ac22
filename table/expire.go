package table

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/commit"
	"github.com/weir/weir/internal/driver"
)

// expiryCursor holds, for each partition, the time of the last record that was
// checked for expiry. An offset would hold tombstones back for a whole TTL.
const expiryCursor = "_weir_ttl"

const (
	// expiryGrain is the least time between two sweeps, so that rows which
	// expire close together share a commit.
	expiryGrain = time.Second
	// expiryBatch bounds the records checked in one transaction, for which writers wait.
	expiryBatch = 4096
)

// A sweeper finds the expired rows of one partition. A changelog lists writes
// in the order of their times, so it reads that, a TTL behind the writer.
type sweeper struct {
	owner     *owner
	partition driver.Partition
	ttl       time.Duration
	offset    int64 // of the next record to check
	started   bool  // whether offset is known
	due       time.Time
}

// expire deletes expired rows until ctx ends or the writer does.
func (o *owner) expire(ctx context.Context, ttl time.Duration) {
	c := o.log.Clock()
	sweepers := make([]sweeper, o.topic.Partitions)
	for p := range sweepers {
		sweepers[p] = sweeper{owner: o, partition: driver.Partition{Topic: o.topic.Name, Index: p}, ttl: ttl}
	}
	for o.writer.Err() == nil {
		now := c.Now()
		for p := range sweepers {
			s := &sweepers[p]
			if s.due.After(now) {
				continue
			}
			if err := s.sweep(ctx, now); err != nil && ctx.Err() == nil && o.writer.Err() == nil {
				o.log.Logger().Warn("expired rows are hidden, but could not be deleted yet", "table", o.topic.Name, "partition", p, "error", err)
			}
		}
		next := slices.MinFunc(sweepers, func(a, b sweeper) int { return a.due.Compare(b.due) }).due
		if soonest := now.Add(min(expiryGrain, ttl)); next.Before(soonest) {
			next = soonest
		}
		if sleepUntil(ctx, c, next) != nil {
			return
		}
	}
}

func sleepUntil(ctx context.Context, c clock.Clock, t time.Time) error {
	due, stop := clock.After(c, t.Sub(c.Now()))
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
	d := s.owner.log.Driver()
	cursors, err := d.Cursors(ctx, expiryCursor)
	s.offset = driver.Oldest
	for _, c := range cursors {
		// A time past the cutoff means that the TTL was raised, or the clock set back.
		if millis, bad := strconv.ParseInt(string(c.Data), 10, 64); c.Partition == s.partition && bad == nil && millis <= cutoff {
			s.offset, err = d.OffsetAt(ctx, s.partition, millis)
		}
	}
	s.started = err == nil
	return err
}

// sweep checks the records that are a TTL old, and sets when the next will be.
func (s *sweeper) sweep(ctx context.Context, now time.Time) error {
	cutoff := now.Add(-s.ttl).UnixMilli()
	if !s.started {
		if err := s.start(ctx, cutoff); err != nil {
			return err
		}
	}
	due := now.Add(s.ttl) // of whatever is written next
	at, err := driver.ReadToEnd(ctx, s.owner.log.Driver(), s.partition, driver.Position{Offset: s.offset}, false, func(records []batch.Record) error {
		young := slices.IndexFunc(records, func(r batch.Record) bool { return r.Value != nil && r.Time > cutoff })
		old := records
		if young >= 0 {
			old = records[:young]
		}
		for some := range slices.Chunk(old, expiryBatch) {
			if err := s.owner.writer.Do(ctx, func(tx *commit.Tx) error { return s.check(tx, some, cutoff) }); err != nil {
				return err
			}
			s.offset = some[len(some)-1].Offset + 1
		}
		if young < 0 {
			return nil
		}
		s.offset, due = records[young].Offset, time.UnixMilli(records[young].Time).Add(s.ttl)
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
	if s.due = now.Add(s.ttl); due.Before(s.due) {
		s.due = due
	}
	return nil
}

var errYoung = errors.New("a record has not expired")

// check deletes the rows of records that no later write has renewed.
func (s *sweeper) check(tx *commit.Tx, records []batch.Record, cutoff int64) error {
	var last *batch.Record
	for i := range records {
		r := &records[i]
		if r.Key == nil || r.Value == nil {
			continue
		}
		row, ok, err := tx.Stored(0, r.Key)
		if ok && row.Time <= cutoff {
			err = tx.Delete(0, r.Key)
		}
		if err != nil {
			return err
		}
		last = r
	}
	if last != nil {
		tx.SetCursor(driver.Cursor{
			Name: expiryCursor, Partition: s.partition,
			Position: driver.Position{Offset: driver.Oldest}, Data: strconv.AppendInt(nil, last.Time, 10),
		})
	}
	return nil
}
