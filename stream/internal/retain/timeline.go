// Package retain decides how long a table keeps things: its rows, under a TTL,
// or the versions that newer ones have replaced. It works on one task's rows,
// with no types. Nothing here is safe for concurrent use.
package retain

import (
	"math"

	"github.com/weir/weir/internal/ordered"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/stream/internal/rows"
)

// sweepLimit bounds the entries that one turn of a task sweeps, so that it can
// commit and free memory between them. It is more than a turn's records.
const sweepLimit = 8192

// A timeline is a sorted store of empty rows, whose keys are a time and then the
// key of a table's row.
type timeline struct {
	entries *rows.Of[struct{}]
	first   int64 // no entry is earlier
	key     []byte
}

func newTimeline(entries *rows.Of[struct{}]) timeline {
	return timeline{entries: entries, first: math.MinInt64}
}

func (l *timeline) find(time int64, key []byte) rows.Slot {
	l.key = append(ordered.AppendInt64(l.key[:0], time), key...)
	return l.entries.Find(l.key)
}

// add notes an entry. If it is known to be new, it needs no tombstone should it
// go before the commit.
func (l *timeline) add(time int64, key []byte, isNew bool) {
	if l.first = min(l.first, time); isNew {
		l.entries.Insert(l.find(time, key), struct{}{}, time)
	} else {
		l.entries.Put(l.find(time, key), struct{}{}, time)
	}
}

func (l *timeline) remove(time int64, key []byte) { l.entries.Delete(l.find(time, key), time) }

// sweep removes and visits the entries up to a time, or sweepLimit of them.
func (l *timeline) sweep(until int64, visit func(time int64, key []byte) error) error {
	if l.first > until {
		return nil
	}
	from, swept := ordered.AppendInt64(nil, l.first), 0
	l.first = rows.Never
	return l.entries.Scan(store.Range{From: from}, func(s rows.Slot) (bool, error) {
		time, key, err := ordered.CutInt64(l.entries.Key(s))
		if err != nil {
			return false, &rows.Failure{Err: err}
		}
		if swept++; time > until || swept > sweepLimit {
			l.first = min(l.first, time)
			return false, nil
		}
		l.entries.Delete(s, time)
		return true, visit(time, key)
	})
}
