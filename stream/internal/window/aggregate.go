package window

import (
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/plan"
	"github.com/weir/weir/stream/internal/rows"
)

// A Folder is the typed half of an [Aggregate]. It knows the record at hand, and
// may hold a seed: the value with which the next Fold starts a new row.
type Folder interface {
	// Fold adds the record to a window, stores the result and passes it on. kept
	// is false if the row was deleted instead.
	Fold(s rows.Slot, w Span, time int64) (kept bool, err error)
	// Recall makes a copy of a row the seed.
	Recall(s rows.Slot) error
	// Absorb deletes a row, passes that on, and merges its value into the seed.
	Absorb(s rows.Slot, w Span) error
	// Clone copies a row, and Announce passes one on, as new or again.
	Clone(to, from rows.Slot) error
	Announce(s rows.Slot, w Span, again bool) error
	// Close passes on a window's final value. There is no record at hand.
	Close(s rows.Slot, key []byte, w Span) error
	// Expire deletes a window that is past its retention, and has the steps that
	// keep a copy drop theirs.
	Expire(s rows.Slot, key []byte, w Span) error
}

// An Aggregate is the windows of one step in one task.
type Aggregate struct {
	kind                          Kind
	layout                        Layout
	size, advance, lag, retention int64
	final                         bool

	task   *engine.Task
	rows   *rows.Cache
	folder Folder
	key    []byte

	// closed is the latest end of a window that takes no more records. It is
	// stored, so neither a restart nor a longer grace opens one again.
	closed            gauge
	closing, expiring timeline
	timers            notes // a timeline, where the rows are not their own
	idler             idler

	sessions notes // see session.go
	found    []Span

	emptied    notes // see sliding.go
	anyEmptied bool
	near       []neighbour
}

// NewAggregate returns a task's windows, which do nothing before Start. final
// says whether the folder wants to be told of each that closes.
func NewAggregate(t *engine.Task, n *plan.Node, spec Spec, final bool, windows *rows.Cache, all *rows.Of[int64]) *Aggregate {
	a := &Aggregate{
		kind: spec.Kind, layout: spec.Layout(), final: final, task: t, rows: windows,
		size: spec.Size.Milliseconds(), advance: spec.Advance.Milliseconds(), lag: spec.lag(), retention: spec.Retention.Milliseconds(),
		closed: newGauge(all, "closed", plan.NoTime),
		timers: newNotes(all, "window"), sessions: newNotes(all, "session"), emptied: newNotes(all, "emptied"),
	}
	a.closing = newTimeline(&all.Cache, a.timers.prefix)
	if a.layout == ByEnd {
		a.closing = newTimeline(windows, nil)
	}
	a.expiring = a.closing
	a.idler = idler{clock: t.Clock(n), timeout: spec.Idle.Milliseconds(), due: a.due, reach: a.reach}
	return a
}

// Start sets the windows going.
func (a *Aggregate) Start(f Folder) {
	a.folder = f
	a.idler.start(a.task)
	a.idler.clock.OnStart(func() error {
		if err := a.closed.load(); err != nil {
			return err
		}
		a.closing.next = a.closed.value + 1
		return a.findEmptied()
	})
	a.idler.clock.OnAdvance(func() error {
		a.idler.stirred = true
		return a.reach(a.idler.clock.Now)
	})
}

// Closed reports whether a window with that end takes no more records.
func (a *Aggregate) Closed(end int64) bool { return end <= a.closed.value }

// Add folds the record at hand into its windows. It is late if none took it.
func (a *Aggregate) Add(key []byte) (late bool, err error) {
	time := a.task.Time
	if err := checkTime(time); err != nil {
		return false, err
	}
	a.idler.stirred = true
	var taken bool
	switch a.kind {
	case Hopping:
		taken, err = a.hop(key, time)
	case Sliding:
		taken, err = a.slide(key, time)
	case Session:
		taken, err = a.join(key, time)
	}
	if taken || err != nil {
		return false, err
	}
	a.task.Counters.Late++
	return true, nil
}

// hop updates the open windows that hold a time, the earliest first.
func (a *Aggregate) hop(key []byte, time int64) (taken bool, err error) {
	// The first window to end after both the time and all that is closed.
	start := max(max(time, a.closed.value)-a.size+a.advance, 0) / a.advance * a.advance
	for ; start <= time; start += a.advance {
		w := Span{start, start + a.size}
		a.expect(w.End)
		if _, err := a.fold(a.find(key, w), w, time); err != nil {
			return false, err
		}
		taken = true
	}
	return taken, nil
}

// fold is the folder's, with a time that is not before the row's own.
func (a *Aggregate) fold(s rows.Slot, w Span, time int64) (kept bool, err error) {
	if found, err := a.rows.Has(s); err != nil {
		return false, err
	} else if found {
		time = max(time, a.rows.Time(s))
	}
	return a.folder.Fold(s, w, time)
}

func (a *Aggregate) find(key []byte, w Span) rows.Slot {
	a.key = a.layout.Append(a.key[:0], key, w)
	return a.rows.Find(a.key)
}

func (a *Aggregate) expect(end int64) {
	a.closing.expect(end)
	a.expiring.expect(end)
}

// schedule notes a window that has no timer, and that is stored by key.
func (a *Aggregate) schedule(key []byte, w Span) {
	a.timers.Insert(a.timers.at(w.End, key, w.Start), 0, a.task.Time)
	a.expect(w.End)
}

// due returns the event time at which the next window closes.
func (a *Aggregate) due() (int64, error) {
	end, err := a.closing.first()
	if end == rows.Never {
		return end, err
	}
	return end + a.lag, err
}

// reach closes and expires the windows that an event time has passed.
func (a *Aggregate) reach(now int64) error {
	a.closed.raise(now-a.lag, now)
	closed := a.closed.value
	expired := min(closed, now-a.retention)
	if a.kind == Sliding { // new windows are made from their neighbours
		expired = min(expired, closed-a.size-1)
	}
	switch {
	case !a.final && a.kind != Session:
		a.closing.next = max(a.closing.next, closed+1)
	case expired == closed && a.expiring.next == a.closing.next: // one sweep does both
		err := a.closing.sweep(closed, a.closeAndExpire)
		a.expiring.next = a.closing.next
		return err
	default:
		if err := a.closing.sweep(closed, a.close); err != nil {
			return err
		}
	}
	return a.expiring.sweep(expired, a.expire)
}

func (a *Aggregate) closeAndExpire(s rows.Slot, key []byte, w Span) error {
	if err := a.close(s, key, w); err != nil {
		return err
	}
	return a.expire(s, key, w)
}

func (a *Aggregate) close(s rows.Slot, key []byte, w Span) error {
	if a.kind == Session {
		a.sessions.Delete(a.session(key, w), a.task.Time)
	}
	if !a.final {
		return nil
	}
	if a.layout == ByKey {
		s = a.find(key, w)
	}
	return a.folder.Close(s, key, w)
}

func (a *Aggregate) expire(s rows.Slot, key []byte, w Span) error {
	if a.layout == ByKey {
		a.timers.Delete(s, a.task.Time)
		if s = a.find(key, w); a.anyEmptied {
			if err := a.markEmptied(key, w, false, a.task.Time); err != nil {
				return err
			}
		}
	}
	return a.folder.Expire(s, key, w)
}
