package embedded

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/weir/weir/internal/driver"
)

type writer struct {
	log    *Log
	id     string
	turn   semaphore // held through a commit, and shared by the writers of one ID
	fenced atomic.Bool
	closed atomic.Bool
}

// Writer implements [driver.Driver].
func (l *Log) Writer(ctx context.Context, id string) (driver.Writer, error) {
	w := &writer{log: l, id: id, turn: newSemaphore()}
	err := l.locked(func() error {
		if err := l.writable(); err != nil || id == "" {
			return err
		}
		if earlier := l.writers[id]; earlier != nil {
			earlier.fenced.Store(true)
			w.turn = earlier.turn
		}
		l.writers[id] = w
		return nil
	})
	if err == nil {
		// The earlier writer's last commit ends first, and may fail the log.
		err = l.write(ctx, func() error { return l.locked(l.writable) }, w.turn)
	}
	if err != nil {
		return nil, err
	}
	return w, nil
}

func (w *writer) usable() error {
	switch {
	case w.closed.Load():
		return fmt.Errorf("the writer is %w", driver.ErrClosed)
	case w.fenced.Load():
		return fmt.Errorf("writer %q: %w", w.id, driver.ErrFenced)
	}
	return nil
}

// Commit obeys ctx until it starts to write to the segments. From then on it
// waits for the disk alone, so that its outcome is known.
func (w *writer) Commit(ctx context.Context, in driver.Commit) (receipt driver.Receipt, err error) {
	c := commit{log: w.log}
	defer c.spool.close()
	if err := w.usable(); err != nil {
		return receipt, err
	}
	if err := c.prepare(ctx, in); err != nil {
		return receipt, err
	}
	err = w.log.write(ctx, func() (err error) {
		if err = w.usable(); err == nil {
			receipt, err = c.run(ctx)
		}
		return err
	}, w.turn)
	return receipt, err
}

// Close leaves the writer's ID known, for the sake of a commit still under way.
func (w *writer) Close() { w.closed.Store(true) }
