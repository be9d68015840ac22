package serde

import "github.com/weir/weir/internal/schema"

// Nullable returns a serde that reads a null as a nil pointer, writes a nil
// pointer as a null, and leaves everything else to s. It is the way to read a
// topic whose records may have no key.
func Nullable[T any](s Serde[T]) Serde[*T] { return nullable[T]{s} }

type nullable[T any] struct{ inner Serde[T] }

func (nullable[T]) Name() string   { return "nullable" }
func (nullable[T]) Null(v *T) bool { return v == nil }
func (n nullable[T]) Check() error { return schema.Check(n.inner) }
func (n nullable[T]) Unwrap() any  { return n.inner }

func (n nullable[T]) Append(dst []byte, v *T) ([]byte, error) {
	if v == nil {
		return dst, nil
	}
	return n.inner.Append(dst, *v)
}

func (n nullable[T]) Decode(data []byte) (v *T, err error) {
	if data != nil {
		v = new(T)
		if *v, err = n.inner.Decode(data); err != nil {
			return nil, err
		}
	}
	return v, nil
}
