package stream

import (
	"fmt"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/rows"
	"github.com/weir/weir/table"
)

// A GlobalTable is a table of which every instance of the app has all rows, so
// that a stream can join it by any key, with no repartition.
type GlobalTable[K, V any] struct {
	node   node
	keys   serde.Serde[K]
	values serde.Serde[V]
}

// GlobalTable reads a compacted topic as a global table. Joins wait until it has
// been loaded. After that it follows the topic by itself, in no order with the
// app's other inputs, so a replay joins to the rows of today.
//
// None of the present options applies to it.
func (b *Builder) GlobalTable[K, V any](topic string, keys serde.Serde[K], values serde.Serde[V], opts ...Option) GlobalTable[K, V] {
	n := b.add("GlobalTable")
	n.checkEdge(keys, values)
	newOptions(opts).finish(n)
	b.program().Follow(n.Node, topic)
	return GlobalTable[K, V]{n, keys, values}
}

// GlobalView returns the rows of a global table, as [App.View] does of a table.
func (a *App) GlobalView[K, V any](t GlobalTable[K, V]) *table.View[K, V] {
	source := a.engine().Global(t.node.Name)
	if source == nil {
		source = failedSource(t.node.Name, fmt.Errorf("global table %q belongs to another app's builder", t.node.Name))
	}
	return (*table.View[K, V])(view.NewTyped(source, t.keys, t.values))
}

// JoinGlobal joins each record to the row of a global table that key names, and
// drops a record that has none. key returns false for a record that refers to
// nothing. The result keeps the stream's keys.
func (s Stream[K, V]) JoinGlobal[G, T, R any](t GlobalTable[G, T], key func(K, V) (G, bool), f func(V, T) R) Stream[K, R] {
	out := joinGlobal(s, t, "JoinGlobal", key, false, func(v V, t Maybe[T]) R { return f(v, t.Value) })
	out.port.need(f != nil)
	return out
}

// LeftJoinGlobal is [Stream.JoinGlobal] that keeps the records with no row.
func (s Stream[K, V]) LeftJoinGlobal[G, T, R any](t GlobalTable[G, T], key func(K, V) (G, bool), f func(V, Maybe[T]) R) Stream[K, R] {
	out := joinGlobal(s, t, "LeftJoinGlobal", key, true, f)
	out.port.need(f != nil)
	return out
}

func joinGlobal[K, V, G, T, R any](s Stream[K, V], global GlobalTable[G, T], kind string, key func(K, V) (G, bool), left bool, f func(V, Maybe[T]) R) Stream[K, R] {
	out := step(s.port, kind, func(t *engine.Task, next emit[K, R]) emit[K, V] {
		get, keys := globalLookup(t, global.node.Name), newEncoder(global.keys)
		return func(k K, v V) (err error) {
			var data []byte
			if g, ok := key(k, v); ok {
				if data, err = keys.encode(g); err == nil {
					data, err = get(data)
				}
			}
			if err != nil || data == nil && !left {
				return err
			}
			row := Maybe[T]{OK: data != nil}
			if row.OK {
				if row.Value, err = global.values.Decode(data); err != nil {
					return fmt.Errorf("global table %q: decoding the value: %w", global.node.Name, err)
				}
			}
			return next(k, f(v, row))
		}
	})
	if out.need(key != nil); out.owns(global.node) {
		out.Name, out.Global = global.node.Name, global.node.Name
	}
	return Stream[K, R]{port: out, keying: s.keying}
}

// globalLookup returns a task's way to a key's value, which is nil if there is
// none, and valid until the next call.
func globalLookup(t *engine.Task, topic string) func(key []byte) ([]byte, error) {
	source, buffer := t.Global(topic), []byte{}
	return func(key []byte) ([]byte, error) {
		if key == nil {
			return nil, nil
		}
		row, ok, err := source.Get(t.Context(), key, buffer)
		if err != nil {
			return nil, &rows.Failure{Err: err}
		}
		if ok {
			buffer = row.Value
			return buffer, nil
		}
		return nil, nil
	}
}
