package engine

import (
	"context"
	"fmt"

	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/stream/internal/plan"
)

// View returns the source of a store's queries, or nil if it has none.
func (a *App) View(s *plan.Store) *view.Source { return a.views[s] }

// makeViews gives a source to each store that users can query.
func (a *App) makeViews() {
	if a.traits.Shared && a.replay == nil {
		a.network = a.log.Views().Network()
	}
	for _, s := range a.program.Stores {
		n := s.Node.Part.Partitions
		config := view.Config{Name: s.Name, Topic: s.Topic, Partitions: n, Clock: a.clock, TTL: s.TTL}
		switch {
		case s.IndexOf != nil:
			config.Terms, config.Peers = s.Terms, a.peers(s, s.IndexOf.Topic, s.Name)
			a.views[s] = view.NewSource(config)
			a.views[s.IndexOf].Config().Indexes[s.Name] = a.views[s]
		case s.Place != nil:
			config.Anywhere, config.Indexes, config.Peers = s.Anywhere, map[string]*view.Source{}, a.peers(s, s.Topic, "")
			config.Place = func(key []byte) int { return s.Place(key, n) }
			a.views[s] = view.NewSource(config)
		}
	}
}

// peers reach a store's partitions in other instances, which know it by a
// table's topic and perhaps the name of an index.
func (a *App) peers(s *plan.Store, topic, index string) *view.Peers {
	if a.network == nil {
		return nil
	}
	return &view.Peers{
		Owner: func(ctx context.Context, partition int) (string, error) {
			address, err := a.crew.member.Owner(ctx, s.Node.Part.Task(partition))
			if err == nil && address == "" {
				err = fmt.Errorf("partition %d: %w, and has no console with Advertise", partition, view.ErrElsewhere)
			}
			return address, err
		},
		Dial: func(address string, partitions []int) view.Reader {
			return a.network.Dial(address, view.Part{Topic: topic, Index: index, Partitions: partitions})
		},
		Applied: func(ctx context.Context, partition int) error {
			return a.crew.applied(ctx, s.Node.Part.Task(partition))
		},
	}
}

// applied waits until a task's views show, or wait for, its latest commit.
func (c *crew) applied(ctx context.Context, task string) error {
	c.mu.Lock()
	r := c.runners[task]
	c.mu.Unlock()
	if r == nil || r.applied.Load() == nil {
		return nil
	}
	select {
	case <-*r.applied.Load():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// listViews lets a console find the app's tables.
func (a *App) listViews() {
	if a.replay != nil {
		return
	}
	for _, s := range a.program.Stores {
		if v := a.views[s]; v != nil && s.IndexOf == nil {
			a.hide = append(a.hide, a.log.Views().Add(view.Open{Source: v, App: a.name, Formats: s.Format, CatchUp: a.CatchUp}))
		}
	}
	for _, g := range a.globals {
		a.hide = append(a.hide, a.log.Views().Add(view.Open{Source: g.source, App: a.name, Formats: g.formats, Follows: true, CatchUp: a.awaitGlobals}))
	}
}

// endViews follows the end of all tasks.
func (a *App) endViews() {
	for _, v := range a.views {
		v.Fail(a.ended())
	}
	for _, hide := range a.hide {
		hide()
	}
}
