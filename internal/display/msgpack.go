package display

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/msgpack"
	"github.com/weir/weir/internal/schema"
)

var (
	anyShape    = &schema.Shape{Kind: schema.Any}
	stringShape = &schema.Shape{Kind: schema.String}
)

// shapes resolves the references of a recursive type, while walking down it.
type shapes struct{ enclosing map[int]*schema.Shape }

func (r *shapes) resolve(s *schema.Shape) *schema.Shape {
	if s != nil && s.Kind == schema.Ref {
		s = r.enclosing[s.ID]
	}
	if s == nil {
		return anyShape
	}
	if s.ID != 0 {
		if r.enclosing == nil {
			r.enclosing = map[int]*schema.Shape{}
		}
		r.enclosing[s.ID] = s
	}
	return s
}

// member returns the shape of the value under a name in a struct or a map.
func member(s *schema.Shape, name string) *schema.Shape {
	if i := s.Field(name); i >= 0 {
		return s.Fields[i].Shape
	}
	return s.Elem
}

// keyShape returns the shape of a map's keys, and whether they show as JSON
// strings. Any other key is named by its JSON.
func (r *shapes) keyShape(s *schema.Shape) (_ *schema.Shape, quoted bool) {
	if s.Key == nil {
		return stringShape, true
	}
	key := r.resolve(s.Key)
	return key, slices.Contains([]schema.Kind{schema.String, schema.Text, schema.Time, schema.Bytes, schema.Binary}, key.Kind)
}

type msgpackShower struct {
	shapes
	in msgpack.Reader
}

func showMsgPack(dst []byte, s *schema.Shape, data []byte) ([]byte, error) {
	m := msgpackShower{in: data}
	dst, err := m.value(dst, s, 0)
	return whole(dst, m.in, err)
}

