// Package pgtext turns PostgreSQL's text output into the JSON of a copied row.
//
// It expects the session settings in [Settings]. It never fails: text that is
// not what its type promises, such as NaN or infinity, becomes a JSON string.
package pgtext

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json/jsontext"
)

// Settings returns what every session that prints values must set, or a row's
// text would depend on the server's configuration.
func Settings() map[string]string {
	return map[string]string{
		"TimeZone":           "UTC",
		"DateStyle":          "ISO",
		"IntervalStyle":      "iso_8601",
		"bytea_output":       "hex",
		"extra_float_digits": "3",
		"client_encoding":    "UTF8",
		"search_path":        "pg_catalog", // regclass and its like print by it
	}
}

// A Kind is a way to write a value.
type Kind uint8

// The kinds.
const (
	Text      Kind = iota // a string, as PostgreSQL prints it
	Number                // a number, with all its digits
	Bool                  // true or false
	Bytes                 // base64
	JSON                  // itself, compact
	Timestamp             // ISO 8601: a date, or a date and time, with Z if zoned
	ZonedTime             // ISO 8601: a time of day in UTC
	Money                 // a number, without the currency
	Hstore                // an object of strings and nulls
	Array                 // an array, nested for each dimension, without its bounds
)

// A Type says how to write the values of a column. The zero Type is text.
type Type struct {
	Kind      Kind
	Scale     int   // of Money: its digits after the point
	Element   *Type // of an Array
	Delimiter byte  // of an Array
}

// Append appends a value, which is not NULL, as JSON.
func (t *Type) Append(dst, text []byte) []byte {
	var out []byte
	switch t.Kind {
	case Text:
	case Number:
		if isNumber(text) {
			return append(dst, text...)
		}
	case Bool:
		switch string(text) {
		case "t":
			return append(dst, "true"...)
		case "f":
			return append(dst, "false"...)
		}
	case Bytes:
		out = appendBytes(dst, text)
	case JSON:
		if compact, err := jsontext.AppendFormat(dst, text, Lenient); err == nil {
			return compact
		}
	case Timestamp:
		out = appendTimestamp(dst, text)
	case ZonedTime:
		out = appendZonedTime(dst, text)
	case Money:
		out = appendMoney(dst, text, t.Scale)
	case Hstore:
		out = appendHstore(dst, text)
	case Array:
		out = t.appendArray(dst, text)
	}
	if out == nil {
		return AppendString(dst, text)
	}
	return out
}

// AppendString appends text as a JSON string, with the fewest escapes.
func AppendString(dst, text []byte) []byte {
	if !isPlain(text) {
		dst, _ = jsontext.AppendQuote(dst, text) // the server sends only UTF-8
		return dst
	}
	return append(append(append(dst, '"'), text...), '"')
}

// isPlain reports whether text is ASCII that needs no escape, looking at eight
// bytes at a time.
func isPlain(text []byte) bool {
	const ones = 0x0101010101010101
	for ; len(text) >= 8; text = text[8:] {
		w := binary.LittleEndian.Uint64(text)
		// A byte's top bit ends up set if it was set, or if a subtraction borrows.
		if (w|(w-ones*' ')|((w^ones*'"')-ones)|((w^ones*'\\')-ones))&(ones*0x80) != 0 {
			return false
		}
	}
	for _, c := range text {
		if c < ' ' || c >= 0x80 || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}

// digits counts the digits that text begins with.
func digits(text []byte) int {
	for i, c := range text {
		if c-'0' > 9 {
			return i
		}
	}
	return len(text)
}

// isNumber reports whether text is a JSON number.
func isNumber(text []byte) bool {
	if len(text) > 0 && text[0] == '-' {
		text = text[1:]
	}
	n := digits(text)
	if n == 0 || n > 1 && text[0] == '0' {
		return false
	}
	if text = text[n:]; len(text) > 0 && text[0] == '.' {
		if n = digits(text[1:]); n == 0 {
			return false
		}
		text = text[1+n:]
	}
	if len(text) > 2 && text[0] == 'e' && (text[1] == '+' || text[1] == '-') {
		return digits(text[2:]) == len(text)-2
	}
	return len(text) == 0
}

// The functions below, and those in the other files, return nil for text that
// they do not understand.

func appendBytes(dst, text []byte) []byte {
	text, ok := bytes.CutPrefix(text, []byte(`\x`))
	if !ok {
		return nil
	}
	dst = append(dst, '"')
	var chunk [3 * 64]byte // a multiple of three, so that only the last is padded
	for len(text) > 0 {
		take := min(len(text), 2*len(chunk))
		n, err := hex.Decode(chunk[:], text[:take])
		if err != nil {
			return nil
		}
		dst, text = base64.StdEncoding.AppendEncode(dst, chunk[:n]), text[take:]
	}
	return append(dst, '"')
}

// appendMoney goes by the digits alone, since the symbols follow the locale.
func appendMoney(dst, text []byte, scale int) []byte {
	units := make([]byte, 0, 24)
	for _, c := range text {
		if c-'0' <= 9 {
			units = append(units, c)
		}
	}
	whole := len(units) - scale
	if whole < 1 || whole > 1 && units[0] == '0' {
		return nil
	}
	if bytes.ContainsAny(text, "-(") {
		dst = append(dst, '-')
	}
	if dst = append(dst, units[:whole]...); scale > 0 {
		dst = append(append(dst, '.'), units[whole:]...)
	}
	return dst
}
