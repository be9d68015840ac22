package cleaning

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/settings"
)

const (
	// tick is how often a log that is being written to is surveyed.
	tick = time.Second
	// A quiet log is surveyed after this part of the time that it has been
	// quiet, which is within the margin that a deadline leaves.
	quietShare = 16
	// turn is how long a partition that needs many passes keeps a cleaner.
	turn = 10 * time.Second
	// ownPrefix starts the names of weir's own cursors.
	ownPrefix = "_weir_"
)

// Background begins cleaning unasked, until Close.
func (c *Cleaner) Background() { c.running.Go(func() { c.schedule(c.life) }) }

func (c *Cleaner) schedule(ctx context.Context) {
	slots := make(chan struct{}, cap(c.pool)) // one for each job under way
	written, worked := c.clock.Now(), c.clock.Now()
	behind := make(chan struct{}, 1) // signalled after a job so long that more may be due
	for c.nextTick(ctx, behind) {
		due := c.due()
		for _, p := range due {
			select {
			case slots <- struct{}{}:
			case <-ctx.Done():
				return
			}
			c.running.Go(func() {
				defer func() { <-slots }()
				began := c.clock.Now()
				_ = c.withJob(ctx, p, func(j *job) error { return j.report(ctx, j.follow(ctx)) }) // it is reported
				if c.clock.Now().Sub(began) >= tick/2 {
					driver.Signal(behind)
				}
			})
		}
		now := c.clock.Now()
		if len(due) > 0 || len(slots) > 0 {
			worked = now
			continue
		}
		if now.Sub(worked) >= turn {
			c.shrink()
		}
		later, stop := clock.After(c.clock, min(now.Sub(written)/quietShare, patience)-tick)
		select {
		case <-c.log.Appended():
			written = c.clock.Now()
		case <-later:
		case <-ctx.Done():
		}
		stop()
	}
}

// nextTick waits for the next survey, and reports whether ctx has lasted.
func (c *Cleaner) nextTick(ctx context.Context, sooner <-chan struct{}) bool {
	ticked, stop := clock.After(c.clock, tick)
	defer stop()
	select {
	case <-ticked:
	case <-sooner:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// due returns the free partitions that need work, the most worthwhile first. On
// the way it asks the store to move the cursors that hold tombstones back.
func (c *Cleaner) due() (due []*embedded.Partition) {
	partitions, _ := c.log.Partitions("") // it fails only once the log is closed
	priority := map[*embedded.Partition]float64{}
	for _, p := range partitions {
		s, err := c.look(p)
		if err != nil {
			continue // its topic was deleted
		}
		if slices.ContainsFunc(s.holders(), func(h compactor.Hold) bool { return strings.HasPrefix(h.Name, ownPrefix) }) {
			c.local.Nudge()
		}
		if plan := s.plan(); plan.action != compactor.Wait && !c.claimed(p) {
			due, priority[p] = append(due, p), plan.priority
		}
	}
	slices.SortStableFunc(due, func(a, b *embedded.Partition) int { return cmp.Compare(priority[b], priority[a]) })
	return due
}

func (c *Cleaner) claimed(p *embedded.Partition) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.claims[p.Name()] != nil
}

// follow carries out the plan, and then those that it leads to, each action
// once at most, so that steady work of one kind does not keep out another.
func (j *job) follow(ctx context.Context) error {
	var done []compactor.Action
	for {
		plan := j.plan(done...)
		if plan.action == compactor.Wait {
			return nil
		}
		j.logger.DebugContext(ctx, "cleaning", "partition", j.partition.Name(), "action", plan.action, "reason", plan.reason())
		var err error
		switch plan.action {
		case compactor.Roll:
			err = j.partition.Roll(ctx)
		case compactor.Delete:
			err = j.retire(ctx, j.settled())
		case compactor.Expire:
			err = j.expire(ctx)
		default:
			_, goal := j.dirty()
			err = j.compactBelow(ctx, goal, turn)
		}
		if err = cmp.Or(err, j.resurvey()); err != nil {
			return err
		}
		done = append(done, plan.action)
	}
}

// cleanBelow does all that the settings allow for the offsets below end.
func (j *job) cleanBelow(ctx context.Context, end int64) error {
	if err := cmp.Or(j.retire(ctx, true), j.resurvey()); err != nil {
		return err
	}
	_, to := j.dirty()
	if err := j.compactBelow(ctx, min(end, to), settings.Forever); err != nil {
		return err
	}
	return cmp.Or(j.expire(ctx), j.resurvey())
}

// compactBelow makes passes until all below goal is clean, or the time is up.
func (j *job) compactBelow(ctx context.Context, goal int64, limit time.Duration) error {
	for started := j.now; j.Settings.Compact && j.since(started) < limit; {
		if from, to := j.dirty(); from >= min(to, goal) {
			break
		}
		if err := cmp.Or(j.compact(ctx, goal), j.resurvey()); err != nil {
			return err
		}
	}
	return nil
}

// report passes on the outcome of a job. A failure goes to the logger, and into
// the manifest, where another process can read it. A success clears that.
func (j *job) report(ctx context.Context, err error) error {
	if ctx.Err() != nil && err != nil || passing(err) {
		return err
	}
	if lookErr := j.resurvey(); lookErr != nil {
		return cmp.Or(lookErr, err) // the topic was deleted under the job
	}
	state := j.Cleaning
	state.Failure, state.Failed = "", 0
	if err != nil {
		j.telemetry.CleaningFailed(ctx, j.partition.Name())
		state.Failure, state.Failed = err.Error(), j.now
		if state.Failure != j.Failure {
			j.logger.ErrorContext(ctx, "a partition cannot be cleaned", "partition", j.partition.Name(), "error", err)
		}
	} else if j.Failure == "" {
		return nil
	}
	swapErr := j.partition.Swap(ctx, embedded.Swap{From: j.Snapshot, Cleaning: state})
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.unrecorded, j.partition)
	if swapErr != nil && err != nil {
		j.unrecorded[j.partition] = state
	}
	return cmp.Or(err, swapErr)
}
