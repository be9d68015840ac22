package table

import (
	"github.com/weir/weir/internal/commit"
	"github.com/weir/weir/internal/view"
)

// A Batch is writes that commit together. It is valid only within the function
// that it was given to. An error from any method also fails the batch.
type Batch[K, V any] struct {
	tx    *commit.Tx
	typed *view.Typed[K, V]
}

// Get returns a key's value, as this batch and all earlier writes have left it.
func (b *Batch[K, V]) Get(key K) (value V, ok bool, err error) {
	k, err := b.typed.EncodeKey(key)
	if err != nil {
		return value, false, b.tx.Fail(err)
	}
	row, ok, err := b.tx.Get(0, k)
	if ok {
		value, err = b.typed.DecodeValue(row)
	}
	return value, ok && err == nil, b.tx.Fail(err)
}

// Put gives a key a value.
func (b *Batch[K, V]) Put(key K, value V) error {
	k, v, err := b.typed.EncodeRow(key, value)
	if err != nil {
		return b.tx.Fail(err)
	}
	return b.tx.Put(0, k, v)
}

// Delete removes a key's row.
func (b *Batch[K, V]) Delete(key K) error {
	k, err := b.typed.EncodeKey(key)
	if err != nil {
		return b.tx.Fail(err)
	}
	return b.tx.Delete(0, k)
}
