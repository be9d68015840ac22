package events

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"unicode/utf8"

	"github.com/weir/weir/cdc/internal/pgtext"
)

// A value is valid, compact JSON with the fewest escapes, so it can be taken
// apart without checks. It is empty where there is none.
type value []byte

// parse checks a message's key or value. Null and nothing are alike.
func parse(data []byte) (value, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil
	}
	v, err := jsontext.AppendFormat(make([]byte, 0, len(data)), data)
	switch {
	case err == nil:
		return v, nil
	case data[0] == 0:
		return nil, errors.New("it is not JSON, and begins as Schema Registry's framing does: for Avro, set ToJSON")
	case !utf8.Valid(data):
		return nil, errors.New("it is not UTF-8")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, fmt.Errorf("its JSON is cut short: %w", err)
	}
	return nil, fmt.Errorf("it is not valid JSON: %w", err)
}

func (v value) is(first byte) bool { return len(v) > 0 && v[0] == first }
func (v value) null() bool         { return len(v) == 0 || v[0] == 'n' }

// text returns a string's content, and any other value as it is.
func (v value) text() []byte {
	switch {
	case !v.is('"'):
		return v
	case bytes.IndexByte(v, '\\') < 0:
		return v[1 : len(v)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, v) // It is valid.
	return text
}

// integer returns a whole number, bare or in a string.
func (v value) integer() (int64, bool) {
	n, err := strconv.ParseInt(string(v.text()), 10, 64)
	return n, err == nil
}

// cut splits off the value that v begins with.
func (v value) cut() (first, rest value) {
	for i, depth := 0, 0; i < len(v); i++ {
		switch v[i] {
		case '"':
			for i++; v[i] != '"'; i++ {
				if v[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth < 0 {
				return v[:i:i], v[i:]
			}
		case ',', ':':
			if depth == 0 {
				return v[:i:i], v[i:]
			}
		}
	}
	return v, nil
}

// parts yields an array's elements, or an object's names and values in turn.
func (v value) parts() iter.Seq[value] {
	return func(yield func(value) bool) {
		for rest := v; len(rest) > 2; {
			var part value
			if part, rest = rest[1:].cut(); !yield(part) {
				return
			}
		}
	}
}

// An object is the members of a JSON object, in order.
type object []member

type member struct {
	name  []byte
	value value
}

// object returns nil unless v is an object.
func (v value) object() object {
	if !v.is('{') {
		return nil
	}
	o := make(object, 0, 8)
	var name value
	for part := range v.parts() {
		if name == nil {
			name = part
		} else {
			o, name = append(o, member{name.text(), part}), nil
		}
	}
	return o
}

func (o object) get(name string) value {
	for _, m := range o {
		if string(m.name) == name {
			return m.value
		}
	}
	return nil
}

func (o object) has(names ...string) bool {
	for _, name := range names {
		if o.get(name) == nil {
			return false
		}
	}
	return true
}

func (o object) names() (names []string) {
	for _, m := range o {
		names = append(names, string(m.name))
	}
	return names
}

func (o object) append(dst []byte) []byte {
	dst = append(dst, '{')
	for i, m := range o {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(append(pgtext.AppendString(dst, m.name), ':'), m.value...)
	}
	return append(dst, '}')
}
