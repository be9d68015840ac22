package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/internal/store"
)

// A commit is everything that a task has done since the one before.
type commit struct {
	driver.Commit
	from     []*outbox // of each append
	counters Counters
	consumed []int64 // records, of each input
	reached  []status.Input
	number   uint32

	done chan struct{} // closed once err is set
	err  error
}

const (
	// maxBuffered is how much output makes a task commit early, or wait for
	// the commit in flight.
	maxBuffered = 4 << 20
	// keptBuffer is the largest buffer that an outbox keeps for the next commit
	// whatever the last one's size.
	keptBuffer = 4 << 10
	// lastCommitTimeout is how long a stopping task waits for its commit.
	lastCommitTimeout = 30 * time.Second
	// floorRefresh is how often a quiet task commits the floors of its inputs,
	// which on a shared log are the times when it was last caught up.
	floorRefresh = time.Minute
)

// commitTime says when the task should commit, or is zero if it has no need.
func (t *Task) commitTime(state pace, now time.Time) time.Time {
	changed := t.buffered > 0 || t.Counters != Counters{}
	for _, c := range t.caches {
		changed = changed || c.Dirty() > 0
	}
	guarded := false
	for _, in := range t.inputs {
		changed = changed || in.position().Offset != in.committed.Offset || in.time != in.committedTime
		guarded = guarded || in.source.Guarded
	}
	switch {
	case changed && state.dry && !state.busy:
		return now
	case changed:
		return t.lastCommit.Add(t.app.config.CommitInterval)
	case guarded && t.app.traits.Shared:
		return t.lastCommit.Add(floorRefresh)
	}
	return time.Time{}
}

// BeforeCommit calls f as each commit is gathered, and again for as long as any
// such function emits.
func (t *Task) BeforeCommit(f func() (emitted bool, err error)) { t.flushers = append(t.flushers, f) }

func (t *Task) runFlushers() error {
	for again := len(t.flushers) > 0; again; {
		if err := t.advance(); err != nil {
			return err
		}
		again = false
		for _, f := range t.flushers {
			emitted, err := f()
			if err != nil {
				return err
			}
			again = again || emitted
		}
	}
	return nil
}

// seal gathers the next commit.
func (t *Task) seal() (*commit, error) {
	if err := Guard(t.runFlushers); err != nil {
		return nil, fmt.Errorf("task %s, passing on coalesced updates: %w", t.runner.id, err)
	}
	c := &commit{counters: t.Counters, reached: t.reached(), number: t.ledger.Open, done: make(chan struct{})}
	for _, cache := range t.caches {
		if box := cache.changelog; !t.app.traits.Shared && box.shard.Position().Offset != box.end {
			return nil, errReplay // an erasure has moved the shard, and the cache may hold what it erased
		}
		if err := Guard(func() error { return cache.Seal(&cache.changelog.builder) }); err != nil {
			return nil, err
		}
	}
	for _, box := range t.outboxes {
		if box.builder.Size() == 0 {
			continue
		}
		run := box.builder.Take(box.spare)
		box.spare = nil
		c.Appends, c.from = append(c.Appends, driver.Append{Partition: box.partition, Run: run}), append(c.from, box)
	}
	for _, in := range t.inputs {
		cursor := driver.Cursor{Name: t.app.name, Partition: in.partition, Position: in.position(), Data: in.encodeState(nil)}
		if cursor.Position != in.committed.Position || !bytes.Equal(cursor.Data, in.committed.Data) {
			c.Cursors = append(c.Cursors, cursor)
		}
		in.committed, in.committedTime = cursor, in.time
		c.consumed, in.sealed = append(c.consumed, int64(in.taken-in.sealed)), in.taken
		if in.lanes != nil && in.lanes.merged {
			c.Cursors = in.lanes.ahead(c.Cursors, cursor.Offset)
		}
	}
	t.ledger.Open++
	t.Counters, t.buffered, t.lastCommit = Counters{}, 0, t.app.clock.Now()
	return c, nil
}

