// Package display shows stored keys and values as JSON, and reads that JSON
// back into bytes, with no need of the Go types that wrote them.
//
// A [schema.Format] says how to decode. Under the zero Format, a key is text
// or a JSON object, and a value is JSON. Whatever would not read back from its
// plain form gets a [Mark], so showing never fails and loses nothing.
//
// A null key and a tombstone are the caller's to show.
package display

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/internal/schema"
)

// A Mark says how to read JSON that is not in the plain form. Besides the
// constants there are "v1", "v2" and so on, for a value in another version
// than the one that its format writes.
type Mark string

// The marks.
const (
	Plain  Mark = ""
	Text   Mark = "text"   // a JSON string, whose text is the bytes
	Base64 Mark = "base64" // a JSON string, in standard base64
)

// Key appends a key as JSON.
func Key(dst []byte, f schema.Format, data []byte) ([]byte, Mark) {
	if decodes(f) && f.Serde != schema.SerdeString {
		return Value(dst, f, data)
	}
	if bytes.HasPrefix(data, []byte("{")) {
		if out, ok := appendVerbatim(dst, data); ok {
			return out, Plain
		}
	}
	if out, err := jsontext.AppendQuote(dst, data); err == nil {
		return out, Plain
	}
	return appendBase64(dst, data), Base64
}

// Value appends a value as JSON, which is never null.
func Value(dst []byte, f schema.Format, data []byte) ([]byte, Mark) {
	written, mark, content := f, Plain, data
	if f.Serde == schema.SerdeVersioned {
		var version int
		if version, content = schema.CutVersion(data); version > len(f.Versions) || version == 1 && schema.Versioned(data) {
			return appendBase64(dst, data), Base64
		}
		if written = f.Versions[version-1]; version != f.Writes {
			mark = Mark("v" + strconv.Itoa(version))
		}
	}
	if out, err := decode(dst, written, content); err == nil && string(out[len(dst):]) != "null" {
		return out, mark
	}
	if (!decodes(f) || f.Serde == schema.SerdeJSON) && utf8.Valid(data) {
		out, _ := jsontext.AppendQuote(dst, data)
		return out, Text
	}
	return appendBase64(dst, data), Base64
}

// ParseKey returns the bytes of a key that Key showed. The result is not nil.
func ParseKey(f schema.Format, json []byte, mark Mark) ([]byte, error) {
	if mark == Plain && (!decodes(f) || f.Serde == schema.SerdeString) {
		if jsontext.Value(json).Kind() != '"' {
			return compact(json)
		}
		mark = Text
	}
	return ParseValue(f, json, mark)
}

// TypedKey returns the bytes of a key as a person types it: text with no quotes
// around it, or JSON where the format calls for that.
func TypedKey(f schema.Format, text string, mark Mark) ([]byte, error) {
	switch {
	case mark == Base64:
		return parseBase64([]byte(text))
	case mark == Text:
		return []byte(text), nil
	case mark != Plain:
		return nil, fmt.Errorf("%q is not a key format: use text or base64", mark)
	case !decodes(f) || f.Serde == schema.SerdeString:
		return []byte(text), nil
	}
	if jsontext.Value(text).IsValid() && (f.Shape == nil || f.Shape.Kind != schema.String || strings.HasPrefix(text, `"`)) {
		return ParseValue(f, []byte(text), Plain)
	}
	quoted, err := jsontext.AppendQuote(nil, text)
	if err != nil {
		return nil, err
	}
	return ParseValue(f, quoted, Plain)
}

// Unspaced returns a typed key that is a JSON object as weir would have stored it,
// for a second look. It returns nil for any other key, and if that changes nothing.
func Unspaced(key []byte) []byte {
	if out, err := compact(key); err == nil && out[0] == '{' && len(out) < len(key) {
		return out
	}
	return nil
}

