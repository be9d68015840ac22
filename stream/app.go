package stream

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/plan"
	"github.com/weir/weir/table"
)

// An App is a running topology. It is safe for concurrent use.
type App opaqueApp

type opaqueApp = engine.App

func (a *App) engine() *engine.App { return (*engine.App)(a) }

// Start runs the topology on a log, and creates its internal and output topics.
// It reports every mistake in the topology, each with its file and line.
//
// It returns before tables are restored, and ctx covers the start alone. A
// builder can be started again, but takes no more steps.
func (b *Builder) Start(ctx context.Context, log *changelog.Log, opts ...AppOption) (*App, error) {
	config, err := b.configure(opts)
	if err != nil {
		return nil, err
	}
	app, err := engine.Start(ctx, (*core.Log)(log), b.program(), config)
	return (*App)(app), err
}

// configure returns what the options ask for, and every mistake so far.
func (b *Builder) configure(opts []AppOption) (engine.Config, error) {
	config := engine.Config{
		Workers: runtime.GOMAXPROCS(0), CommitInterval: 100 * time.Millisecond, MaxClockSkew: time.Hour,
		Progress: func(table.Progress) {},
		Blame: func(p driver.Partition, offset int64, cause error) error {
			return &RecordError{p.Topic, p.Index, offset, cause}
		},
	}
	var errs []error
	for _, apply := range appendOptions(slices.Clip(b.program().Options), opts) {
		errs = append(errs, apply(&config))
	}
	return config, errors.Join(append(errs, b.program().Check())...)
}

// CatchUp waits until all input that exists now has been processed and
// committed, through every stage and by every instance.
func (a *App) CatchUp(ctx context.Context) error { return a.engine().CatchUp(ctx) }

// Wait returns the cause once the app has failed, nil once it is closed, or the
// error of ctx.
func (a *App) Wait(ctx context.Context) error { return a.engine().Wait(ctx) }

// Close commits, hands the work over to other instances, and returns why the app
// failed if it did. It is safe twice, and the log's Close closes the app too.
func (a *App) Close() error { return a.engine().Close() }

// View returns the committed rows of a table. Its reads wait for a restore. They
// fail if the table keeps no rows of its own. A partition that another instance
// has is read from there if the log has a console with Advertise, and otherwise
// gives [table.ErrElsewhere].
func (a *App) View[K, V any](t Table[K, V]) *table.View[K, V] {
	if t.stored == nil {
		source := failedSource(t.name, fmt.Errorf("the table of %s at %s keeps no rows: call Materialize on it", t.port.Kind, t.port.Site))
		return (*table.View[K, V])(view.NewTyped(source, defaultKeys[K](), serde.MsgPack[V]()))
	}
	return (*table.View[K, V])(view.NewTyped(a.source(t.stored.Store), t.stored.keys, t.stored.values))
}

func (a *App) source(s *plan.Store) *view.Source {
	if source := a.engine().View(s); source != nil {
		return source
	}
	return failedSource(s.Name, fmt.Errorf("table %q belongs to another app's builder", s.Name))
}

func failedSource(name string, err error) *view.Source {
	source := view.NewSource(view.Config{Name: name, Partitions: 1, Place: func([]byte) int { return 0 }, Clock: clock.System{}})
	source.Fail(err)
	return source
}

// Stats counts the records that this instance has committed since it started.
type Stats struct {
	Processed int64 // read from inputs and repartitions, and handled
	Written   int64 // to outputs and repartitions
	Null      int64 // skipped by [Builder.Stream] for having no value
	Late      int64 // too late for a window or a versioned table
	Skipped   int64 // bad, and passed over or dead-lettered
	Restored  int64 // replayed from changelogs
}

// Stats returns the counts so far.
func (a *App) Stats() Stats {
	c := a.engine().Counters()
	return Stats{Processed: c.Processed, Written: c.Written, Null: c.Null, Late: c.Late, Skipped: c.Skipped, Restored: c.Restored}
}

// A RecordError is the failure of a serde or a step on one record. A panic is
// one too.
type RecordError struct {
	Topic     string
	Partition int
	Offset    int64
	Err       error
}

func (e *RecordError) Error() string {
	return fmt.Sprintf("topic %q, partition %d, offset %d: %v", e.Topic, e.Partition, e.Offset, e.Err)
}

// Unwrap returns the cause.
func (e *RecordError) Unwrap() error { return e.Err }
