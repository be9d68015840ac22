// Package core is what a *changelog.Log is inside: a driver, the options, the
// local store, a catalog, and the tables and apps that run on it.
//
// weir's other packages reach it with (*core.Log)(log), so that none of this
// shows in the public API. A Log is safe for concurrent use.
package core

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/internal/telemetry"
	"github.com/weir/weir/internal/view"
)

// ErrClosed is the error of a call on a closed log.
var ErrClosed = fmt.Errorf("the log is %w", driver.ErrClosed)

// A Log is an open log, with all that shares it.
type Log struct {
	driver  driver.Driver
	options Options
	catalog catalog
	state   state
	idle    chan driver.Writer // sent to under mu

	views     view.Registry
	status    status.Registry
	telemetry *telemetry.Telemetry

	mu       sync.Mutex
	attached []*attachment // oldest first
	closing  bool

	closeOnce sync.Once
}

type attachment struct {
	name  string
	close func() error
}

// New takes over a driver. o has been filled.
func New(d driver.Driver, o Options) *Log {
	if o.Wrap != nil {
		d = o.Wrap(d)
	}
	t, err := telemetry.New(o.Meters, o.Tracers, d.Traits())
	if err != nil {
		o.Logger.Warn("some metrics will be missing", "cause", err)
	}
	l := &Log{
		driver: t.Watch(d, o.Clock), options: o, telemetry: t,
		idle: make(chan driver.Writer, maxIdleWriters), catalog: catalog{turn: make(chan struct{}, 1)},
	}
	l.Observe("the metrics", func() (func() error, error) { return t.ObserveStatus(o.Clock, l.Snapshot) })
	return l
}

// Driver returns the driver.
func (l *Log) Driver() driver.Driver { return l.driver }

// Clock returns the clock.
func (l *Log) Clock() clock.Clock { return l.options.Clock }

// Logger returns the logger.
func (l *Log) Logger() *slog.Logger { return l.options.Logger }

// Views returns the tables that are open on the log.
func (l *Log) Views() *view.Registry { return &l.views }

// Options returns the options, with their defaults.
func (l *Log) Options() Options { return l.options }

// As returns the log's driver, or one that it wraps, as a T.
func As[T any](l *Log) (T, bool) {
	for d := l.driver; ; {
		t, ok := d.(T)
		wrapper, wraps := d.(interface{ Unwrap() driver.Driver })
		if ok || !wraps {
			return t, ok
		}
		d = wrapper.Unwrap()
	}
}

// Attach claims a name for a table or an app, which is closed with the log
// unless it has detached. closeIt may call detach.
func (l *Log) Attach(name string, closeIt func() error) (detach func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing {
		return nil, ErrClosed
	}
	if slices.ContainsFunc(l.attached, func(a *attachment) bool { return a.name == name }) {
		return nil, fmt.Errorf("%s is already open on this log: share it, or close it first", name)
	}
	own := &attachment{name, closeIt}
	l.attached = append(l.attached, own)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.attached = slices.DeleteFunc(l.attached, func(a *attachment) bool { return a == own })
	}, nil
}

// Close closes what is attached, newest first, then the store, then the driver.
// A later call waits for the first, and returns nil.
func (l *Log) Close() (err error) {
	l.closeOnce.Do(func() {
		l.mu.Lock()
		l.closing = true
		attached := slices.Clone(l.attached)
		l.mu.Unlock()
		for _, a := range slices.Backward(attached) {
			err = errors.Join(err, a.close())
		}
		l.closeIdle()
		err = errors.Join(err, l.state.close(), l.driver.Close())
	})
	return err
}
