// Package keymap maps keys to the offsets of their last records, within a fixed
// amount of memory. It compares whole keys, so no collision can lose one.
//
// Everything lives in one slab that holds no pointers. Entries grow from its
// front, and an open-addressed table of slots lies at its back, where it grows
// in place:
//
//	entry: place (4 bytes)  key length (4)  key
//	slot:  part of the hash (4 bytes)  the entry's position + 1 (4)
//
// A place is twice the distance from the map's base offset, plus one for a
// tombstone. A Map is for one goroutine.
package keymap

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"iter"
	"math"

	"github.com/weir/weir/internal/batch"
)

// MaxSpan bounds how far an offset lies past the map's base.
const MaxSpan = math.MaxInt32

const (
	entryHeader = 8
	slotSize    = 8
	firstSlots  = 1 << 10
	maxSlab     = math.MaxInt32

	// groupSize is how many look-ups have their cache misses overlapped.
	groupSize = 64
)

var le = binary.LittleEndian

// A Map is ready after its Reset.
type Map struct {
	slab  []byte
	table []byte // the end of slab
	used  int    // bytes of entries
	count int
	base  int64

	seed     maphash.Seed
	hashMask uint64            // bits to clear, by which tests force collisions
	hashes   [groupSize]uint64 // of the present group
	touched  byte              // keeps prefetch's loads from being optimized away
}

// Need bounds the memory that so many keys, of so many bytes in all, take.
func Need(keys, keyBytes int64) int64 { return keyBytes + keys*(entryHeader+4*slotSize) }

// Reset empties the map, for offsets from base, and gives it size bytes. It
// keeps its memory if that is enough.
func (m *Map) Reset(base, size int64) {
	size = min(max(size, 2*slotSize), maxSlab)
	if int64(cap(m.slab)) < size {
		m.slab, m.table = nil, nil // for the collector, before the next is made
		m.slab = make([]byte, size)
	}
	m.slab, m.base, m.used, m.count, m.seed = m.slab[:size], base, 0, 0, maphash.MakeSeed()
	m.rebuild(max(2, min(firstSlots, len(m.slab)/slotSize/4)))
}

// Put notes records, in offset order, until the map is full, and returns how
// many it took. An empty map takes one key of any size. Records with no key are
// passed over.
func (m *Map) Put(records []batch.Record) (taken int) {
	for taken < len(records) {
		group := records[taken:min(taken+groupSize, len(records))]
		m.prefetch(group)
		for i := range group {
			if r := &group[i]; r.Key != nil && !m.put(r, m.hashes[i]) {
				return taken + i
			}
		}
		taken += len(group)
	}
	return taken
}

// Strike clears keep[i] where the map has a later record of records[i]'s key.
func (m *Map) Strike(records []batch.Record, keep []bool) {
	for len(records) > 0 && m.count > 0 {
		group := records[:min(groupSize, len(records))]
		m.prefetch(group)
		for i := range group {
			r := &group[i]
			if _, entry := m.find(r.Key, m.hashes[i]); entry >= 0 && r.Key != nil && m.offset(entry) > r.Offset {
				keep[i] = false
			}
		}
		records, keep = records[len(group):], keep[len(group):]
	}
}

// All yields the offset of each key's last record, and whether it is a tombstone.
func (m *Map) All() iter.Seq2[int64, bool] {
	return func(yield func(int64, bool) bool) {
		for entry := 0; entry < m.used && yield(m.offset(entry), m.slab[entry]&1 != 0); {
			entry += entryHeader + len(m.key(entry))
		}
	}
}

// prefetch hashes a group, and loads its slots and then its entries. No load in
// a loop waits for another, so the processor has many in flight.
func (m *Map) prefetch(group []batch.Record) {
	hashes := m.hashes[:len(group)]
	for i := range group {
		hashes[i] = m.hash(group[i].Key)
	}
	var slots [groupSize]uint64
	for i, h := range hashes {
		slots[i] = le.Uint64(m.table[m.home(h):])
	}
	touched := m.touched
	for i, h := range hashes {
		slot := slots[i]
		for at := m.home(h); slot != 0 && uint32(slot) != uint32(h); slot = le.Uint64(m.table[at:]) {
			at = m.after(at)
		}
		slots[i] = slot
	}
	for _, slot := range slots[:len(group)] {
		touched += m.slab[slot>>32]
	}
	m.touched = touched
}

