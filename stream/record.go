package stream

import (
	"slices"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/stream/internal/engine"
)

// A Record is a value with what travels beside it.
type Record[V any] struct {
	Value   V
	Time    time.Time // its event time
	Headers []changelog.Header

	// Where the task read the record that led to this one, which may be a
	// repartition topic. Topic is empty for what a timer emits. Offsets change
	// when a log is copied, so they do not belong in a table.
	Topic     string
	Partition int
	Offset    int64
}

// Records gives each value with its time, headers and place. R is always
// inferred.
func (s Stream[K, V]) Records[R Record[V]]() Stream[K, R] {
	out := step(s.port, "Records", func(t *engine.Task, next emit[K, R]) emit[K, V] {
		return func(k K, v V) error {
			from, offset := t.Origin()
			return next(k, R(Record[V]{v, time.UnixMilli(t.Time).UTC(), decodeHeaders(t.Headers), from.Topic, from.Index, offset}))
		}
	})
	return Stream[K, R]{port: out, keying: s.keying}
}

// MapHeaders replaces each record's headers, which f may change in place.
// Otherwise a record's headers pass to all that it leads to at once.
func (s Stream[K, V]) MapHeaders(f func(K, V, []changelog.Header) []changelog.Header) Stream[K, V] {
	out := step(s.port, "MapHeaders", func(t *engine.Task, next emit[K, V]) emit[K, V] {
		return func(k K, v V) error {
			before := t.Headers
			t.Headers = encodeHeaders(f(k, v, decodeHeaders(before)))
			err := next(k, v)
			t.Headers = before
			return err
		}
	})
	out.need(f != nil)
	return Stream[K, V]{port: out, keying: s.keying}
}

func decodeHeaders(encoded batch.Headers) (headers []changelog.Header) {
	for name, value := range encoded.All() {
		headers = append(headers, changelog.Header{Name: name, Value: slices.Clone(value)})
	}
	return headers
}

func encodeHeaders(headers []changelog.Header) (encoded batch.Headers) {
	for _, h := range headers {
		encoded = encoded.With(h.Name, h.Value)
	}
	return encoded
}
