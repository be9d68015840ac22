package display

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/schema"
)

func showOrdered(dst []byte, s *schema.Shape, src []byte) (out, rest []byte, err error) {
	if s == nil {
		return nil, nil, errLossy
	}
	switch {
	case s.Kind == schema.Struct:
		dst = append(dst, '{')
		for i, f := range s.Fields {
			if dst, src, err = showOrdered(appendName(dst, i, f.Name), f.Shape, src); err != nil {
				return nil, nil, err
			}
		}
		return append(dst, '}'), src, nil
	case s.Kind == schema.Bool:
		v, rest, err := ordered.CutBool(src)
		return strconv.AppendBool(dst, v), rest, err
	case s.Kind == schema.Int:
		v, rest, err := ordered.CutInt64(src)
		return strconv.AppendInt(dst, v, 10), rest, err
	case s.Kind == schema.Uint:
		v, rest, err := ordered.CutUint64(src)
		return strconv.AppendUint(dst, v, 10), rest, err
	case s.Kind == schema.Float:
		v, rest, err := ordered.CutFloat64(src)
		return appendFloat(dst, v, s.Bits), rest, err
	case s.Kind == schema.Time:
		v, rest, err := ordered.CutTime(src)
		if err == nil {
			dst, err = appendTime(dst, v)
		}
		return dst, rest, err
	case s.Kind == schema.String:
		v, rest, err := ordered.CutBytes(src)
		if err == nil {
			dst, err = jsontext.AppendQuote(dst, v)
		}
		return dst, rest, err
	case s.Kind == schema.Bytes && s.Len != nil:
		v, rest, err := ordered.CutFixed(src, *s.Len)
		return appendBinary(dst, s, v), rest, err
	case s.Kind == schema.Bytes:
		v, rest, err := ordered.CutBytes(src)
		return appendBinary(dst, s, v), rest, err
	}
	return nil, nil, errLossy
}

func parseOrdered(dst []byte, s *schema.Shape, text []byte) ([]byte, error) {
	if s == nil {
		return nil, errLossy
	}
	if s.Kind == schema.Struct {
		members, err := membersOf(s, text)
		if err != nil {
			return nil, err
		}
		for _, f := range s.Fields {
			if dst, err = parseOrdered(dst, f.Shape, members[f.Name]); err != nil {
				return nil, fmt.Errorf("field %s: %w", f.Name, err)
			}
		}
		return dst, nil
	}
	v, err := parseScalar(s, text)
	switch {
	case err != nil:
		return nil, err
	case s.Kind == schema.Bool:
		return ordered.AppendBool(dst, v.bool), nil
	case s.Kind == schema.Int:
		return ordered.AppendInt64(dst, v.int), nil
	case s.Kind == schema.Uint:
		return ordered.AppendUint64(dst, v.uint), nil
	case s.Kind == schema.Float:
		return ordered.AppendFloat64(dst, v.float), nil
	case s.Kind == schema.Time:
		return ordered.AppendTime(dst, v.time), nil
	case s.Len != nil:
		return append(dst, v.bytes...), nil
	}
	return ordered.AppendBytes(dst, v.bytes), nil
}

// membersOf reads a JSON object that has exactly the fields of s.
func membersOf(s *schema.Shape, text []byte) (members map[string]jsontext.Value, err error) {
	if json.Unmarshal(text, &members) != nil || len(members) != len(s.Fields) {
		return nil, mismatch(s, text)
	}
	for _, f := range s.Fields {
		if members[f.Name] == nil {
			return nil, mismatch(s, text)
		}
	}
	return members, nil
}

// windowShape returns the JSON object that a key around an inner one is shown as.
func windowShape(f schema.Format) *schema.Shape {
	instant := &schema.Shape{Kind: schema.Time}
	fields := []schema.Field{{Name: "key"}, {Name: "start", Shape: instant}, {Name: "end", Shape: instant}}
	if f.Serde == schema.SerdeNumbered {
		fields[1].Name, fields[2] = "time", schema.Field{Name: "number", Shape: &schema.Shape{Kind: schema.Int, Bits: 64}}
	}
	return &schema.Shape{Kind: schema.Struct, Fields: fields}
}

// boundSize is the length of an encoded bound.
const boundSize = 8

func showWindowed(dst []byte, f schema.Format, src []byte) (out, rest []byte, err error) {
	if f.Serde == schema.SerdeByEnd && len(src) >= boundSize {
		src = slices.Concat(src[boundSize:], src[:boundSize])
	}
	key, src, err := ordered.CutBytes(src)
	if err != nil {
		return nil, nil, err
	}
	dst, mark := Key(append(dst, `{"key":`...), *f.Inner, key)
	if mark != Plain {
		return nil, nil, errLossy
	}
	for _, bound := range windowShape(f).Fields[1:] {
		var n int64
		if n, src, err = ordered.CutInt64(src); err != nil {
			return nil, nil, err
		}
		if dst = appendName(dst, 1, bound.Name); bound.Shape.Kind == schema.Int {
			dst = strconv.AppendInt(dst, n, 10)
		} else if dst, err = appendTime(dst, time.UnixMilli(n).UTC()); err != nil {
			return nil, nil, err
		}
	}
	return append(dst, '}'), src, nil
}

func parseWindowed(f schema.Format, text []byte) ([]byte, error) {
	shape := windowShape(f)
	members, err := membersOf(shape, text)
	if err != nil {
		return nil, err
	}
	key, err := ParseKey(*f.Inner, members["key"], Plain)
	if err != nil {
		return nil, err
	}
	dst := ordered.AppendBytes(nil, key)
	for _, bound := range shape.Fields[1:] {
		v, err := parseScalar(bound.Shape, members[bound.Name])
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", bound.Name, err)
		}
		if bound.Shape.Kind == schema.Time {
			v.int = v.time.UnixMilli()
		}
		dst = ordered.AppendInt64(dst, v.int)
	}
	if end := len(dst) - boundSize; f.Serde == schema.SerdeByEnd {
		dst = slices.Concat(dst[end:], dst[:end])
	}
	return dst, nil
}
