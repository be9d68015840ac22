package ordered

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"time"
	"unsafe"
)

// Codec encodes keys of type T. It reaches a key's fields by their offsets,
// which keeps the key on the caller's stack: reflection would move it to the
// heap for every record.
type Codec[T any] struct{ pieces []piece }

// For plans the encoding of T, or says why T cannot be a key.
func For[T any]() (Codec[T], error) {
	t := reflect.TypeFor[T]()
	pieces, err := plan(nil, t, t.String(), 0)
	if err != nil {
		return Codec[T]{}, err
	}
	if t.Kind() == reflect.String || t.Kind() == reflect.Slice {
		pieces[0].bare = true
	}
	return Codec[T]{pieces}, nil
}

// Append appends the encoding of v.
func (c Codec[T]) Append(dst []byte, v T) []byte {
	for i := range c.pieces {
		dst = c.pieces[i].append(dst, unsafe.Pointer(&v))
	}
	return dst
}

// Decode reads a whole key. It keeps no reference to data.
func (c Codec[T]) Decode(data []byte) (T, error) {
	var v, zero T
	if err := decode(c.pieces, data, unsafe.Pointer(&v)); err != nil {
		return zero, err
	}
	return v, nil
}

// A piece is one scalar of a key, at any depth of structs.
type piece struct {
	kind   reflect.Kind // Struct stands for time.Time, Slice for []byte, Array for [N]byte
	offset uintptr
	size   uintptr
	bare   bool // the whole key is this string or []byte, so it needs no terminator
	path   string
}

func plan(pieces []piece, t reflect.Type, path string, offset uintptr) ([]piece, error) {
	kind := t.Kind()
	switch {
	case kind == reflect.Struct && !t.ConvertibleTo(reflect.TypeFor[time.Time]()):
		for f := range t.Fields() {
			if f.Name == "_" {
				continue
			}
			var err error
			if pieces, err = plan(pieces, f.Type, path+"."+f.Name, offset+f.Offset); err != nil {
				return nil, err
			}
		}
		return pieces, nil
	case kind >= reflect.Int && kind <= reflect.Int64:
		kind = reflect.Int
	case kind >= reflect.Uint && kind <= reflect.Uint64:
		kind = reflect.Uint
	case kind == reflect.Struct, kind == reflect.String, kind == reflect.Bool, kind == reflect.Float32, kind == reflect.Float64:
	case (kind == reflect.Slice || kind == reflect.Array) && t.Elem().Kind() == reflect.Uint8:
	default:
		return nil, fmt.Errorf("%s is a %s, which cannot be a key or part of one: use strings, bytes, "+
			"numbers, booleans, times, byte arrays or structs of those, or give the key a serde", path, t)
	}
	return append(pieces, piece{kind: kind, offset: offset, size: t.Size(), path: path}), nil
}

func (p *piece) append(dst []byte, key unsafe.Pointer) []byte {
	if p.size == 0 {
		return dst
	}
	at := unsafe.Add(key, p.offset)
	switch p.kind {
	case reflect.String:
		if p.bare {
			return append(dst, *(*string)(at)...)
		}
		return AppendString(dst, *(*string)(at))
	case reflect.Slice:
		if p.bare {
			return append(dst, *(*[]byte)(at)...)
		}
		return AppendBytes(dst, *(*[]byte)(at))
	case reflect.Int:
		return AppendInt64(dst, p.extendSign(p.load(at)))
	case reflect.Uint:
		return AppendUint64(dst, p.load(at))
	case reflect.Float32:
		return AppendFloat64(dst, float64(*(*float32)(at)))
	case reflect.Float64:
		return AppendFloat64(dst, *(*float64)(at))
	case reflect.Bool:
		return AppendBool(dst, *(*bool)(at))
	case reflect.Struct:
		return AppendTime(dst, *(*time.Time)(at))
	default:
		return append(dst, unsafe.Slice((*byte)(at), p.size)...)
	}
}

func decode(pieces []piece, data []byte, key unsafe.Pointer) (err error) {
	for i := range pieces {
		if data, err = pieces[i].cut(data, key); err != nil {
			return fmt.Errorf("%s: %w", pieces[i].path, err)
		}
	}
	if len(data) > 0 {
		return fmt.Errorf("%d bytes follow the key's last field", len(data))
	}
	return nil
}

func (p *piece) cut(src []byte, key unsafe.Pointer) (rest []byte, err error) {
	if p.size == 0 {
		return src, nil
	}
	at := unsafe.Add(key, p.offset)
	switch p.kind {
	case reflect.String, reflect.Slice:
		b := src
		if !p.bare {
			b, rest, err = CutBytes(src)
		}
		if p.kind == reflect.String {
			*(*string)(at) = string(b)
		} else {
			*(*[]byte)(at) = bytes.Clone(b)
		}
	case reflect.Int:
		var v int64
		v, rest, err = CutInt64(src)
		if p.store(at, uint64(v)); p.extendSign(p.load(at)) != v {
			err = fmt.Errorf("%d does not fit in %d bits", v, 8*p.size)
		}
	case reflect.Uint:
		var v uint64
		v, rest, err = CutUint64(src)
		if p.store(at, v); p.load(at) != v {
			err = fmt.Errorf("%d does not fit in %d bits", v, 8*p.size)
		}
	case reflect.Float32:
		var v float64
		v, rest, err = CutFloat64(src)
		if *(*float32)(at) = float32(v); float64(float32(v)) != v && !math.IsNaN(v) {
			err = fmt.Errorf("%g is not a float32", v)
		}
	case reflect.Float64:
		*(*float64)(at), rest, err = CutFloat64(src)
	case reflect.Bool:
		*(*bool)(at), rest, err = CutBool(src)
	case reflect.Struct:
		*(*time.Time)(at), rest, err = CutTime(src)
	default:
		var b []byte
		b, rest, err = CutFixed(src, int(p.size))
		copy(unsafe.Slice((*byte)(at), p.size), b)
	}
	return rest, err
}

// load reads the integer of p's size.
func (p *piece) load(at unsafe.Pointer) uint64 {
	switch p.size {
	case 8:
		return *(*uint64)(at)
	case 4:
		return uint64(*(*uint32)(at))
	case 2:
		return uint64(*(*uint16)(at))
	}
	return uint64(*(*uint8)(at))
}

// store writes as many of v's low bytes as p has room for.
func (p *piece) store(at unsafe.Pointer, v uint64) {
	switch p.size {
	case 8:
		*(*uint64)(at) = v
	case 4:
		*(*uint32)(at) = uint32(v)
	case 2:
		*(*uint16)(at) = uint16(v)
	default:
		*(*uint8)(at) = uint8(v)
	}
}

func (p *piece) extendSign(v uint64) int64 {
	unused := 64 - 8*p.size
	return int64(v<<unused) >> unused
}
