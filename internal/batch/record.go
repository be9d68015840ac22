package batch

import (
	"encoding/binary"
	"iter"
)

// A Record is one record, as bytes. A nil Key or Value is null, which differs
// from empty: only a nil Value is a tombstone.
type Record struct {
	Offset  int64
	Time    int64 // Unix milliseconds
	Key     []byte
	Value   []byte
	Headers Headers
}

// Headers are a record's headers, still encoded, so that passing them on costs
// one copy. Nil means none.
type Headers []byte

// All yields each header's name and value, in order.
func (h Headers) All() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		count, at := varint(h, 0)
		for range count {
			var name, value []byte
			name, at = field(h, at)
			value, at = field(h, at)
			if at < 0 || !yield(string(name), value) {
				return
			}
		}
	}
}

// Get returns the value of the last header of that name.
func (h Headers) Get(name string) (value []byte, ok bool) {
	for n, v := range h.All() {
		if n == name {
			value, ok = v, true
		}
	}
	return value, ok
}

// With returns a copy with one more header at the end.
func (h Headers) With(name string, value []byte) Headers {
	count, at := int64(0), 0
	if len(h) > 0 {
		count, at = varint(h, 0)
	}
	out := make([]byte, 0, len(h)+len(name)+len(value)+3*binary.MaxVarintLen32)
	out = append(binary.AppendVarint(out, count+1), h[at:]...)
	out = append(binary.AppendVarint(out, int64(len(name))), name...)
	return appendField(out, value)
}

// valid reports whether the headers fill their bytes exactly.
func (h Headers) valid() bool {
	count, at := varint(h, 0)
	if count < 0 || count > int64(len(h)) {
		return false
	}
	for range count {
		var name []byte
		if name, at = field(h, at); name == nil {
			return false
		}
		_, at = field(h, at)
	}
	return at == len(h)
}

// varint reads the zigzag number at data[at:], and returns where it ends. That
// is -1 on bad input, and stays so through later calls.
func varint(data []byte, at int) (v int64, end int) {
	if uint(at) >= uint(len(data)) {
		return 0, -1
	}
	if b := data[at]; b < 0x80 {
		return int64(b>>1) ^ -int64(b&1), at + 1
	}
	v, n := binary.Varint(data[at:])
	if n <= 0 {
		return 0, -1
	}
	return v, at + n
}

// field reads a length and that many bytes, as varint reads a number.
func field(data []byte, at int) (f []byte, end int) {
	n, at := varint(data, at)
	switch {
	case at < 0 || n < -1 || n > int64(len(data)-at):
		return nil, -1
	case n == -1:
		return nil, at
	}
	end = at + int(n)
	return data[at:end:end], end
}

func appendField(dst, f []byte) []byte {
	if f == nil {
		return append(dst, 1) // -1
	}
	return append(binary.AppendVarint(dst, int64(len(f))), f...)
}
