package rows

import (
	"bytes"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/batch"
)

// WarmRecords is how many records Warm looks ahead.
const WarmRecords = 32

// smallCache is a number of entries that the processor's nearest caches hold.
const smallCache = 2048

// Warm touches the memory that the next records are likely to need. Find waits
// for four cache misses in a row, while here those of many keys overlap.
//
// It guesses that their keys will be stored as the last record's key was: with
// the same bytes before and after. A wrong guess costs a little time, and no more.
func (c *Cache) Warm(lastKey []byte, next []batch.Record) {
	if len(c.entries) < smallCache || int(c.last) >= len(c.entries) || len(lastKey) == 0 {
		return
	}
	before, after, ok := bytes.Cut(c.Key(c.last), lastKey)
	if !ok {
		return
	}
	var hashes [WarmRecords]uint64
	next = next[:min(len(next), WarmRecords)]
	for i := range next {
		key := next[i].Key
		if len(before)+len(after) > 0 {
			c.scratch = append(append(append(c.scratch[:0], before...), key...), after...)
			key = c.scratch
		}
		hashes[i] = xxh3.Hash(key) >> 32
	}
	// No branch here depends on what is loaded, so the loads run side by side.
	mask, slots, sum := uint64(len(c.index)-1), c.warming[:len(next)], uint32(0)
	for i := range slots {
		first, second := c.index[hashes[i]&mask], c.index[(hashes[i]+1)&mask]
		if first>>32 != hashes[i] {
			first = second
		}
		slots[i] = max(Slot(first), 1) - 1
	}
	for i, s := range slots {
		hashes[i] = uint64(c.entries[s].keyStart)
	}
	c.values.touch(slots)
	for _, at := range hashes[:len(slots)] {
		sum += uint32(c.keys[min(at, uint64(len(c.keys)-1))])
	}
	c.touched = sum
}
