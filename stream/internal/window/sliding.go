package window

import (
	"cmp"
	"slices"

	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/stream/internal/rows"
)

// There is a sliding window for each distinct set of a key's records: one ends
// at each record, and one starts just after it, once that holds any. Records are
// not kept, so a new window starts from the neighbour that holds the same ones.
// A window whose aggregate deleted it is still such a neighbour, and so leaves a
// note behind.

// A neighbour is a window near the record at hand, as it was before that record.
type neighbour struct {
	Span
	latest  int64 // the time of its last record
	slot    rows.Slot
	emptied bool // it has no row, and so no slot
}

// slide updates the open windows that hold a time, and makes those that it adds.
func (a *Aggregate) slide(key []byte, time int64) (taken bool, err error) {
	if a.Closed(time + a.size) {
		return false, nil
	}
	if err := a.findNeighbours(key, time); err != nil {
		return false, err
	}
	// No window starts before zero, so the first takes all early records.
	own := a.startingAt(max(time-a.size, 0))
	near, hasNext := a.near, len(a.near) > 0 && a.near[0].Start > time
	if hasNext {
		near = near[1:]
	}
	var last *neighbour // the first whose records all come before this one
	if n := len(near); n > 0 && near[n-1].Start <= own.Start && near[n-1].latest < time {
		last = &near[n-1]
	}
	if n := len(near); n > 1 && near[n-2].Start == own.Start && near[n-2].latest >= time {
		near, last = near[:n-1], nil
	}
	holders := near
	if n := len(near); n > 0 && near[n-1].Start < own.Start {
		holders = near[:n-1]
	}
	hasOwn := len(holders) > 0 && holders[len(holders)-1].Start == own.Start
	if time < a.size {
		return a.slideEarly(key, time, holders, last, hasOwn, hasNext)
	}

	announce, err := a.prepareNext(key, time, holders, hasNext)
	if err != nil {
		return false, err
	}
	u := updater{Aggregate: a, key: key, time: time}
	for _, n := range holders {
		u.update(n)
	}
	u.follow(last, near)
	if !hasOwn {
		u.createOwn(own, last)
	}
	return u.taken, u.then(announce).err
}

// slideEarly is the rest of slide for a time within the first window, whose
// updates come in another order.
func (a *Aggregate) slideEarly(key []byte, time int64, holders []neighbour, last *neighbour, hasOwn, hasNext bool) (bool, error) {
	announce, err := a.prepareNext(key, time, holders, hasNext)
	if err != nil {
		return false, err
	}
	u := updater{Aggregate: a, key: key, time: time}
	for _, n := range slices.Backward(holders) {
		if n.Start > 0 {
			u.update(n)
		}
	}
	if u.then(announce).follow(last, holders); hasOwn {
		u.update(holders[len(holders)-1])
	} else {
		u.create(a.startingAt(0), nil)
	}
	return u.taken, u.err
}

func (a *Aggregate) startingAt(start int64) Span { return Span{start, start + a.size} }

// findNeighbours sets near to a key's windows, the latest first, from the one
// that starts just after a time to the first that ends before it.
func (a *Aggregate) findNeighbours(key []byte, time int64) error {
	a.near = a.near[:0]
	from, to := time-2*a.size, time+2
	collect := func(c *rows.Cache, r store.Range, emptied bool, back int) error {
		r.Reverse = true
		return c.Scan(r, func(s rows.Slot) (bool, error) {
			n := neighbour{a.startingAt(lastNumber(c, s, back)), c.Time(s), s, emptied}
			a.near = append(a.near, n)
			return n.End >= time, nil
		})
	}
	r := store.Range{From: ByKey.Append(nil, key, Span{Start: from}), To: ByKey.Append(nil, key, Span{Start: to})}
	if err := collect(a.rows, r, false, 1); err != nil || !a.anyEmptied {
		return err
	}
	err := collect(&a.emptied.Cache, a.emptied.span(key, from, to), true, 0)
	slices.SortFunc(a.near, func(x, y neighbour) int { return cmp.Compare(y.Start, x.Start) })
	if i := slices.IndexFunc(a.near, func(n neighbour) bool { return n.End < time }); i >= 0 {
		a.near = a.near[:i+1]
	}
	return err
}

// prepareNext makes the window that starts just after a time, if it is missing
// and has records: those of the latest window that holds the time, before that
// gains this record. It returns the way to pass the new window on.
func (a *Aggregate) prepareNext(key []byte, time int64, holders []neighbour, exists bool) (announce func() error, err error) {
	if exists || len(holders) == 0 || holders[0].latest <= time {
		return nil, nil
	}
	from, w := holders[0], a.startingAt(time+1)
	if a.schedule(key, w); from.emptied {
		return nil, a.markEmptied(key, w, true, from.latest)
	}
	s := a.find(key, w)
	return func() error { return a.folder.Announce(s, w, false) }, a.folder.Clone(s, from.slot)
}

// An updater adds one record to windows, and does nothing after an error.
type updater struct {
	*Aggregate
	key   []byte
	time  int64
	taken bool
	err   error
}

func (u *updater) then(f func() error) *updater {
	if u.err == nil && f != nil {
		u.err = f()
	}
	return u
}

func (u *updater) update(n neighbour) {
	if u.err != nil || u.Closed(n.End) {
		return
	}
	if n.emptied {
		n.slot = u.find(u.key, n.Span)
	}
	time := max(u.time, n.latest)
	kept, err := u.folder.Fold(n.slot, n.Span, time)
	if u.taken, u.err = true, err; err == nil && (n.emptied || !kept) {
		u.err = u.markEmptied(u.key, n.Span, !kept, time)
	}
}

// create makes a window of the record, and of those in from unless that is nil.
func (u *updater) create(w Span, from *neighbour) {
	if u.err != nil || u.Closed(w.End) {
		return
	}
	if u.schedule(u.key, w); from != nil && !from.emptied {
		u.err = u.folder.Recall(from.slot)
	}
	u.update(neighbour{Span: w, slot: u.find(u.key, w)})
}

// createOwn makes the window that ends at the record. If that is also the one
// that starts just after the record before, it is passed on once as each, as in
// Kafka Streams.
func (u *updater) createOwn(w Span, last *neighbour) {
	if last != nil && last.latest >= w.Start {
		u.create(w, last)
		return
	}
	if u.create(w, nil); last != nil && last.latest+1 == w.Start && !u.Closed(w.End) {
		u.then(func() error { return u.folder.Announce(u.find(u.key, w), w, true) })
	}
}

// follow makes the window that starts just after the record before, if this
// record is its first.
func (u *updater) follow(last *neighbour, near []neighbour) {
	if last == nil {
		return
	}
	w := u.startingAt(last.latest + 1)
	if w.End > u.time && !slices.ContainsFunc(near, func(n neighbour) bool { return n.Span == w }) {
		u.create(w, nil)
	}
}

// findEmptied learns whether any window has been emptied, which in most steps
// none ever is.
func (a *Aggregate) findEmptied() error {
	return a.emptied.Scan(store.Prefix(a.emptied.prefix), func(rows.Slot) (bool, error) {
		a.anyEmptied = true
		return false, nil
	})
}

func (a *Aggregate) markEmptied(key []byte, w Span, emptied bool, time int64) error {
	s := a.emptied.at(0, key, w.Start)
	if emptied {
		a.anyEmptied = true
		a.emptied.Put(s, 0, time)
		return nil
	}
	_, err := a.emptied.Has(s) // so that no tombstone is written for nothing
	a.emptied.Delete(s, time)
	return err
}
