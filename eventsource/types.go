package eventsource

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
)

// Types is a serde for several event types behind one interface, E. Each has a
// name that is stored with it, so the Go types can be renamed and moved:
//
//	{"type":"deposited","data":{"Cents":250}}
//
// The zero value has no types, and each method returns a copy with one more. A
// mistake is reported when a store, a table or an app starts with it.
type Types[E any] struct {
	readers  map[string]typeReader[E]
	writers  map[reflect.Type]func(dst []byte, event E) ([]byte, error)
	mistakes error
}

type typeReader[E any] struct {
	shape  *schema.Shape
	decode func(data []byte) (E, error)
}

type typedJSON struct {
	Type string          `json:"type"`
	Data json.RawMessage `json:"data"`
}

var typedJSONs, jsonNames = serde.JSON[typedJSON](), serde.JSON[string]()

// Add adds T, which implements E, under a name that must never change.
func (t Types[E]) Add[T any](name string) Types[E] {
	own := reflect.TypeFor[T]()
	switch _, implements := any(*new(T)).(E); {
	case !implements:
		return t.mistaken(name, fmt.Errorf("%v does not implement %v", own, reflect.TypeFor[E]()))
	case t.writers[own] != nil:
		return t.mistaken(name, fmt.Errorf("%v has a name already: read another name as it with Upcast", own))
	}
	t = t.Upcast(name, func(event T) (E, error) { return any(event).(E), nil })
	data := serde.JSON[T]()
	start, _ := jsonNames.Append([]byte(`{"type":`), name) // Upcast has checked the name
	start = append(start, `,"data":`...)
	t.writers = with(t.writers, own, func(dst []byte, event E) ([]byte, error) {
		if own.Kind() == reflect.Pointer && reflect.ValueOf(event).IsNil() {
			return nil, fmt.Errorf("an event of type %v is nil", own)
		}
		dst, err := data.Append(append(dst, start...), any(event).(T))
		return append(dst, '}'), err
	})
	return t
}

// Upcast reads the events stored under a name as an Old, and turns each into a
// present one. To change an event's form, add the new form under a new name, such
// as "deposited.v2", and upcast the old name.
func (t Types[E]) Upcast[Old any](name string, up func(Old) (E, error)) Types[E] {
	data := serde.JSON[Old]()
	if err := errors.Join(checkText("name", name), schema.Check(data)); err != nil {
		return t.mistaken(name, err)
	}
	if _, taken := t.readers[name]; taken {
		return t.mistaken(name, errors.New("the name is given twice"))
	}
	if up == nil {
		return t.mistaken(name, errors.New("its upcaster is nil"))
	}
	t.readers = with(t.readers, name, typeReader[E]{schema.Of(data).Shape, func(encoded []byte) (event E, err error) {
		old, err := data.Decode(encoded)
		if err != nil {
			return event, err
		}
		return up(old)
	}})
	return t
}

func (t Types[E]) mistaken(name string, err error) Types[E] {
	t.mistakes = errors.Join(t.mistakes, fmt.Errorf("event type %.100q: %w", name, err))
	return t
}

// with returns a copy of m that has one more entry.
func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	more := map[K]V{key: value}
	maps.Copy(more, m)
	return more
}

// Append appends an event, with the name of its type.
func (t Types[E]) Append(dst []byte, event E) ([]byte, error) {
	write := t.writers[reflect.TypeOf(event)]
	if write == nil {
		return nil, fmt.Errorf("unknown event type %T: add it to the eventsource.Types", event)
	}
	return write(dst, event)
}

// Decode reads an event of any type that was added or upcast.
func (t Types[E]) Decode(data []byte) (event E, err error) {
	typed, err := typedJSONs.Decode(data)
	if err != nil {
		return event, err
	}
	reader, ok := t.readers[typed.Type]
	if !ok {
		return event, fmt.Errorf("unknown event type %.100q: add it to the eventsource.Types, or upcast it", typed.Type)
	}
	if string(typed.Data) == "null" && reader.shape.Optional {
		return event, fmt.Errorf("an event of type %q is null", typed.Type)
	}
	if event, err = reader.decode(typed.Data); err != nil {
		err = fmt.Errorf("event type %q: %w", typed.Type, err)
	}
	return event, err
}

// Name returns "types".
func (Types[E]) Name() string { return "types" }

// Check reports the mistakes in adding types.
func (t Types[E]) Check() error {
	if t.mistakes == nil && len(t.readers) == 0 {
		return errors.New("the eventsource.Types has no types")
	}
	return t.mistakes
}

// format describes each type as a field, so that one which is removed or
// changed is noticed before its events are misread.
func (t Types[E]) format() schema.Format {
	shape := &schema.Shape{Kind: schema.Struct}
	for _, name := range slices.Sorted(maps.Keys(t.readers)) {
		shape.Fields = append(shape.Fields, schema.Field{Name: name, Shape: t.readers[name].shape})
	}
	return schema.Format{Serde: t.Name(), Shape: shape}
}

// formatOf describes a serde of events.
func formatOf[E any](events serde.Serde[E]) schema.Format {
	if types, ok := events.(interface{ format() schema.Format }); ok {
		return types.format()
	}
	return schema.Of(events)
}
