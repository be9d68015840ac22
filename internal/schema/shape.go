package schema

import (
	"cmp"
	"encoding"
	"encoding/json/v2"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/msgpack"
)

// Kind is a family of Go types that are encoded alike.
type Kind string

// The kinds of shape.
const (
	Bool   Kind = "bool"
	Int    Kind = "int"
	Uint   Kind = "uint"
	Float  Kind = "float"
	String Kind = "string"
	Bytes  Kind = "bytes"
	Time   Kind = "time"
	List   Kind = "list"
	Map    Kind = "map"
	Struct Kind = "struct"
	Any    Kind = "any"
	Binary Kind = "binary" // a type that marshals itself as bytes
	Text   Kind = "text"   // a type that marshals itself as text
	Custom Kind = "custom" // a type whose encoding is not known
	Ref    Kind = "ref"    // the enclosing shape with the same ID
)

// Shape is a Go type as its serde sees it. Type names are no part of it, so a
// type can be renamed or moved.
type Shape struct {
	Kind     Kind    `json:"kind"`
	Bits     int     `json:"bits,omitempty"`     // of a number
	Len      *int    `json:"len,omitempty"`      // of an array; nil for a slice
	Optional bool    `json:"optional,omitempty"` // behind a pointer
	Key      *Shape  `json:"key,omitempty"`
	Elem     *Shape  `json:"elem,omitempty"`
	Fields   []Field `json:"fields,omitempty"`
	ID       int     `json:"id,omitempty"`    // joins a Ref to the shape that it repeats
	Holds    *Format `json:"holds,omitempty"` // of bytes that another serde wrote; for display alone
}

// Field is a struct's field, under the name that its serde writes.
type Field struct {
	Name  string `json:"name"`
	Shape *Shape `json:"shape"`
}

// String names the shape much as Go names the type.
func (s *Shape) String() string {
	if s == nil {
		return "unknown"
	}
	name, size := string(s.Kind), ""
	if s.Len != nil {
		size = fmt.Sprint(*s.Len)
	}
	switch {
	case s.Bits > 0:
		name += fmt.Sprint(s.Bits)
	case s.Kind == Bytes:
		name = "[" + size + "]byte"
	case s.Kind == List:
		name = fmt.Sprintf("[%s]%s", size, s.Elem)
	case s.Kind == Map:
		name = fmt.Sprintf("map[%s]%s", s.Key, s.Elem)
	}
	if s.Optional {
		return "*" + name
	}
	return name
}

// CheckJSON says what in t would not read back from JSON.
func CheckJSON(t reflect.Type) error {
	_, err := shapeOf(t, SerdeJSON)
	return err
}

// shapeOf returns the shape of t under a serde, and the first part of t that holds no readable data.
func shapeOf(t reflect.Type, serde string) (*Shape, error) {
	w := walker{serde: serde, open: map[reflect.Type]*Shape{}}
	s := w.shape(t, t.String())
	return s, w.err
}

type walker struct {
	serde string
	open  map[reflect.Type]*Shape // the types that enclose the current one
	ids   int
	err   error
}

func (w *walker) shape(t reflect.Type, path string) *Shape {
	if outer := w.open[t]; outer != nil && t.Name() != "" {
		if outer.ID == 0 {
			w.ids++
			outer.ID = w.ids
		}
		return &Shape{Kind: Ref, ID: outer.ID}
	}
	s := &Shape{Kind: w.ownKind(t)}
	if s.Kind != "" {
		return s
	}
	w.open[t] = s
	defer delete(w.open, t)

	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		s = w.shape(t.Elem(), path)
		s.Optional = true
	case kind == reflect.Bool:
		s.Kind = Bool
	case kind == reflect.String:
		s.Kind = String
	case kind >= reflect.Int && kind <= reflect.Int64:
		s.Kind, s.Bits = Int, bits(t)
	case kind >= reflect.Uint && kind <= reflect.Uintptr:
		s.Kind, s.Bits = Uint, bits(t)
	case kind == reflect.Float32 || kind == reflect.Float64:
		s.Kind, s.Bits = Float, t.Bits()
	case kind == reflect.Slice || kind == reflect.Array:
		if kind == reflect.Array {
			s.Len = new(t.Len())
		}
		if s.Kind = Bytes; t.Elem().Kind() != reflect.Uint8 {
			s.Kind, s.Elem = List, w.shape(t.Elem(), path+"[]")
		}
	case kind == reflect.Map:
		s.Kind, s.Key, s.Elem = Map, w.shape(t.Key(), path+"[key]"), w.shape(t.Elem(), path+"[]")
	case kind == reflect.Struct:
		s.Kind, s.Fields = Struct, w.fields(t, path)
	case kind == reflect.Interface && t.NumMethod() == 0:
		s.Kind = Any
	default:
		s.Kind = Custom
		what := "a " + t.String()
		if kind == reflect.Interface {
			what = "an interface with methods"
		}
		w.refuse("%s is %s, which cannot be read back: use a concrete type that holds data, or tag the field `json:\"-\"`", path, what)
	}
	return s
}

