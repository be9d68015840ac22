package stream

import (
	"fmt"

	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
)

// A placing is a way to place encoded keys, with a name to compare it by.
type placing struct {
	name  string
	place placement.Func
}

var murmur2 = placing{"murmur2", placement.Murmur2}

// A keying says which partition holds a key's records. A stream whose keys may
// have changed has none.
type keying[K any] struct {
	keys serde.Serde[K]
	placing
}

// same reports whether two keyings put equal keys in equal partitions.
func (k *keying[K]) same(other *keying[K]) bool {
	if k == nil || other == nil || k.keys == nil || other.keys == nil {
		return k == other
	}
	return k.name == other.name && sameBytes(schema.Of(k.keys), schema.Of(other.keys))
}

// sameBytes reports whether two key formats encode equal keys alike.
func sameBytes(a, b schema.Format) bool {
	raw := func(f schema.Format) bool {
		return f.Serde == schema.SerdeString || f.Serde == schema.SerdeBytes ||
			f.Serde == schema.SerdeOrdered && f.Shape != nil && (f.Shape.Kind == schema.String || f.Shape.Kind == schema.Bytes && f.Shape.Len == nil)
	}
	return raw(a) && raw(b) || schema.SameKey(a, b) == nil
}

// placeStored returns the placement of keys that are encoded by stored.
func (k *keying[K]) placeStored(stored serde.Serde[K]) placement.Func {
	if k.keys == nil || sameBytes(schema.Of(k.keys), schema.Of(stored)) {
		return k.place
	}
	return func(data []byte, n int) int {
		// A key that cannot be converted has no row, in any partition.
		key, err := stored.Decode(data)
		if err == nil {
			data, _ = k.keys.Append(nil, key)
		}
		return k.place(data, n)
	}
}

// An encoder encodes into a buffer of its own.
type encoder[T any] struct {
	serde  serde.Serde[T]
	null   schema.Nuller[T] // nil unless the serde is Nullable
	buffer []byte
}

func newEncoder[T any](s serde.Serde[T]) *encoder[T] {
	e := &encoder[T]{serde: s, buffer: []byte{}}
	e.null, _ = s.(schema.Nuller[T])
	return e
}

// encode returns bytes that are valid until the next call, and nil for null.
func (e *encoder[T]) encode(v T) ([]byte, error) {
	if e.null != nil && e.null.Null(v) {
		return nil, nil
	}
	data, err := e.serde.Append(e.buffer[:0], v)
	if err != nil {
		return nil, fmt.Errorf("encoding a %T: %w", v, err)
	}
	if data == nil {
		data = []byte{}
	}
	e.buffer = data
	return data, nil
}
