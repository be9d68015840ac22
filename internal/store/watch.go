package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

// MaxBacklog bounds the bytes of changes that wait for one watcher.
const MaxBacklog = 16 << 20

// ErrBehind ends a watcher that can no longer be given every change.
var ErrBehind = errors.New("the watcher has fallen behind")

var errBacklog = fmt.Errorf("%w by more than %d MiB of changes: watch again, and take them faster", ErrBehind, MaxBacklog>>20)

// A Watcher queues the changes to some shards. It never holds a writer up:
// when its queue is full, it ends. See [NewSnapshot].
type Watcher struct {
	wake chan struct{}

	mu     sync.Mutex
	shards []*Shard
	queue  batch.Builder
	err    error
}

// NewWatcher returns a watcher of no shard yet.
func NewWatcher() *Watcher { return &Watcher{wake: make(chan struct{}, 1)} }

// attach is called with the shard locked.
func (w *Watcher) attach(sh *Shard) {
	sh.watchers = append(sh.watchers, w)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.shards = append(w.shards, sh)
}

func (w *Watcher) add(row Row) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.err != nil:
	case w.queue.Size() > MaxBacklog:
		w.err = errBacklog
	default:
		if w.queue.Size() == 0 {
			driver.Signal(w.wake)
		}
		w.queue.Add(row.Time, row.Key, row.Value, nil)
	}
}

// Fail ends the watcher, after the changes that it has queued.
func (w *Watcher) Fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = err
	}
	driver.Signal(w.wake)
}

// Next waits for changes, and returns them, in order for each shard.
func (w *Watcher) Next(ctx context.Context) (batch.Run, error) {
	for ctx.Err() == nil {
		w.mu.Lock()
		run, err := w.queue.Take(nil), w.err
		w.mu.Unlock()
		if run.Records > 0 {
			return run, nil
		}
		if err != nil {
			return batch.Run{}, err
		}
		select {
		case <-w.wake:
		case <-ctx.Done():
		}
	}
	return batch.Run{}, context.Cause(ctx)
}

// Close stops the queueing.
func (w *Watcher) Close() {
	w.mu.Lock()
	shards := w.shards
	w.shards = nil
	w.mu.Unlock()
	for _, sh := range shards {
		sh.mu.Lock()
		sh.watchers = slices.DeleteFunc(sh.watchers, func(other *Watcher) bool { return other == w })
		sh.mu.Unlock()
	}
}
