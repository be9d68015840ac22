package window

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/stream/internal/rows"
)

// A NoteKey has the shape of the keys in a step's notes: the store in which it
// keeps all that is no user's row. Each value is a number.
type NoteKey struct {
	Kind   string
	Time   int64
	Key    string
	Number int64
}

// notes are those of one kind.
type notes struct {
	*rows.Of[int64]
	prefix []byte
	key    []byte
}

func newNotes(all *rows.Of[int64], kind string) notes {
	return notes{Of: all, prefix: ordered.AppendString(nil, kind)}
}

// encode returns a note's key, which is valid until the next call.
func (n *notes) encode(time int64, key []byte, number int64) []byte {
	n.key = ByEnd.Append(append(n.key[:0], n.prefix...), key, Span{Start: number, End: time})
	return n.key
}

func (n *notes) at(time int64, key []byte, number int64) rows.Slot {
	return n.Find(n.encode(time, key, number))
}

// span returns the range of a key's notes that have no time, and a number in
// [from, to).
func (n *notes) span(key []byte, from, to int64) store.Range {
	return store.Range{From: append([]byte{}, n.encode(0, key, from)...), To: append([]byte{}, n.encode(0, key, to)...)}
}

// lastNumber returns the number that ends a row's key, that many from the end.
func lastNumber(c *rows.Cache, s rows.Slot, back int) int64 {
	key := c.Key(s)
	number, _, _ := ordered.CutInt64(key[max(len(key)-8*(back+1), 0):]) // every key here has its 8 bytes
	return number
}

// A gauge is a number that only rises, and is kept as a note.
type gauge struct {
	notes
	value int64
}

func newGauge(all *rows.Of[int64], kind string, initial int64) gauge {
	return gauge{newNotes(all, kind), initial}
}

func (g *gauge) load() error {
	value, ok, err := g.Get(g.at(0, nil, 0))
	if ok {
		g.value = value
	}
	return err
}

func (g *gauge) raise(to, time int64) {
	if to > g.value {
		g.value = to
		g.Put(g.at(0, nil, 0), to, time)
	}
}

// A timeline walks through rows whose keys are a prefix, and then a time, a key
// and a number. It never looks behind itself, so the rows that it has deleted
// cost it nothing.
type timeline struct {
	cache  *rows.Cache
	prefix []byte
	next   int64 // it has no row to visit with an earlier time
}

func newTimeline(cache *rows.Cache, prefix []byte) timeline {
	return timeline{cache, prefix, math.MinInt64}
}

// expect announces a row that has been put.
func (t *timeline) expect(time int64) { t.next = min(t.next, time) }

// A visitor meets a row of a timeline, whose time and number are w's end and start.
type visitor func(s rows.Slot, key []byte, w Span) error

// from returns the least key with a time.
func (t *timeline) from(time int64) []byte {
	return ordered.AppendInt64(slices.Clip(t.prefix), time)
}

// sweep visits the rows up to and including a time, in order. It looks for the row
// after them only if there were none, so a dense timeline is read once for each
// sweep, and a sparse one seldom.
func (t *timeline) sweep(until int64, visit visitor) error {
	if until < t.next {
		return nil
	}
	r, found := store.Range{From: t.from(t.next), To: t.from(until + 1)}, false
	t.next = until + 1
	err := t.cache.ScanAll(r, func(s rows.Slot) error {
		key, w, err := ByEnd.Cut(t.cache.Key(s)[len(t.prefix):])
		if found = true; err != nil {
			return &rows.Failure{Err: err}
		}
		return visit(s, key, w)
	})
	if err == nil && !found {
		_, err = t.first()
	}
	return err
}

// first returns the time of the next row, or rows.Never.
func (t *timeline) first() (int64, error) {
	if t.next == rows.Never {
		return rows.Never, nil
	}
	r := store.Prefix(t.prefix)
	r.From, t.next = t.from(t.next), rows.Never
	err := t.cache.Scan(r, func(s rows.Slot) (_ bool, err error) {
		t.next, _, err = ordered.CutInt64(t.cache.Key(s)[len(t.prefix):])
		return false, err
	})
	return t.next, err
}
