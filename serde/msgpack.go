package serde

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/weir/weir/internal/msgpack"
)

// MsgPack returns the serde that writes MessagePack. It is the default for
// values inside a topology. A struct is a map by field name, so fields can be
// added. The tags `msgpack:"name"`, `msgpack:",omitempty"` and `msgpack:"-"`
// rename, omit when zero, and leave out. A type with binary or text marshaling
// methods is written through them. A time keeps its offset from UTC.
//
// A type that would lose data, through an unexported field, a function, a
// channel or an interface with methods, is refused when a table or an app starts.
func MsgPack[T any]() Serde[T] {
	codec, err := msgpack.For(reflect.TypeFor[T]())
	if err != nil {
		return unusable[T]{"msgpack", fmt.Errorf("serde.MsgPack: %w", err)}
	}
	return &msgpackSerde[T]{codec: codec}
}

type msgpackSerde[T any] struct {
	codec   *msgpack.Codec
	scratch scratch[T]
}

func (*msgpackSerde[T]) Name() string { return "msgpack" }

func (s *msgpackSerde[T]) Append(dst []byte, v T) ([]byte, error) {
	switch v := any(&v).(type) {
	case *int64:
		return msgpack.AppendInt(dst, *v), nil
	case *float64:
		return msgpack.AppendFloat64(dst, *v), nil
	case *string:
		return msgpack.AppendString(dst, *v), nil
	}
	p := s.scratch.get()
	defer s.scratch.put(p)
	*p = v
	dst, err := s.codec.Append(dst, reflect.ValueOf(p).Elem())
	if err != nil {
		return nil, fmt.Errorf("encode %s as MessagePack: %w", s.codec.Type, err)
	}
	return dst, nil
}

func (s *msgpackSerde[T]) Decode(data []byte) (v T, err error) {
	if msgpack.DecodeScalar(data, &v) {
		return v, nil
	}
	p := s.scratch.get()
	defer s.scratch.put(p)
	if err := s.codec.Decode(data, reflect.ValueOf(p).Elem()); err != nil {
		return v, undecodable[T]("MessagePack", data, err)
	}
	return *p, nil
}

// scratch lends zeroed variables. Reflection needs its operand on the heap,
// and a new one for each record would be an allocation for each record.
type scratch[T any] struct{ pool sync.Pool }

func (s *scratch[T]) get() *T {
	if p, ok := s.pool.Get().(*T); ok {
		return p
	}
	return new(T)
}

func (s *scratch[T]) put(p *T) {
	var zero T
	*p = zero
	s.pool.Put(p)
}
