// Package serde turns keys and values into bytes and back.
//
// [String], [Bytes] and [Int64] write what Kafka's own serializers write.
// [JSON] suits topics that other programs read, [MsgPack] suits state, and
// [Ordered] suits keys. [Nullable] admits nulls, and [Versioned] lets a stored
// type change. Every serde here is safe for concurrent use.
//
//	profiles, err := table.Open(ctx, log, "profiles", serde.String(), serde.MsgPack[Profile]())
package serde

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// A Serde encodes and decodes values of type T. It must be safe for concurrent
// use. It never sees a tombstone, and an empty encoding is a value like any other.
//
// A serde may also have these methods:
//
//	Name() string  // names the encoding; a store refuses to open under another name
//	Check() error  // says that T cannot be encoded, when a table or an app starts
//	Null(v T) bool // says that v is written as null; Decode then gets nil for a null
type Serde[T any] interface {
	// Append appends the encoding of v to dst, and returns the longer slice.
	Append(dst []byte, v T) ([]byte, error)
	// Decode reads one value from all of data, and keeps no reference to data.
	Decode(data []byte) (T, error)
}

// ErrUnavailable is wrapped by a serde when a service that it needs, such as a
// schema registry, is down. The record is not at fault: weir tries it again,
// and never skips or dead-letters it.
var ErrUnavailable = errors.New("a service is unavailable")

// String returns the serde that writes a string as its bytes.
func String() Serde[string] { return stringSerde{} }

type stringSerde struct{}

func (stringSerde) Name() string                                { return "string" }
func (stringSerde) Append(dst []byte, v string) ([]byte, error) { return append(dst, v...), nil }
func (stringSerde) Decode(data []byte) (string, error)          { return string(data), nil }

// Bytes returns the serde that writes bytes as they are. A nil slice is written
// as an empty value, never as a tombstone.
func Bytes() Serde[[]byte] { return bytesSerde{} }

type bytesSerde struct{}

func (bytesSerde) Name() string                         { return "bytes" }
func (bytesSerde) Append(dst, v []byte) ([]byte, error) { return append(dst, v...), nil }
func (bytesSerde) Decode(data []byte) ([]byte, error)   { return append([]byte{}, data...), nil }

// Int64 returns the serde that writes 8 big-endian bytes, as Kafka's
// LongSerializer does. As keys, negative numbers then sort last: use [Ordered]
// for range scans.
func Int64() Serde[int64] { return int64Serde{} }

type int64Serde struct{}

func (int64Serde) Name() string { return "int64" }

func (int64Serde) Append(dst []byte, v int64) ([]byte, error) {
	return binary.BigEndian.AppendUint64(dst, uint64(v)), nil
}

func (int64Serde) Decode(data []byte) (int64, error) {
	if len(data) != 8 {
		return 0, fmt.Errorf("serde.Int64 reads 8 bytes, and got %d: for a number written as text, use serde.JSON[int64]", len(data))
	}
	return int64(binary.BigEndian.Uint64(data)), nil
}

// unusable stands in for the serde of a type that cannot be encoded, so that
// constructors return no error and the mistake is reported at the start.
type unusable[T any] struct {
	name string
	err  error
}

func (u unusable[T]) Name() string                     { return u.name }
func (u unusable[T]) Check() error                     { return u.err }
func (u unusable[T]) Append([]byte, T) ([]byte, error) { return nil, u.err }
func (u unusable[T]) Decode([]byte) (v T, err error)   { return v, u.err }
