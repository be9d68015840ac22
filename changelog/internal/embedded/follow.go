package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/weir/weir/changelog/internal/journal"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/formats"
)

// followInterval is how often a read-only log looks at
// the journal, since the writer's process cannot wake it.
const followInterval = 20 * time.Millisecond

func (l *Log) startFollowing() (err error) {
	if l.identity, err = l.readFormat(); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no log there: %w", err)
	} else if err != nil {
		return err
	}
	if err := l.load(); err != nil {
		return err
	}
	l.busy.Go(l.follow)
	return nil
}

// follow keeps the machine's time, not the log's, as the other process does.
func (l *Log) follow() {
	for {
		due, stop := clock.After(clock.System{}, followInterval)
		select {
		case <-l.stop:
			stop()
			return
		case <-due:
		}
		err := l.refresh()
		l.mu.Lock()
		if err != nil || l.stale != nil {
			l.stale = err
			l.wakeAll()
		}
		l.mu.Unlock()
	}
}

// refresh brings a read-only log up to date.
func (l *Log) refresh() error {
	if !l.options.ReadOnly {
		return nil
	}
	l.turn <- struct{}{}
	defer l.turn.release()
	if err := l.locked(func() error { return nil }); err != nil {
		return err
	}
	return l.catchUp()
}

// load reads the journal of a log that exists.
func (l *Log) load() error {
	err := l.catchUp()
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s is missing: %s", journal.ErrDamaged, l.source.Path, journal.Remedy)
	}
	return err
}

// catchUp applies what is new in the journal.
func (l *Log) catchUp() error {
	entries, whole, err := l.source.Read()
	if l.options.ReadOnly && (whole || err != nil) {
		// A newer writer may have come. It raises the format before it replaces the journal.
		if _, refusal := l.readFormat(); errors.Is(refusal, formats.ErrNewer) {
			l.rewind()
			return refusal
		}
	}
	if err != nil || len(entries) == 0 {
		return err
	}
	if whole {
		err = l.replay(entries)
	} else {
		err = l.apply(entries)
	}
	if err != nil {
		l.rewind()
		return err
	}
	l.prune()
	return nil
}

// rewind has the journal read from its start, so that an error comes again.
func (l *Log) rewind() { l.source = journal.Reader{FS: l.source.FS, Path: l.source.Path} }

func (l *Log) replay(entries []journal.Entry) error {
	state := journal.NewState()
	if err := state.Replay(entries); err != nil {
		return fmt.Errorf("%s: %w: %s", l.source.Path, err, journal.Remedy)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = state
	l.wakeAll()
	return nil
}
