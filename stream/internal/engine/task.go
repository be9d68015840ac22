package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/telemetry"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/plan"
	"github.com/weir/weir/stream/internal/rows"
)

// A Task is one partition of one part, from one rollback to the next. Operators
// use it only from its goroutine, while they are built or called.
type Task struct {
	// Time and Headers belong to the record at hand. An operator that changes
	// them for what follows it puts them back afterwards.
	Time    int64
	Headers batch.Headers
	// Counters count since the last commit.
	Counters Counters

	ctx    context.Context
	runner *runner
	app    *App
	writer driver.Writer
	wake   chan struct{}

	inputs  []*input
	current *input // where the record at hand came from, if there is one
	offset  int64
	horizon int64 // the latest time that a record may move event time to
	barrier *barrier
	survey  *survey // the last one taken in

	memo     map[any]any
	clocks   []*Clock
	tickers  []func(now int64) (next int64, err error)
	flushers []func() (emitted bool, err error)
	closers  []func()

	ledger    rows.Ledger
	caches    []cache
	allowance *store.Allowance
	outboxes  []*outbox
	outputs   map[string]*Output
	buffered  int // bytes of output since the last commit

	lastCommit time.Time
	inFlight   *commit
}

// Context ends when the task is revoked, rolled back or closed.
func (t *Task) Context() context.Context { return t.ctx }

// RecordContext is Context, within the trace of the record at hand if it has one.
func (t *Task) RecordContext() context.Context { return telemetry.Extract(t.ctx, t.Headers) }

// Partition is the task's number within its part.
func (t *Task) Partition() int { return t.runner.partition }

// Partitions is how many partitions the task's inputs have.
func (t *Task) Partitions() int { return t.runner.part.Partitions }

// Origin says where the record at hand was read. During a timer it is the zero
// partition.
func (t *Task) Origin() (p driver.Partition, offset int64) {
	if t.current == nil {
		return driver.Partition{}, 0
	}
	return t.current.partition, t.offset
}

// Once returns the task's one value for a key, which build makes on first use.
func (t *Task) Once(key any, build func() any) any {
	v, ok := t.memo[key]
	if !ok {
		v = build()
		t.memo[key] = v
	}
	return v
}

// Shared is Once for a value that all of the app's tasks in this process share.
func (t *Task) Shared(key any, build func() any) any {
	v, _ := t.app.shared.LoadOrStore(key, build())
	return v
}

// Blocking lets another task have this one's worker while f waits. It is for a
// handler or a ticker.
func (t *Task) Blocking(f func() error) error {
	<-t.app.workers
	defer func() { t.app.workers <- struct{}{} }()
	return f()
}

// Wake makes the task run its tickers soon. Any goroutine may call it.
func (t *Task) Wake() { driver.Signal(t.wake) }

// OnClose calls f when the task ends, after its context has.
func (t *Task) OnClose(f func()) { t.closers = append(t.closers, f) }

// A cache is the rows of one store, with the way to its changelog.
type cache struct {
	*rows.Cache
	changelog *outbox
}

// Rows returns the task's rows of a store, which open makes on first use.
func (t *Task) Rows(s *plan.Store, open func(*store.Shard, *rows.Ledger) (typed any, untyped *rows.Cache)) any {
	return t.Once(s, func() any {
		changelog := t.newOutbox(t.app.partition(s.Topic, t.Partition()))
		changelog.shard = t.runner.shards[s]
		changelog.end = changelog.shard.Position().Offset
		typed, untyped := open(changelog.shard, &t.ledger)
		t.caches = append(t.caches, cache{untyped, changelog})
		return typed
	})
}

// runTask builds a task, and runs it until ctx ends, which it answers with a
// last commit, or it fails.
func runTask(ctx context.Context, r *runner, writer driver.Writer) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	t := &Task{
		ctx: ctx, runner: r, app: r.app, writer: writer, wake: r.wake,
		memo: map[any]any{}, outputs: map[string]*Output{},
		ledger: rows.Ledger{Open: 1}, lastCommit: r.app.clock.Now(),
	}
	if len(r.shards) > 0 {
		t.allowance = r.app.store.Allowance()
		defer t.allowance.Release()
	}
	defer func() {
		// A failure of the commit in flight matters only if it is worse.
		if late := t.finishCommit(); late != nil && (err == nil || !driver.Interrupted(late)) {
			err = late
		}
		cancel()
		for _, f := range t.closers {
			f()
		}
	}()
	if err := t.openInputs(); err != nil {
		return err
	}
	reached := t.reached()
	r.bulletin.post(func(b *bulletin) { b.inputs = reached })
	return t.run()
}

