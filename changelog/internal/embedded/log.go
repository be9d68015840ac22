// Package embedded is the log that lives in a folder. docs/format.md describes
// its files.
//
// The journal says what the log holds, and Log.state mirrors it: every change
// is a journal entry, applied once it is durable. Readers and the cleaner go by
// that state alone, so they never see a byte that is not committed. Segment
// files may run ahead of it, and recovery cuts them back.
//
// Locks are taken in this order: Log.admin, Partition.tidying, a writer's turn,
// Partition.appending, Log.turn, Log.mu. Those held across disk work are
// channels, so that waiting for them can be cancelled.
//
// Everything is safe for concurrent use, except a reader.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/changelog/internal/journal"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/vfs"
)

// The files in a log's folder, beside the partitions' folders.
const (
	formatFile  = "weir.json"
	lockFile    = "lock"
	journalFile = "journal"
	spoolPrefix = "spool-"
)

var errClosed = fmt.Errorf("the log is %w", driver.ErrClosed)

// Options configure [Open]. All are required.
type Options struct {
	FS       vfs.FS
	Clock    clock.Clock
	Logger   *slog.Logger
	ReadOnly bool
}

// A Log is an open folder. It is a [driver.Driver].
type Log struct {
	dir      string
	options  Options
	identity string
	lock     io.Closer // nil if read-only

	admin    semaphore // held to create, alter or delete a topic
	turn     semaphore // held to use journal or source
	journal  *journal.Writer
	source   journal.Reader
	appended chan struct{}
	changes  atomic.Uint64

	mu         sync.Mutex
	state      *journal.State
	partitions map[journal.Place]*Partition // made on first use
	files      files
	queue      []*change // waiting for the journal
	writers    map[string]*writer
	members    map[string]*member
	failed     error // why no more can be written
	stale      error // why a read-only log could not catch up last time
	closed     bool

	busy      sync.WaitGroup // calls that write, and goroutines
	stop      chan struct{}
	closeOnce sync.Once
}

var _ driver.Driver = (*Log)(nil)

// Open opens the log in dir. Unless it is read-only, it creates or recovers it.
func Open(dir string, o Options) (*Log, error) {
	l := &Log{
		dir: dir, options: o,
		admin: newSemaphore(), turn: newSemaphore(),
		source:     journal.Reader{FS: o.FS, Path: filepath.Join(dir, journalFile)},
		appended:   make(chan struct{}, 1),
		state:      journal.NewState(),
		partitions: map[journal.Place]*Partition{},
		files:      files{open: map[fileID]*handle{}},
		writers:    map[string]*writer{},
		members:    map[string]*member{},
		stop:       make(chan struct{}),
	}
	open := l.recover
	if o.ReadOnly {
		open = l.startFollowing
	}
	if err := open(); err != nil {
		_ = l.release() // the first error says more
		return nil, fmt.Errorf("opening the log in %s: %w", dir, err)
	}
	return l, nil
}

// Traits implements [driver.Driver].
func (l *Log) Traits() driver.Traits {
	return driver.Traits{Identity: l.identity, ReadOnly: l.options.ReadOnly, BatchBytes: batch.DefaultLimit}
}

// FS returns the file system that the log is on.
func (l *Log) FS() vfs.FS { return l.options.FS }

func (l *Log) path(name string) string { return filepath.Join(l.dir, name) }

// view calls f under mu, on a state that covers every commit so far.
func (l *Log) view(ctx context.Context, f func() error) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := l.refresh(); err != nil {
		return err
	}
	return l.locked(f)
}

// locked calls f under mu, unless the log is closed.
func (l *Log) locked(f func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return errClosed
	}
	return f()
}

// writable says why nothing can be written, if so. The caller holds mu.
func (l *Log) writable() error {
	if l.options.ReadOnly {
		return driver.ErrReadOnly
	}
	return l.failed
}

// write calls f, holding the locks, if the log can be written. Close waits for it.
func (l *Log) write(ctx context.Context, f func() error, locks ...semaphore) error {
	err := l.locked(func() error {
		err := l.writable()
		if err == nil {
			l.busy.Add(1)
		}
		return err
	})
	if err != nil {
		return err
	}
	defer l.busy.Done()
	if err := acquireAll(ctx, locks); err != nil {
		return err
	}
	defer releaseAll(locks)
	return f()
}

// fail ends all writing, since what is on the disk is no longer known.
func (l *Log) fail(cause error) error {
	l.mu.Lock()
	first := l.failed == nil
	if first {
		l.failed = fmt.Errorf("the log in %s takes no more writes until it is opened again: %w", l.dir, cause)
	}
	err := l.failed
	l.mu.Unlock()
	if first {
		l.options.Logger.Error("the log takes no more writes", "dir", l.dir, "error", cause)
	}
	return err
}

// Close waits for the commits under way, and syncs the segments.
func (l *Log) Close() (err error) {
	l.closeOnce.Do(func() {
		l.mu.Lock()
		l.closed = true
		l.wakeAll()
		l.mu.Unlock()
		close(l.stop)
		l.busy.Wait()
		if l.journal != nil && l.failed == nil && !l.journal.Fresh() {
			err = l.checkpoint()
		}
		err = errors.Join(err, l.release())
	})
	return err
}

func (l *Log) release() (err error) {
	l.mu.Lock()
	l.files.dropIf(func(fileID) bool { return true })
	l.mu.Unlock()
	if l.journal != nil {
		err = l.journal.Close()
	}
	if l.lock != nil {
		err = errors.Join(err, l.lock.Close())
	}
	return err
}
