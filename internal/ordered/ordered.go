// Package ordered encodes keys so that equal keys have equal bytes, and so
// that the bytes sort as the keys do.
//
//	string, []byte   the bytes, with 00 written as 00 FF, and then 00 01
//	signed integer   8 bytes, big-endian, with the sign bit flipped
//	unsigned integer 8 bytes, big-endian
//	float            the 8 bytes of a float64, flipped to sort; one zero, one NaN
//	bool             00 or 01
//	time.Time        Unix seconds as a signed integer, then 4 bytes of nanoseconds
//	[N]byte          the N bytes
//	struct           its fields in order
//
// Every piece delimits itself, so the encoding of a struct's leading fields is
// a prefix of the whole. The one exception is a key that is a string or a
// []byte and nothing else: it is its own bytes.
//
// The Cut functions accept only what the Append functions write. Everything
// here is safe for concurrent use.
package ordered

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"strings"
	"time"
)

const (
	escapedZero = 0xFF // follows a 00 that is part of the text
	terminator  = 0x01 // follows the 00 that ends the text
	signBit     = 1 << 63
	quietNaN    = 0x7FF8_0000_0000_0000
)

var (
	errShort        = errors.New("the key ends too soon")
	errNotCanonical = errors.New("the key is not in the ordered encoding")
)

// AppendBytes appends b, escaped and terminated.
func AppendBytes(dst, b []byte) []byte {
	for {
		i := bytes.IndexByte(b, 0)
		if i < 0 {
			return append(append(dst, b...), 0, terminator)
		}
		dst = append(append(dst, b[:i]...), 0, escapedZero)
		b = b[i+1:]
	}
}

// AppendString is AppendBytes for a string.
func AppendString(dst []byte, s string) []byte {
	for {
		i := strings.IndexByte(s, 0)
		if i < 0 {
			return append(append(dst, s...), 0, terminator)
		}
		dst = append(append(dst, s[:i]...), 0, escapedZero)
		s = s[i+1:]
	}
}

// CutBytes reads what AppendBytes wrote. The result may share src's memory.
func CutBytes(src []byte) (b, rest []byte, err error) {
	for {
		i := bytes.IndexByte(src, 0)
		switch {
		case i < 0 || i+1 == len(src):
			return nil, nil, errShort
		case src[i+1] == escapedZero:
			b, src = append(b, src[:i+1]...), src[i+2:]
		case src[i+1] != terminator:
			return nil, nil, errNotCanonical
		case b == nil:
			return src[:i:i], src[i+2:], nil
		default:
			return append(b, src[:i]...), src[i+2:], nil
		}
	}
}

// AppendUint64 appends v in 8 bytes.
func AppendUint64(dst []byte, v uint64) []byte {
	return binary.BigEndian.AppendUint64(dst, v)
}

// CutUint64 reads what AppendUint64 wrote.
func CutUint64(src []byte) (v uint64, rest []byte, err error) {
	if len(src) < 8 {
		return 0, nil, errShort
	}
	return binary.BigEndian.Uint64(src), src[8:], nil
}

// AppendInt64 appends v in 8 bytes, so that negative numbers sort first.
func AppendInt64(dst []byte, v int64) []byte {
	return AppendUint64(dst, uint64(v)^signBit)
}

// CutInt64 reads what AppendInt64 wrote.
func CutInt64(src []byte) (v int64, rest []byte, err error) {
	u, rest, err := CutUint64(src)
	if err != nil {
		return 0, nil, err
	}
	return int64(u ^ signBit), rest, nil
}

// AppendFloat64 appends v in 8 bytes. Minus zero is zero, and all NaNs are one
// key, which sorts last.
func AppendFloat64(dst []byte, v float64) []byte {
	return AppendUint64(dst, sortableFloat(v))
}

func sortableFloat(v float64) uint64 {
	switch {
	case v == 0:
		return signBit
	case math.IsNaN(v):
		return quietNaN | signBit
	case v < 0:
		return ^math.Float64bits(v)
	}
	return math.Float64bits(v) | signBit
}

// CutFloat64 reads what AppendFloat64 wrote.
func CutFloat64(src []byte) (v float64, rest []byte, err error) {
	u, rest, err := CutUint64(src)
	if err != nil {
		return 0, nil, err
	}
	if v = math.Float64frombits(^u); u&signBit != 0 {
		v = math.Float64frombits(u &^ signBit)
	}
	if sortableFloat(v) != u {
		return 0, nil, errNotCanonical
	}
	return v, rest, nil
}

// AppendBool appends v in one byte.
func AppendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// CutBool reads what AppendBool wrote.
func CutBool(src []byte) (v bool, rest []byte, err error) {
	b, rest, err := CutFixed(src, 1)
	if err != nil {
		return false, nil, err
	}
	if b[0] > 1 {
		return false, nil, errNotCanonical
	}
	return b[0] == 1, rest, nil
}

// AppendTime appends the instant t in 12 bytes. Its zone is no part of a key.
func AppendTime(dst []byte, t time.Time) []byte {
	return binary.BigEndian.AppendUint32(AppendInt64(dst, t.Unix()), uint32(t.Nanosecond()))
}

// CutTime reads what AppendTime wrote, in UTC.
func CutTime(src []byte) (t time.Time, rest []byte, err error) {
	b, rest, err := CutFixed(src, 12)
	if err != nil {
		return time.Time{}, nil, err
	}
	seconds, nanos := int64(binary.BigEndian.Uint64(b)^signBit), binary.BigEndian.Uint32(b[8:])
	if nanos >= uint32(time.Second) {
		return time.Time{}, nil, errNotCanonical
	}
	return time.Unix(seconds, int64(nanos)).UTC(), rest, nil
}

// CutFixed splits off the first n bytes of src.
func CutFixed(src []byte, n int) (b, rest []byte, err error) {
	if n < 0 || len(src) < n {
		return nil, nil, errShort
	}
	return src[:n:n], src[n:], nil
}

// PrefixEnd returns the least key that sorts after every key with the prefix,
// or nil if there is none.
func PrefixEnd(prefix []byte) []byte {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xFF {
			end := bytes.Clone(prefix[:i+1])
			end[i]++
			return end
		}
	}
	return nil
}
