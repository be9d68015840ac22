package registry

import (
	"context"
	"fmt"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/serde/internal/avrocodec"
)

// Avro returns the serde that writes with a schema, which it registers under the
// subject at the first write. It reads what was written with any schema that
// resolves to that one. An empty schema stands for the one derived from T.
func Avro[T any](client *sr.Client, subjectName, schema string) serde.Serde[T] {
	s := &avroSerde[T]{subject: subject{client: client, name: subjectName}, err: errNoClient}
	if client != nil {
		s.own, s.err = avrocodec.SchemaOf[T](schema)
	}
	if s.err == nil {
		s.schema = sr.Schema{Schema: s.own.String(), Type: sr.TypeAvro}
	}
	return s
}

type avroSerde[T any] struct {
	subject
	own     *avro.Schema
	readers memo[*avro.Schema]
	err     error
}

func (s *avroSerde[T]) Check() error        { return s.err }
func (*avroSerde[T]) Format() schema.Format { return schema.Opaque("registry-avro") }

func (s *avroSerde[T]) Append(dst []byte, v T) (_ []byte, err error) {
	if s.err != nil {
		return nil, s.err
	}
	if dst, err = s.appendHeader(dst, nil); err != nil {
		return nil, err
	}
	return s.own.AppendEncode(dst, &v)
}

func (s *avroSerde[T]) Decode(data []byte) (v T, err error) {
	if s.err != nil {
		return v, s.err
	}
	id, body, err := cutID(data)
	if err != nil {
		return v, err
	}
	reader, err := s.readers.get(id, func(ctx context.Context) (*avro.Schema, error) {
		writer, err := fetchAvro(ctx, s.client, id)
		if err != nil {
			return nil, err
		}
		return avro.Resolve(writer, s.own)
	})
	if err != nil {
		return v, fmt.Errorf("schema %d: %w", id, err)
	}
	return avrocodec.Decode[T](reader, body)
}

// maxReferences bounds the schemas that one refers to, directly or not.
const maxReferences = 1000

// fetchAvro parses a schema after those that it refers to.
func fetchAvro(ctx context.Context, client *sr.Client, id int, opts ...avro.SchemaOpt) (*avro.Schema, error) {
	s, err := fetch(ctx, client, id)
	if err != nil {
		return nil, err
	}
	var cache avro.SchemaCache
	seen := map[sr.SchemaReference]bool{}
	var parse func(sr.Schema) (*avro.Schema, error)
	parse = func(s sr.Schema) (*avro.Schema, error) {
		if s.Type != sr.TypeAvro {
			return nil, fmt.Errorf("it is %s, not Avro", s.Type)
		}
		for _, r := range s.References {
			if seen[r] {
				continue
			}
			if seen[r] = true; len(seen) > maxReferences {
				return nil, fmt.Errorf("it refers to more than the limit of %d schemas", maxReferences)
			}
			referred, err := client.SchemaByVersion(ctx, r.Subject, r.Version)
			if err != nil {
				return nil, unavailable(fmt.Sprintf("asked for version %d of %q", r.Version, r.Subject), err)
			}
			if _, err := parse(referred.Schema); err != nil {
				return nil, err
			}
		}
		return cache.Parse(s.Schema, opts...)
	}
	return parse(s)
}