// startCommit seals a commit and sends it on its way. None is in flight.
func (t *Task) startCommit() error {
	c, err := t.seal()
	if err != nil {
		return err
	}
	t.inFlight = c
	t.runner.applied.Store(&c.done)
	go func() {
		defer close(c.done)
		if c.err = t.send(c); c.err != nil {
			t.runner.withdraw() // the log may hold rows that the shards lack
			return
		}
		t.announce(c)
		t.app.surveys.changed()
		driver.Signal(t.app.purge)
	}()
	return nil
}

var errCommitTimeout = fmt.Errorf("%w: the log did not answer within %v of the task being stopped", driver.ErrUnknown, lastCommitTimeout)

// send commits, and then gives the shards their rows. It runs beside the task.
func (t *Task) send(c *commit) error {
	if len(c.Appends) == 0 && len(c.Cursors) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(t.ctx))
	defer cancel(nil)
	defer context.AfterFunc(t.ctx, func() {
		stop := t.app.clock.AfterFunc(lastCommitTimeout, func() { cancel(errCommitTimeout) })
		<-ctx.Done()
		stop()
	})()
	receipt, err := t.writer.Commit(ctx, c.Commit)
	if err != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	t.app.commits.Add(1)
	var updates []store.Update
	for i, box := range c.from {
		if box.shard != nil {
			updates = append(updates, store.Update{Shard: box.shard, Run: c.Appends[i].Run, End: receipt.Ends[box.partition]})
			box.end = receipt.Ends[box.partition].Offset
		}
	}
	if updates == nil {
		return nil
	}
	return t.app.store.Apply(updates...)
}

// finishCommit waits for the commit in flight, if there is one.
func (t *Task) finishCommit() error {
	c := t.inFlight
	if c == nil {
		return nil
	}
	<-c.done
	if t.inFlight = nil; c.err != nil {
		return c.err
	}
	t.runner.commits++
	t.ledger.Applied = c.number
	for _, cache := range t.caches {
		cache.Settle()
	}
	for i, box := range c.from {
		if data := c.Appends[i].Run.Data; cap(data) <= max(4*len(data), keptBuffer) {
			box.spare = data
		}
	}
	return nil
}

// flush commits all that the task has done, and waits for that.
func (t *Task) flush() error {
	if err := t.commitEarly(); err != nil {
		return err
	}
	return t.finishCommit()
}

func (t *Task) commitEarly() error {
	if err := t.finishCommit(); err != nil {
		return err
	}
	return t.startCommit()
}

// relieve keeps the task within its memory. It ends every slot.
func (t *Task) relieve() error {
	if t.buffered > maxBuffered {
		if err := t.commitEarly(); err != nil {
			return err
		}
	}
	for _, c := range t.caches {
		if c.Littered() {
			c.Trim(c.Bytes())
		}
	}
	if !t.overdrawn() {
		return nil
	}
	// Only rows that the shards have can go, and many others would push out the
	// best of those.
	for _, settle := range []func() error{t.finishCommit, t.flush} {
		if t.pinned() > t.allowance.Limit()/4 {
			if err := settle(); err != nil {
				return err
			}
		}
	}
	t.trim()
	return nil
}

func (t *Task) pinned() (bytes int64) {
	for _, c := range t.caches {
		bytes += c.Pinned()
	}
	return bytes
}

func (t *Task) overdrawn() bool { return len(t.caches) > 0 && t.cached() > t.allowance.Limit() }

func (t *Task) cached() (bytes int64) {
	for _, c := range t.caches {
		bytes += c.Bytes()
	}
	return bytes
}

// trim cuts the caches to half the allowance, each in proportion.
func (t *Task) trim() {
	share := float64(t.allowance.Limit()) / 2 / float64(max(t.cached(), 1))
	for _, c := range t.caches {
		c.Trim(int64(float64(c.Bytes()) * share))
	}
}
