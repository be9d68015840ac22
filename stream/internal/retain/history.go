package retain

import (
	"math"

	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/rows"
)

// A History holds the versions of a table's rows that are not the current one,
// for a span of event time after they end.
//
//	key     the row's key (escaped), then the time when the version ended
//	value   01 and the encoded value, or 00 for a delete
//	time    when the version began
//
// A delete that no version follows ends at open. Keyed by its end, the version of
// a moment is the first one after it, and one that is too old is found by its key.
type History struct {
	table    *rows.Cache
	versions *rows.Of[[]byte]
	ends     timeline
	clock    *engine.Clock
	millis   int64
	key      []byte
}

const open = math.MaxInt64

var deleted = []byte{0}

// NewHistory returns the history of a table. Both of its stores are sorted.
func NewHistory(t *engine.Task, clock *engine.Clock, table *rows.Cache, versions *rows.Of[[]byte], ends *rows.Of[struct{}], millis int64) *History {
	h := &History{table: table, versions: versions, ends: newTimeline(ends), clock: clock, millis: millis}
	t.OnTick(func(int64) (int64, error) { return rows.Never, h.ends.sweep(h.horizon(), h.forget) })
	return h
}

// horizon is the earliest time that can be read or written.
func (h *History) horizon() int64 { return h.clock.Now - h.millis }

func (h *History) keyOf(key []byte, end int64) []byte {
	h.key = ordered.AppendInt64(ordered.AppendBytes(h.key[:0], key), end)
	return h.key
}

func (h *History) find(key []byte, end int64) rows.Slot { return h.versions.Find(h.keyOf(key, end)) }

// forget drops the version that ended at a time, and a last delete of that time.
func (h *History) forget(time int64, key []byte) error {
	for _, end := range [...]int64{time, open} {
		s := h.find(key, end)
		if found, err := h.versions.Has(s); err != nil {
			return err
		} else if found && h.versions.Time(s) <= time {
			h.versions.Delete(s, time)
		}
	}
	return nil
}

// keep stores a version from one time until another, if that is any time at all.
func (h *History) keep(key, version []byte, from, to int64) {
	if from < to {
		h.versions.Put(h.find(key, to), version, from)
		h.ends.add(to, key, false)
	}
}

// A Fate is what becomes of a write.
type Fate int

// The fates of a write.
const (
	Current Fate = iota // it replaces the row
	Stale               // a later version exists, so it belongs in the history
	Late                // it is older than the history
)

// newest returns when a slot's last version began, if it has any that is known.
func (h *History) newest(s rows.Slot) (time int64, isRow, found bool, err error) {
	if isRow, err = h.table.Has(s); isRow || err != nil {
		return h.table.Time(s), isRow, isRow, err
	}
	last := h.find(h.table.Key(s), open)
	found, err = h.versions.Has(last)
	return h.versions.Time(last), false, found, err
}

// Admit decides the fate of a write, or of a delete unless present. For a Current
// one it moves the row into the history, and the caller then changes the table.
// For a Stale one the caller calls Insert.
func (h *History) Admit(s rows.Slot, present bool, time int64) (Fate, error) {
	if time < h.horizon() {
		return Late, nil
	}
	since, isRow, found, err := h.newest(s)
	if err != nil || found && time < since {
		return Stale, err
	}
	key := h.table.Key(s)
	switch {
	case isRow:
		version, err := h.table.Encode([]byte{1}, s)
		if err != nil {
			return Current, err
		}
		h.keep(key, version, since, time)
	case found:
		h.keep(key, deleted, since, time)
		h.versions.Delete(h.find(key, open), time)
	}
	if !present {
		h.versions.Put(h.find(key, open), deleted, time)
		h.ends.add(time, key, false)
	}
	return Current, nil
}

// Insert stores a Stale write, whose value is nil if it is a delete.
func (h *History) Insert(s rows.Slot, value []byte, time int64) error {
	key, version := h.table.Key(s), deleted
	if value != nil {
		version = append([]byte{1}, value...)
	}
	next, found, err := h.after(key, time)
	if err != nil {
		return err
	}
	if !found {
		h.keep(key, version, time, h.table.Time(s))
		return nil
	}
	since := h.versions.Time(next)
	if since > time {
		h.keep(key, version, time, since)
		return nil
	}
	// It takes the rest of the version that covers its time.
	covering, _, err := h.versions.Get(next)
	h.keep(key, covering, since, time)
	h.versions.Put(next, version, time)
	return err
}

// after returns a key's first version that ends after a time.
func (h *History) after(key []byte, time int64) (first rows.Slot, found bool, err error) {
	from := h.keyOf(key, min(time, open-1)+1)
	err = h.versions.Scan(store.Range{From: from, To: ordered.PrefixEnd(from[:len(from)-8])}, func(s rows.Slot) (bool, error) {
		first, found = s, true
		return false, nil
	})
	return first, found, err
}

// AsOf returns the value that a key had at a time before its present row's, and
// since when. The value is nil if it had none, or if that is too long ago.
func (h *History) AsOf(key []byte, time int64) (value []byte, since int64, err error) {
	if time < h.horizon() {
		return nil, 0, nil
	}
	s, found, err := h.after(key, time)
	if !found || err != nil || h.versions.Time(s) > time {
		return nil, 0, err
	}
	version, _, err := h.versions.Get(s)
	if len(version) == 0 || version[0] == 0 {
		return nil, 0, err
	}
	return version[1:], h.versions.Time(s), err
}
