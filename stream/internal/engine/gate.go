package engine

import (
	"bytes"
	"sync/atomic"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

// An Ahead is work that starts on records before the task takes them.
type Ahead struct {
	// Start begins the work for a record, which it may keep. Whoever finishes
	// it calls done, from any goroutine.
	Start func(r *batch.Record, done func())
	// Window is how many records may be started and not yet taken.
	Window int
}

// maxAheadBytes bounds the records that are started and not yet taken.
const maxAheadBytes = 8 << 20

// A gate is a reader that gives out a record only once the work ahead on it, and
// on all before it, is done. So a position never passes an unfinished record.
type gate struct {
	driver.Reader
	ahead *Ahead
	wake  func()

	polled  []batch.Record // not yet started
	started []*gated
	bytes   int
	out     []batch.Record
}

type gated struct {
	batch.Record
	done atomic.Bool
}

func (g *gate) Poll() (_ []batch.Record, err error) {
	for g.out = g.out[:0]; len(g.started) > 0 && g.started[0].done.Load(); g.started = g.started[1:] {
		r := g.started[0].Record
		g.out, g.bytes, g.started[0] = append(g.out, r), g.bytes-len(r.Value), nil
	}
	for len(g.started) < g.ahead.Window && g.bytes < maxAheadBytes {
		if len(g.polled) == 0 {
			if g.polled, err = g.Reader.Poll(); err != nil || len(g.polled) == 0 {
				break
			}
		}
		g.start(g.polled[0])
		g.polled = g.polled[1:]
	}
	return g.out, err
}

func (g *gate) start(r batch.Record) {
	r.Key, r.Value, r.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), bytes.Clone(r.Headers)
	entry := &gated{Record: r}
	g.started, g.bytes = append(g.started, entry), g.bytes+len(r.Value)
	done := func() {
		entry.done.Store(true)
		g.wake()
	}
	var err error
	if _, _, r.Value, err = cutStamp(r.Value); err != nil {
		done() // the task finds the fault again
		return
	}
	g.ahead.Start(&r, done)
}

func (g *gate) Position() driver.Position {
	at := g.Reader.Position()
	if len(g.started) > 0 {
		at.Offset = g.started[0].Offset
	} else if len(g.polled) > 0 {
		at.Offset = g.polled[0].Offset
	}
	return at
}
