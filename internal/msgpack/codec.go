package msgpack

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// Form is the way in which a Go type is written.
type Form uint8

// The forms. Binary and Text use the type's own marshaling methods.
const (
	Unsupported Form = iota
	FormBool
	FormInt
	FormUint
	FormFloat
	FormString
	FormBytes
	FormByteArray
	FormTime
	FormBinary
	FormText
	FormSlice
	FormArray
	FormMap
	FormStruct
	FormPointer
	FormAny
)

// A Codec is the plan for one type. It does not change once For has returned it.
type Codec struct {
	Type      reflect.Type
	Form      Form
	Key, Elem *Codec  // of a map; Elem also of a slice, an array or a pointer
	Fields    []Field // of a struct
}

// A Field is a member of the map that a struct is written as.
type Field struct {
	Name      string
	Codec     *Codec
	index     []int // more than one through embedded structs
	omitEmpty bool
	label     []byte // Name, encoded
}

type (
	binaryForm interface {
		encoding.BinaryMarshaler
		encoding.BinaryUnmarshaler
	}
	textForm interface {
		encoding.TextMarshaler
		encoding.TextUnmarshaler
	}
)

var (
	timeType = reflect.TypeFor[time.Time]()
	codecs   sync.Map // reflect.Type to *Codec
)

// For returns the codec of t, or says what in t would not read back.
func For(t reflect.Type) (*Codec, error) {
	if known, ok := codecs.Load(t); ok {
		return known.(*Codec), nil
	}
	c, err := planner{}.plan(t, t.String())
	if err != nil {
		return nil, err
	}
	codecs.Store(t, c)
	return c, nil
}

// A planner holds the codecs begun so far, so that a type can refer to itself.
type planner map[reflect.Type]*Codec

func (p planner) plan(t reflect.Type, path string) (_ *Codec, err error) {
	if c := p[t]; c != nil {
		return c, nil
	}
	c := &Codec{Type: t, Form: formOf(t)}
	p[t] = c
	switch c.Form {
	case Unsupported:
		err = fmt.Errorf("%s is a %s, which MessagePack cannot read back: use a concrete type that holds data, or tag the field `msgpack:\"-\"`", path, t)
	case FormPointer:
		c.Elem, err = p.plan(t.Elem(), path)
	case FormSlice, FormArray:
		c.Elem, err = p.plan(t.Elem(), path+"[]")
	case FormMap:
		if c.Key, err = p.plan(t.Key(), path+"[key]"); err == nil {
			c.Elem, err = p.plan(t.Elem(), path+"[]")
		}
	case FormStruct:
		err = p.addFields(c, t, nil, path)
	default:
	}
	return c, err
}

// addFields adds the fields of t, which is c's type or a struct embedded in it at index.
func (p planner) addFields(c *Codec, t reflect.Type, index []int, path string) error {
	for f := range t.Fields() {
		tag := f.Tag.Get("msgpack")
		name, options, _ := strings.Cut(tag, ",")
		at, path := slices.Concat(index, f.Index), path+"."+f.Name
		switch {
		case tag == "-" || f.Name == "_":
			continue
		case f.Anonymous && name == "" && formOf(f.Type) == FormStruct:
			if err := p.addFields(c, f.Type, at, path); err != nil {
				return err
			}
			continue
		case !f.IsExported():
			return fmt.Errorf("%s is unexported, so it would be lost: export it, or tag it `msgpack:\"-\"`", path)
		}
		name = cmp.Or(name, f.Name)
		if slices.ContainsFunc(c.Fields, func(other Field) bool { return other.Name == name }) {
			return fmt.Errorf("%s is the second field named %q: give it another name in a `msgpack` tag", path, name)
		}
		codec, err := p.plan(f.Type, path)
		if err != nil {
			return err
		}
		c.Fields = append(c.Fields, Field{
			Name: name, Codec: codec, index: at, label: AppendString(nil, name),
			omitEmpty: slices.Contains(strings.Split(options, ","), "omitempty"),
		})
	}
	return nil
}

func formOf(t reflect.Type) Form {
	switch kind := t.Kind(); {
	case kind == reflect.Struct && t.ConvertibleTo(timeType):
		return FormTime
	case marshalsItself(t, reflect.TypeFor[binaryForm]()):
		return FormBinary
	case marshalsItself(t, reflect.TypeFor[textForm]()):
		return FormText
	case kind >= reflect.Int && kind <= reflect.Int64:
		return FormInt
	case kind >= reflect.Uint && kind <= reflect.Uint64:
		return FormUint
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return FormBytes
	case kind == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		return FormByteArray
	case kind == reflect.Interface && t.NumMethod() == 0:
		return FormAny
	default:
		return formOfKind[kind]
	}
}

var formOfKind = map[reflect.Kind]Form{
	reflect.Bool: FormBool, reflect.Float32: FormFloat, reflect.Float64: FormFloat, reflect.String: FormString,
	reflect.Slice: FormSlice, reflect.Array: FormArray, reflect.Map: FormMap, reflect.Struct: FormStruct,
	reflect.Pointer: FormPointer,
}

// marshalsItself reports whether t has the methods. Those that a struct gets
// from an embedded field do not count: they would drop its other fields.
func marshalsItself(t, methods reflect.Type) bool {
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if f.Anonymous && (f.Type.Implements(methods) || t.NumField() > 1 && reflect.PointerTo(f.Type).Implements(methods)) {
				return false
			}
		}
	}
	return reflect.PointerTo(t).Implements(methods)
}

func (f *Field) of(v reflect.Value) reflect.Value {
	for _, i := range f.index {
		v = v.Field(i)
	}
	return v
}

// timeIn returns the time in v, whose type is time.Time or defined as it.
func timeIn(v reflect.Value) *time.Time { return (*time.Time)(v.Addr().UnsafePointer()) }
