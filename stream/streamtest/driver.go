// Package streamtest drives a topology in a test: pipe records in, move time,
// and read outputs and tables.
//
// It runs the real runtime on a log in memory, with a clock that moves only when
// told. Every call returns once the topology has finished with it, so a test
// never waits or polls. A failure ends the test.
package streamtest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/vfs"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/table"
)

// T is the part of [testing.TB] that a driver uses.
type T interface {
	Helper()
	Fatal(args ...any)
	Cleanup(func())
}

// A Driver runs one topology. It is for one goroutine.
type Driver struct {
	t       T
	builder *stream.Builder
	config  config
	clock   *clock.Manual
	disk    vfs.FS
	states  int // how many times local state has been lost
	log     *changelog.Log
	app     *stream.App
}

type config struct {
	partitions int
	start      time.Time
	app        []stream.AppOption
	log        []changelog.Option
}

// An Option adjusts a [Driver].
type Option func(*config)

// Partitions gives each input topic n partitions. The default is one.
func Partitions(n int) Option { return func(c *config) { c.partitions = n } }

// StartAt sets the wall clock's first time. The default is the start of 2025, UTC.
func StartAt(t time.Time) Option { return func(c *config) { c.start = t } }

// AppOptions passes options to the app. Unless [stream.MaxClockSkew] is among
// them or the builder's, records may be any distance ahead of the wall clock.
func AppOptions(opts ...stream.AppOption) Option {
	return func(c *config) { c.app = append(c.app, opts...) }
}

// LogOptions passes options to the log.
func LogOptions(opts ...changelog.Option) Option {
	return func(c *config) { c.log = append(c.log, opts...) }
}

// patience is how long, in real time, a call may take before it fails the test.
const patience = 2 * time.Minute

// New creates the topology's input topics, and starts it. It stops when the test
// ends.
func New(t T, b *stream.Builder, opts ...Option) *Driver {
	t.Helper()
	c := config{
		partitions: 1, start: time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC),
		// Outputs are read whole, however far the clock has moved.
		log: []changelog.Option{changelog.ManualCompaction()},
	}
	for _, o := range opts {
		if o != nil {
			o(&c)
		}
	}
	d := &Driver{t: t, builder: b, config: c, clock: clock.NewManual(c.start), disk: vfs.NewMem()}
	t.Cleanup(func() {
		if d.log != nil {
			_ = d.log.Close() // a failure has been reported, or was expected
		}
	})
	d.must(d.open)
	return d
}

// try runs f with a deadline.
func (d *Driver) try(f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return f(ctx)
}

func (d *Driver) must(f func(context.Context) error) {
	d.t.Helper()
	if err := d.try(f); err != nil {
		d.t.Fatal(err)
	}
}

func (d *Driver) core() *core.Log { return (*core.Log)(d.log) }

func (d *Driver) open(ctx context.Context) (err error) {
	program := (*engine.Draft)(d.builder).Program()
	if err := program.Check(); err != nil {
		return err
	}
	seams := func(o *core.Options) {
		o.FS, o.Clock, o.StateDir = d.disk, d.clock, fmt.Sprint("state-", d.states)
	}
	if d.log, err = changelog.Open("log", append(slices.Clone(d.config.log), seams)...); err != nil {
		return err
	}
	for _, n := range program.Globals {
		if _, err := d.core().Ensure(ctx, n.Name, d.config.partitions, driver.Plain, map[string]string{"cleanup.policy": "compact"}); err != nil {
			return err
		}
	}
	for _, topic := range program.Inputs() {
		if _, err := d.core().Ensure(ctx, topic, d.config.partitions, driver.Plain, nil); err != nil {
			return err
		}
	}
	if d.app, err = d.builder.Start(ctx, d.log, append(anySkew(program), d.config.app...)...); err != nil {
		return err
	}
	return d.settle(ctx)
}

// anySkew lifts the limit on clock skew, unless the builder has set one.
func anySkew(program *engine.Program) []stream.AppOption {
	given := engine.Config{MaxClockSkew: -1}
	for _, apply := range program.Options {
		_ = apply(&given) // Start reports it
	}
	if given.MaxClockSkew != -1 {
		return nil
	}
	return []stream.AppOption{stream.MaxClockSkew(250 * 365 * 24 * time.Hour)}
}

func (d *Driver) settle(ctx context.Context) error { return (*engine.App)(d.app).Settle(ctx) }

// Now returns the wall clock's time, which is that of records piped without one.
func (d *Driver) Now() time.Time { return d.clock.Now() }

// Advance moves the wall clock, and runs what falls due. Event time moves only
// with records.
func (d *Driver) Advance(by time.Duration) {
	d.t.Helper()
	d.clock.Advance(by)
	d.must(d.settle)
}

// Restart stops the app and starts it again, with its local state.
func (d *Driver) Restart() {
	d.t.Helper()
	d.must(func(context.Context) error { return d.log.Close() })
	d.must(d.open)
}

// RestartCold is [Driver.Restart] with no local state, so that every table is
// restored from its changelog.
func (d *Driver) RestartCold() {
	d.t.Helper()
	d.states++
	d.Restart()
}

// Upgrade is [Driver.Restart] with another version of the topology.
func (d *Driver) Upgrade(b *stream.Builder) {
	d.t.Helper()
	d.builder = b
	d.Restart()
}

// App returns the running app, until the next restart.
func (d *Driver) App() *stream.App { return d.app }

// Log returns the app's log, until the next restart.
func (d *Driver) Log() *changelog.Log { return d.log }

// Get returns a table's row.
func (d *Driver) Get[K, V any](t stream.Table[K, V], key K) (value V, ok bool) {
	d.t.Helper()
	d.must(func(ctx context.Context) (err error) {
		value, ok, err = d.app.View(t).Get(ctx, key)
		return err
	})
	return value, ok
}

// Rows returns a table's rows, in key order.
func (d *Driver) Rows[K, V any](t stream.Table[K, V]) (rows []table.Row[K, V]) {
	d.t.Helper()
	d.must(func(ctx context.Context) error {
		for row, err := range d.app.View(t).All(ctx) {
			if err != nil {
				return err
			}
			rows = append(rows, row)
		}
		return nil
	})
	return rows
}

// Map returns a table's rows as a map.
func (d *Driver) Map[K comparable, V any](t stream.Table[K, V]) map[K]V {
	d.t.Helper()
	rows := map[K]V{}
	for _, row := range d.Rows(t) {
		rows[row.Key] = row.Value
	}
	return rows
}
