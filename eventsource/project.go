package eventsource

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/weir/weir/eventsource/internal/ledger"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// Events adds the store's events to a topology, keyed by aggregate and in order
// for each. They keep their serde through a change of key, both as they come and
// as a bare E. The options are those of [stream.Builder.Stream].
//
// To wait until a projection has reached a command's events, call
// [stream.App.CatchUp] once the command has returned.
func (s *Store[S, E]) Events(b *stream.Builder, options ...stream.Option) stream.Stream[string, Recorded[E]] {
	return b.Stream(s.ledger.Events().Name, eventKeys{}, recordedSerde[E]{s.fold.events}, options...)
}

// States adds the living aggregates to a topology, as a table. One that ends is
// deleted from it. The options are those of [stream.Builder.Table].
func (s *Store[S, E]) States(b *stream.Builder, options ...stream.Option) stream.Table[string, S] {
	options = append([]stream.Option{stream.ValueSerde(s.fold.states)}, options...)
	return b.Table(s.ledger.States().Name, serde.String(), headSerde[S]{s.fold.states}, options...)
}

// eventKeys reads the key of an event as its aggregate's ID, and writes an ID as
// the key of a state is written, so that the two meet with no repartition.
type eventKeys struct{}

func (eventKeys) Name() string { return schema.SerdeString }

func (eventKeys) Placed(key []byte) []byte { return ledger.IDOf(key) }

func (eventKeys) Decode(key []byte) (string, error) { return string(ledger.IDOf(key)), nil }

func (eventKeys) Append(dst []byte, id string) ([]byte, error) {
	if len(ledger.IDOf([]byte(id))) < len(id) {
		return nil, fmt.Errorf("%w: %.100q has a NUL, so it is no aggregate's ID", ErrInvalid, id)
	}
	return append(dst, id...), nil
}

// around describes an envelope. It leaves out content that has versions, since
// that reads all its earlier forms.
func around(name string, content schema.Format) schema.Format {
	if content.Serde == schema.SerdeVersioned {
		return schema.Opaque(name)
	}
	return schema.Format{Serde: name, Inner: &content}
}

// recordedSerde is the serde of the events' topic, and of what a topology stores of it.
type recordedSerde[E any] struct{ events serde.Serde[E] }

func (s recordedSerde[E]) Format() schema.Format { return around("recorded", formatOf(s.events)) }

func (s recordedSerde[E]) Carried() []any {
	if reflect.TypeFor[E]().Kind() == reflect.Interface || schema.Check(serde.MsgPack[E]()) != nil {
		return []any{s, s.events}
	}
	return []any{s}
}

func (s recordedSerde[E]) Decode(data []byte) (Recorded[E], error) {
	entry, err := ledger.Entries.Decode(data)
	if err != nil {
		return Recorded[E]{}, err
	}
	return recorded(s.events, entry)
}

func (s recordedSerde[E]) Append(dst []byte, r Recorded[E]) ([]byte, error) {
	event, err := s.events.Append(nil, r.Event)
	if err != nil {
		return nil, err
	}
	return ledger.Entries.Append(dst, ledger.Entry{
		ID: r.ID, Version: r.Version, Event: event, Ends: r.Ended, Time: r.Time.UnixMilli(),
		Command: r.CommandID, Correlation: r.CorrelationID, Causation: r.CausationID,
	})
}

// headSerde reads the states' topic.
type headSerde[S any] struct{ states serde.Serde[S] }

func (s headSerde[S]) Format() schema.Format { return around("aggregate", schema.Of(s.states)) }

func (s headSerde[S]) Decode(data []byte) (state S, err error) {
	head, err := ledger.Heads.Decode(data)
	if err != nil {
		return state, err
	}
	if state, err = s.states.Decode(head.State); err != nil {
		err = fmt.Errorf("a state of fold version %d: %w", head.Fold, err)
	}
	return state, err
}

func (headSerde[S]) Append([]byte, S) ([]byte, error) {
	return nil, errors.New("only a command changes an aggregate's state")
}
