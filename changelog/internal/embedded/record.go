package embedded

import (
	"context"
	"fmt"

	"github.com/weir/weir/changelog/internal/journal"
	"github.com/weir/weir/internal/driver"
)

// A change is an entry on its way into the journal.
type change struct {
	entry journal.Entry
	done  chan struct{}
	err   error
}

// enqueue fixes an entry's place in the journal. The caller must await it.
func (l *Log) enqueue(e journal.Entry) *change {
	c := &change{entry: e, done: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = append(l.queue, c)
	return c
}

// await returns once a change is durable and applied. Whoever gets the turn
// writes for all who wait, so concurrent commits share a sync and a lone one
// is handed to no other goroutine.
func (l *Log) await(c *change) error {
	select {
	case <-c.done:
	case l.turn <- struct{}{}:
		defer l.turn.release()
		select {
		case <-c.done:
		default:
			l.flush()
		}
	}
	return c.err
}

func (l *Log) record(e journal.Entry) error { return l.await(l.enqueue(e)) }

// flush writes the queue as one frame. The caller has the turn.
func (l *Log) flush() {
	l.mu.Lock()
	queue, err := l.queue, l.failed
	l.queue = nil
	l.mu.Unlock()
	if err == nil {
		entries := make([]journal.Entry, len(queue))
		for i, c := range queue {
			entries[i] = c.entry
		}
		if err = l.journal.Append(entries...); err == nil {
			err = l.apply(entries)
		}
		if err != nil {
			err = fmt.Errorf("%w: %w", driver.ErrUnknown, l.fail(err))
		}
	}
	for _, c := range queue {
		c.err = err
		close(c.done)
	}
	l.changes.Add(1)
	driver.Signal(l.appended)
	if err == nil && l.journal.Full() {
		_ = l.checkpoint() // these commits stand, and the next one gets the error
	}
}

// apply makes durable entries visible.
func (l *Log) apply(entries []journal.Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range entries {
		if err := l.state.Apply(e, l.wake); err != nil {
			return fmt.Errorf("%s: %w", l.source.Path, err)
		}
	}
	return nil
}

// checkpoint syncs the segments that rely on the journal, and starts a new
// journal. Its commit point is the rename. The caller has the turn.
func (l *Log) checkpoint() error {
	var syncs []func() error
	l.mu.Lock()
	for _, t := range l.state.Topics() {
		for i, m := range t.Manifests {
			before := len(syncs)
			for _, s := range m.Segments {
				if s.Unsynced {
					p := l.partition(t, i)
					syncs = append(syncs, func() error { return p.sync(s.Base) })
				}
			}
			if len(syncs) > before {
				syncs = append(syncs, l.dirSync(l.partition(t, i).dir))
			}
		}
	}
	snapshot := l.state.Snapshot()
	l.mu.Unlock()
	if len(syncs) > 0 {
		syncs = append(syncs, l.dirSync(l.dir))
	}
	if err := inParallel(syncs); err != nil {
		return l.fail(err)
	}
	fresh, err := journal.Create(l.options.FS, l.source.Path, snapshot)
	if err != nil {
		return l.fail(err)
	}
	if l.journal != nil {
		_ = l.journal.Close() // it is gone
	}
	l.journal = fresh
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.Synced()
	return nil
}

func (l *Log) dirSync(dir string) func() error {
	return func() error { return l.options.FS.SyncDir(dir) }
}

// Scrub replaces the journal with one that holds no record's bytes.
func (l *Log) Scrub(ctx context.Context) error {
	return l.write(ctx, func() error {
		if err := l.locked(l.writable); err != nil { // it may have failed during the wait
			return err
		}
		return l.checkpoint()
	}, l.turn)
}

// Changes counts the times that the log has changed.
func (l *Log) Changes() uint64 { return l.changes.Load() }

// Appended is sent to, without blocking, whenever the log has changed.
func (l *Log) Appended() <-chan struct{} { return l.appended }
