package serde

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/weir/weir/internal/schema"
)

// ErrNewerVersion is wrapped when a value was written in a later version of a
// [Versioned] serde than this program has.
var ErrNewerVersion = errors.New("the value is in a newer form than this program knows")

// Versions is a serde that reads every form that a type has had. Make one with
// [Versioned].
type Versions[T any] struct {
	description
	serdes []any // of each version, the oldest first
	writes int
	encode func(dst []byte, v T) ([]byte, error)
	decode func(version int, data []byte) (T, error)
}

type description = schema.History

// Versioned begins the history of a type with the serde that wrote its first
// form. That form is written as first alone writes it, so a table that was
// never versioned can become so. Add each later form with [Versions.Upgrade].
func Versioned[T any](first Serde[T]) Versions[T] {
	return Versions[T]{
		description: schema.NewHistory([]any{first}, 1),
		serdes:      []any{first},
		writes:      1,
		encode: func(dst []byte, v T) ([]byte, error) {
			start := len(dst)
			dst, err := first.Append(dst, v)
			if err == nil && schema.Versioned(dst[start:]) {
				// The value happens to begin like a version's mark, so it needs its own.
				dst = slices.Insert(dst, start, schema.AppendVersion(nil, 1)...)
			}
			return dst, err
		},
		decode: func(_ int, data []byte) (T, error) { return first.Decode(data) },
	}
}

// Upgrade adds the next form, which is the one written from now on. A value in
// an earlier form passes through up as it is read.
func (v Versions[T]) Upgrade[N any](next Serde[N], up func(T) (N, error)) Versions[N] {
	serdes := append(slices.Clip(v.serdes), next)
	latest := len(serdes)
	return Versions[N]{
		description: schema.NewHistory(serdes, latest),
		serdes:      serdes,
		writes:      latest,
		encode:      func(dst []byte, n N) ([]byte, error) { return next.Append(schema.AppendVersion(dst, latest), n) },
		decode: func(version int, data []byte) (n N, err error) {
			if version == latest {
				return next.Decode(data)
			}
			old, err := v.decode(version, data)
			if err != nil {
				return n, err
			}
			if n, err = up(old); err != nil {
				err = fmt.Errorf("upgrade to version %d: %w", latest, err)
			}
			return n, err
		},
	}
}

// Stage is like [Versions.Upgrade], but goes on writing the previous form,
// through down. It is the first half of a rolling deployment: deploy Stage
// while older instances still run, and Upgrade once none does.
func (v Versions[T]) Stage[N any](next Serde[N], up func(T) (N, error), down func(N) (T, error)) Versions[N] {
	staged := v.Upgrade(next, up)
	staged.writes, staged.description = v.writes, schema.NewHistory(staged.serdes, v.writes)
	staged.encode = func(dst []byte, n N) ([]byte, error) {
		old, err := down(n)
		if err != nil {
			return nil, fmt.Errorf("downgrade to version %d: %w", len(v.serdes), err)
		}
		return v.encode(dst, old)
	}
	return staged
}

// Append appends value in the form that v writes.
func (v Versions[T]) Append(dst []byte, value T) ([]byte, error) { return v.encode(dst, value) }

// Decode reads a value in any form that v knows.
func (v Versions[T]) Decode(data []byte) (value T, err error) {
	version, data := schema.CutVersion(data)
	if version > len(v.serdes) {
		return value, newer(version, len(v.serdes))
	}
	return v.decode(version, data)
}

// Name returns "versioned".
func (Versions[T]) Name() string { return "versioned" }

// Check reports a version whose type cannot be encoded.
func (v Versions[T]) Check() error {
	if len(v.serdes) == 0 || len(v.serdes) > schema.MaxVersion {
		return fmt.Errorf("a serde.Versions comes from serde.Versioned, and has at most %d versions", schema.MaxVersion)
	}
	for i, s := range v.serdes {
		err := schema.Check(s)
		if named, ok := s.(interface{ Name() string }); ok && (named.Name() == "versioned" || named.Name() == "nullable") {
			err = fmt.Errorf("a %s serde cannot be a version: use one serde.Versioned, with any serde.Nullable around it", named.Name())
		}
		if err != nil {
			return fmt.Errorf("version %d: %w", i+1, err)
		}
	}
	return nil
}

func newer(version, known int) error {
	return fmt.Errorf("%w: it has version %d, and the serde reads up to version %d; deploy a program that has it", ErrNewerVersion, version, known)
}

// undecodable explains why a serde with no versions could not read data.
func undecodable[T any](encoding string, data []byte, err error) error {
	if version, _ := schema.CutVersion(data); version > 1 {
		return newer(version, 1)
	}
	return fmt.Errorf("decode %s as %s: %w", encoding, reflect.TypeFor[T](), err)
}
