// Package commit writes to tables that are not part of a topology.
//
// A [Writer] runs transactions one at a time. Each changes rows in any of its
// tables, appends plain records and moves cursors, and all of that commits
// together. A transaction sees those before it, committed yet or not, so the
// ones that arrive during a commit share the next. Views see a commit once it
// is durable, and before its transactions return.
//
// Every commit also moves a cursor that names the writer and counts its
// commits. After an interrupted commit, that cursor says whether it happened,
// and whether another writer has taken over.
package commit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/telemetry"
	"github.com/weir/weir/internal/view"
)

// closeGrace is how long Close waits for the commits that are under way.
const closeGrace = 30 * time.Second

// A Table is a changelog, and the source through which its rows are placed and read.
type Table struct {
	Topic  driver.Topic
	Source *view.Source
}

// Config describes a [Writer].
type Config struct {
	// ID names the writer on the log. A later writer of the same ID fences it.
	ID string
	// Tables are what transactions name by index. The first carries the
	// writer's own cursor, so it should be the same at every start.
	Tables []Table
	// Connect, if not nil, opens the log's writer in place of ID, as a member of
	// a group does. It must fence its earlier ones too.
	Connect func(context.Context) (driver.Writer, error)
	// Progress, if not nil, is told how much of the restore in Open is done.
	Progress func(done, total int64)
}

// A Writer is the one writer of some tables. It is safe for concurrent use.
type Writer struct {
	log     *core.Log
	store   *store.Store
	id      string
	connect func(context.Context) (driver.Writer, error)
	tables  []Table
	shards  [][]*store.Shard // by table and partition
	byTopic map[string]int   // indexes into tables

	turn      chan struct{} // held while a transaction runs
	wake      chan struct{} // of the committer
	closing   chan struct{}
	done      chan struct{} // closed when the committer has ended
	cancel    context.CancelCauseFunc
	closeOnce sync.Once
	opened    atomic.Bool

	unlist func() // takes the tables out of the log's status

	session session // the committer's

	mu         sync.Mutex
	gathering  *group // takes new transactions; may be nil
	committing *group // may be nil
	failures   int    // counts the groups that failed, on whose rows nothing may build
	groups     int64  // counts all groups
	err        error  // why no more transactions are taken
}

// Open fences any earlier writer, restores the tables, and serves them through
// their sources. ctx covers the opening alone.
func Open(ctx context.Context, log *core.Log, c Config) (_ *Writer, err error) {
	if log.Driver().Traits().ReadOnly {
		return nil, driver.ErrReadOnly
	}
	if c.ID == "" || len(c.Tables) == 0 {
		return nil, errors.New("a writer needs an ID and a table")
	}
	w := &Writer{
		log: log, id: c.ID, tables: c.Tables, shards: make([][]*store.Shard, len(c.Tables)), byTopic: map[string]int{},
		turn: make(chan struct{}, 1), wake: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
		session: session{name: rand.Text()}, unlist: func() {},
	}
	if w.connect = c.Connect; w.connect == nil {
		w.connect = func(ctx context.Context) (driver.Writer, error) { return log.Driver().Writer(ctx, c.ID) }
	}
	if w.store, err = log.Store(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			w.release()
		}
	}()
	for i, t := range c.Tables {
		w.byTopic[t.Topic.Name] = i
		for p := range t.Topic.Partitions {
			sh, err := w.store.Shard(ctx, t.Topic, p)
			if err != nil {
				return nil, err
			}
			w.shards[i] = append(w.shards[i], sh)
		}
	}
	w.unlist = log.Status().Add("writer "+c.ID, w.report)
	if err := w.claim(ctx); err != nil {
		return nil, err
	}
	if err := w.restore(ctx, c.Progress); err != nil {
		return nil, err
	}
	background, cancel := context.WithCancelCause(telemetry.Detach(context.WithoutCancel(ctx)))
	w.cancel = cancel
	w.opened.Store(true)
	go w.run(background)
	return w, nil
}

// restore catches all shards up. Reads wait meanwhile, so they see no commit in part.
func (w *Writer) restore(ctx context.Context, progress func(done, total int64)) error {
	var all []*store.Shard
	for i, t := range w.tables {
		for p, sh := range w.shards[i] {
			t.Source.Pending(p)
			all = append(all, sh)
		}
	}
	if err := store.RestoreAll(ctx, all, progress); err != nil {
		return err
	}
	for i, t := range w.tables {
		for p, sh := range w.shards[i] {
			t.Source.Serve(p, sh)
		}
	}
	return nil
}

func (w *Writer) release() {
	w.unlist()
	w.session.close()
	for _, shards := range w.shards {
		for _, sh := range shards {
			sh.Release()
		}
	}
}

// Done is closed once the writer has failed or been closed. See Err.
func (w *Writer) Done() <-chan struct{} { return w.done }

// Err returns why the writer takes no more transactions, or nil. It is
// driver.ErrClosed after Close, and driver.ErrFenced after a takeover.
func (w *Writer) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// Close finishes the commits that are under way, and fails the sources. It is safe twice.
func (w *Writer) Close() {
	w.closeOnce.Do(func() {
		w.mu.Lock()
		if w.err == nil {
			w.err = driver.ErrClosed
		}
		w.mu.Unlock()
		close(w.closing)
		stop := w.log.Clock().AfterFunc(closeGrace, func() { w.cancel(driver.ErrClosed) })
		<-w.done
		stop()
		w.cancel(driver.ErrClosed)
		w.release()
	})
}

