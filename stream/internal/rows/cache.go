// Package rows is a task's view of a store: decoded rows, changed in memory
// and encoded once for each commit, over the committed rows of a shard.
//
// A [Cache] does all that needs no type, so that [Of], which is compiled for
// every value type, stays small. Nothing here is safe for concurrent use.
package rows

import (
	"bytes"
	"fmt"

	"github.com/RaduBerinde/btreemap"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/store"
)

// A Slot is a key's place in a [Cache], whether the key has a row or not. It is
// valid while the task handles one record or timer.
type Slot uint32

// A Ledger is what the caches of one task share.
type Ledger struct {
	// Open numbers the commit that changes now go to, and Applied the last one
	// that the shards hold. Open starts at one.
	Open, Applied uint32
	// Effects grows whenever state or output may have changed.
	Effects uint64
}

// A Failure is an error of the store, and so no fault of the record at hand.
type Failure struct{ Err error }

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// A Cache holds the keys of one store that a task has used lately.
type Cache struct {
	name   string
	shard  *store.Shard
	ledger *Ledger
	values values

	index   []uint64 // open addressing: the hash's top half, then slot + 1
	entries []entry
	keys    []byte // back to back, in slot order
	dirty   []Slot
	// unapplied orders the keys whose changes the shard lacks. It is nil in a
	// store that nobody scans.
	unapplied *btreemap.BTreeMap[[]byte, Slot]
	unordered []Slot // those that it gains at the next scan, if there is one

	fixed   int64 // bytes that each entry takes, apart from its key and value
	heap    int64 // the sum of the entries' sizes
	typical uint32
	deletes int   // since the last Trim
	hits    int64 // reads that it has answered since the last Seal
	scratch []byte
	last    Slot // the one that Find last returned
	warming [WarmRecords]Slot
	touched uint32 // keeps Warm's loads from being optimized away
}

// values is the typed half of a cache.
type values interface {
	grow()
	decode(s Slot, data []byte) error
	encode(dst []byte, s Slot) ([]byte, error)
	forget(s Slot)
	touch(slots []Slot)
	move(to, from Slot)
	truncate(n int)
	indirect() bool // whether values own memory beside their own bytes
}

type entry struct {
	keyStart, keyEnd uint32
	time             int64
	commit           uint32 // the one that holds its last change
	size             uint32 // an estimate of the memory that its value points to
	flags            uint8
	idle             uint8 // how many Trims have passed since it was last found
}

const (
	known   uint8 = 1 << iota // the cache, not the shard, says whether there is a row
	present                   // there is
	absent                    // no commit so far leaves a row, so a delete needs no tombstone
)

// A key's first use counts as an old one, so that keys which come once do not
// push out those which keep coming. A row in the shard has come before.
const idleLoaded, idleNew, maxIdle = 8, 12, 15

const (
	minIndex   = 16
	entryBytes = 32 + 24 + 24 // the entry, its share of the index, and the room that slices keep to grow
)

// Find returns the slot of a key. It does not read the shard.
func (c *Cache) Find(key []byte) Slot {
	hash := xxh3.Hash(key) >> 32
	mask := uint64(len(c.index) - 1)
	at := hash & mask
	for ; c.index[at] != 0; at = (at + 1) & mask {
		if cell := c.index[at]; cell>>32 == hash {
			s := Slot(cell) - 1
			if e := &c.entries[s]; string(c.keys[e.keyStart:e.keyEnd]) == string(key) {
				e.idle, c.last = 0, s
				return s
			}
		}
	}
	s := Slot(len(c.entries))
	c.index[at], c.last = hash<<32|uint64(s+1), s
	c.keys = append(c.keys, key...)
	c.entries = append(c.entries, entry{keyStart: uint32(len(c.keys) - len(key)), keyEnd: uint32(len(c.keys)), idle: idleNew})
	c.values.grow()
	if 2*len(c.entries) > len(c.index) {
		old := c.index
		c.index = make([]uint64, 2*len(old))
		for _, cell := range old {
			if cell != 0 {
				c.place(cell)
			}
		}
	}
	return s
}

func (c *Cache) place(cell uint64) {
	mask := uint64(len(c.index) - 1)
	at := cell >> 32 & mask
	for c.index[at] != 0 {
		at = (at + 1) & mask
	}
	c.index[at] = cell
}

// Key returns a slot's key, which is valid as long as the slot.
func (c *Cache) Key(s Slot) []byte {
	e := &c.entries[s]
	return c.keys[e.keyStart:e.keyEnd:e.keyEnd]
}

// Time returns the time of a row that has been loaded or put.
func (c *Cache) Time(s Slot) int64 { return c.entries[s].time }

// Encode appends the value of a row that has been loaded or put.
func (c *Cache) Encode(dst []byte, s Slot) ([]byte, error) { return c.values.encode(dst, s) }

// Has reports whether the slot has a row, and loads it if need be.
func (c *Cache) Has(s Slot) (bool, error) {
	if flags := c.entries[s].flags; flags&known != 0 {
		c.hits++
		return flags&present != 0, nil
	}
	row, ok, err := c.shard.Get(c.Key(s), c.scratch)
	switch {
	case err != nil:
		return false, &Failure{err}
	case !ok:
		c.entries[s].flags |= known | absent
		return false, nil
	}
	c.scratch = row.Value
	return true, c.load(s, row)
}

func (c *Cache) load(s Slot, row store.Row) error {
	if err := c.values.decode(s, row.Value); err != nil {
		return &Failure{fmt.Errorf("table %q, key %.100q: reading the stored row: %w", c.name, c.Key(s), err)}
	}
	e := &c.entries[s]
	e.flags, e.time, e.idle = e.flags|known|present, row.Time, min(e.idle, idleLoaded)
	c.measure(e, len(row.Value))
	return nil
}

// measure estimates a value's memory from its encoded length.
func (c *Cache) measure(e *entry, encoded int) {
	if c.values.indirect() {
		c.resize(e, uint32(2*encoded))
		c.typical = c.typical - c.typical/8 + e.size/8
	}
}

func (c *Cache) resize(e *entry, size uint32) {
	c.heap += int64(size) - int64(e.size)
	e.size = size
}

// Delete removes the slot's row, if it has one.
func (c *Cache) Delete(s Slot, time int64) {
	e := &c.entries[s]
	if e.flags&(known|present) == known {
		return
	}
	c.change(s, time)
	e.flags &^= present
	c.resize(e, 0)
	c.values.forget(s)
	c.deletes++
}

// change notes that the slot has a new row.
func (c *Cache) change(s Slot, time int64) {
	e := &c.entries[s]
	e.time, e.flags = time, e.flags|known|present
	c.ledger.Effects++
	if e.commit != c.ledger.Open {
		c.soil(s, e)
	}
}

func (c *Cache) soil(s Slot, e *entry) {
	if c.unapplied != nil && e.commit <= c.ledger.Applied {
		c.unordered = append(c.unordered, s)
	}
	if e.size == 0 {
		c.resize(e, c.typical)
	}
	e.commit, c.dirty = c.ledger.Open, append(c.dirty, s)
}

func (c *Cache) init(name string, shard *store.Shard, ledger *Ledger, sorted bool, v values, valueSize uintptr) {
	*c = Cache{
		name: name, shard: shard, ledger: ledger, values: v,
		index: make([]uint64, minIndex), keys: []byte{}, scratch: []byte{},
		fixed: entryBytes + int64(valueSize),
	}
	if sorted {
		c.unapplied = btreemap.New[[]byte, Slot](32, bytes.Compare)
	}
	if v.indirect() {
		c.typical = 128
	}
}