// ParseValue returns the bytes of a value that Value showed. The result is not nil.
func ParseValue(f schema.Format, json []byte, mark Mark) ([]byte, error) {
	if mark == Text || mark == Base64 {
		text, err := jsontext.AppendUnquote([]byte{}, bytes.TrimSpace(json))
		if err != nil {
			return nil, fmt.Errorf("the format %s needs a JSON string", mark)
		}
		if mark == Base64 {
			return parseBase64(text)
		}
		return text, nil
	}
	version := f.Writes
	if mark != Plain {
		digits, ok := strings.CutPrefix(string(mark), "v")
		if version, _ = strconv.Atoi(digits); !ok || version < 1 || version > len(f.Versions) {
			return nil, fmt.Errorf("%q is not a format of this topic: use text or base64", mark)
		}
	}
	if version < 1 || version > len(f.Versions) {
		return encode(f, json)
	}
	content, err := encode(f.Versions[version-1], json)
	if err == nil && (version > 1 || schema.Versioned(content)) {
		content = append(schema.AppendVersion(nil, version), content...)
	}
	return content, err
}

// decodes reports whether f says more about the bytes than the zero Format does.
func decodes(f schema.Format) bool {
	switch f.Serde {
	case schema.SerdeString, schema.SerdeInt64, schema.SerdeJSON, schema.SerdeMsgPack, schema.SerdeVersioned:
		return true
	case schema.SerdeOrdered:
		return f.Shape != nil
	case schema.SerdeWindowed, schema.SerdeByEnd, schema.SerdeNumbered:
		return f.Inner != nil
	}
	return false
}

// errLossy reports bytes whose JSON would not give them back.
var errLossy = errors.New("JSON cannot hold these bytes")

func decode(dst []byte, f schema.Format, data []byte) ([]byte, error) {
	switch {
	case !decodes(f):
	case f.Serde == schema.SerdeString:
		return jsontext.AppendQuote(dst, data)
	case f.Serde == schema.SerdeInt64:
		if len(data) != 8 {
			return nil, errLossy
		}
		return strconv.AppendInt(dst, int64(binary.BigEndian.Uint64(data)), 10), nil
	case f.Serde == schema.SerdeMsgPack:
		return showMsgPack(dst, f.Shape, data)
	case f.Serde == schema.SerdeOrdered:
		return whole(showOrdered(dst, f.Shape, data))
	case f.Inner != nil:
		return whole(showWindowed(dst, f, data))
	}
	if out, ok := appendVerbatim(dst, data); ok {
		return out, nil
	}
	return nil, errLossy
}

func encode(f schema.Format, json []byte) ([]byte, error) {
	json, err := compact(json)
	switch {
	case err != nil || !decodes(f):
	case f.Serde == schema.SerdeString:
		text, err := parseScalar(&schema.Shape{Kind: schema.String}, json)
		return append([]byte{}, text.bytes...), err
	case f.Serde == schema.SerdeInt64:
		n, err := parseScalar(&schema.Shape{Kind: schema.Int, Bits: 64}, json)
		return binary.BigEndian.AppendUint64(nil, uint64(n.int)), err
	case f.Serde == schema.SerdeMsgPack:
		return parseMsgPack(f.Shape, json)
	case f.Serde == schema.SerdeOrdered:
		return parseOrdered([]byte{}, f.Shape, json)
	case f.Inner != nil:
		return parseWindowed(f, json)
	}
	return json, err
}

// whole refuses a decoding that left bytes unread.
func whole(out, rest []byte, err error) ([]byte, error) {
	if err == nil && len(rest) > 0 {
		err = errLossy
	}
	return out, err
}

// compact returns a copy of json with no white space. Member order, digits and escapes are kept.
func compact(json []byte) ([]byte, error) {
	return appendCompact(make([]byte, 0, len(json)), json)
}

func appendCompact(dst, json []byte) ([]byte, error) {
	return jsontext.AppendFormat(dst, json, jsontext.PreserveRawStrings(true), jsontext.AllowDuplicateNames(true))
}

// appendVerbatim appends data if it is JSON that is already compact.
func appendVerbatim(dst, data []byte) ([]byte, bool) {
	out, err := appendCompact(dst, data)
	return out, err == nil && len(out)-len(dst) == len(data)
}

func appendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

func parseBase64(text []byte) ([]byte, error) {
	data, err := base64.StdEncoding.AppendDecode([]byte{}, text)
	if err != nil {
		return nil, fmt.Errorf("the text is not base64: %w", err)
	}
	return data, nil
}
