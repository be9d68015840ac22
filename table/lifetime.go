package table

import (
	"context"
	"errors"
	"sync"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/telemetry"
)

// A lifetime ties a table or a follower to its log, from the start of its opening.
type lifetime struct {
	ctx    context.Context // ends at close
	cancel context.CancelCauseFunc
	work   sync.WaitGroup // the opening, and then the background work
	detach func()
	hide   func() // takes it out of the log's views; nil until it is open
	once   sync.Once
}

// begin returns the context of the opening, and a function to call when that
// is over. The log calls closeIt when it closes.
func (l *lifetime) begin(ctx context.Context, log *core.Log, name string, closeIt func()) (opening context.Context, opened func(), err error) {
	l.ctx, l.cancel = context.WithCancelCause(telemetry.Detach(context.WithoutCancel(ctx)))
	l.work.Add(1)
	l.detach, err = log.Attach(name, func() error {
		closeIt()
		return nil
	})
	if err != nil {
		l.cancel(err)
		return nil, nil, err
	}
	opening, cancel := context.WithCancelCause(ctx)
	unlink := context.AfterFunc(l.ctx, func() { cancel(context.Cause(l.ctx)) })
	return opening, func() {
		unlink()
		cancel(nil)
		l.work.Done()
	}, nil
}

// end stops all work, and then calls release, once.
func (l *lifetime) end(release func()) {
	l.once.Do(func() {
		l.cancel(driver.ErrClosed)
		l.work.Wait()
		if l.hide != nil {
			l.hide()
		}
		release()
		l.detach()
	})
}

// unlessClosed returns the error with which something ended, or nil if it was closed.
func unlessClosed(err error) error {
	if errors.Is(err, driver.ErrClosed) {
		return nil
	}
	return err
}
