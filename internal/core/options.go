package core

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/vfs"
)

// MinMemoryBudget leaves room for the store's smallest buffers.
const MinMemoryBudget = 1 << 20

// Options are set once, for all that runs on a log.
type Options struct {
	Logger       *slog.Logger
	MemoryBudget int64
	StateDir     string // if empty, state is disposable
	ReadOnly     bool

	Meters  metric.MeterProvider // may be nil, as may Tracers
	Tracers trace.TracerProvider

	// The cleaner's. It fills in their defaults itself.
	ManualCleaning bool
	Cleaners       int
	CleanerMemory  int64
	CleanerRate    int64
	TombstoneHold  time.Duration

	// The seams, for tests.
	FS    vfs.FS
	Clock clock.Clock
	Wrap  func(driver.Driver) driver.Driver
}

// Configure returns o with the options applied, nil ones aside, and then filled.
func Configure[Option ~func(*Options)](o Options, options []Option) (Options, error) {
	for _, set := range options {
		if set != nil {
			set(&o)
		}
	}
	err := o.Fill()
	return o, err
}

// Fill sets the defaults, and refuses what cannot work.
func (o *Options) Fill() error {
	if o.Logger == nil {
		o.Logger = slog.New(quiet{slog.Default().Handler()})
	}
	if o.MemoryBudget == 0 {
		o.MemoryBudget = store.DefaultBudget
	}
	if o.FS == nil {
		o.FS = vfs.OS
	}
	if o.Clock == nil {
		o.Clock = clock.System{}
	}
	if o.MemoryBudget < MinMemoryBudget {
		return fmt.Errorf("a memory budget of %d bytes is too small: give at least %d", o.MemoryBudget, MinMemoryBudget)
	}
	return nil
}

// quiet passes on warnings and errors alone.
type quiet struct{ slog.Handler }

func (q quiet) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && q.Handler.Enabled(ctx, level)
}

func (q quiet) WithAttrs(attrs []slog.Attr) slog.Handler { return quiet{q.Handler.WithAttrs(attrs)} }
func (q quiet) WithGroup(name string) slog.Handler       { return quiet{q.Handler.WithGroup(name)} }
