package serde

import (
	"fmt"

	"github.com/weir/weir/internal/ordered"
)

// Ordered returns the canonical key encoding: equal keys have equal bytes, and
// the bytes sort as the keys do. T is a string, a []byte, a number, a boolean,
// a time.Time, a byte array such as a UUID, a type defined as one of those, or
// a struct of them. Any other type is refused when a table or an app starts.
//
// A string or a []byte alone is written as its bytes, like [String] and [Bytes].
// A struct sorts field by field, and its leading fields encode as a prefix of
// the whole. A time is its instant, and reads back in UTC.
func Ordered[T any]() Serde[T] {
	for _, direct := range []any{String(), Bytes(), orderedInt64{}} {
		if s, ok := direct.(Serde[T]); ok {
			return s
		}
	}
	codec, err := ordered.For[T]()
	if err != nil {
		return unusable[T]{"ordered", fmt.Errorf("serde.Ordered: %w", err)}
	}
	return orderedSerde[T]{codec}
}

type orderedSerde[T any] struct{ codec ordered.Codec[T] }

func (orderedSerde[T]) Name() string                             { return "ordered" }
func (s orderedSerde[T]) Append(dst []byte, v T) ([]byte, error) { return s.codec.Append(dst, v), nil }
func (s orderedSerde[T]) Decode(data []byte) (T, error)          { return s.codec.Decode(data) }

type orderedInt64 struct{}

func (orderedInt64) Name() string { return "ordered" }

func (orderedInt64) Append(dst []byte, v int64) ([]byte, error) {
	return ordered.AppendInt64(dst, v), nil
}

func (orderedInt64) Decode(data []byte) (int64, error) {
	if len(data) != 8 {
		return 0, fmt.Errorf("an ordered int64 has 8 bytes, and this key has %d", len(data))
	}
	v, _, err := ordered.CutInt64(data)
	return v, err
}
