package window

import (
	"fmt"
	"time"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/plan"
	"github.com/weir/weir/stream/internal/rows"
)

// A JoinSpec is a join's window as the user described it. A right record
// matches from Before a left one to After it.
type JoinSpec struct {
	Before, After, Grace, Idle time.Duration
}

// Check reports what is wrong with the spec.
func (s JoinSpec) Check() error { return checkDurations(s.Before, s.After, s.Grace, s.Idle) }

// String names all that stored records depend on.
func (s JoinSpec) String() string {
	return fmt.Sprint("a join from ", s.Before, " before to ", s.After, " after, with a grace of ", s.Grace)
}

// Delay is the most by which an unmatched record's time trails event time.
func (s JoinSpec) Delay() int64 {
	return max(s.Before, s.After).Milliseconds() + s.Grace.Milliseconds() + 1
}

// A Join is the recent records of two streams, in one task.
type Join struct {
	Left, Right Side

	task   *engine.Task
	number gauge // of the last record stored, which tells equal times apart
	idler  idler
	key    []byte

	// held lists the unmatched records that are to be passed on alone, by the
	// time at which they are. Each number is a record's, times two, plus one on
	// the left; each note's time is the record's.
	held      notes
	releasing timeline
}

// A Side is one input of a [Join]. Its user sets the exported fields.
type Side struct {
	Rows *rows.Cache
	// Keep stores the record at hand.
	Keep func(s rows.Slot) error
	// Match passes on the record at hand with one of the other side's.
	Match func(other rows.Slot) error
	// Alone passes on the record at hand with no match, and Release a stored
	// one. Both are nil if this side's unmatched records are dropped.
	Alone   func() error
	Release func(s rows.Slot, key []byte) error

	join          *Join
	other         *Side
	bit           int64
	before, after int64 // how far from a record its matches may be
	wait          int64 // how long after its time a record is known to have none
	life          int64 // and how long it is kept

	// time is the side's own event time, by which its records expire.
	time     gauge
	timers   notes
	expiring timeline
}

// NewJoin returns a task's half-made join, whose sides are to be filled in
// before the task starts.
func NewJoin(t *engine.Task, n *plan.Node, spec JoinSpec, all *rows.Of[int64]) *Join {
	j := &Join{task: t, number: newGauge(all, "records", 0), held: newNotes(all, "unmatched")}
	j.releasing = newTimeline(&all.Cache, j.held.prefix)
	before, after, grace := spec.Before.Milliseconds(), spec.After.Milliseconds(), spec.Grace.Milliseconds()
	side := func(name string, other *Side, bit, before, after int64) Side {
		s := Side{
			join: j, other: other, bit: bit, before: before, after: after, wait: after + grace + 1, life: max(before, 1) + after + grace,
			time: newGauge(all, name+" time", plan.NoTime), timers: newNotes(all, name),
		}
		s.expiring = newTimeline(&all.Cache, s.timers.prefix)
		return s
	}
	j.Left, j.Right = side("left", &j.Right, 1, before, after), side("right", &j.Left, 0, after, before)

	j.idler = idler{clock: t.Clock(n), timeout: spec.Idle.Milliseconds(), due: j.releasing.first, reach: j.reach}
	j.idler.start(t)
	for _, g := range []*gauge{&j.number, &j.Left.time, &j.Right.time} {
		j.idler.clock.OnStart(g.load)
	}
	j.idler.clock.OnAdvance(func() error {
		j.idler.stirred = true
		return j.reach(j.idler.clock.Now)
	})
	return j
}

// reach passes on the records that have found no match by an event time.
func (j *Join) reach(now int64) error {
	return j.releasing.sweep(now, func(note rows.Slot, key []byte, w Span) error {
		side, time := &j.Right, j.held.Time(note)
		if w.Start&1 == j.Left.bit {
			side = &j.Left
		}
		if j.held.Delete(note, time); side.Release == nil { // the join was of another kind then
			return nil
		}
		j.task.Time = time
		return side.Release(side.find(key, time, w.Start>>1), key)
	})
}

func (s *Side) find(key []byte, time, number int64) rows.Slot {
	s.join.key = ByKey.Append(s.join.key[:0], key, Span{time, number})
	return s.Rows.Find(s.join.key)
}

func (s *Side) hold(key []byte, time, number int64) rows.Slot {
	return s.join.held.at(time+s.wait, key, number<<1|s.bit)
}

// Add joins the record at hand with the other side's, and keeps it for those to
// come.
func (s *Side) Add(key []byte) error {
	j, time, now := s.join, s.join.task.Time, s.join.idler.clock.Now
	if err := checkTime(time); err != nil {
		return err
	}
	j.idler.stirred = true
	s.time.raise(min(time, now), time)
	if err := s.expiring.sweep(s.time.value-s.life, s.expire); err != nil {
		return err
	}
	kept := time > s.time.value-s.life
	if kept {
		j.number.raise(j.number.value+1, time)
		s.timers.Insert(s.timers.at(time, key, j.number.value), 0, time)
		s.expiring.expect(time)
		if err := s.Keep(s.find(key, time, j.number.value)); err != nil {
			return err
		}
	}
	matched, err := s.match(key, time)
	switch {
	case err != nil:
		return err
	case matched || s.Alone == nil:
	case time+s.after < now:
		err = s.Alone()
	default:
		j.held.Insert(s.hold(key, time, j.number.value), 0, time)
		j.releasing.expect(time + s.wait)
	}
	if !kept && err == nil {
		j.task.Counters.Late++
	}
	return err
}

// match passes on the record at hand with each of its matches, oldest first.
func (s *Side) match(key []byte, time int64) (matched bool, err error) {
	j, other := s.join, s.other
	from := max(time-s.before, other.time.value-other.life+1) // what lies below has been deleted
	r := store.Range{From: ByKey.Append(nil, key, Span{Start: from}), To: ByKey.Append(nil, key, Span{Start: time + s.after + 1})}
	err = other.Rows.Scan(r, func(slot rows.Slot) (bool, error) {
		then := other.Rows.Time(slot)
		if matched = true; other.Alone != nil && then+other.wait >= j.releasing.next {
			note := other.hold(key, then, lastNumber(other.Rows, slot, 0))
			if _, err := j.held.Has(note); err != nil {
				return false, err
			}
			j.held.Delete(note, then)
		}
		j.task.Time = max(time, then)
		return true, s.Match(slot)
	})
	j.task.Time = time
	return matched, err
}

func (s *Side) expire(note rows.Slot, key []byte, w Span) error {
	s.timers.Delete(note, w.End)
	s.Rows.Delete(s.find(key, w.End, w.Start), w.End)
	return nil
}
