package disk

import "sync"

const (
	// compactionWrites is what Pebble calls the files that a compaction creates.
	compactionWrites = "pebble-compaction"
	// maxPostponed is how many ingests compaction can be put off for.
	maxPostponed = 32
)

// A gate makes compactions wait before they create a file.
type gate struct {
	mu      sync.Mutex
	closed  chan struct{} // nil while the gate is open; closed to open it
	holders int
	urgent  int // how many callers need compactions to end
	ingests int // since it was closed
}

// Postpone puts compaction off until resume is called, or too much has piled
// up. A restore then has all the cores, and its runs are merged once, not each
// as it comes.
func (d *Disk) Postpone() (resume func()) {
	g := &d.gate
	g.change(func() {
		if g.holders++; g.holders == 1 && g.closed == nil {
			g.closed, g.ingests = make(chan struct{}), 0
		}
	})
	return sync.OnceFunc(func() { g.change(func() { g.holders-- }) })
}

// hurry keeps the gate open until done is called.
func (g *gate) hurry() (done func()) {
	g.change(func() { g.urgent++ })
	return func() { g.change(func() { g.urgent-- }) }
}

func (g *gate) ingested() { g.change(func() { g.ingests++ }) }

func (g *gate) change(edit func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	edit()
	if g.closed != nil && (g.holders == 0 || g.urgent > 0 || g.ingests >= maxPostponed) {
		close(g.closed)
		g.closed = nil
	}
}

func (g *gate) pass() {
	g.mu.Lock()
	closed := g.closed
	g.mu.Unlock()
	if closed != nil {
		<-closed
	}
}
