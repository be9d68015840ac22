package view

import (
	"fmt"

	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/serde"
)

// An Index names a secondary index of a table with keys K and values V. It is what
// a table.Index is inside.
//
// The index is a further [Source]. Its keys are a term, through
// [ordered.AppendBytes], and then a row's key. Its values and times are the rows'.
type Index[K, V, T any] struct {
	name  string
	terms serde.Serde[T]
}

// NewIndex returns the name of an index, with the serde of its terms.
func NewIndex[K, V, T any](name string, terms serde.Serde[T]) Index[K, V, T] {
	return Index[K, V, T]{name, terms}
}

// AppendEntry appends the key under which an index files a row.
func AppendEntry(dst, term, key []byte) []byte {
	return append(ordered.AppendBytes(dst, term), key...)
}

// RowOf returns the row that an entry of an index stands for.
func RowOf(entry store.Row) (row store.Row, err error) {
	row = entry
	_, row.Key, err = ordered.CutBytes(entry.Key)
	return row, rowError(entry.Key, "reading the index", err)
}

// Between returns the source of the index within a table's, and the range of its
// entries from one term up to, and not including, another.
func (x Index[K, V, T]) Between(table *Source, from, to T) (index *Source, r store.Range, err error) {
	if index = table.config.Indexes[x.name]; index == nil {
		return nil, r, fmt.Errorf("it has no index %q", x.name)
	}
	low, err := x.terms.Append(nil, from)
	var high []byte
	if err == nil {
		high, err = x.terms.Append(nil, to)
	}
	if err != nil {
		return nil, r, fmt.Errorf("index %q: encoding a term: %w", x.name, err)
	}
	return index, store.Range{From: AppendEntry(nil, low, nil), To: AppendEntry(nil, high, nil)}, nil
}
