package msgpack

import (
	"bytes"
	"reflect"
	"slices"
)

// Append appends the encoding of v, which is addressable and of c's type.
func (c *Codec) Append(dst []byte, v reflect.Value) ([]byte, error) {
	return c.append(dst, v, 0)
}

func (c *Codec) append(dst []byte, v reflect.Value, depth int) ([]byte, error) {
	if depth > MaxDepth {
		return nil, ErrTooDeep
	}
	switch c.Form {
	case FormBool:
		return AppendBool(dst, v.Bool()), nil
	case FormInt:
		return AppendInt(dst, v.Int()), nil
	case FormUint:
		return AppendUint(dst, v.Uint()), nil
	case FormFloat:
		if v.Kind() == reflect.Float32 {
			return AppendFloat32(dst, float32(v.Float())), nil
		}
		return AppendFloat64(dst, v.Float()), nil
	case FormString:
		return AppendString(dst, v.String()), nil
	case FormByteArray:
		return AppendBytes(dst, v.Bytes()), nil
	case FormTime:
		return AppendTime(dst, *timeIn(v)), nil
	case FormBinary:
		b, err := v.Addr().Interface().(binaryForm).MarshalBinary()
		return AppendBytes(dst, b), err
	case FormText:
		b, err := v.Addr().Interface().(textForm).MarshalText()
		return AppendString(dst, string(b)), err
	case FormStruct:
		return c.appendStruct(dst, v, depth+1)
	case FormArray:
		return c.appendElements(dst, v, depth+1)
	default:
		return c.appendReference(dst, v, depth+1)
	}
}

// appendReference appends a value of one of the forms that can be nil.
func (c *Codec) appendReference(dst []byte, v reflect.Value, depth int) ([]byte, error) {
	switch {
	case v.IsNil():
		return AppendNil(dst), nil
	case c.Form == FormBytes:
		return AppendBytes(dst, v.Bytes()), nil
	case c.Form == FormSlice:
		return c.appendElements(dst, v, depth)
	case c.Form == FormMap:
		return c.appendEntries(dst, v, depth)
	case c.Form == FormPointer:
		return c.Elem.append(dst, v.Elem(), depth)
	}
	held, err := For(v.Elem().Type())
	if err != nil {
		return nil, err
	}
	addressable := reflect.New(held.Type).Elem()
	addressable.Set(v.Elem())
	return held.append(dst, addressable, depth)
}

func (c *Codec) appendStruct(dst []byte, v reflect.Value, depth int) (_ []byte, err error) {
	n := 0
	for i := range c.Fields {
		if !c.Fields[i].omitted(v) {
			n++
		}
	}
	dst = AppendMap(dst, n)
	for i := range c.Fields {
		if f := &c.Fields[i]; !f.omitted(v) {
			if dst, err = f.Codec.append(append(dst, f.label...), f.of(v), depth); err != nil {
				return nil, f.blame(err)
			}
		}
	}
	return dst, nil
}

func (f *Field) omitted(v reflect.Value) bool { return f.omitEmpty && f.of(v).IsZero() }

func (c *Codec) appendElements(dst []byte, v reflect.Value, depth int) (_ []byte, err error) {
	dst = AppendArray(dst, v.Len())
	for i := range v.Len() {
		if dst, err = c.Elem.append(dst, v.Index(i), depth); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// appendEntries appends a map, sorted by its encoded entries.
func (c *Codec) appendEntries(dst []byte, v reflect.Value, depth int) (_ []byte, err error) {
	dst = AppendMap(dst, v.Len())
	type span struct{ from, to int }
	spans := make([]span, 0, v.Len())
	key, elem := reflect.New(c.Key.Type).Elem(), reflect.New(c.Elem.Type).Elem()
	start := len(dst)
	for it := v.MapRange(); it.Next(); {
		key.SetIterKey(it)
		elem.SetIterValue(it)
		from := len(dst)
		if dst, err = c.Key.append(dst, key, depth); err != nil {
			return nil, err
		}
		if dst, err = c.Elem.append(dst, elem, depth); err != nil {
			return nil, err
		}
		spans = append(spans, span{from, len(dst)})
	}
	slices.SortFunc(spans, func(a, b span) int { return bytes.Compare(dst[a.from:a.to], dst[b.from:b.to]) })
	// The sorted copy is built past the end, and then moved over the original.
	end := len(dst)
	for _, s := range spans {
		dst = append(dst, dst[s.from:s.to]...)
	}
	return append(dst[:start], dst[end:]...), nil
}