func (m *msgpackShower) value(dst []byte, s *schema.Shape, depth int) (_ []byte, err error) {
	var t msgpack.Token
	if err := m.in.Next(&t); err != nil {
		return nil, err
	}
	if depth > msgpack.MaxDepth {
		return nil, msgpack.ErrTooDeep
	}
	s = m.resolve(s)
	is := func(kinds ...schema.Kind) bool { return slices.Contains(kinds, s.Kind) }
	switch {
	case t.Kind == msgpack.Nil:
		return append(dst, "null"...), nil
	case t.Kind == msgpack.Bool && is(schema.Bool, schema.Any):
		return strconv.AppendBool(dst, t.N == 1), nil
	case t.Kind == msgpack.Int && is(schema.Int, schema.Float, schema.Any):
		return strconv.AppendInt(dst, int64(t.N), 10), nil
	case t.Kind == msgpack.Uint && is(schema.Int, schema.Uint, schema.Float, schema.Any):
		return strconv.AppendUint(dst, t.N, 10), nil
	case t.Kind == msgpack.Float32 || t.Kind == msgpack.Float64:
		return showFloat(dst, s, t.Float())
	case t.Kind == msgpack.String && is(schema.String, schema.Text, schema.Any):
		return jsontext.AppendQuote(dst, t.Data)
	case t.Kind == msgpack.Bytes && is(schema.Bytes, schema.Binary):
		if s.Holds != nil {
			// A string always stands for the bytes themselves.
			if out, mark := Value(dst, *s.Holds, t.Data); mark == Plain && out[len(dst)] != '"' {
				return out, nil
			}
		}
		return appendBinary(dst, s, t.Data), nil
	case t.Kind == msgpack.Extension && is(schema.Time):
		when, err := t.Time()
		if err != nil {
			return nil, err
		}
		return appendTime(dst, when)
	case t.Kind == msgpack.Map && is(schema.Struct, schema.Map, schema.Any):
		return m.entries(dst, s, t.N, depth+1)
	case t.Kind == msgpack.Array && is(schema.List, schema.Any):
		dst = append(dst, '[')
		for i := range t.N {
			if i > 0 {
				dst = append(dst, ',')
			}
			if dst, err = m.value(dst, s.Elem, depth+1); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	}
	return nil, errLossy
}

func showFloat(dst []byte, s *schema.Shape, f float64) ([]byte, error) {
	if s.Kind == schema.Float {
		return appendFloat(dst, f, s.Bits), nil
	}
	if s.Kind != schema.Any || math.IsNaN(f) || math.IsInf(f, 0) {
		return nil, errLossy
	}
	// With no shape to go by, only the digits tell a float from an integer.
	out := appendFloat(dst, f, 64)
	if !bytes.ContainsAny(out[len(dst):], ".e") {
		out = append(out, ".0"...)
	}
	return out, nil
}

func (m *msgpackShower) entries(dst []byte, s *schema.Shape, n uint64, depth int) ([]byte, error) {
	keyShape, quoted := m.keyShape(s)
	dst = append(dst, '{')
	for i := range n {
		if i > 0 {
			dst = append(dst, ',')
		}
		// A key that is itself a collection is nested no deeper, or its quotes would double at each level.
		key, err := m.value(nil, keyShape, msgpack.MaxDepth-1)
		if err != nil || quoted && key[0] != '"' {
			return nil, errLossy
		}
		if !quoted {
			key, _ = jsontext.AppendQuote(nil, key)
		}
		dst = append(append(dst, key...), ':')
		if dst, err = m.value(dst, member(s, string(key[1:len(key)-1])), depth); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

type msgpackParser struct{ shapes }

func parseMsgPack(s *schema.Shape, json []byte) ([]byte, error) {
	var m msgpackParser
	return m.whole(nil, s, json)
}

func (m *msgpackParser) whole(dst []byte, s *schema.Shape, json []byte) ([]byte, error) {
	return m.value(dst, s, jsontext.NewDecoder(bytes.NewBuffer(json)))
}

func (m *msgpackParser) value(dst []byte, s *schema.Shape, in *jsontext.Decoder) ([]byte, error) {
	s = m.resolve(s)
	if kind := in.PeekKind(); kind == '[' && (s.Kind == schema.List || s.Kind == schema.Any) ||
		kind == '{' && (s.Kind == schema.Struct || s.Kind == schema.Map || s.Kind == schema.Any) {
		return m.collection(dst, s, in)
	}
	json, err := in.ReadValue()
	if err != nil {
		return nil, err
	}
	if json.Kind() == 'n' {
		return msgpack.AppendNil(dst), nil
	}
	if s.Holds != nil && json.Kind() != '"' {
		held, err := ParseValue(*s.Holds, json, Plain)
		return msgpack.AppendBytes(dst, held), err
	}
	if s.Kind == schema.Any {
		s = shapeOfScalar(json)
	}
	v, err := parseScalar(s, json)
	switch {
	case err != nil:
		return nil, err
	case s.Kind == schema.Bool:
		return msgpack.AppendBool(dst, v.bool), nil
	case s.Kind == schema.Int:
		return msgpack.AppendInt(dst, v.int), nil
	case s.Kind == schema.Uint:
		return msgpack.AppendUint(dst, v.uint), nil
	case s.Kind == schema.Float && s.Bits == 32:
		return msgpack.AppendFloat32(dst, float32(v.float)), nil
	case s.Kind == schema.Float:
		return msgpack.AppendFloat64(dst, v.float), nil
	case s.Kind == schema.Time:
		return msgpack.AppendTime(dst, v.time), nil
	case s.Kind == schema.String || s.Kind == schema.Text:
		return msgpack.AppendString(dst, string(v.bytes)), nil
	}
	return msgpack.AppendBytes(dst, v.bytes), nil
}

func shapeOfScalar(json jsontext.Value) *schema.Shape {
	switch {
	case json.Kind() == '"':
		return stringShape
	case json.Kind() != '0':
		return &schema.Shape{Kind: schema.Bool}
	case bytes.ContainsAny(json, ".eE"):
		return &schema.Shape{Kind: schema.Float, Bits: 64}
	case json[0] == '-':
		return &schema.Shape{Kind: schema.Int, Bits: 64}
	}
	return &schema.Shape{Kind: schema.Uint, Bits: 64}
}

func (m *msgpackParser) collection(dst []byte, s *schema.Shape, in *jsontext.Decoder) ([]byte, error) {
	open, err := in.ReadToken()
	if err != nil {
		return nil, err
	}
	// The Go decoder also counts a level for each pointer and interface on the way.
	if in.StackDepth() > msgpack.MaxDepth/2 {
		return nil, fmt.Errorf("the value is nested more than %d deep", msgpack.MaxDepth/2)
	}
	isMap, start, n := open.Kind() == '{', len(dst), 0
	for ; in.PeekKind() != '}' && in.PeekKind() != ']'; n++ {
		if isMap {
			dst, err = m.entry(dst, s, in)
		} else {
			dst, err = m.value(dst, s.Elem, in)
		}
		if err != nil {
			return nil, err
		}
	}
	if s.Len != nil && *s.Len != n {
		return nil, fmt.Errorf("got %d elements where the topic has the type %s", n, s)
	}
	header := msgpack.AppendArray(nil, n)
	if isMap {
		header = msgpack.AppendMap(nil, n)
	}
	_, err = in.ReadToken()
	return slices.Insert(dst, start, header...), err
}

func (m *msgpackParser) entry(dst []byte, s *schema.Shape, in *jsontext.Decoder) ([]byte, error) {
	key, err := in.ReadValue()
	if err != nil {
		return nil, err
	}
	text, _ := jsontext.AppendUnquote(nil, key)
	name := string(text)
	if s.Kind == schema.Struct && s.Field(name) < 0 {
		return nil, mismatch(s, fmt.Appendf(nil, "the member %q", name))
	}
	keyShape, quoted := m.keyShape(s)
	if !quoted {
		if key = text; !key.IsValid() {
			return nil, mismatch(keyShape, key)
		}
	}
	if dst, err = m.whole(dst, keyShape, key.Clone()); err == nil {
		dst, err = m.value(dst, member(s, name), in)
	}
	if err != nil {
		return nil, fmt.Errorf("field %s: %w", name, err)
	}
	return dst, nil
}
