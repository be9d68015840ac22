package replica

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/commit"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
)

// reclaimPause is how long a fenced writer waits for its group to say whether it
// is still the chosen one.
const reclaimPause = 200 * time.Millisecond

// A Term is a stretch of time in one role. Its sources fail when it ends.
type Term struct {
	Sources []*view.Source // by table
	Writer  *commit.Writer // nil for a follower

	replica *Replica
	shards  []*store.Shard // a follower's
	over    chan struct{}  // closed once it is no longer the present term
}

func (r *Replica) newTerm() *Term {
	t := &Term{replica: r, over: make(chan struct{})}
	for _, table := range r.Tables {
		t.Sources = append(t.Sources, view.NewSource(table.View))
	}
	return t
}

// Ended reports whether err, from one of the term's sources or its writer, means
// that the term is over. By then [Replica.Term] no longer returns it.
func (t *Term) Ended(ctx context.Context, err error) bool {
	if !errors.Is(err, driver.ErrClosed) && !errors.Is(err, driver.ErrFenced) {
		return false
	}
	_ = t.replica.await(ctx, t.over) // the next call of Term says why not
	return ctx.Err() == nil
}

// CatchUp waits until a follower shows every commit that had returned before the call.
func (t *Term) CatchUp(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		_ = t.replica.await(ctx, t.over)
		cancel(driver.ErrClosed)
	}()
	bounds := map[string][]driver.Bounds{}
	for _, sh := range t.shards {
		p := sh.Partition()
		if bounds[p.Topic] == nil {
			b, err := t.replica.log.Driver().Bounds(ctx, p.Topic)
			if err != nil {
				return err
			}
			bounds[p.Topic] = b
		}
		if p.Index >= len(bounds[p.Topic]) {
			return driver.ErrNoTopic
		}
		if err := sh.Await(ctx, bounds[p.Topic][p.Index].End); err != nil {
			return err
		}
	}
	return nil
}

// serve makes t the present term, until ctx ends or the channel is closed.
func (t *Term) serve(ctx context.Context, failed <-chan struct{}) {
	for i, table := range t.replica.Tables {
		open := view.Open{Source: t.Sources[i], Formats: table.Formats}
		if t.Writer == nil {
			open.Follows, open.CatchUp = true, t.CatchUp
		}
		defer t.replica.log.Views().Add(open)()
	}
	t.replica.publish(t)
	select {
	case <-ctx.Done():
	case <-failed:
	}
	t.replica.publish(nil)
	close(t.over)
}

// follow is the role of keeping up with the writer.
func (r *Replica) follow(ctx context.Context) error {
	t := r.newTerm()
	ctx, cancel := context.WithCancelCause(ctx)
	var following sync.WaitGroup
	defer func() {
		cancel(driver.ErrClosed)
		following.Wait()
		for _, s := range t.Sources {
			s.Fail(driver.ErrClosed)
		}
		for _, sh := range t.shards {
			sh.Release()
		}
	}()
	for i, table := range r.Tables {
		for p := range table.Topic.Partitions {
			sh, err := r.store.Shard(ctx, table.Topic, p)
			if err != nil {
				return err
			}
			t.shards = append(t.shards, sh)
			t.Sources[i].Serve(p, sh)
		}
	}
	var restored atomic.Bool
	defer r.log.Status().Add("follower "+r.Group, func(s *status.Snapshot) {
		health := status.Health{State: status.Restoring}
		if restored.Load() {
			health.State = status.Running
		}
		r.report(s, health, t.shards)
	})()
	if err := store.RestoreAll(ctx, t.shards, nil); err != nil {
		return err
	}
	restored.Store(true)
	if err := r.Prepare(ctx, t); err != nil {
		return err
	}
	for _, sh := range t.shards {
		following.Go(func() { cancel(sh.Follow(ctx)) })
	}
	t.serve(ctx, nil)
	return context.Cause(ctx)
}

// lead is the role of writing. A fenced writer tries again, and its group lets
// it only if it is still the chosen one.
func (r *Replica) lead(ctx context.Context) error {
	for {
		err := r.write(ctx)
		if ctx.Err() != nil || !driver.Interrupted(err) || !r.log.Driver().Traits().Shared {
			return err
		}
		if err := clock.Sleep(ctx, clock.System{}, reclaimPause); err != nil {
			return err
		}
	}
}

func (r *Replica) write(ctx context.Context) (err error) {
	t := r.newTerm()
	c := commit.Config{ID: r.Group, Connect: func(ctx context.Context) (driver.Writer, error) { return r.member.Writer(ctx, task) }}
	for i, table := range r.Tables {
		c.Tables = append(c.Tables, commit.Table{Topic: table.Topic, Source: t.Sources[i]})
	}
	if t.Writer, err = commit.Open(ctx, r.log, c); err != nil {
		return err
	}
	defer t.Writer.Close()
	if err := r.Prepare(ctx, t); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var chores sync.WaitGroup
	defer chores.Wait()
	defer cancel()
	chores.Go(func() { r.Chores(ctx, t) })
	t.serve(ctx, t.Writer.Done())
	return t.Writer.Err()
}
