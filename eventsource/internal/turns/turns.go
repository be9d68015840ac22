// Package turns lets goroutines take turns by key. It keeps nothing for a key
// that nobody holds.
package turns

import (
	"context"
	"sync"
)

// Turns is a lock for each key. The zero value is ready.
type Turns struct {
	mu    sync.Mutex
	lines map[string]*line
}

type line struct {
	length int           // the holder and those who wait
	pass   chan struct{} // made for the first who waits; holds the turn while it is handed over
}

// Take waits for the key's turn. Unless it fails, the caller calls Give.
func (t *Turns) Take(ctx context.Context, key string) error {
	t.mu.Lock()
	l := t.lines[key]
	if l == nil {
		if t.lines == nil {
			t.lines = map[string]*line{}
		}
		t.lines[key] = &line{length: 1}
		t.mu.Unlock()
		return nil
	}
	if l.length++; l.pass == nil {
		l.pass = make(chan struct{}, 1)
	}
	t.mu.Unlock()
	select {
	case <-l.pass:
		return nil
	case <-ctx.Done():
		t.leave(key, false)
		return context.Cause(ctx)
	}
}

// Give ends a turn.
func (t *Turns) Give(key string) { t.leave(key, true) }

func (t *Turns) leave(key string, holding bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.lines[key]
	if l.length--; l.length == 0 {
		delete(t.lines, key)
	} else if holding {
		l.pass <- struct{}{}
	}
}
