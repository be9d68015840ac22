package rows

import (
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/batch"
)

// Dirty is the number of rows that have changed since the last Seal.
func (c *Cache) Dirty() int { return len(c.dirty) }

// Seal encodes each changed row onto a changelog. The caller then opens the
// ledger's next commit.
func (c *Cache) Seal(changelog *batch.Builder) error {
	c.shard.CountHits(c.hits)
	c.hits = 0
	for _, s := range c.dirty {
		e := &c.entries[s]
		if e.flags&present == 0 {
			if e.flags&absent == 0 {
				changelog.Add(e.time, c.Key(s), nil, nil)
			}
			e.flags |= absent
			continue
		}
		value, err := c.values.encode(c.scratch[:0], s)
		if err != nil {
			return fmt.Errorf("table %q, key %.100q: encoding the row: %w", c.name, c.Key(s), err)
		}
		if value == nil {
			value = []byte{} // nil would be a tombstone
		}
		changelog.Add(e.time, c.Key(s), value, nil)
		c.scratch, e.flags = value, e.flags&^absent
		c.measure(e, len(value))
	}
	c.dirty = c.dirty[:0]
	return nil
}

// Settle follows a rise of the ledger's Applied to the last sealed commit.
func (c *Cache) Settle() {
	if c.unapplied == nil {
		return
	}
	c.unapplied.Clear(true)
	c.unordered = append(c.unordered[:0], c.dirty...)
}

// Bytes estimates the cache's memory.
func (c *Cache) Bytes() int64 { return int64(len(c.entries))*c.fixed + int64(len(c.keys)) + c.heap }

// Littered reports whether deleted rows take up much of the cache.
func (c *Cache) Littered() bool { return c.deletes > 1<<14 && c.deletes > len(c.entries)/2 }

// Trim forgets deleted rows and then, until the cache is within target bytes,
// the rows that were used once, and then others. It keeps every change that the
// shard lacks, and ends all slots.
func (c *Cache) Trim(target int64) {
	excess := c.Bytes() - target
	evicted := make([]bool, len(c.entries))
	for _, spare := range []uint8{present, reused, 0} {
		for s := range c.entries {
			if spare != present && excess <= 0 {
				break
			}
			if e := &c.entries[s]; !evicted[s] && e.flags&spare == 0 && e.commit <= c.ledger.Applied {
				evicted[s] = true
				excess -= c.fixed + int64(e.keyEnd-e.keyStart) + int64(e.size)
			}
		}
	}

	kept, keys := c.entries[:0], c.keys[:0]
	c.dirty, c.heap, c.deletes = c.dirty[:0], 0, 0
	for from, e := range c.entries {
		if evicted[from] {
			continue
		}
		start := uint32(len(keys))
		keys = append(keys, c.keys[e.keyStart:e.keyEnd]...)
		e.keyStart, e.keyEnd, e.flags = start, uint32(len(keys)), e.flags&^reused
		c.values.move(Slot(len(kept)), Slot(from))
		c.heap += int64(e.size)
		kept = append(kept, e)
	}
	c.entries, c.keys = shrink(kept), shrink(keys)
	c.values.truncate(len(kept))
	c.reindex()
}

func (c *Cache) reindex() {
	size := len(c.index)
	for size > minIndex && size > 8*len(c.entries) {
		size /= 2
	}
	if size < len(c.index) {
		c.index = make([]uint64, size)
	} else {
		clear(c.index)
	}
	if c.unapplied != nil {
		c.unapplied.Clear(true)
		c.unordered = shrink(c.unordered[:0])
	}
	for i, e := range c.entries {
		s := Slot(i)
		c.place(xxh3.Hash(c.Key(s))>>32<<32 | uint64(s+1))
		if e.commit == c.ledger.Open {
			c.dirty = append(c.dirty, s)
		}
		if c.unapplied != nil && e.commit > c.ledger.Applied {
			c.unordered = append(c.unordered, s)
		}
	}
}

// shrink gives back the memory of a slice that is mostly unused.
func shrink[T any](s []T) []T {
	if cap(s) > 3*len(s)+256 {
		return slices.Clone(s)
	}
	return s
}
