package rows

import (
	"fmt"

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
