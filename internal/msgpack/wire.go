// Package msgpack encodes Go values as MessagePack, for state that must read
// back as it was written.
//
// Equal values have equal bytes: integers take their shortest form, and maps
// are sorted. Decoding trusts nothing: a length is checked against the input
// before memory is taken for it, nesting is limited, and a number that does not
// fit its field is an error. A type that would lose data is refused when its
// [Codec] is built.
//
// A time at offset zero is MessagePack's standard timestamp. Any other is
// extension 1, which keeps the offset:
//
//	nanoseconds (4) | Unix seconds (8) | seconds east of UTC (4)
//
// A Codec is safe for concurrent use.
package msgpack

import (
	"encoding/binary"
	"math"
	"time"
)

// MaxDepth limits nesting, so that neither hostile input nor a cyclic value
// can overflow the stack.
const MaxDepth = 1000

// The first bytes of values. Where a family has several widths, the next codes
// are its wider forms.
const (
	codeFixMap   = 0x80
	codeFixArray = 0x90
	codeFixStr   = 0xA0
	codeNil      = 0xC0
	codeFalse    = 0xC2
	codeTrue     = 0xC3
	codeBin8     = 0xC4
	codeExt8     = 0xC7
	codeFloat32  = 0xCA
	codeFloat64  = 0xCB
	codeUint8    = 0xCC
	codeInt8     = 0xD0
	codeFixExt1  = 0xD4
	codeStr8     = 0xD9
	codeArray16  = 0xDC
	codeMap16    = 0xDE
	codeNegative = 0xE0

	extTimestamp = 0xFF
	extZonedTime = 0x01
)

// AppendNil appends nil.
func AppendNil(dst []byte) []byte { return append(dst, codeNil) }

// AppendBool appends a boolean.
func AppendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, codeTrue)
	}
	return append(dst, codeFalse)
}

// AppendUint appends an integer in its shortest form.
func AppendUint(dst []byte, v uint64) []byte {
	if v <= math.MaxInt8 {
		return append(dst, byte(v))
	}
	return appendSized(dst, codeUint8, v)
}

// AppendInt appends an integer in its shortest form.
func AppendInt(dst []byte, v int64) []byte {
	switch {
	case v >= 0:
		return AppendUint(dst, uint64(v))
	case v >= -32:
		return append(dst, byte(v))
	case v >= math.MinInt8:
		return append(dst, codeInt8, byte(v))
	case v >= math.MinInt16:
		return binary.BigEndian.AppendUint16(append(dst, codeInt8+1), uint16(v))
	case v >= math.MinInt32:
		return binary.BigEndian.AppendUint32(append(dst, codeInt8+2), uint32(v))
	}
	return binary.BigEndian.AppendUint64(append(dst, codeInt8+3), uint64(v))
}

// AppendFloat32 appends a float of 32 bits.
func AppendFloat32(dst []byte, v float32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, codeFloat32), math.Float32bits(v))
}

// AppendFloat64 appends a float of 64 bits.
func AppendFloat64(dst []byte, v float64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, codeFloat64), math.Float64bits(v))
}

// AppendString appends a string.
func AppendString(dst []byte, s string) []byte {
	if len(s) < 32 {
		return append(append(dst, codeFixStr|byte(len(s))), s...)
	}
	return append(appendSized(dst, codeStr8, uint64(len(s))), s...)
}

// AppendBytes appends binary data.
func AppendBytes(dst, b []byte) []byte {
	return append(appendSized(dst, codeBin8, uint64(len(b))), b...)
}

// AppendArray appends the start of an array of n elements.
func AppendArray(dst []byte, n int) []byte { return appendCount(dst, codeFixArray, codeArray16, n) }

// AppendMap appends the start of a map of n entries.
func AppendMap(dst []byte, n int) []byte { return appendCount(dst, codeFixMap, codeMap16, n) }

// AppendTime appends an instant with its offset from UTC.
func AppendTime(dst []byte, t time.Time) []byte {
	seconds, nanos := uint64(t.Unix()), uint32(t.Nanosecond())
	_, offset := t.Zone()
	switch {
	case offset != 0:
		dst = binary.BigEndian.AppendUint32(append(dst, codeFixExt1+4, extZonedTime), nanos)
		return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, seconds), uint32(offset))
	case seconds>>32 == 0 && nanos == 0:
		return binary.BigEndian.AppendUint32(append(dst, codeFixExt1+2, extTimestamp), uint32(seconds))
	case seconds>>34 == 0:
		return binary.BigEndian.AppendUint64(append(dst, codeFixExt1+3, extTimestamp), uint64(nanos)<<34|seconds)
	}
	dst = binary.BigEndian.AppendUint32(append(dst, codeExt8, 12, extTimestamp), nanos)
	return binary.BigEndian.AppendUint64(dst, seconds)
}

// appendSized appends n in the narrowest form of the family whose 8-bit form is code.
func appendSized(dst []byte, code byte, n uint64) []byte {
	switch {
	case n <= math.MaxUint8:
		return append(dst, code, byte(n))
	case n <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, code+1), uint16(n))
	case n <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(dst, code+2), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(dst, code+3), n)
}

func appendCount(dst []byte, fix, code16 byte, n int) []byte {
	switch {
	case n < 16:
		return append(dst, fix|byte(n))
	case n <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, code16), uint16(n))
	}
	return binary.BigEndian.AppendUint32(append(dst, code16+1), uint32(n))
}
