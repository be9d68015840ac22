package rows

import (
	"bytes"
	"iter"
	"math"
	"slices"

	"github.com/RaduBerinde/btreemap"

	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/store"
)

// A scan reads a few rows at first, since most scans want few, and then more
// each time.
const minChunk, maxChunk = 4, 1024

// Scan visits the loaded slot of each row in a range, in order, until visit
// returns false. The store must be Sorted. visit may change rows: it never
// meets a deleted one, and may or may not meet a new one.
func (c *Cache) Scan(r store.Range, visit func(Slot) (more bool, err error)) error {
	return c.scan(r, minChunk, visit)
}

// ScanAll is Scan for a visit that wants the whole range.
func (c *Cache) ScanAll(r store.Range, visit func(Slot) error) error {
	return c.scan(r, maxChunk, func(s Slot) (bool, error) { return true, visit(s) })
}

func (c *Cache) scan(r store.Range, first int, visit func(Slot) (more bool, err error)) error {
	var buffer [16 * minChunk]Slot
	slots := buffer[:0]
	for n := first; ; n = min(4*n, maxChunk) {
		var last []byte
		var err error
		if slots, last, err = c.chunk(r, n, slots[:0]); err != nil {
			return err
		}
		for _, s := range slots {
			if c.entries[s].flags&present != 0 {
				if more, err := visit(s); err != nil || !more {
					return err
				}
			}
		}
		switch {
		case last == nil:
			return nil
		case r.Reverse:
			r.To = last
		default:
			r.From = append(last, 0)
		}
	}
}

// Committed yields the rows that the shard holds, without caching them.
func (c *Cache) Committed(r store.Range) iter.Seq2[store.Row, error] { return c.shard.Scan(r) }

// chunk returns every slot of the range up to and including the key last, which
// is nil if that is the whole range. It takes about n from the shard, and as
// many from the changes that the shard lacks.
func (c *Cache) chunk(r store.Range, n int, slots []Slot) (_ []Slot, last []byte, err error) {
	for row, err := range c.shard.Scan(r) {
		if err != nil {
			return nil, nil, &Failure{err}
		}
		s := c.Find(row.Key)
		if c.entries[s].flags&known == 0 {
			if err := c.load(s, row); err != nil {
				return nil, nil, err
			}
		}
		if slots = append(slots, s); len(slots) == n {
			last = c.Key(s)
			break
		}
	}

	sign, stored := 1, len(slots)
	if r.Reverse {
		sign = -1
	}
	past := func(key []byte) bool { return last != nil && sign*bytes.Compare(key, last) > 0 }
	c.changed(r, func(key []byte, s Slot) bool {
		if past(key) {
			return false
		}
		if slots = append(slots, s); len(slots) == stored+n {
			last = key
			return false
		}
		return true
	})
	if stored > 0 && len(slots) > stored {
		slots = slices.DeleteFunc(slots, func(s Slot) bool { return past(c.Key(s)) })
		slices.SortFunc(slots, func(a, b Slot) int { return sign * bytes.Compare(c.Key(a), c.Key(b)) })
		slots = slices.Compact(slots)
	}
	return slots, last, nil
}

// changed visits the keys in a range whose changes the shard may lack.
func (c *Cache) changed(r store.Range, visit func([]byte, Slot) bool) {
	for _, s := range c.unordered {
		c.unapplied.ReplaceOrInsert(c.Key(s), s)
	}
	c.unordered = c.unordered[:0]
	from, to := btreemap.GE(r.From), btreemap.Max[[]byte]()
	if r.To != nil {
		to = btreemap.LT(r.To)
	}
	if r.Reverse {
		c.unapplied.DescendFunc(to, from, visit)
	} else {
		c.unapplied.AscendFunc(from, to, visit)
	}
}

// A Schedule orders a Sorted store by time: each key is a due time, and then
// whatever its user likes. It serves as timers, and as a buffer of held records.
type Schedule struct {
	cache *Cache
	next  int64 // nothing is due earlier
	key   []byte
}

// Never is when nothing falls due.
const Never = math.MaxInt64

// NewSchedule returns a schedule over a store's rows.
func NewSchedule(c *Cache) *Schedule { return &Schedule{cache: c, next: math.MinInt64} }

// At returns the slot for a due time and a name, to put, read or delete.
func (q *Schedule) At(due int64, name []byte) Slot {
	q.next = min(q.next, due)
	q.key = append(ordered.AppendInt64(q.key[:0], due), name...)
	return q.cache.Find(q.key)
}

// Next returns a time before which nothing is due.
func (q *Schedule) Next() int64 { return q.next }

// Drain visits and then deletes each row that is due by now, in order of time
// and name. Rows that visit adds take their turn by time.
func (q *Schedule) Drain(now int64, visit func(due int64, name []byte, s Slot) error) error {
	return q.drain(now, func(due int64, name []byte, s Slot) error {
		defer q.cache.Delete(s, q.cache.Time(s))
		return visit(due, name, s)
	})
}

// DrainEach is Drain for rows with no value. Each is deleted before its visit,
// which may add it again.
func (q *Schedule) DrainEach(now int64, visit func(due int64, name []byte) error) error {
	return q.drain(now, func(due int64, name []byte, s Slot) error {
		q.cache.Delete(s, q.cache.Time(s))
		return visit(due, name)
	})
}

func (q *Schedule) drain(now int64, take func(due int64, name []byte, s Slot) error) error {
	for q.next <= now && q.next != Never {
		from := ordered.AppendInt64(nil, q.next)
		q.next = Never
		err := q.cache.Scan(store.Range{From: from}, func(s Slot) (bool, error) {
			due, name, err := ordered.CutInt64(q.cache.Key(s))
			if err != nil {
				return false, &Failure{err}
			}
			if due > now || due > q.next {
				q.next = min(q.next, due)
				return false, nil
			}
			return true, take(due, name, s)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
