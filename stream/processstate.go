package stream

import (
	"fmt"
	"iter"

	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/rows"
	"github.com/weir/weir/table"
)

// A State is a sorted, typed store for [Stream.Process]. Each partition has rows
// of its own. Steps that use the same state run in the same tasks.
type State[K, V any] struct {
	name string
	opts []Option

	// These are set by the first step that uses it.
	owner node
	state state[V]
	keys  serde.Serde[K]
}

// NewState declares a state, for one builder. It takes [KeySerde] and
// [ValueSerde].
func NewState[K, V any](name string, opts ...Option) *State[K, V] {
	return &State[K, V]{name: name, opts: opts}
}

// Uses lets a [Stream.Process] step use a state.
func Uses[K, V any](s *State[K, V]) Option {
	return Option{"Uses", func(p *process) {
		if s.keys == nil {
			o := newOptions(s.opts)
			s.owner, s.keys = p.node, keySerde[K](p.node, o)
			s.state = newState(p.node, s.name, schema.Of(s.keys), valueSerde[V](p.node, o))
			s.state.Sorted, s.state.Place, s.state.Anywhere = true, placement.Murmur2, true
			o.finish(p.node)
		} else if p.owns(s.owner) {
			p.Stores = append(p.Stores, s.state.Store)
		}
		p.states[s] = func(t *engine.Task) any {
			return &writer[K, V]{task: t, rows: s.state.open(t), keys: newEncoder(s.keys)}
		}
	}}
}

// in returns the state's rows in a scope, or nil if that has failed.
func (s *State[K, V]) in(scope *scope) *writer[K, V] {
	w, ok := scope.states[s].(*writer[K, V])
	if !ok {
		scope.ok(fmt.Errorf("state %q: pass stream.Uses to each Process that uses it", s.name))
	}
	if scope.err != nil {
		return nil
	}
	return w
}

// Get returns a copy of a state's row.
func (c *Context[K, V]) Get[SK, SV any](s *State[SK, SV], key SK) (value SV, ok bool) {
	if w := s.in(&c.scope); w != nil {
		if r, err := w.get(key); c.scope.ok(err) && r.ok {
			value, err = w.rows.Copy(r.value)
			ok = c.scope.ok(err)
		}
	}
	return value, ok
}

// Put sets a state's row to a copy of value.
func (c *Context[K, V]) Put[SK, SV any](s *State[SK, SV], key SK, value SV) {
	if w := s.in(&c.scope); w != nil {
		c.scope.ok(w.copyIn(key, value, true))
	}
}

// Delete removes a state's row.
func (c *Context[K, V]) Delete[SK, SV any](s *State[SK, SV], key SK) {
	if w := s.in(&c.scope); w != nil {
		var zero SV
		c.scope.ok(w.write(key, zero, false))
	}
}

// Range yields copies of this partition's rows with keys from from up to, and
// not including, to. The loop may change the state.
func (c *Context[K, V]) Range[SK, SV any](s *State[SK, SV], from, to SK) iter.Seq2[SK, SV] {
	return func(yield func(SK, SV) bool) {
		if s.in(&c.scope) == nil {
			return
		}
		first, err := s.keys.Append([]byte{}, from)
		c.scope.ok(err)
		end, err := s.keys.Append([]byte{}, to)
		c.scope.ok(err)
		s.scan(&c.scope, store.Range{From: first, To: end}, yield)
	}
}

// All is [Context.Range] over all of this partition's rows.
func (c *Context[K, V]) All[SK, SV any](s *State[SK, SV]) iter.Seq2[SK, SV] {
	return func(yield func(SK, SV) bool) { s.scan(&c.scope, store.Range{}, yield) }
}

func (s *State[K, V]) scan(scope *scope, r store.Range, yield func(K, V) bool) {
	w := s.in(scope)
	if w == nil {
		return
	}
	scope.ok(w.rows.Scan(r, func(slot rows.Slot) (bool, error) {
		key, err := s.keys.Decode(w.rows.Key(slot))
		if err != nil {
			return false, err
		}
		value, _, _ := w.rows.Get(slot) // Scan has loaded it
		if value, err = w.rows.Copy(value); err != nil {
			return false, err
		}
		return yield(key, value) && scope.err == nil, nil
	}))
}

// StateView is [App.View] for a state. Since a row can be in any partition, its
// Get tries each.
func (a *App) StateView[K, V any](s *State[K, V]) *table.View[K, V] {
	if s.keys == nil {
		source := failedSource(s.name, fmt.Errorf("no step uses state %q", s.name))
		return (*table.View[K, V])(view.NewTyped(source, defaultKeys[K](), serde.MsgPack[V]()))
	}
	return (*table.View[K, V])(view.NewTyped(a.source(s.state.Store), s.keys, s.state.values))
}
