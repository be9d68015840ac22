package view

import (
	"errors"
	"fmt"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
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

var errNullValue = errors.New("a null value would be a tombstone: delete the row instead")

// EncodeKey returns a key's bytes, which are never nil.
func (t *Typed[K, V]) EncodeKey(key K) ([]byte, error) {
	if n, ok := t.keys.(schema.Nuller[K]); ok && n.Null(key) {
		return nil, driver.ErrNullKey
	}
	data, err := t.keys.Append(make([]byte, 0, 32), key)
	if err != nil {
		return nil, fmt.Errorf("encoding a key: %w", err)
	}
	if data == nil {
		data = []byte{}
	}
	return data, nil
}

// EncodeRow returns the bytes of a key and a value.
func (t *Typed[K, V]) EncodeRow(key K, value V) (k, v []byte, err error) {
	if k, err = t.EncodeKey(key); err != nil {
		return nil, nil, err
	}
	if n, ok := t.values.(schema.Nuller[V]); ok && n.Null(value) {
		return nil, nil, rowError(k, "encoding the value", errNullValue)
	}
	v, err = t.values.Append(make([]byte, 0, 128), value)
	return k, v, rowError(k, "encoding the value", err)
}

// DecodeValue returns a row's value.
func (t *Typed[K, V]) DecodeValue(row store.Row) (V, error) {
	value, err := t.values.Decode(row.Value)
	return value, rowError(row.Key, "decoding the value", err)
}

// DecodeRow returns a row's key and, unless it is a tombstone, its value.
func (t *Typed[K, V]) DecodeRow(row store.Row) (key K, value V, err error) {
	if key, err = t.keys.Decode(row.Key); err != nil || row.Value == nil {
		return key, value, rowError(row.Key, "decoding it", err)
	}
	value, err = t.DecodeValue(row)
	return key, value, err
}

func rowError(key []byte, doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("key %.100q: %s: %w", key, doing, err)
}
