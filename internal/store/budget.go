package store

import (
	"sync/atomic"

	"github.com/weir/weir/internal/store/layer"
)

// DefaultBudget is the memory that a store's process should stay near.
const DefaultBudget = 256 << 20

// A budget shares memory out. The shares come to about two thirds of it, since
// Go's collector lets the heap grow beyond what is live.
type budget struct {
	total int64

	growing    atomic.Int64 // bytes in layers that take new rows
	flushing   atomic.Int64 // bytes in layers that are being flushed
	filtering  atomic.Int64 // bytes in filters
	allowances atomic.Int64 // how many there are
}

func (b *budget) blocks() int64  { return max(b.total/8, 1<<20) }
func (b *budget) layers() int64  { return min(b.total/16*3, layer.MaxSize/2) }
func (b *budget) filters() int64 { return b.total / 8 }
func (b *budget) caches() int64  { return b.total / 4 }

// flushDue leaves half of the layers' share to fill while the other is written.
func (b *budget) flushDue() bool { return b.growing.Load() > b.layers()/2 }
func (b *budget) full() bool     { return b.growing.Load()+b.flushing.Load() > b.layers() }

// An Allowance is a share of the budget for one cache of decoded rows.
type Allowance struct {
	budget   *budget
	released atomic.Bool
}

// Allowance claims a share, until it is released.
func (s *Store) Allowance() *Allowance {
	s.budget.allowances.Add(1)
	return &Allowance{budget: &s.budget}
}

// Limit is the share in bytes. It changes as others come and go.
func (a *Allowance) Limit() int64 { return a.budget.caches() / max(a.budget.allowances.Load(), 1) }

// Release gives the share to the others. It is safe twice.
func (a *Allowance) Release() {
	if !a.released.Swap(true) {
		a.budget.allowances.Add(-1)
	}
}
