package registry

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/serde/protobuf"
)

// Protobuf returns the serde of a generated message. source is the text of its
// .proto file, which it registers under the subject at the first write, with a
// reference for each import. Reading goes by field numbers, and needs neither
// the source nor the registry.
func Protobuf[M proto.Message](client *sr.Client, subjectName, source string, imports ...sr.SchemaReference) serde.Serde[M] {
	s := &protobufSerde[M]{
		subject: subject{client: client, name: subjectName, schema: sr.Schema{Schema: source, Type: sr.TypeProtobuf, References: imports}},
		body:    protobuf.Binary[M](),
	}
	if s.err = schema.Check(s.body); client == nil {
		s.err = errNoClient
	}
	if s.err == nil {
		var m M
		for d := protoreflect.Descriptor(m.ProtoReflect().Descriptor()); d.Parent() != nil; d = d.Parent() {
			s.index = append(s.index, d.Index())
		}
		slices.Reverse(s.index)
	}
	return s
}

type protobufSerde[M proto.Message] struct {
	subject
	body  serde.Serde[M]
	index []int // the path to M among its file's messages
	err   error
}

func (s *protobufSerde[M]) Check() error        { return s.err }
func (*protobufSerde[M]) Format() schema.Format { return schema.Opaque("registry-protobuf") }

func (s *protobufSerde[M]) Append(dst []byte, m M) (_ []byte, err error) {
	if s.err != nil {
		return nil, s.err
	}
	if dst, err = s.appendHeader(dst, s.index); err != nil {
		return nil, err
	}
	return s.body.Append(dst, m)
}

// maxNesting bounds the path to a message among its file's.
const maxNesting = 100

func (s *protobufSerde[M]) Decode(data []byte) (m M, err error) {
	if s.err != nil {
		return m, s.err
	}
	if _, data, err = cutID(data); err != nil {
		return m, err
	}
	if _, data, err = header.DecodeIndex(data, maxNesting); err != nil {
		return m, fmt.Errorf("the message's index, after its schema's ID: %w", err)
	}
	return s.body.Decode(data)
}