func (w *walker) refuse(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf(format, args...)
	}
}

// bits is the same for int on every machine, so that they can share state.
func bits(t reflect.Type) int {
	if t.Kind() == reflect.Int || t.Kind() == reflect.Uint {
		return 64
	}
	return t.Bits()
}

// ownKind returns the kind of a type that the serde does not take apart, or "".
func (w *walker) ownKind(t reflect.Type) Kind {
	timeType := reflect.TypeFor[time.Time]()
	switch w.serde {
	case SerdeOrdered:
		if t.Kind() == reflect.Struct && t.ConvertibleTo(timeType) {
			return Time
		}
	case SerdeMsgPack:
		if c, err := msgpack.For(t); err == nil {
			return map[msgpack.Form]Kind{msgpack.FormTime: Time, msgpack.FormBinary: Binary, msgpack.FormText: Text}[c.Form]
		}
	default:
		switch p := reflect.PointerTo(t); {
		case t == timeType:
			return Time
		case p.Implements(reflect.TypeFor[json.Unmarshaler]()), p.Implements(reflect.TypeFor[json.Marshaler]()),
			p.Implements(reflect.TypeFor[json.UnmarshalerFrom]()), p.Implements(reflect.TypeFor[json.MarshalerTo]()):
			return Custom
		case p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
			return Text
		}
	}
	return ""
}

func (w *walker) fields(t reflect.Type, path string) (fields []Field) {
	switch w.serde {
	case SerdeOrdered:
		for f := range t.Fields() {
			if f.Name != "_" {
				fields = append(fields, Field{f.Name, w.shape(f.Type, path+"."+f.Name)})
			}
		}
	case SerdeMsgPack:
		if c, err := msgpack.For(t); err == nil {
			for _, f := range c.Fields {
				fields = append(fields, Field{f.Name, w.shape(f.Codec.Type, path+"."+f.Name)})
			}
		}
	default:
		fields = w.jsonFields(t, path)
		if len(fields) == 0 && t.NumField() > 0 {
			w.refuse("%s has no field that JSON can see, so it would be written as {}: export its fields", path)
		}
	}
	return fields
}

// jsonFields lists fields as encoding/json does: those of embedded structs are
// promoted, and of two with one name the shallower wins.
func (w *walker) jsonFields(t reflect.Type, path string) (fields []Field) {
	for structs, i := []reflect.Type{t}, 0; i < len(structs); i++ {
		for f := range structs[i].Fields() {
			tag := f.Tag.Get("json")
			name, options, _ := strings.Cut(tag, ",")
			embedded := f.Type
			if embedded.Kind() == reflect.Pointer {
				embedded = embedded.Elem()
			}
			promoted := f.Anonymous && embedded.Kind() == reflect.Struct
			switch {
			case tag == "-" || !f.IsExported() && !promoted:
			case promoted && name == "":
				if !slices.Contains(structs, embedded) {
					structs = append(structs, embedded)
				}
			case !slices.ContainsFunc(fields, func(other Field) bool { return other.Name == cmp.Or(name, f.Name) }):
				s := w.shape(f.Type, path+"."+f.Name)
				if slices.Contains(strings.Split(options, ","), "string") && (s.Bits > 0 || s.Kind == Bool) {
					s = &Shape{Kind: Text, Optional: s.Optional}
				}
				fields = append(fields, Field{cmp.Or(name, f.Name), s})
			}
		}
	}
	return fields
}