func (t *Task) run() error {
	for t.ctx.Err() == nil {
		settling := t.runner.settling.Load()
		state, err := t.work()
		if err == nil {
			err = t.relieve() // with no worker, since it may wait for the log
		}
		if err != nil {
			return err
		}
		if settling != nil && !state.busy {
			if err := t.flush(); err != nil {
				return err
			}
			t.runner.settling.CompareAndSwap(settling, nil)
			close(*settling)
		}
		now := t.app.clock.Now()
		commitAt := t.commitTime(state, now)
		if t.inFlight == nil && !commitAt.IsZero() && !now.Before(commitAt) {
			if err := t.startCommit(); err != nil {
				return err
			}
			commitAt = time.Time{}
		}
		if err := t.await(state, commitAt, now); err != nil {
			return err
		}
	}
	return t.flush()
}

// A pace says what a task should do after a turn of work.
type pace struct {
	busy    bool  // there is more to do at once
	dry     bool  // no input is known to be unread
	tickDue int64 // when a ticker next wants to run
}

// work takes a worker for one turn.
func (t *Task) work() (state pace, err error) {
	select {
	case t.app.workers <- struct{}{}:
	case <-t.ctx.Done():
		return pace{busy: true}, nil
	}
	defer func() { <-t.app.workers }()

	now := t.Now()
	t.horizon = now + t.app.config.MaxClockSkew.Milliseconds()
	if state.busy, err = t.takeRecords(); err != nil {
		return state, err
	}
	if err := Guard(func() error { return t.followSurvey(&state) }); err != nil {
		return state, t.timerError(err)
	}
	if err := Guard(func() error { return t.tick(now, &state) }); err != nil {
		return state, t.timerError(err)
	}
	state.dry = true
	for _, in := range t.inputs {
		state.dry = state.dry && in.position().Offset >= in.reader.End()
	}
	return state, nil
}

// timerError is for a failure that no record is to blame for. It is never
// skipped: there would be no dead letter to bring the lost result back.
func (t *Task) timerError(err error) error {
	if t.app.config.SkipBadRecords && !errors.As(err, new(*rows.Failure)) && !errors.Is(err, serde.ErrUnavailable) {
		err = fmt.Errorf("a timer or a closing window led to a failure, so there is no record to skip "+
			"(handle it in the step, or put a Repartition before the step that fails): %w", err)
	}
	return fmt.Errorf("task %s: %w", t.runner.id, err)
}

// await waits, unless the task is busy, for anything that gives it work.
func (t *Task) await(state pace, commitAt, now time.Time) error {
	var committed <-chan struct{}
	if t.inFlight != nil {
		committed, commitAt = t.inFlight.done, time.Time{}
	}
	if state.busy {
		select {
		case <-committed:
			return t.finishCommit()
		default:
			return nil
		}
	}
	const longest = time.Hour // keeps a far-off timer's duration in range
	until := commitAt
	if state.tickDue != rows.Never {
		if due := time.UnixMilli(min(state.tickDue, now.Add(longest).UnixMilli())); until.IsZero() || due.Before(until) {
			until = due
		}
	}
	if !until.IsZero() {
		defer t.app.clock.AfterFunc(until.Sub(now), t.Wake)()
		if !t.app.clock.Now().Before(until) { // the clock jumped before the timer was set
			return nil
		}
	}
	select {
	case <-committed:
		return t.finishCommit()
	case <-t.wake:
	case <-t.ctx.Done():
	}
	return nil
}

// WallClock is the log's clock.
func (t *Task) WallClock() clock.Clock { return t.app.clock }

// Now is the wall clock's time, in Unix milliseconds.
func (t *Task) Now() int64 { return t.app.clock.Now().UnixMilli() }

// ErrPanic is wrapped by the error for a panic in user code.
var ErrPanic = errors.New("panic")

func panicError(value any) error {
	if err, ok := value.(error); ok {
		return fmt.Errorf("%w: %w\n%s", ErrPanic, err, debug.Stack())
	}
	return fmt.Errorf("%w: %v\n%s", ErrPanic, value, debug.Stack())
}

// Guard turns a panic in f into an error.
func Guard(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = panicError(value)
		}
	}()
	return f()
}
