package simtest

import (
	"cmp"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

// A follower is a copy of a table with a watcher. It holds no tombstones back,
// so it has to reconcile after it has been away.
type follower struct {
	own      *changelog.Log // if it is in a read-only process
	copy     *table.Follower[string, string]
	watching sync.WaitGroup

	mu      sync.Mutex
	watched state
	ended   error
}

func (f *follower) open(l *life, topic string) (err error) {
	f.copy, err = table.Follow(l.ctx, cmp.Or(f.own, l.log), topic, serde.String(), serde.String(), table.NoCursor())
	if err != nil {
		return err
	}
	f.watched = state{}
	f.watching.Go(func() {
		for c, err := range f.copy.Watch(l.ctx) {
			f.mu.Lock()
			if f.watched[c.Key] = unpadded(c.Value); c.Deleted {
				delete(f.watched, c.Key)
			}
			f.ended = err
			f.mu.Unlock()
		}
	})
	return nil
}

func (f *follower) check(l *life, m *model) error {
	if err := f.copy.CatchUp(l.ctx); err != nil {
		return err
	}
	got, err := scan(l, f.copy.All(l.ctx))
	if err != nil {
		return err
	}
	m.saw(l, "the follower", got)
	time.Sleep(time.Millisecond) // ends when the watcher is idle
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case errors.Is(f.ended, table.ErrBehind) && l.rebuilt.Load():
	case f.ended != nil:
		return f.ended
	case !maps.Equal(f.watched, got) && !m.allows(f.watched):
		l.failf("P6: the watcher: %s", differences(f.watched, got))
	}
	return nil
}

func (f *follower) close() (err error) {
	if f.copy != nil {
		err = f.copy.Close()
	}
	if f.watching.Wait(); f.own != nil {
		err = errors.Join(err, f.own.Close())
	}
	return err
}
