package msgpack

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"
)

// Kind says what a Token holds.
type Kind uint8

// The kinds of token. Uint is any integer from zero up, and Int a negative one.
const (
	Nil Kind = iota
	Bool
	Int
	Uint
	Float32
	Float64
	String
	Bytes
	Array
	Map
	Extension
)

func (k Kind) String() string {
	return [...]string{
		"nil", "a boolean", "an integer", "an integer", "a float", "a float",
		"a string", "binary data", "an array", "a map", "an extension",
	}[k]
}

// A Token is a scalar, or the start of an array or a map.
type Token struct {
	Kind Kind
	// N is a boolean as 0 or 1, an integer's bits, a float's bits as a float64,
	// the number of an array's elements or a map's entries, or an extension's type.
	N uint64
	// Data is the content of a String, Bytes or Extension. It shares the input's memory.
	Data []byte
}

// ErrTooDeep reports nesting beyond MaxDepth.
var ErrTooDeep = fmt.Errorf("the value is cyclic, or nested more than %d deep", MaxDepth)

var errShort = errors.New("the MessagePack data ends too soon")

// A Reader is input that has yet to be read.
type Reader []byte

// Next reads a token into t. The count of an array or a map is never more
// than the rest of the input could hold.
func (r *Reader) Next(t *Token) error {
	if len(*r) == 0 {
		return errShort
	}
	c := (*r)[0]
	*r = (*r)[1:]
	switch {
	case c < codeFixMap:
		t.Kind, t.N = Uint, uint64(c)
		return nil
	case c < codeFixArray:
		t.Kind, t.N = Map, uint64(c-codeFixMap)
	case c < codeFixStr:
		t.Kind, t.N = Array, uint64(c-codeFixArray)
	case c < codeNil:
		t.Kind = String
		return r.take(t, uint64(c-codeFixStr))
	case c >= codeNegative:
		t.Kind, t.N = Int, uint64(int64(int8(c)))
		return nil
	default:
		if err := r.wide(t, c); err != nil {
			return err
		}
	}
	if (t.Kind == Array || t.Kind == Map) && t.N > uint64(len(*r)) {
		return errShort
	}
	return nil
}

// wide reads the rest of a token whose first byte, c, holds no value or length.
func (r *Reader) wide(t *Token, c byte) (err error) {
	var n uint64
	switch {
	case c == codeNil:
		t.Kind = Nil
	case c == codeFalse || c == codeTrue:
		t.Kind, t.N = Bool, uint64(c-codeFalse)
	case c >= codeMap16:
		t.Kind = Map
		t.N, err = r.number(2 << (c - codeMap16))
	case c >= codeArray16:
		t.Kind = Array
		t.N, err = r.number(2 << (c - codeArray16))
	case c >= codeStr8:
		if n, err = r.number(1 << (c - codeStr8)); err == nil {
			t.Kind, err = String, r.take(t, n)
		}
	case c >= codeFixExt1:
		err = r.extension(t, 1<<(c-codeFixExt1))
	case c >= codeInt8:
		size := 1 << (c - codeInt8)
		n, err = r.number(size)
		signed := int64(n<<(64-8*size)) >> (64 - 8*size)
		if t.Kind, t.N = Uint, uint64(signed); signed < 0 {
			t.Kind = Int
		}
	case c >= codeUint8:
		t.Kind = Uint
		t.N, err = r.number(1 << (c - codeUint8))
	case c == codeFloat64:
		t.Kind = Float64
		t.N, err = r.number(8)
	case c == codeFloat32:
		n, err = r.number(4)
		t.Kind, t.N = Float32, math.Float64bits(float64(math.Float32frombits(uint32(n))))
	case c >= codeExt8:
		if n, err = r.number(1 << (c - codeExt8)); err == nil {
			err = r.extension(t, n)
		}
	case c >= codeBin8:
		if n, err = r.number(1 << (c - codeBin8)); err == nil {
			t.Kind, err = Bytes, r.take(t, n)
		}
	default:
		err = fmt.Errorf("no MessagePack value starts with %#x", c)
	}
	return err
}

func (r *Reader) number(size int) (n uint64, err error) {
	if len(*r) < size {
		return 0, errShort
	}
	for _, b := range (*r)[:size] {
		n = n<<8 | uint64(b)
	}
	*r = (*r)[size:]
	return n, nil
}

func (r *Reader) take(t *Token, size uint64) error {
	if size > uint64(len(*r)) {
		return errShort
	}
	t.Data, *r = (*r)[:size], (*r)[size:]
	return nil
}

func (r *Reader) extension(t *Token, size uint64) (err error) {
	t.Kind = Extension
	if t.N, err = r.number(1); err != nil {
		return err
	}
	return r.take(t, size)
}

// skip passes over one whole value, without recursion.
func (r *Reader) skip() error {
	var t Token
	for pending := uint64(1); pending > 0; pending-- {
		if err := r.Next(&t); err != nil {
			return err
		}
		if t.Kind == Array {
			pending += t.N
		}
		if t.Kind == Map {
			pending += 2 * t.N
		}
	}
	return nil
}

// End reports input that is left over after a value.
func (r *Reader) End() error {
	if len(*r) > 0 {
		return fmt.Errorf("%d bytes follow the MessagePack value", len(*r))
	}
	return nil
}

// Time returns the time that an Extension token holds.
func (t *Token) Time() (time.Time, error) {
	var seconds, nanos uint64
	zone, b := time.UTC, t.Data
	switch {
	case t.N == extTimestamp && len(b) == 4:
		seconds = uint64(binary.BigEndian.Uint32(b))
	case t.N == extTimestamp && len(b) == 8:
		both := binary.BigEndian.Uint64(b)
		seconds, nanos = both&(1<<34-1), both>>34
	case t.N == extZonedTime && len(b) == 16:
		zone = time.FixedZone("", int(int32(binary.BigEndian.Uint32(b[12:]))))
		fallthrough
	case t.N == extTimestamp && len(b) == 12:
		seconds, nanos = binary.BigEndian.Uint64(b[4:]), uint64(binary.BigEndian.Uint32(b))
	default:
		return time.Time{}, fmt.Errorf("MessagePack extension %d of %d bytes is not a time", int8(t.N), len(b))
	}
	if nanos >= uint64(time.Second) {
		return time.Time{}, fmt.Errorf("a time has %d nanoseconds", nanos)
	}
	return time.Unix(int64(seconds), int64(nanos)).In(zone), nil
}
