package window

import (
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/rows"
)

// An idler moves a step's time on while its input is quiet. It goes from one
// pending row to the next and never past the wall clock, so it shuts out no
// record that comes on time, and no window that has not begun.
type idler struct {
	task    *engine.Task
	clock   *engine.Clock
	timeout int64
	// due returns the event time at which the step next has something to close,
	// or rows.Never, and reach takes the step there.
	due   func() (int64, error)
	reach func(time int64) error

	stirred bool  // a record has come, or time has moved, since the last tick
	since   int64 // when that was last so, on the wall clock
}

func (i *idler) start(t *engine.Task) {
	if i.task, i.stirred = t, true; i.timeout > 0 {
		t.OnTick(i.tick)
	}
}

func (i *idler) tick(now int64) (next int64, err error) {
	if i.stirred {
		i.stirred, i.since = false, now
	}
	if now < i.since+i.timeout {
		return i.since + i.timeout, nil
	}
	if i.task.Backlog() != rows.Never {
		return rows.Never, nil // whatever ends that wakes the task
	}
	due, err := i.due()
	if err != nil || due > now {
		return due, err
	}
	return now, i.reach(due)
}
