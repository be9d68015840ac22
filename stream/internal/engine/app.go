// Package engine runs a topology.
//
// A task is one partition of one part of the plan, and one goroutine. It passes
// records through typed closures that the DSL supplies, and gathers what they
// produce into a commit: output, changed rows and input positions. One commit
// is in flight while the task builds the next.
//
// A task has one way to recover. After an aborted commit, a lost partition or
// a bad record that had an effect, it is thrown away, and built again from what
// the log has committed.
//
// Tasks learn of one another only through the log, by a survey of committed
// cursors. That one mechanism serves event time, order and CatchUp, within a
// process and across machines.
package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/telemetry"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/stream/internal/plan"
	"github.com/weir/weir/stream/internal/upgrade"
	"github.com/weir/weir/table"
)

// A Program is a graph, with the code of its nodes.
type Program struct {
	plan.Graph
	// Handlers builds, for each source node, all that follows it in a task.
	Handlers map[*plan.Node]func(*Task) Handler
	// Carried holds, for a source node, the serdes that its values keep downstream.
	Carried map[*plan.Node][]any
	// Options apply to the Config of each start.
	Options []func(*Config) error

	mu sync.Mutex // held while the graph is cut or sized
}

// A Draft is what a stream.Builder is inside. It hides its program's fields.
type Draft struct{ program Program }

// Program returns the program that is being built.
func (d *Draft) Program() *Program { return &d.program }

// Check reports the program's mistakes, and ends its building.
func (p *Program) Check() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.Cut()
}

// A Handler takes the records of one source node, in one task.
type Handler struct {
	Handle func(r *batch.Record) error
	// SkipsNull keeps records with no value from Handle.
	SkipsNull bool
	// TimeOf, if not nil, gives a record's event time, for every handler of
	// the source. It may be asked more than once.
	TimeOf func(r *batch.Record) (int64, error)
	// Reconcile, if not nil, deletes the rows whose key the topic no longer
	// has. They are all committed. It calls pause between rows, which ends
	// their slots.
	Reconcile func(has func(key []byte) (bool, error), pause func() error) error
	// Ahead, if not nil, works on the records of a Local source before Handle.
	Ahead *Ahead
}

// Config is how an app runs.
type Config struct {
	Workers        int
	CommitInterval time.Duration
	MaxClockSkew   time.Duration
	Standbys       int

	Tables   upgrade.Wishes
	Seeds    []Seed
	TakeOver string // a consumer group, or empty

	SkipBadRecords bool
	DeadLetters    string // a topic for the skipped records, or empty
	// Blame makes the error for a record that stops the app.
	Blame func(p driver.Partition, offset int64, cause error) error
	// Progress is told how far the restore of a table's partition has got.
	Progress func(table.Progress)
}

// An App is a running program.
type App struct {
	name    string  // of its cursors and its group
	replay  *replay // nil unless it is one
	shared  sync.Map
	program *Program
	config  Config
	log     *core.Log
	driver  driver.Driver
	traits  driver.Traits
	clock   clock.Clock
	logger  *slog.Logger
	store   *store.Store

	topics  sync.Map // name to driver.Topic
	starts  map[driver.Partition]int64
	views   map[*plan.Store]*view.Source
	network *view.Network // nil unless other instances can ask this one for rows
	hide    []func()      // take the views off the log's list
	globals map[string]*global
	workers chan struct{} // a token for each task that is processing
	surveys surveyor
	purge   chan struct{}
	crew    crew

	ctx        context.Context // ends, with the cause, when the app fails or closes
	cancel     context.CancelCauseFunc
	background sync.WaitGroup
	done       chan struct{} // closed once everything has stopped
	detach     func()
	unlist     func() // takes the app out of the log's status

	countDropped func(context.Context, Counters)

	mu       sync.Mutex
	counters Counters
	commits  atomic.Int64
	failure  atomic.Pointer[error]
}

// Start checks the program against the log, sets up its topics, and starts it.
func Start(ctx context.Context, log *core.Log, p *Program, config Config) (*App, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	return start(ctx, log, p, config, nil)
}

