package stream

import (
	"reflect"
	"slices"
	"time"

	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/settings"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/plan"
)

// An Option adjusts one step. One that the step has no use for is a mistake,
// which [Builder.Start] reports.
type Option struct {
	name  string
	value any
}

// The names of the options that are made in more than one way.
const placingOption, startOption = "SaramaPartitioning", "FromEnd or FromTime"

// tablePlacingOption places whole keys, whatever their serde, as a plain table does.
const tablePlacingOption = "a plain table's partitioning"

// KeySerde encodes a step's keys, in its state and its repartition topic. The
// default is [serde.Ordered]. Views scan in the order of the encoded bytes.
func KeySerde[K any](s serde.Serde[K]) Option { return Option{"KeySerde", s} }

// ValueSerde encodes a step's values of type V, in its state and its
// repartition topic. The default is [serde.MsgPack], or for an interface type the
// serde that it was read with. A step whose input and result differ in type takes
// one for each.
func ValueSerde[V any](s serde.Serde[V]) Option { return Option{"ValueSerde", s} }

// Name names a step that has no name among its arguments: a table's state, or
// the repartition before a join. The default follows from the table's name.
func Name(name string) Option { return Option{"Name", name} }

// Partitions sets the partition count of a step's repartition topic. The
// default is that of what it is joined to, or else of its input.
func Partitions(n int) Option { return Option{"Partitions", n} }

// FromEnd makes a new app skip the records that a source has when it starts.
func FromEnd() Option { return Option{startOption, plan.Start{End: true}} }

// FromTime makes a new app start, in each partition of a source, at the first
// record of that time or later.
func FromTime(t time.Time) Option {
	return Option{startOption, plan.Start{AtTime: true, Millis: t.UnixMilli()}}
}

// SaramaPartitioning says that the keys of a source, or of a sink, are placed as
// Sarama and Goka place them. The default is murmur2, as in Kafka's Java client.
func SaramaPartitioning() Option {
	return Option{placingOption, placing{"Sarama's hash", placement.Sarama}}
}

// options are a step's options, which remember being used.
type options struct {
	given []Option
	used  []bool
}

func newOptions(given []Option) *options { return &options{given, make([]bool, len(given))} }

// option returns the last option of a name whose value is a T.
func option[T any](o *options, name string, fallback T) T {
	for i, given := range o.given {
		if v, ok := given.value.(T); ok && given.name == name {
			fallback, o.used[i] = v, true
		}
	}
	return fallback
}

// finish notes the options that a step did not use.
func (o *options) finish(n node) {
	for i, given := range o.given {
		switch {
		case o.used[i], given.name == "": // the zero Option asks for nothing
		case slices.Contains([]string{"KeySerde", "ValueSerde"}, given.name):
			n.mistake("this step stores nothing that %s(%v) encodes", given.name, reflect.TypeOf(given.value))
		default:
			n.mistake("this step has no use for %s", given.name)
		}
	}
}

func (o *options) partitions(n node) int {
	count := option(o, "Partitions", 0)
	if count < 0 || count > settings.MaxPartitions {
		n.mistake("%d partitions: a topic has from 1 to %d", count, settings.MaxPartitions)
		return 0
	}
	return count
}

// keySerde returns the serde for keys that stay inside the app.
func keySerde[K any](n node, o *options) serde.Serde[K] {
	s := option[serde.Serde[K]](o, "KeySerde", nil)
	if s == nil {
		s = defaultKeys[K]()
	}
	n.checkInner("keys", s, schema.Of(s))
	return s
}

// defaultKeys returns the canonical encoding of K.
func defaultKeys[K any]() serde.Serde[K] {
	if windowed, ok := any(new(K)).(interface{ canonical() any }); ok {
		if s, ok := windowed.canonical().(serde.Serde[K]); ok {
			return s
		}
	}
	return serde.Ordered[K]()
}

// valueSerde returns the serde for values that stay inside the app.
func valueSerde[V any](n node, o *options) serde.Serde[V] {
	s := option[serde.Serde[V]](o, "ValueSerde", nil)
	if s == nil {
		s = carried[V](n)
	}
	if s == nil {
		s = serde.MsgPack[V]()
	}
	n.checkInner("values", s, schema.Of(s))
	return s
}

func (n node) checkInner(what string, s any, format schema.Format) {
	if err := schema.Check(s); err != nil {
		n.mistake("its %s cannot be stored: %w (stream.KeySerde and stream.ValueSerde choose another encoding)", what, err)
	} else if format.Nullable {
		n.mistake("its %s cannot be stored as Nullable, since null means deleted", what)
	}
}

// checkEdge notes a mistake unless a topic's serdes can be used.
func (n node) checkEdge(keys, values any) {
	for _, s := range []any{keys, values} {
		if s == nil {
			n.mistake("a serde is nil")
		} else if err := schema.Check(s); err != nil {
			n.mistake("%w", err)
		}
	}
}
