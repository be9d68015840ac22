// Package retract keeps what an aggregate must know for a row to be taken out of
// it again: a group's size, its values in order, or its exact sum. Groups are
// encoded keys. Nothing here is safe for concurrent use.
package retract

import (
	"bytes"

	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/stream/internal/rows"
)

// Count adds to a key's count, and returns the result. A count of zero has no row.
func Count(counts *rows.Of[int64], key []byte, by, time int64) (int64, error) {
	slot := counts.Find(key)
	n, _, err := counts.Get(slot)
	if err != nil {
		return 0, err
	}
	if n += by; n <= 0 {
		counts.Delete(slot, time)
		return 0, nil
	}
	counts.Put(slot, n, time)
	return n, nil
}

// Bags holds the values of each group in a sorted store. A key is the group,
// through [ordered.AppendBytes], and then a value. Its row counts how often the
// group has that value.
type Bags struct {
	counts     *rows.Of[int64]
	descending bool
	key        []byte
}

// NewBags returns bags whose first value is the least, or the greatest if
// descending.
func NewBags(counts *rows.Of[int64], descending bool) *Bags {
	return &Bags{counts: counts, descending: descending}
}

// Change takes one value out of a group, puts one in, or both, and returns the
// group's first value if it has any left. first is what that was before, and is
// ignored for a new group.
func (b *Bags) Change(group, first, out []byte, hasOut bool, in []byte, hasIn bool, time int64) (_ []byte, ok bool, err error) {
	b.key = ordered.AppendBytes(b.key[:0], group)
	prefix := len(b.key)
	key := func(value []byte) []byte {
		b.key = append(b.key[:prefix], value...)
		return b.key
	}
	if hasIn {
		if _, err := Count(b.counts, key(in), 1, time); err != nil {
			return nil, false, err
		}
	}
	if hasOut {
		if _, err := Count(b.counts, key(out), -1, time); err != nil {
			return nil, false, err
		}
	}
	if order := bytes.Compare(in, first); hasIn && (order == 0 || order > 0 == b.descending) {
		return in, true, nil
	}
	switch stays, err := b.counts.Has(b.counts.Find(key(first))); {
	case stays || err != nil:
		return first, stays, err
	case !hasOut: // a new group
		return in, true, nil
	}

	// The scan starts where the first value was, past those that left before it.
	r := store.Range{From: b.key, To: ordered.PrefixEnd(b.key[:prefix])}
	if b.descending {
		r = store.Range{From: b.key[:prefix], To: b.key, Reverse: true}
	}
	err = b.counts.Scan(r, func(s rows.Slot) (bool, error) {
		first, ok = b.counts.Key(s)[prefix:], true
		return false, nil
	})
	return first, ok, err
}
