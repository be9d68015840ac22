// Package clock is the seam through which weir learns the time.
package clock

import (
	"context"
	"sync"
	"time"
)

// A Clock tells the time, and is safe for concurrent use.
type Clock interface {
	Now() time.Time
	// AfterFunc calls f, which must not block, once d has passed, unless stop
	// is called first.
	AfterFunc(d time.Duration, f func()) (stop func())
}

// System is the machine's clock, or that of a testing/synctest bubble.
type System struct{}

// Now returns the present time.
func (System) Now() time.Time { return time.Now() }

// AfterFunc calls f once d has passed.
func (System) AfterFunc(d time.Duration, f func()) (stop func()) {
	timer := time.AfterFunc(d, f)
	return func() { timer.Stop() }
}

// After returns a channel that is closed once d has passed on c.
func After(c Clock, d time.Duration) (due <-chan struct{}, stop func()) {
	ch := make(chan struct{})
	return ch, c.AfterFunc(d, func() { close(ch) })
}

// Sleep waits until d has passed on c, or ctx ends.
func Sleep(ctx context.Context, c Clock, d time.Duration) error {
	due, stop := After(c, d)
	defer stop()
	select {
	case <-due:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Manual is a clock that moves only when told.
type Manual struct {
	mu     sync.Mutex
	now    time.Time
	timers map[*manualTimer]struct{}
}

type manualTimer struct {
	due time.Time
	f   func()
}

// NewManual returns a clock that stands at now.
func NewManual(now time.Time) *Manual {
	return &Manual{now: now, timers: map[*manualTimer]struct{}{}}
}

// Now returns the time that the clock stands at.
func (m *Manual) Now() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.now
}

// AfterFunc calls f from the Advance that passes d, or at once if d is not
// above zero.
func (m *Manual) AfterFunc(d time.Duration, f func()) (stop func()) {
	if d <= 0 {
		f()
		return func() {}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	timer := &manualTimer{m.now.Add(d), f}
	m.timers[timer] = struct{}{}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.timers, timer)
	}
}

// Advance moves the clock, and calls the functions that fall due.
func (m *Manual) Advance(d time.Duration) {
	var due []func()
	m.mu.Lock()
	m.now = m.now.Add(d)
	for timer := range m.timers {
		if !timer.due.After(m.now) {
			due = append(due, timer.f)
			delete(m.timers, timer)
		}
	}
	m.mu.Unlock()
	for _, f := range due {
		f()
	}
}
