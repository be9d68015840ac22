package rows

import (
	"slices"

	"github.com/zeebo/xxh3"
)

// Bytes estimates the cache's memory.
func (c *Cache) Bytes() int64 { return int64(len(c.entries))*c.fixed + int64(len(c.keys)) + c.heap }

// Littered reports whether deleted rows take up much of the cache.
func (c *Cache) Littered() bool { return c.deletes > 1<<14 && c.deletes > len(c.entries)/2 }

// Pinned estimates the memory of the changes that the shard lacks, which no Trim frees.
func (c *Cache) Pinned() (bytes int64) {
	for i := range c.entries {
		if e := &c.entries[i]; c.pins(e) {
			bytes += c.bytesOf(e)
		}
	}
	return bytes
}

func (c *Cache) pins(e *entry) bool { return e.commit > c.ledger.Applied }

func (c *Cache) bytesOf(e *entry) int64 {
	return c.fixed + int64(e.keyEnd-e.keyStart) + int64(e.size)
}

// evictions returns a function that says, of each entry in turn, whether it must
// go for the cache to come within target bytes.
func (c *Cache) evictions(target int64) func(*entry) bool {
	excess := c.Bytes() - target
	var byIdle [maxIdle + 1]int64
	for i := range c.entries {
		switch e := &c.entries[i]; {
		case c.pins(e):
		case e.flags&present == 0:
			excess -= c.bytesOf(e)
		default:
			byIdle[e.idle] += c.bytesOf(e)
		}
	}
	edge := uint8(maxIdle) // all that are idler go, and some that are as idle
	for ; edge > 0 && excess > byIdle[edge]; edge-- {
		excess -= byIdle[edge]
	}
	return func(e *entry) bool {
		switch {
		case c.pins(e):
			return false
		case e.flags&present == 0 || e.idle > edge:
			return true
		case e.idle == edge && excess > 0:
			excess -= c.bytesOf(e)
			return true
		}
		return false
	}
}

// Trim forgets deleted rows and then, until the cache is within target bytes,
// the rows that have been idle longest. It keeps every change that the shard
// lacks, and ends all slots.
func (c *Cache) Trim(target int64) {
	evict := c.evictions(target)
	kept, keys := c.entries[:0], c.keys[:0]
	c.dirty, c.heap, c.deletes = c.dirty[:0], 0, 0
	for from, e := range c.entries {
		if evict(&c.entries[from]) {
			continue
		}
		start := uint32(len(keys))
		keys = append(keys, c.keys[e.keyStart:e.keyEnd]...)
		e.keyStart, e.keyEnd, e.idle = start, uint32(len(keys)), min(e.idle+1, maxIdle)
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
		if c.unapplied != nil && c.pins(&e) {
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
