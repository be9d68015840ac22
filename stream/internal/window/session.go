package window

import (
	"github.com/weir/weir/stream/internal/rows"
)

// A session's key changes with nearly every record, and a search among the rows
// would wade through all the keys that it has had. So each open session has a
// note instead, numbered by its end in steps of more than the gap. That number
// seldom changes, and no two open sessions of a key share it. The note's value is
// the session's start, and its time the end.

func (a *Aggregate) step(time int64) int64 { return max(time, 0) / (a.size + 1) }

func (a *Aggregate) session(key []byte, w Span) rows.Slot {
	return a.sessions.at(0, key, a.step(w.End))
}

// join makes one session of a record and the open sessions within the gap of it.
func (a *Aggregate) join(key []byte, time int64) (taken bool, err error) {
	merged, err := a.findSessions(key, time)
	if err != nil || a.Closed(merged.End) {
		return false, err
	}
	inPlace := merged.Start == merged.End && len(a.found) > 0
	if !inPlace {
		for _, w := range a.found {
			a.forget(key, w)
			if err := a.folder.Absorb(a.find(key, w), w); err != nil {
				return false, err
			}
		}
	}
	kept, err := a.folder.Fold(a.find(key, merged), merged, merged.End)
	switch {
	case err != nil:
	case kept && !inPlace:
		a.schedule(key, merged)
		a.sessions.Put(a.session(key, merged), merged.Start, merged.End)
	case inPlace && !kept:
		a.forget(key, merged)
	}
	return true, err
}

// findSessions sets found, and returns the bounds of those sessions and the time.
func (a *Aggregate) findSessions(key []byte, time int64) (merged Span, err error) {
	merged, a.found = Span{time, time}, a.found[:0]
	err = a.sessions.Scan(a.sessions.span(key, a.step(time-a.size), rows.Never), func(s rows.Slot) (bool, error) {
		start, _, err := a.sessions.Get(s)
		w := Span{start, a.sessions.Time(s)}
		if w.End >= time-a.size && w.Start <= time+a.size {
			merged, a.found = Span{min(merged.Start, w.Start), max(merged.End, w.End)}, append(a.found, w)
		}
		return w.End < time, err
	})
	return merged, err
}

// forget deletes the notes of an open session.
func (a *Aggregate) forget(key []byte, w Span) {
	a.timers.Delete(a.timers.at(w.End, key, w.Start), w.End)
	a.sessions.Delete(a.session(key, w), w.End)
}
