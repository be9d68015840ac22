// Package avrocodec is what the Avro serdes share, whatever their framing.
package avrocodec

import (
	"fmt"
	"reflect"

	"github.com/twmb/avro"
)

// SchemaOf parses a schema, or derives one from T if it is empty.
func SchemaOf[T any](text string) (s *avro.Schema, err error) {
	if text == "" {
		s, err = avro.SchemaFor[T]()
	} else {
		s, err = avro.Parse(text)
	}
	if err != nil {
		return nil, fmt.Errorf("the Avro schema of %s: %w", reflect.TypeFor[T](), err)
	}
	return s, nil
}

// Decode reads one value from all of data. Fields that T lacks are left out.
func Decode[T any](s *avro.Schema, data []byte) (v T, err error) {
	rest, err := s.Decode(data, &v, avro.SkipUnknown())
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%d bytes follow the Avro value: it was written with another schema, or another framing", len(rest))
	}
	return v, err
}
