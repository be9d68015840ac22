package console

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/internal/wire"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

// maxBrowsed bounds the topics that are followed for the console's sake alone.
const maxBrowsed = 16

// A browser follows the compacted topics that are read and that nobody has open.
type browser struct {
	console *Console
	work    sync.WaitGroup

	mu     sync.Mutex // also orders work.Go before close's Wait
	topics []*browsed // the latest read is last
}

// A browsed topic loads by itself, so a request that gives up wastes nothing.
type browsed struct {
	name   string
	stop   context.CancelCauseFunc
	loaded chan struct{} // closed once table or err is set
	table  *view.Open
	err    error
}

func (b *browser) has(topic string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.index(topic) >= 0
}

func (b *browser) index(topic string) int {
	return slices.IndexFunc(b.topics, func(t *browsed) bool { return t.name == topic })
}

// open returns a topic's table, once it is loaded.
func (b *browser) open(ctx context.Context, name string) (*view.Open, error) {
	if !b.has(name) {
		topic, err := b.console.core.Driver().Topic(ctx, name)
		if err != nil {
			return nil, err
		}
		if !topic.Compacted() {
			return nil, wire.Fail(wire.ErrNoTable, fmt.Sprintf("topic %q is not compacted, so it is no table: read its records", name))
		}
	}
	t, err := b.use(name)
	if err != nil {
		return nil, err
	}
	select {
	case <-t.loaded:
		return t.table, t.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

var errEvicted = wire.Fail(wire.ErrBusy, fmt.Sprintf("more than %d topics are being browsed: ask again", maxBrowsed))

// use makes a topic the latest read, and starts to follow it if need be.
func (b *browser) use(name string) (*browsed, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := context.Cause(b.console.life); err != nil {
		return nil, err
	}
	if i := b.index(name); i >= 0 {
		t := b.topics[i]
		b.topics = append(slices.Delete(b.topics, i, i+1), t)
		return t, nil
	}
	if len(b.topics) == maxBrowsed {
		b.topics[0].stop(errEvicted)
		b.topics = slices.Delete(b.topics, 0, 1)
	}
	ctx, stop := context.WithCancelCause(b.console.life)
	t := &browsed{name: name, stop: stop, loaded: make(chan struct{})}
	b.topics = append(b.topics, t)
	b.work.Go(func() {
		defer b.forget(t)
		b.follow(ctx, t)
	})
	return t, nil
}

// follow returns when the topic is no longer wanted, or has failed. The next read
// then starts afresh.
func (b *browser) follow(ctx context.Context, t *browsed) {
	c := b.console
	f, err := table.Follow(ctx, c.log, t.name, serde.Bytes(), serde.Bytes(), table.NoCursor())
	if err != nil {
		t.err = err
		close(t.loaded)
		return
	}
	defer f.Close()
	t.table = &view.Open{Source: (*view.Typed[[]byte, []byte])(f.View).Source(), Follows: true, CatchUp: f.CatchUp}
	t.table.Formats, _, t.err = c.core.Description(ctx, t.name)
	if close(t.loaded); t.err == nil {
		_ = f.Wait(ctx) // its readers get the cause
	}
}

func (b *browser) forget(t *browsed) {
	t.stop(nil)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.topics = slices.DeleteFunc(b.topics, func(other *browsed) bool { return other == t })
}

// close follows the end of the console's life.
func (b *browser) close() {
	b.mu.Lock()
	b.topics = nil
	b.mu.Unlock()
	b.work.Wait()
}
