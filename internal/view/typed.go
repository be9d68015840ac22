package view

import (
	"fmt"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/serde"
)

// Typed is a [Source] with its serdes.
type Typed[K, V any] struct {
	source *Source
	keys   serde.Serde[K]
	values serde.Serde[V]
}

// NewTyped gives a source its serdes.
func NewTyped[K, V any](s *Source, keys serde.Serde[K], values serde.Serde[V]) *Typed[K, V] {
	return &Typed[K, V]{s, keys, values}
}

// Source returns the rows as bytes.
func (t *Typed[K, V]) Source() *Source { return t.source }

// Keys returns the serde of the keys.
func (t *Typed[K, V]) Keys() serde.Serde[K] { return t.keys }

// Values returns the serde of the values.
func (t *Typed[K, V]) Values() serde.Serde[V] { return t.values }

// EncodeKey returns a key's bytes, which are never nil.
func EncodeKey[K any](s *Source, keys serde.Serde[K], key K) ([]byte, error) {
	data, err := keys.Append(make([]byte, 0, 32), key)
	if err == nil && data == nil {
		err = driver.ErrNullKey
	}
	if err != nil {
		return nil, s.Wrap(fmt.Errorf("encoding a key: %w", err))
	}
	return data, nil
}

// Undecodable returns the error for a row that a serde refused.
func (s *Source) Undecodable(part string, key []byte, err error) error {
	return s.Wrap(fmt.Errorf("key %.100q: decoding the %s: %w", key, part, err))
}
