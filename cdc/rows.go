package cdc

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/weir/weir/serde"
)

// Rows returns the serde that decodes a row into a struct, by column name.
//
// A field takes the column that its json tag names. With no tag, case and
// underscores are ignored, so CustomerID takes customer_id. Other columns are
// left out. A field with no column is an error, unless it is a pointer or is
// tagged omitzero or omitempty. NULL leaves a field zero.
//
// A number that does not fit its integer field is an error. [Decimal] keeps
// every digit, as does any, with a json.Number. A time.Time takes a date or a
// timestamp, and reads one with no zone as UTC.
//
// V may also be a map, or a type with its own way to read JSON.
func Rows[V any]() serde.Serde[V] { return rowSerde[V]{newMapping(reflect.TypeFor[V]())} }

type rowSerde[V any] struct{ mapping *mapping }

func (rowSerde[V]) Name() string   { return "json" }
func (s rowSerde[V]) Check() error { return s.mapping.err }

func (rowSerde[V]) Append(dst []byte, v V) ([]byte, error) {
	data, err := json.Marshal(&v, encoding)
	return append(dst, data...), err
}

func (s rowSerde[V]) Decode(data []byte) (v V, err error) {
	err = s.mapping.decode(data, &v)
	return v, err
}

// A mapping says which field of a struct takes which column.
type mapping struct {
	into   reflect.Type
	err    error
	fields []field        // none if the type decodes itself
	tagged map[string]int // by exact name
	folded map[string]int // the untagged, by folded name
}

type field struct {
	name     string
	index    []int
	optional bool
}

func newMapping(t reflect.Type) *mapping {
	m := &mapping{into: t, tagged: map[string]int{}, folded: map[string]int{}}
	pointer := reflect.PointerTo(t)
	if t.Kind() != reflect.Struct || pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[json.UnmarshalerFrom]()) {
		return m
	}
	if m.add(t, nil); m.err == nil && len(m.fields) == 0 {
		m.err = fmt.Errorf("cdc.Rows: %s has no exported field", t)
	}
	return m
}

func (m *mapping) add(t reflect.Type, path []int) {
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		name, flags, _ := strings.Cut(tag, ",")
		index := append(path[:len(path):len(path)], f.Index...)
		switch {
		case tag == "-":
		case f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct:
			m.add(f.Type, index)
		case f.IsExported():
			names, key := m.tagged, name
			if name == "" {
				names, name, key = m.folded, f.Name, string(fold(nil, []byte(f.Name)))
			}
			if _, taken := names[key]; taken {
				m.err = fmt.Errorf("cdc.Rows: two fields of %s take the column %q: tag one with another name", m.into, name)
			}
			names[key] = len(m.fields)
			m.fields = append(m.fields, field{name, index, f.Type.Kind() == reflect.Pointer || strings.Contains(flags, "omit")})
		}
	}
}

func fold(dst, name []byte) []byte {
	for _, c := range name {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c != '_' {
			dst = append(dst, c)
		}
	}
	return dst
}

// A reading is what one decode needs, kept for the next.
type reading struct {
	input        bytes.Buffer
	decoder      jsontext.Decoder
	name, folded []byte
	seen         []bool
}

var readings = sync.Pool{New: func() any { return new(reading) }}

func (m *mapping) decode(data []byte, into any) (err error) {
	switch {
	case m.err != nil:
		return m.err
	case m.fields == nil:
		err = json.Unmarshal(data, into, decoding)
	default:
		r := readings.Get().(*reading)
		defer readings.Put(r)
		r.input.Reset()
		r.input.Write(data)
		r.decoder.Reset(&r.input, decoding)
		r.seen = append(r.seen[:0], make([]bool, len(m.fields))...)
		err = m.fill(reflect.ValueOf(into).Elem(), r, len(bytes.TrimSpace(data)))
	}
	if err != nil {
		return fmt.Errorf("decoding a row into %s: %w", m.into, err)
	}
	return nil
}

func (m *mapping) fill(row reflect.Value, r *reading, size int) error {
	d := &r.decoder
	if open, err := d.ReadToken(); err != nil || open.Kind() != '{' {
		return errors.New("it is not a JSON object")
	}
	for d.PeekKind() == '"' {
		if err := m.member(row, r); err != nil {
			return err
		}
	}
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	if d.InputOffset() < int64(size) {
		return errors.New("more follows the JSON object")
	}
	for i, f := range m.fields {
		if !r.seen[i] && !f.optional {
			return fmt.Errorf("it has no column for %s: tag the field with the column's name, or make it a pointer", f.name)
		}
	}
	return nil
}

// member reads one column.
func (m *mapping) member(row reflect.Value, r *reading) error {
	quoted, err := r.decoder.ReadValue()
	if err != nil {
		return err
	}
	r.name, _ = jsontext.AppendUnquote(r.name[:0], quoted) // the decoder has checked it
	i, ok := m.tagged[string(r.name)]
	if !ok {
		r.folded = fold(r.folded[:0], r.name)
		if i, ok = m.folded[string(r.folded)]; !ok {
			return r.decoder.SkipValue()
		}
	}
	if r.seen[i] {
		return fmt.Errorf("column %q is the second that fits %s: tag the field with the right one", r.name, m.fields[i].name)
	}
	r.seen[i] = true
	if err := json.UnmarshalDecode(&r.decoder, row.FieldByIndex(m.fields[i].index).Addr().Interface()); err != nil {
		return fmt.Errorf("column %q: %w", r.name, err)
	}
	return nil
}