// errAgain tells a transaction that it built on one that failed, and errAlone
// that it shared a commit which failed, perhaps through no fault of its own.
var (
	errAgain = errors.New("run the transaction again")
	errAlone = errors.New("run the transaction again, in a commit of its own")
)

// Do runs a transaction, and returns once it is durable and visible. If f
// returns an error or panics, nothing is changed. f runs again if a commit that
// it shared or built on is refused, and must not call Do itself. If ctx ends
// first, the transaction may still commit.
func (w *Writer) Do(ctx context.Context, f func(*Tx) error) error {
	for alone := false; ; {
		switch err := w.attempt(ctx, f, alone); {
		case errors.Is(err, errAlone):
			alone = true
		case !errors.Is(err, errAgain):
			return err
		}
	}
}

func (w *Writer) attempt(ctx context.Context, f func(*Tx) error, alone bool) error {
	tx := &Tx{writer: w, ctx: ctx}
	defer tx.end()
	g, refusal, err := w.runTx(tx, f, alone)
	if err != nil {
		return err
	}
	if g == nil { // nothing to commit, but what f saw must come true
		if err := tx.seen.wait(ctx); err != nil {
			return againUnlessEnded(ctx, err)
		}
		return refusal
	}
	if err := g.wait(ctx); err == nil || ctx.Err() == nil || !errors.Is(err, context.Cause(ctx)) {
		return err
	}
	return fmt.Errorf("%w, and %w", context.Cause(ctx), driver.ErrUnknown)
}

func againUnlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return err
	}
	return errAgain
}

// runTx runs f in its turn, and adds its changes to a group, if it has any.
func (w *Writer) runTx(tx *Tx, f func(*Tx) error, alone bool) (g *group, refusal, err error) {
	if err := context.Cause(tx.ctx); err != nil {
		return nil, nil, err
	}
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-tx.ctx.Done():
		return nil, nil, context.Cause(tx.ctx)
	case <-w.done:
		return nil, nil, w.Err()
	}
	w.mu.Lock()
	tx.failures, err = w.failures, w.err
	staged := w.committing != nil && w.committing.stage != nil
	w.mu.Unlock()
	if staged && err == nil { // its rows cannot be read until they are in their shards
		err = w.drain(tx.ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	tx.Time = w.log.Clock().Now().UnixMilli()
	if refusal = f(tx); refusal == nil {
		refusal = tx.err
	}
	if refusal != nil || tx.empty() {
		return nil, refusal, nil
	}
	if alone = alone || tx.stage != nil; alone {
		if err := w.drain(tx.ctx); err != nil {
			return nil, nil, err
		}
	}
	g, err = w.join(tx, alone)
	return g, nil, err
}

// drain waits until no transaction is pending. The turn is held.
func (w *Writer) drain(ctx context.Context) error {
	w.mu.Lock()
	last := w.gathering
	if last == nil {
		last = w.committing
	}
	w.mu.Unlock()
	_ = last.wait(ctx) // a failure is counted in failures
	return context.Cause(ctx)
}

func (w *Writer) join(tx *Tx, alone bool) (*group, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return nil, w.err
	}
	if tx.failures != w.failures && tx.seen != nil {
		return nil, errAgain
	}
	if w.gathering == nil {
		w.gathering = newGroup(w)
	}
	g := w.gathering
	g.add(tx)
	if alone { // the committer is idle, so the group need not wait, and takes no others
		w.gathering, w.committing = nil, g
	}
	driver.Signal(w.wake)
	return g, nil
}

// run commits one group after another.
func (w *Writer) run(ctx context.Context) {
	defer close(w.done)
	for {
		w.mu.Lock()
		if w.committing == nil {
			w.committing, w.gathering = w.gathering, nil
		}
		g, err := w.committing, w.err
		w.mu.Unlock()
		switch {
		case g != nil:
			refusal, err := w.commit(ctx, g)
			w.finish(g, refusal, err)
		case err != nil:
			for _, t := range w.tables {
				t.Source.Fail(err)
			}
			return
		default:
			select {
			case <-w.wake:
			case <-w.closing:
			}
		}
	}
}

// finish tells a group's transactions how it went. After a refusal the writer
// goes on, and after a failure it does not.
func (w *Writer) finish(g *group, refusal, failure error) {
	if g.stage != nil {
		g.stage.Close()
	}
	if failure != nil {
		for _, t := range w.tables {
			t.Source.Fail(failure)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.committing = nil
	if refusal == nil && failure == nil {
		g.end(nil)
		return
	}
	w.failures++
	if w.err == nil {
		w.err = failure
	}
	switch {
	case failure != nil:
		g.end(failure)
	case g.members > 1:
		g.end(errAlone)
	default:
		g.end(refusal)
	}
	if next := w.gathering; next != nil {
		next.end(errAgain)
		w.gathering = nil
	}
}

// pause waits before another attempt, unless the writer is closing.
func (w *Writer) pause(ctx context.Context, d time.Duration) error {
	due, stop := clock.After(w.log.Clock(), d)
	defer stop()
	select {
	case <-due:
		return nil
	case <-w.closing:
		return driver.ErrClosed
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
