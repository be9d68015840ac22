package stream

import (
	"reflect"
	"slices"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/plan"
)

// carry notes the serdes that stay with a source's values inside the app, since
// MessagePack would lose the types behind an interface. A serde of values that
// hold one says which those are.
func carry[V any](source node, values serde.Serde[V]) {
	var serdes []any
	if holder, ok := values.(interface{ Carried() []any }); ok {
		serdes = holder.Carried()
	} else if reflect.TypeFor[V]().Kind() == reflect.Interface && values != nil && schema.Of(values).Serde != schema.SerdeJSON {
		serdes = []any{values}
	}
	p := source.b.program()
	if p.Carried == nil {
		p.Carried = map[*plan.Node][]any{}
	}
	p.Carried[source.Node] = serdes
}

// carried returns the serde of V that the nearest source above n carries, or nil.
func carried[V any](n node) serde.Serde[V] {
	for queue, i := []*plan.Node{n.Node}, 0; i < len(queue); i++ {
		at := queue[i]
		for _, s := range n.b.program().Carried[at] {
			if s, ok := s.(serde.Serde[V]); ok {
				return s
			}
		}
		above := slices.Concat(at.Parents, at.Lookups)
		if at.Reads != nil && at.Reads.Sink != nil {
			above = append(above, at.Reads.Sink)
		}
		for _, next := range above {
			if !slices.Contains(queue, next) {
				queue = append(queue, next)
			}
		}
	}
	return nil
}
