// Package replica chooses, among the processes that have some tables open, the
// one that writes them. The others follow, and serve reads.
//
// The choice is a group's, with a single task. It is the writer's fencing, not
// the group, that keeps two writers apart. A process's life is a series of
// terms, each as the writer or as a follower.
package replica

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
)

const task = "writer"

// Config describes a [Replica].
type Config struct {
	Group   string
	Address string
	Tables  []Table
	// Prepare is called at the start of each term, before anyone else has it.
	Prepare func(context.Context, *Term) error
	// Chores runs during each of the writer's terms, until its context ends.
	Chores func(context.Context, *Term)
}

// A Table is a changelog, and how its rows are placed and read.
type Table struct {
	Topic   driver.Topic
	View    view.Config
	Formats schema.Topic
}

// A Replica is this process's part. It is safe for concurrent use.
type Replica struct {
	Config
	log    *core.Log
	store  *store.Store
	unlist func() // takes it out of the log's status

	ctx      context.Context // ends at a failure, or at Close
	cancel   context.CancelCauseFunc
	done     chan struct{} // closed when all has stopped
	assigned chan struct{} // closed at the first assignment

	switching sync.Mutex // guards the next three
	member    driver.Member
	leading   bool
	stop      func() // ends the present role, and waits for that

	mu      sync.Mutex
	term    *Term         // nil between terms
	changed chan struct{} // closed and replaced when term is
}

// New returns a replica, which the caller starts once and closes.
func New(log *core.Log, c Config) *Replica {
	r := &Replica{
		Config: c, log: log, stop: func() {},
		done: make(chan struct{}), assigned: make(chan struct{}), changed: make(chan struct{}),
	}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	r.unlist = log.Status().Add("replica "+c.Group, func(s *status.Snapshot) {
		if err := context.Cause(r.ctx); err != nil && !errors.Is(err, driver.ErrClosed) {
			r.report(s, status.HealthOf(status.Failed, err), nil)
		}
	})
	context.AfterFunc(r.ctx, r.shutDown)
	return r
}

// Start returns once the replica is up to date, and has its role. It catches up
// as a follower before it joins, so that one which is cold is never chosen.
func (r *Replica) Start(ctx context.Context) (err error) {
	if r.store, err = r.log.Store(); err != nil {
		return err
	}
	r.switching.Lock()
	r.play(r.follow)
	r.switching.Unlock()
	if _, err := r.Term(ctx); err != nil || r.log.Driver().Traits().ReadOnly {
		return err
	}
	if err := r.join(ctx); err != nil {
		return err
	}
	if err := r.await(ctx, r.assigned); err != nil {
		return err
	}
	_, err = r.Term(ctx)
	return err
}

func (r *Replica) join(ctx context.Context) (err error) {
	r.switching.Lock()
	defer r.switching.Unlock()
	if err = context.Cause(r.ctx); err == nil {
		group := driver.Group{Name: r.Group, Address: r.Address, Tasks: []driver.Task{{ID: task, Stateful: true}}}
		r.member, err = r.log.Driver().Join(ctx, group, (*worker)(r))
	}
	return err
}

// play ends the present role, and starts another. switching is held.
func (r *Replica) play(role func(context.Context) error) {
	if r.stop(); r.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancelCause(r.ctx)
	var playing sync.WaitGroup
	playing.Go(func() {
		if err := role(ctx); ctx.Err() == nil {
			r.log.Logger().Error("a replica has failed", "group", r.Group, "error", err)
			r.cancel(err)
		}
	})
	r.stop = func() {
		cancel(driver.ErrClosed)
		playing.Wait()
	}
}

// shutDown also leaves the group, so that another replica takes over at once.
func (r *Replica) shutDown() {
	defer close(r.done)
	r.switching.Lock()
	r.stop()
	member := r.member
	r.switching.Unlock()
	if member != nil {
		_ = member.Close() // or else its session times out
	}
}

// Close finishes the commits that are under way, and hands over. It is safe twice.
func (r *Replica) Close() {
	r.cancel(driver.ErrClosed)
	<-r.done
	r.unlist()
}

// report adds the tables to a snapshot. A writer reports its own.
func (r *Replica) report(s *status.Snapshot, health status.Health, shards []*store.Shard) {
	for _, t := range r.Tables {
		own := slices.DeleteFunc(slices.Clone(shards), func(sh *store.Shard) bool { return sh.Partition().Topic != t.Topic.Name })
		s.Tables = append(s.Tables, store.Describe(status.Table{Name: t.Topic.Name, Topic: t.Topic.Name, Kind: status.Followed, Health: health}, own))
	}
}

// Wait returns the cause once the replica has failed, nil once it is closed, or
// the error of ctx.
func (r *Replica) Wait(ctx context.Context) error {
	if err := r.await(ctx, nil); ctx.Err() != nil || !errors.Is(err, driver.ErrClosed) {
		return err
	}
	return nil
}

// Life ends when the replica fails or is closed.
func (r *Replica) Life() context.Context { return r.ctx }

func (r *Replica) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Term returns the present term, and waits if there is none.
func (r *Replica) Term(ctx context.Context) (*Term, error) {
	for {
		r.mu.Lock()
		t, changed := r.term, r.changed
		r.mu.Unlock()
		if t != nil && r.ctx.Err() == nil {
			return t, nil
		}
		if err := r.await(ctx, changed); err != nil {
			return nil, err
		}
	}
}

func (r *Replica) publish(t *Term) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.changed)
	r.term, r.changed = t, make(chan struct{})
}

// Leader returns the writer's address, once there is one. The log is not read-only.
func (r *Replica) Leader(ctx context.Context) (string, error) { return r.member.Owner(ctx, task) }

// A worker is a replica as its group sees it.
type worker Replica

func (w *worker) Assign(a driver.Assignment) {
	r := (*Replica)(w)
	r.switching.Lock()
	defer r.switching.Unlock()
	if chosen := len(a.Active) > 0; chosen != r.leading {
		if r.leading = chosen; chosen {
			r.play(r.lead)
		} else {
			r.play(r.follow)
		}
	}
	select {
	case <-r.assigned:
	default:
		close(r.assigned)
	}
}

func (w *worker) Holds() map[string]int64 {
	var sum int64
	for _, t := range w.Tables {
		for p := range t.Topic.Partitions {
			offset, _ := w.store.Held(t.Topic, p)
			sum += offset
		}
	}
	return map[string]int64{task: sum}
}

func (w *worker) Fail(err error) { w.cancel(err) }
