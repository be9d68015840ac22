package stream

import (
	"fmt"
	"time"

	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/rows"
)

// An agenda is a store of names by due time.
type agenda struct{ state[struct{}] }

func newAgenda(n node, name string) agenda {
	s := newState(n, name, schema.Opaque("due"), serde.MsgPack[struct{}]())
	s.Sorted = true
	return agenda{s}
}

// A taskAgenda is an agenda in one task.
type taskAgenda struct {
	*rows.Schedule
	task *engine.Task
	rows *rows.Of[struct{}]
}

func (a agenda) open(t *engine.Task) taskAgenda {
	r := a.state.open(t)
	return taskAgenda{rows.NewSchedule(&r.Cache), t, r}
}

// add notes a name that is not yet there for that time.
func (a taskAgenda) add(due int64, name []byte) {
	a.rows.Insert(a.At(due, name), struct{}{}, a.task.Time)
}

type timerKind int64

const (
	onEventTime timerKind = iota
	onWallClock
	cancelled
)

// timers are the stores behind the timers of a Process step.
type timers struct {
	node
	set     state[int64] // by key and name: twice the due time, plus the kind
	agendas [2]agenda    // by kind
}

func newTimers(n node, name string, keys schema.Format) *timers {
	n.Timed, n.Holds = true, true
	return &timers{
		node:    n,
		set:     newState(n, name+"-timers", schema.Opaque("timers by "+keys.Serde), serde.Int64()),
		agendas: [2]agenda{newAgenda(n, name+"-due"), newAgenda(n, name+"-due-clock")},
	}
}

// taskTimers are timers in one task.
type taskTimers struct {
	task    *engine.Task
	clock   *engine.Clock
	byName  *rows.Of[int64]
	agendas [2]taskAgenda
	fire    func(key []byte, name string) error
}

func (ts *timers) open(t *engine.Task, fire func(key []byte, name string) error) *taskTimers {
	tt := &taskTimers{t, t.Clock(ts.Node), ts.set.open(t), [2]taskAgenda{ts.agendas[0].open(t), ts.agendas[1].open(t)}, fire}
	tt.clock.OnAdvance(tt.fireDue)
	t.OnTick(func(now int64) (int64, error) {
		err := tt.drain(onWallClock, now)
		if err == nil {
			err = tt.fireDue()
		}
		return tt.agendas[onWallClock].Next(), err
	})
	return tt
}

func (tt *taskTimers) set(key []byte, name string, kind timerKind, at time.Time) error {
	var due int64
	if kind != cancelled {
		var err error
		if due, err = eventMillis(at); err != nil {
			return fmt.Errorf("timer %q: %w", name, err)
		}
	}
	id := append(ordered.AppendBytes(nil, key), name...)
	slot := tt.byName.Find(id)
	old, found, err := tt.byName.Get(slot)
	if err != nil {
		return err
	}
	if found {
		a := tt.agendas[old&1]
		a.rows.Delete(a.At(old>>1, id), tt.task.Time)
	}
	if kind == cancelled {
		tt.byName.Delete(slot, tt.task.Time)
		return nil
	}
	tt.byName.Put(slot, due<<1|int64(kind), tt.task.Time)
	tt.agendas[kind].add(due, id)
	return nil
}

// fireDue fires the timers that event time has reached.
func (tt *taskTimers) fireDue() error { return tt.drain(onEventTime, tt.clock.Now) }

func (tt *taskTimers) drain(kind timerKind, now int64) error {
	t, a := tt.task, tt.agendas[kind]
	if a.Next() > now {
		return nil
	}
	time, headers := t.Time, t.Headers
	defer func() { t.Time, t.Headers = time, headers }()
	return a.DrainEach(now, func(due int64, id []byte) error {
		key, name, err := ordered.CutBytes(id)
		if err != nil {
			return &rows.Failure{Err: err}
		}
		if err := t.Context().Err(); err != nil { // a timer can set itself for ever
			return err
		}
		t.Time, t.Headers = due, nil
		tt.byName.Delete(tt.byName.Find(id), due)
		if err := engine.Guard(func() error { return tt.fire(key, string(name)) }); err != nil {
			return fmt.Errorf("timer %q of key %.100q: %w", name, key, err)
		}
		return nil
	})
}
