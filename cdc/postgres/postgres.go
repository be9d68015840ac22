// Package postgres keeps compacted topics equal to PostgreSQL tables.
//
// A [Copier] takes a consistent snapshot, and then streams changes from a
// logical replication slot, with no gap and no overlap. Package cdc reads the
// copies as Go values.
//
//	copier, err := postgres.Start(ctx, log, postgres.Config{DSN: dsn, Tables: []string{"public.orders"}})
//
// Rows commit together with the position in the source, so after any crash the
// copies are the tables as of one commit there. The slot is confirmed only up to
// what is durable. A lost slot, or DDL that changes rows without sending them,
// leads to a warning and a new snapshot, which replaces the rows.
//
// A slot makes the server keep its WAL until it is read. When copies are no
// longer wanted, call [Remove].
package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/cdc/internal/catalog"
	"github.com/weir/weir/cdc/internal/copies"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/status"
)

// ErrStale is wrapped by the error of a copier that needs a new snapshot, and
// may not take one by itself. Start it again with [Config.Resnapshot].
var ErrStale = errors.New("a copy cannot be kept equal to its source")

var errClosed = fmt.Errorf("the copier is %w", driver.ErrClosed)

// The pause before a new session doubles with each failure in a row.
const (
	minBackoff = 50 * time.Millisecond
	maxBackoff = 5 * time.Second
)

// A Copier keeps copies of some tables, in the background. It reconnects by
// itself. It is safe for concurrent use.
type Copier struct{ copier *copier }

type copier struct {
	*job
	logger *slog.Logger
	writer *copies.Writer
	stop   context.CancelCauseFunc
	done   chan struct{}
	err    error // why it has stopped; set before done is closed

	// These pass from one session to the next.
	resnapshot bool
	failures   int                     // in a row
	doubts     map[catalog.Name]string // why these copies need a snapshot

	wakePinger, wakeWatcher chan struct{}
	waiters                 atomic.Int32

	lag    lag
	unlist func() // takes the copier out of the log's status

	statusMu sync.Mutex
	status   standing
	changed  chan struct{} // closed and replaced when status changes
}

// Start checks the server and the tables, and says all that must change. It
// then creates the topics, and returns before the snapshot. ctx covers the
// start alone.
//
// On a cluster, a later copier of the same slot takes over from this one.
func Start(ctx context.Context, log *changelog.Log, config Config) (*Copier, error) {
	j, err := newJob((*core.Log)(log), config)
	if err != nil {
		return nil, err
	}
	if len(j.tables) == 0 {
		return nil, errors.New("no table was named")
	}
	c := &copier{
		job: j, logger: j.log.Logger().With("slot", j.Slot), done: make(chan struct{}),
		resnapshot: config.Resnapshot, doubts: map[catalog.Name]string{},
		wakePinger: make(chan struct{}, 1), wakeWatcher: make(chan struct{}, 1), changed: make(chan struct{}),
	}
	running, stop := context.WithCancelCause(context.Background())
	c.stop = stop
	c.lag.state, c.lag.latest.at = status.Starting, j.log.Clock().Now()
	detach, err := j.log.Attach(j.attachment(), c.close)
	if err != nil {
		stop(err)
		return nil, err
	}
	finish := func(err error) {
		if c.err = err; c.writer != nil {
			c.writer.Close(err)
		}
		stop(err)
		detach()
		close(c.done)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(running, cancel)()
	if err := c.open(ctx); err != nil {
		finish(errClosed)
		return nil, err
	}
	c.unlist = j.log.Status().Add(j.attachment(), c.report)
	go func() { finish(c.run(running)) }()
	return &Copier{c}, nil
}

func (c *copier) open(ctx context.Context) error {
	s, err := c.connect(ctx)
	if err != nil {
		return err
	}
	s.close()
	if _, err := c.log.Ensure(ctx, core.CatalogTopic, 1, driver.Changelog, nil); err != nil {
		return err
	}
	topics := make([]driver.Topic, len(c.tables))
	for i, name := range c.tables {
		if topics[i], err = copies.EnsureTopic(ctx, c.log, name.Topic(), c.Partitions, c.TopicSettings); err != nil {
			return err
		}
	}
	c.writer, err = copies.Open(ctx, c.log, c.cursorName(), topics)
	return err
}

// run runs one session after another, and returns why it has stopped.
func (c *copier) run(ctx context.Context) error {
	for {
		err := c.runSession(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if d, ok := errors.AsType[*doubt](err); ok {
			for _, name := range d.tables {
				c.doubts[name] = d.reason
			}
		} else if !passing(err) {
			return err
		} else if c.failures > 0 || code(err) != codeInUse { // the last session's hold on the slot soon ends
			c.logger.Warn("copying from PostgreSQL was interrupted, and will go on", "error", err)
		}
		pause := min(minBackoff<<min(c.failures, 10), maxBackoff)
		c.failures++
		if err := c.pause(ctx, pause, nil); err != nil {
			return err
		}
	}
}

func (c *copier) runSession(ctx context.Context) error {
	if err := c.writer.Reset(ctx); err != nil {
		return err
	}
	for i := range c.tables {
		if err := c.writer.Table(i).Resume(ctx); err != nil {
			return err
		}
	}
	s, err := c.connect(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	return s.run(ctx)
}

// Wait returns the cause once the copier has failed, nil once it is closed, or the
// error of ctx.
func (c *Copier) Wait(ctx context.Context) error {
	select {
	case <-c.copier.done:
		return c.copier.failure()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Close stops the copier, and returns why it failed if it did. The slot stays,
// so that the next start goes on from here. It is safe twice, and the log's
// Close calls it.
func (c *Copier) Close() error { return c.copier.close() }

func (c *copier) close() error {
	c.stop(errClosed)
	<-c.done
	if c.unlist != nil { // or else it never started
		c.unlist()
	}
	return c.failure()
}

func (c *copier) failure() error {
	if errors.Is(c.err, errClosed) {
		return nil
	}
	return c.err
}

// Slot returns the name of the replication slot.
func (c *Copier) Slot() string { return c.copier.Slot }

func (c *copier) indexOf(table string) (int, error) {
	name, err := catalog.ParseName(table)
	if err != nil {
		return 0, err
	}
	i := slices.Index(c.tables, name)
	if i < 0 {
		return 0, fmt.Errorf("table %s is not among those copied, %v", name, c.tables)
	}
	return i, nil
}