func (m *Map) hash(key []byte) uint64 { return maphash.Bytes(m.seed, key) &^ m.hashMask }

// home is the position in the table at which the search for a hash starts.
func (m *Map) home(hash uint64) int {
	return int((hash>>32)*uint64(len(m.table)/slotSize)>>32) * slotSize
}

func (m *Map) after(at int) int {
	if at += slotSize; at < len(m.table) {
		return at
	}
	return 0
}

func (m *Map) offset(entry int) int64 { return m.base + int64(le.Uint32(m.slab[entry:])>>1) }

func (m *Map) key(entry int) []byte {
	return m.slab[entry+entryHeader:][:le.Uint32(m.slab[entry+4:])]
}

// find returns the key's slot and entry, or the free slot for it and -1.
func (m *Map) find(key []byte, hash uint64) (at, entry int) {
	for at = m.home(hash); ; at = m.after(at) {
		slot := le.Uint64(m.table[at:])
		entry = int(slot>>32) - 1
		if slot == 0 || uint32(slot) == uint32(hash) && bytes.Equal(m.key(entry), key) {
			return at, entry
		}
	}
}

func (m *Map) link(at, entry int, hash uint64) {
	le.PutUint64(m.table[at:], uint64(entry+1)<<32|uint64(uint32(hash)))
}

func (m *Map) put(r *batch.Record, hash uint64) bool {
	at, entry := m.find(r.Key, hash)
	if entry < 0 {
		size := entryHeader + len(r.Key)
		if !m.hasRoom(size) {
			if !m.makeRoom(size) {
				return false
			}
			at, _ = m.find(r.Key, hash)
		}
		entry = m.used
		le.PutUint32(m.slab[entry+4:], uint32(len(r.Key)))
		copy(m.slab[entry+entryHeader:], r.Key)
		m.link(at, entry, hash)
		m.used += size
		m.count++
	}
	place := uint32(r.Offset-m.base) << 1
	if r.Value == nil {
		place++
	}
	le.PutUint32(m.slab[entry:], place)
	return true
}

// hasRoom reports whether one more entry fits, and leaves a quarter of the slots free.
func (m *Map) hasRoom(size int) bool {
	return m.used+size <= len(m.slab)-len(m.table) && m.count < len(m.table)/slotSize-(len(m.table)/slotSize+3)/4
}

// makeRoom grows the table, up to where it and entries of the mean size so far
// would fill the slab together.
func (m *Map) makeRoom(size int) bool {
	if m.count == 0 {
		m.slab = make([]byte, size+2*slotSize)
		m.rebuild(2)
		return true
	}
	slots := len(m.table) / slotSize
	mean := float64(m.used+size) / float64(m.count+1)
	most := min(int(float64(len(m.slab))/(slotSize+mean*3/4)), (len(m.slab)-m.used-size)/slotSize)
	if most <= slots+slots/16 {
		return false
	}
	m.rebuild(min(4*slots, most))
	return m.hasRoom(size)
}

// rebuild makes a table of so many slots from the entries.
func (m *Map) rebuild(slots int) {
	m.table = m.slab[len(m.slab)-slots*slotSize:]
	clear(m.table)
	var hashes [groupSize]uint64
	var entries [groupSize]int
	for entry := 0; entry < m.used; {
		n := 0
		for ; n < groupSize && entry < m.used; n++ {
			key := m.key(entry)
			hashes[n], entries[n] = m.hash(key), entry
			entry += entryHeader + len(key)
		}
		for _, h := range hashes[:n] {
			m.touched += m.table[m.home(h)]
		}
		for i, h := range hashes[:n] {
			at := m.home(h)
			for le.Uint64(m.table[at:]) != 0 {
				at = m.after(at)
			}
			m.link(at, entries[i], h)
		}
	}
}
