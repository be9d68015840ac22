package view

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
)

// A Registry lists the tables that are open on a log, and knows how to reach
// other instances. Its zero value is empty, and it is safe for concurrent use.
type Registry struct {
	mu      sync.Mutex // held to change open
	open    atomic.Pointer[[]*Open]
	network atomic.Pointer[Network]
}

// An Open is a table that can be read.
type Open struct {
	Source  *Source
	App     string // whose it is, if anyone's
	Formats schema.Topic
	// Follows says that it is a copy of a topic that others write.
	Follows bool
	// CatchUp waits until it shows all that follows from the writes that have
	// returned. It is nil if it always does.
	CatchUp func(context.Context) error
	// Write, if not nil, commits rows and tombstones through the table's writer.
	Write func(context.Context, []store.Row) error
}

// Add lists a table, until remove is called.
func (r *Registry) Add(o Open) (remove func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	with := append(slices.Clone(r.All()), &o)
	r.open.Store(&with)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		without := slices.DeleteFunc(slices.Clone(r.All()), func(other *Open) bool { return other == &o })
		r.open.Store(&without)
	}
}

// All returns the tables, oldest first. The caller must not change them.
func (r *Registry) All() []*Open {
	if open := r.open.Load(); open != nil {
		return *open
	}
	return nil
}

// A Network joins the instances of the apps on a shared log.
type Network struct {
	// Address is how the others reach this instance.
	Address string
	// Dial returns a reader of some partitions at another instance. Those of its
	// errors that may pass wrap [ErrUnreachable].
	Dial func(address string, part Part) Reader
}

// A Part is some partitions of a table, or of one of its indexes.
type Part struct {
	Topic      string
	Index      string
	Partitions []int
}

// Join sets the network of the apps that start from now on, and reports whether
// it is the first.
func (r *Registry) Join(n *Network) bool { return r.network.CompareAndSwap(nil, n) }

// Leave undoes Join. Apps that are running keep the network.
func (r *Registry) Leave(n *Network) { r.network.CompareAndSwap(n, nil) }

// Network returns what Join has set, or nil.
func (r *Registry) Network() *Network { return r.network.Load() }
