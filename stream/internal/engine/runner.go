package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/plan"
	"github.com/weir/weir/table"
)

// A runner keeps one task going, through any number of rollbacks, for as long
// as the group leaves it here.
type runner struct {
	seat
	app     *App
	id      string
	standby bool
	shards  map[*plan.Store]*store.Shard

	// condemned holds the bad records that had an effect, to be passed over
	// when the task comes to them again.
	condemned map[spot]error
	// applied is closed once the latest commit is in the shards, or has failed.
	applied  atomic.Pointer[chan struct{}]
	commits  int // how many have succeeded
	bulletin bulletin

	wake chan struct{}
	// settling is closed once the task has nothing to do, and has committed.
	settling atomic.Pointer[chan struct{}]

	stop context.CancelFunc
	done chan struct{}
}

type spot struct {
	topic  string
	offset int64
}

// errReplay asks for the task to be built again at once.
var errReplay = errors.New("the task must go back to its last commit")

// A task that fails again and again with no commit between waits, longer each
// time.
const (
	freeRetries = 8
	minBackoff  = 10 * time.Millisecond
	maxBackoff  = 2 * time.Second
)

func startRunner(a *App, s seat, standby bool) *runner {
	ctx, stop := context.WithCancel(a.ctx)
	r := &runner{
		seat: s, app: a, id: s.part.Task(s.partition), standby: standby,
		shards: map[*plan.Store]*store.Shard{}, condemned: map[spot]error{},
		wake: make(chan struct{}, 1), stop: stop, done: make(chan struct{}),
	}
	go func() {
		defer close(r.done)
		if err := r.run(ctx); err != nil && !stopping(ctx, err) {
			a.fail(err)
		}
	}()
	return r
}

func (r *runner) run(ctx context.Context) error {
	defer r.release()
	for _, s := range r.part.Stores {
		shard, err := r.app.store.Shard(ctx, r.app.topic(s.Topic), r.partition)
		if err != nil {
			return err
		}
		r.shards[s] = shard
	}
	r.bulletin.post(func(b *bulletin) { b.shards, b.running = r.shards, r.standby })
	if r.standby {
		return r.follow(ctx)
	}
	for failures := 0; ctx.Err() == nil; {
		commits := r.commits
		err := r.attempt(ctx)
		switch {
		case errors.Is(err, errReplay), errors.Is(err, store.ErrErased), errors.Is(err, store.ErrDiscarded):
			continue
		case !driver.Interrupted(err) && !errors.Is(err, serde.ErrUnavailable):
			return err
		case r.commits > commits:
			failures = 0
		}
		if failures++; failures <= freeRetries {
			r.app.logger.Info("a task goes back to its last commit", "task", r.id, "cause", err)
			continue
		}
		r.bulletin.post(func(b *bulletin) { b.running = false })
		r.app.logger.Warn("a task cannot commit, and will try again", "task", r.id, "cause", err)
		_ = clock.Sleep(ctx, r.app.clock, min(minBackoff<<min(failures-freeRetries, 16), maxBackoff)) // the loop sees the end
	}
	return nil
}

// attempt builds the task from what is committed, and runs it until it is
// stopped or fails. The writer comes first: opening it settles the last commit
// of whoever had the task before.
func (r *runner) attempt(ctx context.Context) error {
	writer, err := r.app.crew.member.Writer(ctx, r.id)
	if err != nil {
		return err
	}
	defer writer.Close()
	for _, s := range r.part.Stores {
		progress := table.Progress{Table: s.Name, Partition: r.partition}
		err := r.shards[s].Restore(ctx, func(done, total int64) {
			progress.Done, progress.Total = done, total
			r.app.config.Progress(progress)
		})
		r.count(Counters{Restored: progress.Done})
		if err != nil {
			return fmt.Errorf("restoring table %q: %w", s.Name, err)
		}
		progress.Finished = true
		r.app.config.Progress(progress)
	}
	r.bulletin.post(func(b *bulletin) { b.running = true })
	for s, shard := range r.shards {
		if v := r.app.views[s]; v != nil {
			v.Serve(r.partition, shard)
		}
	}
	r.app.surveys.changed() // the commit that was in doubt may have happened
	return runTask(ctx, r, writer)
}

// follow keeps a standby's shards up with their changelogs.
func (r *runner) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var followers sync.WaitGroup
	for _, shard := range r.shards {
		followers.Go(func() { cancel(shard.Follow(ctx)) })
	}
	<-ctx.Done()
	followers.Wait()
	return context.Cause(ctx)
}

// settle returns a channel that is closed after the task's next turn that finds
// nothing to do, and its commit.
func (r *runner) settle() <-chan struct{} {
	settled := make(chan struct{})
	r.settling.Store(&settled)
	driver.Signal(r.wake)
	return settled
}

// withdraw makes reads of the task's tables wait.
func (r *runner) withdraw() {
	for s := range r.shards {
		if v := r.app.views[s]; v != nil && !r.standby {
			v.Pending(r.partition)
		}
	}
}

func (r *runner) release() {
	r.withdraw()
	for _, shard := range r.shards {
		shard.Release()
	}
}
