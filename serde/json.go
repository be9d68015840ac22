package serde

import (
	"bytes"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"reflect"
	"sync"

	"github.com/weir/weir/internal/schema"
)

// JSON returns the serde that writes JSON by the rules of encoding/json, tags
// and marshaling methods included. It differs in that it escapes no HTML, and
// that text which is not UTF-8 is an error instead of being altered.
//
// A type that JSON cannot hold, such as a struct with no exported field, is
// refused when a table or an app starts.
func JSON[T any]() Serde[T] {
	if err := schema.CheckJSON(reflect.TypeFor[T]()); err != nil {
		return unusable[T]{"json", fmt.Errorf("serde.JSON: %w", err)}
	}
	return &jsonSerde[T]{}
}

var jsonOptions = json.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	jsonv1.ReportErrorsWithLegacySemantics(false), // which would parse each record twice
	jsontext.EscapeForHTML(false),
	jsontext.EscapeForJS(false),
	jsontext.AllowInvalidUTF8(false),
)

var jsonBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

type jsonSerde[T any] struct{ scratch scratch[T] }

func (*jsonSerde[T]) Name() string { return "json" }

func (s *jsonSerde[T]) Append(dst []byte, v T) ([]byte, error) {
	p := s.scratch.get()
	defer s.scratch.put(p)
	*p = v
	return appendJSON(dst, p)
}

func appendJSON(dst []byte, p any) ([]byte, error) {
	out := jsonBuffers.Get().(*bytes.Buffer)
	defer jsonBuffers.Put(out)
	out.Reset()
	if err := json.MarshalWrite(out, p, jsonOptions); err != nil {
		return nil, fmt.Errorf("encode %s as JSON: %w", reflect.TypeOf(p).Elem(), err)
	}
	return append(dst, out.Bytes()...), nil
}

func (s *jsonSerde[T]) Decode(data []byte) (v T, err error) {
	p := s.scratch.get()
	defer s.scratch.put(p)
	if err := json.Unmarshal(data, p, jsonOptions); err != nil {
		return v, undecodable[T]("JSON", data, err)
	}
	return *p, nil
}
