package stream

import (
	"strings"

	"github.com/weir/weir/serde"
)

// keyDecoder returns one task's way to decode keys.
func keyDecoder[K any](keys serde.Serde[K]) func([]byte) (K, error) {
	if any(keys) == any(serde.String()) {
		return any(new(shortStrings).decode).(func([]byte) (K, error))
	}
	return keys.Decode
}

// Most keys are dropped within their record's turn, so short ones are cut from a
// shared block and not allocated one by one. A key that a step keeps holds on to
// its block, which is why that is small.
const blockBytes, shortBytes = 256, 32

type shortStrings struct{ block strings.Builder }

func (s *shortStrings) decode(data []byte) (string, error) {
	if len(data) > shortBytes {
		return string(data), nil
	}
	if s.block.Cap()-s.block.Len() < len(data) {
		s.block.Reset()
		s.block.Grow(blockBytes)
	}
	from := s.block.Len()
	s.block.Write(data)
	return s.block.String()[from:], nil
}
