// Package schema describes how keys and values are encoded, in a form that is
// stored beside them. With it, a program can refuse to start on state that it
// would misread, and a tool can show that state without the Go types.
//
// Descriptions are plain values that marshal as JSON, and are never changed
// once made.
package schema

import (
	"bytes"
	"errors"
	"reflect"
)

// The names of the built-in encodings.
const (
	SerdeString    = "string"
	SerdeBytes     = "bytes"
	SerdeInt64     = "int64"
	SerdeJSON      = "json"
	SerdeMsgPack   = "msgpack"
	SerdeOrdered   = "ordered"
	SerdeVersioned = "versioned"
	SerdeWindowed  = "windowed"
	SerdeByEnd     = "windowed-by-end"
	SerdeNumbered  = "numbered"
	SerdeCustom    = "custom" // a serde with no Name method
)

// Topic is what is recorded for a topic that weir's tables write.
type Topic struct {
	Key   Format `json:"key"`
	Value Format `json:"value"`
	Note  string `json:"note,omitempty"`
}

// Format describes an encoding. The zero Format stands for an unknown one.
type Format struct {
	Serde    string   `json:"serde"`
	Nullable bool     `json:"nullable,omitempty"`
	Shape    *Shape   `json:"shape,omitempty"`    // nil where the serde's name says it all
	Inner    *Format  `json:"inner,omitempty"`    // the key within a windowed key
	Versions []Format `json:"versions,omitempty"` // of a versioned serde, the oldest first
	Writes   int      `json:"writes,omitempty"`   // the version that it writes, from 1
}

// A History is embedded by a versioned serde, which [Of] can then describe with no
// method that its users would see.
type History struct {
	serdes []any
	writes int
}

// NewHistory takes the serde of each version, the oldest first, and the version
// that is written, counting from 1.
func NewHistory(serdes []any, writes int) History { return History{serdes, writes} }

func (h History) history() History { return h }

// Of describes a serde.Serde[T].
func Of[T any](s interface{ Decode(data []byte) (T, error) }) Format {
	return describe(s, reflect.TypeFor[T]())
}

func describe(s any, t reflect.Type) Format {
	f := Format{Serde: SerdeCustom}
	if named, ok := s.(interface{ Name() string }); ok {
		f.Serde = named.Name()
	}
	switch s := s.(type) {
	case interface{ Format() Format }:
		return s.Format()
	case interface{ Unwrap() any }:
		if f.Serde == "nullable" {
			f = describe(s.Unwrap(), t.Elem())
			f.Nullable = true
			return f
		}
	case interface{ history() History }:
		f.Writes = s.history().writes
		for _, version := range s.history().serdes {
			f.Versions = append(f.Versions, describe(version, decodedType(version)))
		}
		return f
	}
	switch f.Serde {
	case SerdeString, SerdeBytes, SerdeInt64:
		return f
	case SerdeOrdered:
		// A string or bytes alone are written as the plain serdes write them.
		if t.Kind() == reflect.String {
			return Format{Serde: SerdeString}
		}
		if t.Kind() == reflect.Slice {
			return Format{Serde: SerdeBytes}
		}
	}
	f.Shape, _ = shapeOf(t, f.Serde) // Check reports a type that has no shape.
	return f
}

// decodedType returns the T of a serde.Serde[T].
func decodedType(s any) reflect.Type {
	if s == nil {
		return reflect.TypeFor[any]()
	}
	return reflect.ValueOf(s).MethodByName("Decode").Type().Out(0)
}

// Windowed describes a windowed key. Its bytes are those of the inner key
// through ordered.AppendBytes, and then the window's start and end in Unix
// milliseconds, each through ordered.AppendInt64.
func Windowed(inner Format) Format { return Format{Serde: SerdeWindowed, Inner: &inner} }

// WindowedByEnd is [Windowed] with the end moved to the front.
func WindowedByEnd(inner Format) Format { return Format{Serde: SerdeByEnd, Inner: &inner} }

// Numbered describes the key of one record among many with the same key. It is
// [Windowed] with the record's time and a number in place of the bounds.
func Numbered(inner Format) Format { return Format{Serde: SerdeNumbered, Inner: &inner} }

// Opaque describes an encoding of which only the name is known.
func Opaque(name string) Format { return Format{Serde: name} }

// Check reports why the serde s cannot be used, if it can tell.
func Check(s any) error {
	if s == nil {
		return errors.New("the serde is nil")
	}
	if c, ok := s.(interface{ Check() error }); ok {
		return c.Check()
	}
	return nil
}

// MaxVersion is the highest version of a value: its number takes one byte.
const MaxVersion = 255

// versionMark begins a value that carries its version, which is the next byte.
// No UTF-8 text, JSON or MessagePack starts with C1.
var versionMark = []byte{0xC1, 'w', 'v', 0xC1}

// AppendVersion appends the mark of a version.
func AppendVersion(dst []byte, version int) []byte {
	return append(append(dst, versionMark...), byte(version))
}

// Versioned reports whether data begins with the mark of a version.
func Versioned(data []byte) bool {
	return len(data) > len(versionMark) && bytes.HasPrefix(data, versionMark) && data[len(versionMark)] > 0
}

// CutVersion splits a value's version from its content. A value with no mark has version 1.
func CutVersion(data []byte) (version int, content []byte) {
	if !Versioned(data) {
		return 1, data
	}
	return int(data[len(versionMark)]), data[len(versionMark)+1:]
}
