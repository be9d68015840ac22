package vfs

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// sectorSize is the unit that a disk writes whole or not at all.
const sectorSize = 512

// Crash returns a copy of the file system as a power loss now could leave it:
// all that was synced, and a share, which seed picks, of the other sectors and
// changes of names. Seed 0 keeps none of those. No lock is held in the copy,
// and m goes on unharmed.
func (m *Mem) Crash(seed uint64) *Mem {
	random := rand.New(rand.NewPCG(seed, 0))
	share := []float64{0, 0.2, 0.5, 0.9, 1}[seed%5]
	m.mu.RLock()
	defer m.mu.RUnlock()
	return &Mem{root: m.root.crash(func() bool { return random.Float64() < share })}
}

func (n *node) crash(survives func() bool) *node {
	if n.entries == nil {
		return n.crashFile(survives)
	}
	entries := maps.Clone(n.durable)
	for _, c := range n.changes {
		if survives() {
			applyChange(entries, c)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entries[name] = entries[name].crash(survives)
	}
	return &node{entries: entries, durable: maps.Clone(entries)}
}

func (n *node) crashFile(survives func() bool) *node {
	size := n.synced
	if survives() {
		size = len(n.data)
	}
	data := make([]byte, size)
	copy(data, n.data)
	for at := 0; at < size; at += sectorSize {
		sector := data[at:min(at+sectorSize, size)]
		old, changed := n.undo[at/sectorSize]
		if (changed || at+len(sector) > n.synced) && (at+len(sector) > len(n.data) || !survives()) {
			copy(sector, old)
			clear(sector[min(max(n.synced-at, 0), len(sector)):])
		}
	}
	return &node{data: data, synced: size}
}

// Kill returns a copy of the file system as the death of every process would
// leave it: nothing is lost, nothing more is synced, and no lock is held.
func (m *Mem) Kill() *Mem {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return &Mem{root: copier{}.node(m.root)}
}

// A copier maps each node to its copy.
type copier map[*node]*node

func (c copier) node(n *node) *node {
	if n != nil && c[n] == nil {
		out := &node{data: slices.Clone(n.data), synced: n.synced, undo: maps.Clone(n.undo)}
		c[n] = out
		out.entries, out.durable = c.entries(n.entries), c.entries(n.durable)
		for _, change := range n.changes {
			out.changes = append(out.changes, c.entries(change))
		}
	}
	return c[n]
}

func (c copier) entries(entries map[string]*node) map[string]*node {
	out := maps.Clone(entries)
	for name, n := range entries {
		out[name] = c.node(n)
	}
	return out
}
