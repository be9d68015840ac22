package layer

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// radixFrom is the length from which a radix sort beats comparisons.
const radixFrom = 48

// sort puts refs, whose keys all differ, in key order.
func (c chunks) sort(refs []ref) {
	if len(refs) < radixFrom {
		c.sortByComparing(refs)
		return
	}
	n := len(refs)
	words := make([]uint64, 2*n)
	c.radixSort(column{words[:n], refs}, column{words[n:], make([]ref, n)}, 0)
}

func (c chunks) sortByComparing(refs []ref) {
	slices.SortFunc(refs, func(a, b ref) int { return bytes.Compare(c.key(a), c.key(b)) })
}

// A column is eight bytes of each of some keys. Sorting on these keeps the
// sort within the processor's cache, and away from the rows.
type column struct {
	words []uint64
	refs  []ref
}

func (c column) slice(from, to int) column { return column{c.words[from:to], c.refs[from:to]} }

// radixSort sorts keys that agree on their first depth bytes. spare is as long as keys.
func (c chunks) radixSort(keys, spare column, depth int) {
	var differ uint64
	for ; differ == 0; depth += 8 {
		longest := 0
		for i, r := range keys.refs {
			key := c.key(r)
			keys.words[i] = word(key, depth)
			differ |= keys.words[i] ^ keys.words[0]
			longest = max(longest, len(key))
		}
		if longest <= depth { // they differ in trailing zeros alone
			c.sortByComparing(keys.refs)
			return
		}
	}
	keys.sortWords(spare, differ)
	for from, to := 0, 1; from < len(keys.refs); from, to = to, to+1 {
		for to < len(keys.refs) && keys.words[to] == keys.words[from] {
			to++
		}
		if to-from >= radixFrom {
			c.radixSort(keys.slice(from, to), spare.slice(from, to), depth)
		} else if to-from > 1 {
			c.sortByComparing(keys.refs[from:to])
		}
	}
}

// sortWords makes one pass for each byte in which the words differ.
func (c column) sortWords(spare column, differ uint64) {
	from, to := c, spare
	for shift := 0; shift < 64; shift += 8 {
		if byte(differ>>shift) == 0 {
			continue
		}
		var starts [256]uint32
		for _, w := range from.words {
			starts[byte(w>>shift)]++
		}
		var total uint32
		for i, count := range starts {
			starts[i], total = total, total+count
		}
		for i, w := range from.words {
			at := &starts[byte(w>>shift)]
			to.words[*at], to.refs[*at] = w, from.refs[i]
			*at++
		}
		from, to = to, from
	}
	if &from.refs[0] != &c.refs[0] {
		copy(c.words, from.words)
		copy(c.refs, from.refs)
	}
}

// word returns the eight bytes of key from depth on, padded with zeros.
func word(key []byte, depth int) uint64 {
	if len(key) >= depth+8 {
		return binary.BigEndian.Uint64(key[depth:])
	}
	var padded [8]byte
	copy(padded[:], key[min(depth, len(key)):])
	return binary.BigEndian.Uint64(padded[:])
}
