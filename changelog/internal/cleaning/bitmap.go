package cleaning

import "math/bits"

// A bitmap is a set of offsets within a range.
type bitmap struct {
	base  int64
	words []uint64
}

// reset empties the set, for offsets in [from, to).
func (b *bitmap) reset(from, to int64) {
	b.base, b.words = from, append(b.words[:0], make([]uint64, (to-from+63)/64)...)
}

func (b *bitmap) add(offset int64) {
	i := uint64(offset - b.base)
	b.words[i/64] |= 1 << (i % 64)
}

func (b *bitmap) remove(offset int64) {
	i := uint64(offset - b.base)
	b.words[i/64] &^= 1 << (i % 64)
}

func (b *bitmap) has(offset int64) bool {
	i := uint64(offset - b.base)
	return b.words[i/64]&(1<<(i%64)) != 0
}

// any reports whether the set has an offset in [from, to).
func (b *bitmap) any(from, to int64) bool {
	for i, end := uint64(from-b.base), uint64(to-b.base); i < end; i += 64 - i%64 {
		if word := b.words[i/64] >> (i % 64); word != 0 {
			return i+uint64(bits.TrailingZeros64(word)) < end
		}
	}
	return false
}
