package retain

import (
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/rows"
)

// A TTL expires a table's rows once a span has passed since their times. Each row
// has one entry in a timeline, under its own time, so the span may change.
//
// No row expires before the wall clock says so. While the task is behind, it also
// waits for event time, so that a replay gives what a live run gave.
type TTL struct {
	task   *engine.Task
	table  *rows.Cache
	times  timeline
	millis int64
}

// NewTTL starts the expiry of a table's rows. expire deletes one, at a time.
func NewTTL(t *engine.Task, table *rows.Cache, times *rows.Of[struct{}], millis int64, expire func(s rows.Slot, time int64) error) *TTL {
	x := &TTL{t, table, newTimeline(times), millis}
	t.OnTick(func(now int64) (int64, error) {
		err := x.times.sweep(min(now, t.Backlog())-millis, func(_ int64, key []byte) error {
			s := table.Find(key)
			due, expired, err := x.Due(s)
			if !expired { // it was erased
				return err
			}
			return expire(s, due)
		})
		// What is due by now waits for more input, or follows a turn that had an
		// effect. Either brings the next turn.
		if x.times.first == rows.Never || x.times.first <= now-millis {
			return rows.Never, err
		}
		return x.times.first + millis, err
	})
	return x
}

// Expired reports whether the record at hand comes too late for a row of that time.
func Expired(t *engine.Task, time, millis int64) bool {
	return time <= t.Time-millis && time <= t.Now()-millis
}

// Due returns when a slot's row expires, and whether it has one that has.
func (x *TTL) Due(s rows.Slot) (due int64, expired bool, err error) {
	found, err := x.table.Has(s)
	time := x.table.Time(s)
	return time + x.millis, found && err == nil && Expired(x.task, time, x.millis), err
}

// Change notes that a slot is about to get a row of that time or, unless present,
// to lose its row.
func (x *TTL) Change(s rows.Slot, present bool, time int64) error {
	found, err := x.table.Has(s)
	if err != nil || found && present && x.table.Time(s) == time {
		return err
	}
	if found {
		x.times.remove(x.table.Time(s), x.table.Key(s))
	}
	if present {
		x.times.add(time, x.table.Key(s), true)
	}
	return nil
}
