package pgtext

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
)

// Lenient are the options that admit, and leave as it is, all that a json
// column can hold.
var Lenient = json.JoinOptions(
	jsontext.AllowDuplicateNames(true),
	jsontext.AllowInvalidUTF8(true), // half a surrogate pair, as an escape
	jsontext.PreserveRawStrings(true),
)

// A Cell is one column's value in a row.
type Cell struct {
	Form Form
	Data []byte
}

// A Form says what a [Cell] holds. All but Converted are pgoutput's tags.
type Form byte

// The forms.
const (
	Null      Form = 'n'
	Printed   Form = 't' // PostgreSQL's text
	Unchanged Form = 'u' // a large value that an update left alone, and did not send
	Converted Form = 'j' // JSON already
)

// An Encoder writes the rows of one table.
type Encoder struct {
	types  []Type
	labels [][]byte // `"name":`
	key    []int
}

// NewEncoder returns an encoder for these columns, of which key lists those in the key.
func NewEncoder(names []string, types []Type, key []int) *Encoder {
	e := &Encoder{types: types, key: key}
	for _, name := range names {
		e.labels = append(e.labels, append(AppendString(nil, []byte(name)), ':'))
	}
	return e
}

// AppendKey appends an object of the key's columns. It reports false if one of
// them has no value.
func (e *Encoder) AppendKey(dst []byte, cells []Cell) (_ []byte, ok bool) {
	separator := byte('{')
	for _, i := range e.key {
		if form := cells[i].Form; form == Null || form == Unchanged {
			return dst, false
		}
		dst, separator = e.appendMember(append(dst, separator), i, &cells[i]), ','
	}
	return append(dst, '}'), true
}

// AppendRow appends an object of all columns, of which none is Unchanged.
func (e *Encoder) AppendRow(dst []byte, cells []Cell) []byte {
	separator := byte('{')
	for i := range cells {
		dst, separator = e.appendMember(append(dst, separator), i, &cells[i]), ','
	}
	return append(dst, '}')
}

func (e *Encoder) appendMember(dst []byte, i int, c *Cell) []byte {
	dst = append(dst, e.labels[i]...)
	switch c.Form {
	case Printed:
		return e.types[i].Append(dst, c.Data)
	case Converted:
		return append(dst, c.Data...)
	}
	return append(dst, "null"...)
}

// Fill gives the Unchanged cells their values from a row that AppendRow wrote,
// to which they then refer. It reports false if row is not such a row.
func (e *Encoder) Fill(cells []Cell, row []byte) bool {
	d := jsontext.NewDecoder(bytes.NewBuffer(row), Lenient)
	if open, err := d.ReadToken(); err != nil || open.Kind() != '{' {
		return false
	}
	for i := range cells {
		if name, err := d.ReadValue(); err != nil || !bytes.Equal(name, e.labels[i][:len(e.labels[i])-1]) {
			return false
		}
		value, err := d.ReadValue()
		if err != nil {
			return false
		}
		if end := int(d.InputOffset()); cells[i].Form == Unchanged {
			cells[i] = Cell{Converted, row[end-len(value) : end]}
		}
	}
	return true
}

// SplitCopy splits a line of COPY's text format into cells, which refer to the
// line. It overwrites the line's escapes.
func SplitCopy(cells []Cell, line []byte) error {
	line = bytes.TrimSuffix(line, []byte("\n"))
	escapes := bytes.IndexByte(line, '\\') >= 0
	for i := range cells {
		field := line
		tab := bytes.IndexByte(line, '\t')
		if (tab < 0) != (i == len(cells)-1) {
			return fmt.Errorf("a row from COPY does not have %d columns", len(cells))
		}
		if tab >= 0 {
			field, line = line[:tab], line[tab+1:]
		}
		switch {
		case !escapes:
			cells[i] = Cell{Printed, field}
		case string(field) == `\N`:
			cells[i] = Cell{Form: Null}
		default:
			cells[i] = Cell{Printed, unescape(field)}
		}
	}
	return nil
}

// controls maps an escape's letter to its byte. COPY writes no other escapes,
// apart from a backslash before itself.
var controls = [256]byte{'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v'}

func unescape(field []byte) []byte {
	n := bytes.IndexByte(field, '\\')
	if n < 0 {
		return field
	}
	for i := n; i < len(field); i, n = i+1, n+1 {
		c := field[i]
		if c == '\\' && i+1 < len(field) {
			i++
			if c = field[i]; controls[c] != 0 {
				c = controls[c]
			}
		}
		field[n] = c
	}
	return field[:n]
}
