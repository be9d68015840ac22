package display

import (
	"bytes"
	"encoding/hex"
	"encoding/json/jsontext"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/weir/weir/internal/schema"
)

// A UUID is an array of 16 bytes, shown as 36 characters.
const (
	uuidBytes      = 16
	uuidCharacters = 36
)

// scalar holds one parsed JSON scalar, in the field that its shape calls for.
type scalar struct {
	bool  bool
	int   int64
	uint  uint64
	float float64
	time  time.Time
	bytes []byte
}

func parseScalar(s *schema.Shape, json []byte) (v scalar, err error) {
	text, quoteErr := jsontext.AppendUnquote(nil, json)
	quoted, ok := quoteErr == nil, true
	switch s.Kind {
	case schema.Bool:
		v.bool = string(json) == "true"
		ok = v.bool || string(json) == "false"
	case schema.Int:
		v.int, err = strconv.ParseInt(string(json), 10, s.Bits)
	case schema.Uint:
		v.uint, err = strconv.ParseUint(string(json), 10, s.Bits)
	case schema.Float:
		if !quoted {
			text = json
		}
		v.float, err = strconv.ParseFloat(string(text), s.Bits)
	case schema.Time:
		v.time, err = time.Parse(time.RFC3339Nano, string(text))
	case schema.String, schema.Text:
		v.bytes, ok = text, quoted
	case schema.Bytes, schema.Binary:
		if isUUID(s) && len(text) == uuidCharacters {
			v.bytes, err = hex.AppendDecode(nil, bytes.ReplaceAll(text, []byte("-"), nil))
		} else {
			v.bytes, err = parseBase64(text)
		}
		ok = quoted && (s.Len == nil || len(v.bytes) == *s.Len)
	default:
		ok = false
	}
	if err != nil || !ok {
		return scalar{}, mismatch(s, json)
	}
	return v, nil
}

func mismatch(s *schema.Shape, json []byte) error {
	hint := ""
	switch s.Kind {
	case schema.Time:
		hint = ", in RFC 3339"
	case schema.Bytes, schema.Binary:
		hint = ", in base64"
	case schema.Struct:
		hint = ", as a JSON object with the members"
		for _, f := range s.Fields {
			hint += " " + strconv.Quote(f.Name)
		}
	default:
	}
	return fmt.Errorf("got %.60s where the topic has the type %s%s", json, s, hint)
}

func isUUID(s *schema.Shape) bool { return s.Len != nil && *s.Len == uuidBytes }

func appendBinary(dst []byte, s *schema.Shape, b []byte) []byte {
	if isUUID(s) && len(b) == uuidBytes {
		return fmt.Appendf(dst, `"%x-%x-%x-%x-%x"`, b[:4], b[4:6], b[6:8], b[8:10], b[10:])
	}
	return appendBase64(dst, b)
}

// appendFloat appends a number, or "NaN", "+Inf" or "-Inf".
func appendFloat(dst []byte, f float64, bits int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return fmt.Appendf(dst, `"%v"`, f)
	}
	if bits != 32 {
		bits = 64
	}
	return jsontext.AppendFloat(dst, f, bits)
}

func appendTime(dst []byte, t time.Time) ([]byte, error) {
	if _, offset := t.Zone(); offset%60 != 0 {
		return nil, errLossy
	}
	dst, err := t.AppendText(append(dst, '"'))
	return append(dst, '"'), err
}

// appendName begins the i-th member of an object.
func appendName(dst []byte, i int, name string) []byte {
	if i > 0 {
		dst = append(dst, ',')
	}
	dst, _ = jsontext.AppendQuote(dst, name) // Names come from Go source, which is UTF-8.
	return append(dst, ':')
}
