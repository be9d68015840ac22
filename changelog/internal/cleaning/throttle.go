package cleaning

import (
	"context"
	"sync"
	"time"

	"github.com/weir/weir/internal/clock"
)

// burst is how far the work may run ahead of the rate, so that sleeps are few.
const burst = 20 * time.Millisecond

// A throttle paces the reads and writes of all cleaners together.
type throttle struct {
	clock clock.Clock
	rate  int64 // bytes a second, or zero for no limit

	mu   sync.Mutex
	paid time.Time // when the bytes so far have been paid for
}

// pay waits until so many more bytes are within the rate. It fails once ctx has
// ended, which is how a pass notices.
func (t *throttle) pay(ctx context.Context, bytes int) error {
	if t.rate == 0 || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	t.mu.Lock()
	now := t.clock.Now()
	if t.paid.Before(now) {
		t.paid = now
	}
	t.paid = t.paid.Add(time.Duration(float64(bytes) / float64(t.rate) * float64(time.Second)))
	ahead := t.paid.Sub(now)
	t.mu.Unlock()
	if ahead <= burst {
		return nil
	}
	return clock.Sleep(ctx, t.clock, ahead)
}