func start(ctx context.Context, log *core.Log, p *Program, config Config, r *replay) (*App, error) {
	a := &App{
		name: p.App, program: p, config: config, log: log, driver: log.Driver(), traits: log.Driver().Traits(),
		clock: log.Clock(), logger: log.Logger().With("app", p.App),
		starts: map[driver.Partition]int64{}, views: map[*plan.Store]*view.Source{},
		workers: make(chan struct{}, config.Workers), purge: make(chan struct{}, 1), done: make(chan struct{}),
	}
	if r != nil {
		a.name, a.replay, a.driver = r.name, r, r
	}
	a.ctx, a.cancel = context.WithCancelCause(telemetry.Detach(context.WithoutCancel(ctx)))
	a.countDropped = log.Telemetry().Dropped(a.ctx, a.name)
	a.surveys.init(a)
	a.crew.init(a)
	var err error
	if a.detach, err = claim(log, a.name, a.Close); err != nil {
		return nil, err
	}
	if err = a.prepare(ctx); err == nil {
		err = a.crew.join(ctx)
	}
	if err != nil {
		a.cancel(err)
		a.detach()
		close(a.done)
		return nil, fmt.Errorf("app %q: %w", p.App, err)
	}
	a.unlist = log.Status().Add("app "+a.name, a.report())
	a.listViews()
	a.followGlobals()
	a.background.Go(a.surveys.run)
	a.background.Go(a.purgeConsumed)
	go a.supervise()
	return a, nil
}

// supervise stops everything once the app has failed or been closed.
func (a *App) supervise() {
	<-a.ctx.Done()
	if err := a.crew.leave(); err != nil {
		a.logger.Warn("could not leave the group", "cause", err)
	}
	a.background.Wait()
	a.releaseGlobals()
	a.endViews()
	a.detach()
	close(a.done)
}

// fail stops the app. The first cause stands.
func (a *App) fail(err error) {
	err = fmt.Errorf("app %q: %w", a.program.App, err)
	if a.failure.CompareAndSwap(nil, &err) {
		a.logger.Error("the app has stopped", "cause", err)
	}
	a.cancel(err)
}

// err returns why the app failed, or nil.
func (a *App) err() error {
	if err := a.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// ended returns why the app no longer runs.
func (a *App) ended() error {
	if err := a.err(); err != nil {
		return err
	}
	return fmt.Errorf("app %q: %w", a.program.App, driver.ErrClosed)
}

// Wait returns when the app has stopped, with its failure if any, or ctx ends.
func (a *App) Wait(ctx context.Context) error {
	select {
	case <-a.done:
		return a.err()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Close commits, stops the app, and returns its failure if any.
func (a *App) Close() error {
	a.cancel(driver.ErrClosed)
	<-a.done
	if a.unlist != nil { // or else it never started
		a.unlist()
	}
	return a.err()
}

// CatchUp waits until all input that exists now has passed through every stage.
func (a *App) CatchUp(ctx context.Context) error {
	if err := a.awaitGlobals(ctx); err != nil {
		return err
	}
	wake := make(chan struct{}, 1)
	defer a.surveys.subscribe(wake)()
	b := a.surveys.barrier()
	for !b.advance(a.surveys.latest.Load()) {
		a.surveys.again()
		select {
		case <-wake:
		case <-a.ctx.Done():
			return a.ended()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	a.crew.awaitApplied()
	if a.ctx.Err() != nil {
		return a.ended()
	}
	return nil
}

// Settle is CatchUp, and also has this process's tasks act on the wall clock's
// present time. It is for one caller at a time.
func (a *App) Settle(ctx context.Context) error {
	select {
	case <-a.crew.assigned: // a stopping app has one too
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for {
		before := a.commits.Load()
		if err := a.CatchUp(ctx); err != nil {
			return err
		}
		for _, r := range a.crew.settled() {
			select {
			case <-r.settle():
			case <-r.done:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		if a.commits.Load() == before && a.ctx.Err() == nil {
			return nil
		}
	}
}

// stopping reports whether err is only the echo of ctx having ended.
func stopping(ctx context.Context, err error) bool {
	return ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx)))
}
