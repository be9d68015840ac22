package table_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/table"
)

// A settable is a wall clock that can be set, which moves no timer.
type settable struct {
	clock.System
	offset atomic.Int64
}

func (c *settable) Now() time.Time       { return time.Now().Add(time.Duration(c.offset.Load())) }
func (c *settable) move(d time.Duration) { c.offset.Add(int64(d)) }

func TestRowsExpireThoughTheClockWasSetBack(t *testing.T) {
	const ttl = 10 * time.Second
	for _, restart := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			wall := &settable{}
			r := newRig(t, func(o *core.Options) { o.Clock = wall })
			rows := r.open(table.TTL(ttl))
			r.must(rows.Put(r.ctx, "first", "value"))
			time.Sleep(2 * ttl)
			wall.move(-time.Hour)
			r.must(rows.Put(r.ctx, "second", "value"))
			if restart { // with no record left as late as the last that was swept
				r.must(rows.Close())
				for range 2 {
					_, err := r.log.Compact(r.ctx, "rows")
					r.must(err)
					time.Sleep(3 * time.Second)
				}
				wall.move(time.Hour)
				r.open(table.TTL(ttl))
			}
			time.Sleep(4 * ttl)
			if got := r.records(); got[len(got)-1] != line("second", "", true) {
				t.Errorf("restart %v: the changelog is %v", restart, got)
			}
		})
	}
}
