package eventsource

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"runtime/debug"

	"github.com/weir/weir/eventsource/internal/ledger"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
)

// A fold is the user's code, between bytes and bytes.
type fold[S, E any] struct {
	events serde.Serde[E]
	states serde.Serde[S]
	evolve func(S, E) (S, bool)
	unique []unique[S]
}

type unique[S any] struct {
	name  string
	value func(S) string
}

func newFold[S, E any](events serde.Serde[E], evolve func(S, E) (S, bool), c config) (fold[S, E], error) {
	f, ok := fold[S, E]{events: events, evolve: evolve, states: serde.MsgPack[S]()}, true
	if c.states != nil {
		f.states, ok = c.states.(serde.Serde[S])
	}
	switch {
	case evolve == nil:
		return f, errors.New("evolve is nil")
	case !ok:
		return f, fmt.Errorf("the StateSerde is not for the state, %v", reflect.TypeFor[S]())
	}
	if err := schema.Check(events); err != nil {
		return f, fmt.Errorf("events: %w (eventsource.Types stores several types behind an interface)", err)
	}
	if err := schema.Check(f.states); err != nil {
		return f, fmt.Errorf("state: %w (eventsource.StateSerde chooses another encoding)", err)
	}
	if schema.Of(events).Nullable || schema.Of(f.states).Nullable {
		return f, errors.New("neither events nor state can be Nullable")
	}
	for _, name := range c.Setup.Unique {
		value, ok := c.unique[name].(func(S) string)
		if !ok {
			return f, fmt.Errorf("the function of Unique %q does not take the state, %v", name, reflect.TypeFor[S]())
		}
		f.unique = append(f.unique, unique[S]{name, value})
	}
	return f, nil
}

// guard, when deferred, turns a panic in the user's code into an error.
func guard(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
	}
}

// state decodes a head's state, of which the zero head has the zero one.
func (f *fold[S, E]) state(head ledger.Head) (state S, err error) {
	if head.Version == NoVersion {
		return state, nil
	}
	defer guard(&err)
	if state, err = f.states.Decode(head.State); err != nil {
		err = fmt.Errorf("decoding the state: %w", err)
	}
	return state, err
}

// decide runs a command. The fold then starts from a state of its own, and takes
// the events as they read back, so its result is the one that a rebuild gives,
// whatever the command did to its copy.
func (f *fold[S, E]) decide(head ledger.Head, decide func(S) ([]E, error), c *ledger.Change) (refusal, err error) {
	defer guard(&err)
	state, err := f.state(head)
	if err != nil {
		return nil, err
	}
	events, refusal := decide(state)
	if c.Events = nil; refusal != nil || len(events) == 0 {
		return refusal, nil
	}
	if state, err = f.state(head); err != nil {
		return nil, err
	}
	alive, size := true, 0
	for i, event := range events {
		if !alive {
			return nil, fmt.Errorf("%w: event %d of %d ends the aggregate, so the rest need a command of their own", ErrInvalid, i, len(events))
		}
		data, err := f.events.Append(make([]byte, 0, 128), event)
		if err == nil {
			event, err = f.events.Decode(data)
		}
		if err != nil {
			return nil, fmt.Errorf("event %d of %d cannot be stored: %w", i+1, len(events), err)
		}
		if size += len(data) + 2*len(c.ID) + len(c.Command) + len(c.Correlation) + len(c.Causation) + eventOverhead; size > maxCommandBytes {
			return nil, fmt.Errorf("%w: the events of one command take at most %d MiB: split it", ErrInvalid, maxCommandBytes>>20)
		}
		c.Events = append(c.Events, data)
		state, alive = f.evolve(state, event)
	}
	c.Folded, err = f.finish(state, alive)
	return nil, err
}

func (f *fold[S, E]) finish(state S, alive bool) (folded ledger.Folded, err error) {
	if folded.Alive = alive; !alive {
		return folded, nil
	}
	if folded.State, err = f.states.Append(make([]byte, 0, 128), state); err != nil {
		return folded, fmt.Errorf("encoding the state: %w", err)
	}
	for _, u := range f.unique {
		if value := u.value(state); value != "" {
			folded.Claims = append(folded.Claims, ledger.Claim{Name: u.name, Value: value})
		}
	}
	return folded, nil
}

// replay folds the events of a life.
func (f *fold[S, E]) replay(life iter.Seq2[ledger.Entry, error]) (state S, alive bool, err error) {
	defer guard(&err)
	var zero S
	for entry, err := range life {
		var e Recorded[E]
		if err == nil {
			e, err = recorded(f.events, entry)
		}
		if err != nil {
			return zero, false, err
		}
		if state, alive = f.evolve(state, e.Event); !alive {
			state = zero
		}
	}
	return state, alive, nil
}

func (f *fold[S, E]) refold(life iter.Seq2[ledger.Entry, error]) (_ ledger.Folded, err error) {
	defer guard(&err)
	state, alive, err := f.replay(life)
	if err != nil {
		return ledger.Folded{}, err
	}
	return f.finish(state, alive)
}
