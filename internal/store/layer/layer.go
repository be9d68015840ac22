// Package layer holds rows in memory, in a form that the garbage collector
// need not look into.
//
// A layer only grows. Rows are appended to chunks of bytes and never change, so
// a snapshot is no more than a few sorted lists of references. A hash table
// points at the latest row of each key. In a chunk, a row is:
//
//	0 key length   4 value length, or all ones for a tombstone   8 time   16 key, value
//
// A Layer needs a lock around it. A [Sorted] needs none, and stays valid while
// its layer grows.
package layer

import (
	"bytes"
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

// MaxSize bounds a layer, since a reference has 32 bits. The caller keeps to it.
const MaxSize = 1 << 30

const (
	headerSize = 16
	tombstone  = ^uint32(0)
	chunkBits  = 20
	minChunk   = 512 // so that a thousand quiet layers cost little
	minSlots   = 16
	// listBytes is what a key takes in the lists that scans and flushes sort.
	listBytes = 8
)

var le = binary.LittleEndian

// A Row is a key's value at a time. A nil Value is a tombstone.
type Row struct {
	Key, Value []byte
	Time       int64 // Unix milliseconds
}

// A ref is a chunk's number and a place within it.
type ref uint32

type chunks [][]byte

func (c chunks) key(r ref) []byte {
	b := c[r>>chunkBits][r&(1<<chunkBits-1):]
	return b[headerSize : headerSize+le.Uint32(b)]
}

func (c chunks) row(r ref) Row {
	b := c[r>>chunkBits][r&(1<<chunkBits-1):]
	keyEnd := headerSize + le.Uint32(b)
	row := Row{Key: b[headerSize:keyEnd:keyEnd], Time: int64(le.Uint64(b[8:]))}
	if n := le.Uint32(b[4:]); n != tombstone {
		row.Value = b[keyEnd : keyEnd+n : keyEnd+n]
	}
	return row
}

// A Layer is a set of rows. The zero value is empty, and so is a nil pointer.
type Layer struct {
	chunks chunks
	used   int      // of the last chunk
	size   int      // of all chunks
	slots  []uint64 // a key's hash above its ref plus one, or zero
	keys   int

	// Nothing is kept in order until the first snapshot. From then on, each
	// row is in one of these, unless a later row has replaced it.
	runs  [][]ref // each in key order, the oldest and longest first
	fresh []ref
}

// Hash is the hash of a key that this package's methods take.
func Hash(key []byte) uint64 { return xxh3.Hash(key) }

// Len is the number of keys.
func (l *Layer) Len() int {
	if l == nil {
		return 0
	}
	return l.keys
}

// Size is the memory that the layer takes, in bytes.
func (l *Layer) Size() int64 {
	if l == nil {
		return 0
	}
	return int64(l.size + 8*len(l.slots) + listBytes*l.keys + 4*cap(l.fresh))
}

// Get returns the latest row of a key, which may be a tombstone.
func (l *Layer) Get(key []byte, hash uint64) (Row, bool) {
	if l.Len() == 0 {
		return Row{}, false
	}
	slot := *l.find(key, hash)
	if slot == 0 {
		return Row{}, false
	}
	return l.chunks.row(ref(slot) - 1), true
}

// Put copies a row in.
func (l *Layer) Put(key, value []byte, time int64) {
	r, b := l.allocate(headerSize + len(key) + len(value))
	valueLength := uint32(len(value))
	if value == nil {
		valueLength = tombstone
	}
	le.PutUint32(b, uint32(len(key)))
	le.PutUint32(b[4:], valueLength)
	le.PutUint64(b[8:], uint64(time))
	copy(b[headerSize+copy(b[headerSize:], key):], value)

	if 4*l.keys >= 3*len(l.slots) {
		l.grow()
	}
	hash := Hash(key)
	slot := l.find(key, hash)
	if *slot == 0 {
		l.keys++
	}
	*slot = hash>>32<<32 | uint64(r+1)

	if l.runs != nil {
		if l.fresh = append(l.fresh, r); len(l.fresh) > 2*l.keys+minSlots {
			l.runs, l.fresh = nil, nil // sorting afresh has become cheaper
		}
	}
}

func (l *Layer) allocate(n int) (ref, []byte) {
	if len(l.chunks) == 0 || l.used+n > len(l.chunks[len(l.chunks)-1]) {
		size := max(n, min(max(l.size/2, minChunk), 1<<chunkBits))
		l.chunks = append(l.chunks, make([]byte, size))
		l.size += size
		l.used = 0
	}
	last, at := len(l.chunks)-1, l.used
	l.used += n
	return ref(last<<chunkBits | at), l.chunks[last][at:l.used]
}

// find returns the key's slot, or the empty one where it belongs.
func (l *Layer) find(key []byte, hash uint64) *uint64 {
	mask := uint64(len(l.slots) - 1)
	for i := hash >> 32; ; i++ {
		slot := &l.slots[i&mask]
		if *slot == 0 || *slot>>32 == hash>>32 && bytes.Equal(l.chunks.key(ref(*slot)-1), key) {
			return slot
		}
	}
}

func (l *Layer) grow() {
	slots := make([]uint64, max(2*len(l.slots), minSlots))
	mask := uint64(len(slots) - 1)
	for _, slot := range l.slots {
		if slot == 0 {
			continue
		}
		i := slot >> 32
		for slots[i&mask] != 0 {
			i++
		}
		slots[i&mask] = slot
	}
	l.slots = slots
}
