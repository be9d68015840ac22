package stream

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/stream/internal/engine"
)

// Process is the way out of the DSL: onRecord gets each record, and can emit any
// number, use the states that [Uses] names, and set timers for the record's key.
// onTimer gets the timers, and is nil if there are none.
//
// The stream is repartitioned first if its keys have changed. State and timers
// commit with the records, and survive restarts.
func (s Stream[K, V]) Process[K2, V2 any](
	name string,
	onRecord func(c *Context[K2, V2], key K, value V) error,
	onTimer func(c *Context[K2, V2], key K, timer string) error,
	opts ...Option,
) Stream[K2, V2] {
	o := newOptions(opts)
	in, _ := keyed(s, name, nil, o)
	n := in.b.add("Process", in.node)
	n.Name, n.Keyed, n.Ordered = name, true, true
	n.need(onRecord != nil)
	p := newProcess(n, o)
	keys := defaultKeys[K]()
	if onTimer != nil {
		keys = keySerde[K](n, o)
		p.timers = newTimers(n, name, formatOf(keys, keys).Key)
	}
	o.finish(n)

	out := &port[K2, V2]{node: n}
	in.listen(func(t *engine.Task) emit[K, V] {
		c := &Context[K2, V2]{next: out.open(t)}
		var key K // of the record or timer at hand
		encoder := newEncoder(keys)
		c.scope.open(t, p, func() ([]byte, error) { return encoder.encode(key) }, func(encoded []byte, timer string) error {
			if key, c.scope.err = keys.Decode(encoded); c.scope.err == nil {
				c.scope.ok(onTimer(c, key, timer))
			}
			return c.scope.err
		})
		return func(k K, v V) error {
			key, c.scope.err = k, nil // a panic may have left a failure behind
			return c.scope.afterRecord(onRecord(c, k, v))
		}
	})
	return Stream[K2, V2]{port: out}
}

// A Context is what the functions of [Stream.Process] work with, while they run.
// Once one of its methods has failed, the record or timer fails, whatever the
// function returns.
type Context[K, V any] struct {
	scope scope
	next  emit[K, V]
}

// Emit passes a record on, with the time and headers of the one at hand.
func (c *Context[K, V]) Emit(key K, value V) {
	if c.scope.err == nil {
		c.scope.err = c.next(key, value)
	}
}

// Context ends when the task is revoked or closed. It is within the trace of the
// record at hand, if that has one.
func (c *Context[K, V]) Context() context.Context { return c.scope.task.RecordContext() }

// Time is the event time of the record at hand, or when the timer was due.
func (c *Context[K, V]) Time() time.Time { return time.UnixMilli(c.scope.task.Time).UTC() }

// Now is the wall clock's time.
func (c *Context[K, V]) Now() time.Time { return c.scope.task.WallClock().Now() }

// Headers are those of the record at hand.
func (c *Context[K, V]) Headers() []changelog.Header { return decodeHeaders(c.scope.task.Headers) }

// Partitions is how many partitions the step's input has. A task, and its rows
// of each state, belong to one of them.
func (c *Context[K, V]) Partitions() int { return c.scope.task.Partitions() }

// SetTimer has the key's timer of that name fire once event time reaches at. It
// replaces the one that the key had by that name. A timer fires before the record
// that moved time past it.
func (c *Context[K, V]) SetTimer(name string, at time.Time) { c.scope.setTimer(name, onEventTime, at) }

// SetClockTimer is [Context.SetTimer] on the wall clock. One that falls due while
// the app is down fires when it is back.
func (c *Context[K, V]) SetClockTimer(name string, at time.Time) {
	c.scope.setTimer(name, onWallClock, at)
}

// CancelTimer drops the key's timer of that name, if it has one.
func (c *Context[K, V]) CancelTimer(name string) { c.scope.setTimer(name, cancelled, time.Time{}) }

// A process is the part of a Process step that has no types.
type process struct {
	node
	states map[any]func(*engine.Task) any // by *State
	timers *timers                        // nil if it has none
}

func newProcess(n node, o *options) *process {
	p := &process{node: n, states: map[any]func(*engine.Task) any{}}
	for i, given := range o.given {
		if use, ok := given.value.(func(*process)); ok {
			use(p)
			o.used[i] = true
		}
	}
	return p
}

// A scope is a process in one task.
type scope struct {
	task   *engine.Task
	states map[any]any
	timers *taskTimers
	key    func() ([]byte, error)
	err    error // the first failure during the record or timer at hand
}

func (s *scope) open(t *engine.Task, p *process, key func() ([]byte, error), fire func(key []byte, name string) error) {
	s.task, s.key, s.states = t, key, map[any]any{}
	for state, open := range p.states {
		s.states[state] = open(t)
	}
	if p.timers != nil {
		s.timers = p.timers.open(t, fire)
	}
}

// ok notes a failure, and reports whether there has been none.
func (s *scope) ok(err error) bool {
	if s.err == nil {
		s.err = err
	}
	return s.err == nil
}

func (s *scope) afterRecord(returned error) error {
	if !s.ok(returned) || s.timers == nil {
		return s.err
	}
	return s.timers.fireDue() // those that were set in the past
}

func (s *scope) setTimer(name string, kind timerKind, at time.Time) {
	if s.timers == nil {
		s.ok(fmt.Errorf("timer %q: Process was given no function for timers", name))
	} else if key, err := s.key(); s.ok(err) {
		s.ok(s.timers.set(key, name, kind, at))
	}
}
