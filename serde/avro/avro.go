// Package avro has the serdes for Avro with no registry. Package serde/registry
// has those with one.
//
// Fields are matched by their `avro:"name"` tags, as github.com/twmb/avro
// describes. An empty schema stands for the one that it derives from the type.
package avro

import (
	"errors"
	"fmt"

	"github.com/twmb/avro"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/serde/internal/avrocodec"
)

// Binary returns the serde that writes Avro's binary encoding alone. Only the
// same schema can read that, so a table refuses to open under another.
func Binary[T any](schema string) serde.Serde[T] {
	s, err := avrocodec.SchemaOf[T](schema)
	return binary[T]{s, err}
}

type binary[T any] struct {
	schema *avro.Schema
	err    error
}

func (s binary[T]) Check() error { return s.err }

func (s binary[T]) Format() schema.Format {
	if s.err != nil {
		return schema.Opaque("avro")
	}
	return schema.Opaque(fmt.Sprintf("avro-%x", s.schema.Fingerprint(avro.NewRabin())))
}

func (s binary[T]) Append(dst []byte, v T) ([]byte, error) {
	if s.err != nil {
		return nil, s.err
	}
	return s.schema.AppendEncode(dst, &v)
}

func (s binary[T]) Decode(data []byte) (v T, err error) {
	if s.err != nil {
		return v, s.err
	}
	return avrocodec.Decode[T](s.schema, data)
}

// SingleObject returns the serde that writes Avro's single-object encoding, in
// which ten bytes name the schema. It writes with schema, and also reads what
// was written with any of the others, by Avro's rules of resolution.
func SingleObject[T any](schema string, others ...string) serde.Serde[T] {
	s := &singleObject[T]{readers: map[[8]byte]*avro.Schema{}}
	if s.schema, s.err = avrocodec.SchemaOf[T](schema); s.err != nil {
		return s
	}
	for i, text := range append(others[:len(others):len(others)], s.schema.String()) {
		if err := s.add(text); err != nil {
			s.err = errors.Join(s.err, fmt.Errorf("other Avro schema %d: %w", i+1, err))
		}
	}
	return s
}

type singleObject[T any] struct {
	schema  *avro.Schema
	readers map[[8]byte]*avro.Schema // by the writer's fingerprint
	err     error
}

func (s *singleObject[T]) add(text string) error {
	writer, err := avro.Parse(text)
	if err != nil {
		return err
	}
	hash := avro.NewRabin()
	hash.Write(writer.Canonical())
	var fingerprint [8]byte
	for i := range fingerprint { // little-endian
		fingerprint[i] = byte(hash.Sum64() >> (8 * i))
	}
	s.readers[fingerprint], err = avro.Resolve(writer, s.schema)
	return err
}

func (s *singleObject[T]) Check() error        { return s.err }
func (*singleObject[T]) Format() schema.Format { return schema.Opaque("avro-single-object") }

func (s *singleObject[T]) Append(dst []byte, v T) ([]byte, error) {
	if s.err != nil {
		return nil, s.err
	}
	return s.schema.AppendSingleObject(dst, &v)
}

func (s *singleObject[T]) Decode(data []byte) (v T, err error) {
	fingerprint, body, err := avro.SingleObjectFingerprint(data)
	if err = errors.Join(s.err, err); err != nil {
		return v, err
	}
	reader := s.readers[fingerprint]
	if reader == nil {
		return v, fmt.Errorf("the value's Avro schema, of fingerprint %x, is not known: pass it to avro.SingleObject too", fingerprint)
	}
	return avrocodec.Decode[T](reader, body)
}
