package store

import (
	"context"

	"github.com/weir/weir/internal/status"
)

// A restoreWatch shows a reading's progress in its shard's status, until it has
// first caught up. A nil one shows nothing.
type restoreWatch struct {
	shard *Shard
	ended func(offsets int64, err error) // may be nil
	now   status.Restore
}

func watchRestore(ctx context.Context, sh *Shard) *restoreWatch {
	w := &restoreWatch{shard: sh, now: status.Restore{Active: true}}
	if begin := sh.store.restoring; begin != nil {
		w.ended = begin(ctx, sh.name.Partition)
	}
	w.show()
	return w
}

func (w *restoreWatch) show() {
	w.shard.mu.Lock()
	defer w.shard.mu.Unlock()
	w.shard.figures.restore, w.shard.figures.restored = w.now, true
}

// restored reports whether a restore has begun in this use of the shard.
func (sh *Shard) restored() bool {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return sh.figures.restored
}

func (w *restoreWatch) reach(done, total int64) {
	if w == nil || !w.now.Active {
		return
	}
	if w.now.Done, w.now.Total = done, total; done < total {
		w.show()
	} else {
		w.end(nil)
	}
}

func (w *restoreWatch) end(err error) {
	if w == nil || !w.now.Active {
		return
	}
	w.now.Active = false
	if w.show(); w.ended != nil {
		w.ended(w.now.Done, err)
	}
}
