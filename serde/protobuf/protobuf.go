// Package protobuf has the serde for Protocol Buffers with no registry. Package
// serde/registry has the one with.
package protobuf

import (
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
)

// Binary returns the serde of a generated message, such as *pb.Order. Messages
// evolve by their field numbers, and keep the fields that this program does not
// know. An empty message is an empty value, never a tombstone.
//
// The bytes of equal messages may differ between languages and versions, so
// they make poor keys.
func Binary[M proto.Message]() serde.Serde[M] { return binary[M]{} }

type binary[M proto.Message] struct{}

func (binary[M]) Format() schema.Format { return schema.Opaque("protobuf") }

func (binary[M]) Check() (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("protobuf.Binary needs a generated message's type, such as *pb.Order")
		}
	}()
	var m M
	m.ProtoReflect().Descriptor().FullName() // An interface or a dynamic message has none.
	return nil
}

func (binary[M]) Append(dst []byte, m M) ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, m)
}

func (binary[M]) Decode(data []byte) (m M, err error) {
	m = m.ProtoReflect().New().Interface().(M)
	return m, proto.Unmarshal(data, m)
}
