package msgpack

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
)

// maxReserved is the most elements that a count in the input reserves room
// for. Longer collections grow as their elements are really read.
const maxReserved = 64

// Decode reads all of data into v, which is addressable, zero and of c's type.
// It keeps no reference to data.
func (c *Codec) Decode(data []byte, v reflect.Value) error {
	r := Reader(data)
	if err := c.decode(&r, v, 0); err != nil {
		return err
	}
	return r.End()
}

func (c *Codec) decode(r *Reader, v reflect.Value, depth int) error {
	var t Token
	if err := r.Next(&t); err != nil {
		return err
	}
	return c.set(r, &t, v, depth)
}

// set stores in v the value that starts with t.
func (c *Codec) set(r *Reader, t *Token, v reflect.Value, depth int) (err error) {
	if depth > MaxDepth {
		return ErrTooDeep
	}
	if t.Kind == Nil {
		return nil
	}
	text := t.Kind == String || t.Kind == Bytes
	switch form := c.Form; {
	case form == FormString && text:
		v.SetString(string(t.Data))
	case form >= FormInt && form <= FormFloat && t.Kind >= Int && t.Kind <= Float64:
		return c.setNumber(t, v)
	case form == FormStruct && t.Kind == Map:
		return c.setFields(r, int(t.N), v, depth+1)
	case form == FormBool && t.Kind == Bool:
		v.SetBool(t.N == 1)
	case form == FormTime && t.Kind == Extension:
		*timeIn(v), err = t.Time()
	case form == FormBytes && text:
		v.SetBytes(bytes.Clone(t.Data))
	case form == FormByteArray && text && len(t.Data) == v.Len():
		copy(v.Bytes(), t.Data)
	case form == FormBinary && text:
		return v.Addr().Interface().(binaryForm).UnmarshalBinary(bytes.Clone(t.Data))
	case form == FormText && text:
		return v.Addr().Interface().(textForm).UnmarshalText(bytes.Clone(t.Data))
	case t.Kind == Array && (form == FormSlice || form == FormArray && int(t.N) == v.Len()):
		return c.setElements(r, int(t.N), v, depth+1)
	case form == FormMap && t.Kind == Map:
		return c.setEntries(r, int(t.N), v, depth+1)
	case form == FormPointer:
		v.Set(reflect.New(c.Elem.Type))
		return c.Elem.set(r, t, v.Elem(), depth+1)
	case form == FormAny:
		return setAny(r, t, v, depth+1)
	default:
		return fmt.Errorf("found %s that is not a %s", t.Kind, c.Type)
	}
	return err
}

func (c *Codec) setNumber(t *Token, v reflect.Value) error {
	switch c.Form {
	case FormInt:
		if n := int64(t.N); (t.Kind == Int || t.Kind == Uint && n >= 0) && !v.OverflowInt(n) {
			v.SetInt(n)
			return nil
		}
	case FormUint:
		if t.Kind == Uint && !v.OverflowUint(t.N) {
			v.SetUint(t.N)
			return nil
		}
	default:
		if f := t.Float(); !v.OverflowFloat(f) {
			v.SetFloat(f)
			return nil
		}
	}
	return fmt.Errorf("%v does not fit in %s", t.number(), c.Type)
}

// Float returns the value of a token of any numeric kind.
func (t *Token) Float() float64 {
	switch t.Kind {
	case Int:
		return float64(int64(t.N))
	case Uint:
		return float64(t.N)
	default:
		return math.Float64frombits(t.N)
	}
}

// number returns the value of a numeric token as an int64, or else a uint64 or a float64.
func (t *Token) number() any {
	switch {
	case t.Kind == Float32 || t.Kind == Float64:
		return t.Float()
	case t.Kind == Uint && t.N > math.MaxInt64:
		return t.N
	}
	return int64(t.N)
}

