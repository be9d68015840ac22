package store

import (
	"container/heap"
	"context"
)

// A Snapshot is the rows of several shards at one moment, merged in key order.
// It shows each [Store.Apply] whole or not at all. It is for one goroutine.
type Snapshot struct {
	all     []scanner
	waiting scanners // those with a row, as a heap
	begun   bool
	err     error
}

// NewSnapshot opens a snapshot of a range. If w is not nil, it gets every
// change to the shards from that same moment on.
func NewSnapshot(ctx context.Context, shards []*Shard, r Range, w *Watcher) (*Snapshot, error) {
	shards = inLockOrder(shards)
	if err := lockAll(ctx, shards); err != nil {
		return nil, err
	}
	defer unlockAll(shards)
	s := &Snapshot{all: make([]scanner, len(shards))}
	for i, sh := range shards {
		s.all[i] = scanner{shard: sh, span: r, ctx: ctx}
		s.all[i].open()
		if w != nil {
			w.attach(sh)
		}
	}
	return s, nil
}

// Next returns the next row, valid until the next call. At the end, see Err.
func (s *Snapshot) Next() (Row, bool) {
	switch {
	case !s.begun:
		s.begun = true
		for i := range s.all {
			if c := &s.all[i]; s.advance(c) {
				s.waiting = append(s.waiting, c)
			}
		}
		heap.Init(&s.waiting)
	case len(s.waiting) == 0:
	case s.advance(s.waiting[0]):
		heap.Fix(&s.waiting, 0)
	default:
		heap.Pop(&s.waiting)
	}
	if s.err != nil || len(s.waiting) == 0 {
		return Row{}, false
	}
	return s.waiting[0].row, true
}

func (s *Snapshot) advance(c *scanner) bool {
	if s.err != nil {
		return false
	}
	ok := c.next()
	s.err = c.err
	return ok
}

// Err returns the error that ended the rows early, if any.
func (s *Snapshot) Err() error { return s.err }

// Close frees the snapshot. It is safe twice.
func (s *Snapshot) Close() {
	for i := range s.all {
		s.all[i].close()
	}
	s.all, s.waiting = nil, nil
}

type scanners []*scanner

func (h scanners) Len() int           { return len(h) }
func (h scanners) Less(i, j int) bool { return h[i].span.before(h[i].row.Key, h[j].row.Key) }
func (h scanners) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *scanners) Push(c any)        { *h = append(*h, c.(*scanner)) }

func (h *scanners) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
