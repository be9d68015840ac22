package engine

import (
	"context"
	"fmt"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
)

// A global is this process's copy of a whole topic, which every task may read.
type global struct {
	topic   driver.Topic
	formats schema.Topic // as its writer has recorded them, if it has
	source  *view.Source
	found   chan struct{} // closed once shards is set
	loaded  chan struct{} // closed once they are restored
	shards  []*store.Shard
}

// findGlobals checks the topics of the program's global tables.
func (a *App) findGlobals(ctx context.Context) error {
	a.globals = map[string]*global{}
	for _, n := range a.program.Globals {
		topic, err := a.driver.Topic(ctx, n.Name)
		if err != nil {
			return fmt.Errorf("%s: %w: create it, compacted, before the app starts", n.Site, err)
		}
		if !topic.Compacted() {
			return fmt.Errorf("%s: topic %q is not compacted, and a global table is restored from it: set cleanup.policy=compact", n.Site, n.Name)
		}
		formats, _, err := a.log.Description(ctx, n.Name)
		if err != nil {
			return err
		}
		// Its writers may place keys in any way.
		source := view.NewSource(view.Config{Name: n.Name, Partitions: topic.Partitions, Anywhere: true, Clock: a.clock})
		a.globals[n.Name] = &global{topic: topic, formats: formats, source: source, found: make(chan struct{}), loaded: make(chan struct{})}
	}
	return nil
}

// followGlobals loads the global tables, and keeps them up to date until the app
// ends.
func (a *App) followGlobals() {
	for name, g := range a.globals {
		failOn := func(err error) {
			if err != nil && a.ctx.Err() == nil {
				a.fail(fmt.Errorf("global table %q: %w", name, err))
			}
		}
		a.background.Go(func() {
			if err := a.load(g); err != nil {
				failOn(err)
				return
			}
			for p, shard := range g.shards {
				g.source.Serve(p, shard)
				a.background.Go(func() { failOn(shard.Follow(a.ctx)) })
			}
			close(g.loaded)
		})
	}
}

func (a *App) load(g *global) error {
	for p := range g.topic.Partitions {
		shard, err := a.store.Follower(a.ctx, g.topic, p, true)
		if err != nil {
			return err
		}
		g.shards = append(g.shards, shard)
	}
	close(g.found)
	return store.RestoreAll(a.ctx, g.shards, nil)
}

// releaseGlobals follows the end of all tasks and background work.
func (a *App) releaseGlobals() {
	for _, g := range a.globals {
		g.source.Fail(a.ended())
		for _, shard := range g.shards {
			shard.Release()
		}
	}
}

// awaitGlobals waits until this process's global tables have all that their
// topics have now.
func (a *App) awaitGlobals(ctx context.Context) error {
	if len(a.globals) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(a.ctx, func() { cancel(a.ended()) })()
	for name, g := range a.globals {
		select {
		case <-g.loaded:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		bounds, err := a.driver.Bounds(ctx, name)
		if err == nil && len(bounds) != len(g.shards) {
			err = fmt.Errorf("it now has %d partitions, not %d: start the app again", len(bounds), len(g.shards))
		}
		for p := 0; err == nil && p < len(bounds); p++ {
			err = g.shards[p].Await(ctx, bounds[p].End)
		}
		if a.ctx.Err() != nil {
			return a.ended()
		} else if err != nil {
			return fmt.Errorf("global table %q: %w", name, err)
		}
	}
	return nil
}

// Global returns the rows of a global table, or nil if the app has no such table.
func (a *App) Global(topic string) *view.Source {
	if g := a.globals[topic]; g != nil {
		return g.source
	}
	return nil
}

// Global returns the rows of one of the program's global tables.
func (t *Task) Global(topic string) *view.Source { return t.app.Global(topic) }