func (c *Codec) setFields(r *Reader, n int, v reflect.Value, depth int) error {
	var name Token
	for i := range n {
		// Fields nearly always come in the order in which they are declared.
		if i < len(c.Fields) && bytes.HasPrefix(*r, c.Fields[i].label) {
			*r = (*r)[len(c.Fields[i].label):]
		} else {
			if err := r.Next(&name); err != nil {
				return err
			}
			if name.Kind != String {
				return fmt.Errorf("found %s as the name of a field of %s", name.Kind, c.Type)
			}
			i = slices.IndexFunc(c.Fields, func(f Field) bool { return f.Name == string(name.Data) })
		}
		if i < 0 {
			if err := r.skip(); err != nil {
				return err
			}
			continue
		}
		f := &c.Fields[i]
		if err := f.Codec.decode(r, f.of(v), depth); err != nil {
			return f.blame(err)
		}
	}
	return nil
}

// blame names the field in err, unless that would list a thousand of them.
func (f *Field) blame(err error) error {
	if errors.Is(err, ErrTooDeep) {
		return err
	}
	return fmt.Errorf("field %s: %w", f.Name, err)
}

func (c *Codec) setElements(r *Reader, n int, v reflect.Value, depth int) error {
	if c.Form == FormSlice {
		v.Set(reflect.MakeSlice(c.Type, 0, min(n, maxReserved)))
	}
	for i := range n {
		if c.Form == FormSlice {
			v.Grow(1)
			v.SetLen(i + 1)
		}
		if err := c.Elem.decode(r, v.Index(i), depth); err != nil {
			return err
		}
	}
	return nil
}

func (c *Codec) setEntries(r *Reader, n int, v reflect.Value, depth int) error {
	v.Set(reflect.MakeMapWithSize(c.Type, min(n, maxReserved)))
	key, elem := reflect.New(c.Key.Type).Elem(), reflect.New(c.Elem.Type).Elem()
	for range n {
		key.SetZero()
		elem.SetZero()
		if err := c.Key.decode(r, key, depth); err != nil {
			return err
		}
		if c.Key.Form != FormString && !key.Comparable() {
			return fmt.Errorf("found a collection as a key of %s", c.Type)
		}
		if err := c.Elem.decode(r, elem, depth); err != nil {
			return err
		}
		v.SetMapIndex(key, elem)
	}
	return nil
}

// anyTypes holds the Go type that each kind of token, numbers aside, becomes in an interface.
var anyTypes = [...]reflect.Type{
	Bool: reflect.TypeFor[bool](), String: reflect.TypeFor[string](), Bytes: reflect.TypeFor[[]byte](),
	Array: reflect.TypeFor[[]any](), Map: reflect.TypeFor[map[any]any](), Extension: timeType,
}

func setAny(r *Reader, t *Token, v reflect.Value, depth int) error {
	typ := anyTypes[t.Kind]
	if typ == nil {
		v.Set(reflect.ValueOf(t.number()))
		return nil
	}
	c, err := For(typ)
	if err != nil {
		return err
	}
	held := reflect.New(typ).Elem()
	if err := c.set(r, t, held, depth); err != nil {
		return err
	}
	if m, ok := held.Interface().(map[any]any); ok {
		held = reflect.ValueOf(byString(m))
	}
	v.Set(held)
	return nil
}

// byString returns m as a map[string]any if all its keys are strings.
func byString(m map[any]any) any {
	named := make(map[string]any, len(m))
	for key, value := range m {
		name, ok := key.(string)
		if !ok {
			return m
		}
		named[name] = value
	}
	return named
}

// DecodeScalar decodes without reflection where v is a *int64, a *float64 or a
// *string and data is just such a value. Otherwise it reports false.
func DecodeScalar(data []byte, v any) bool {
	var t Token
	r := Reader(data)
	if r.Next(&t) != nil || len(r) > 0 {
		return false
	}
	switch v := v.(type) {
	case *int64:
		if t.Kind == Int || t.Kind == Uint && t.N <= math.MaxInt64 {
			*v = int64(t.N)
			return true
		}
	case *float64:
		if t.Kind == Float64 {
			*v = t.Float()
			return true
		}
	case *string:
		if t.Kind == String {
			*v = string(t.Data)
			return true
		}
	}
	return false
}
