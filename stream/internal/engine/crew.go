package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/stream/internal/plan"
)

// A crew is the tasks that the group has given this process. It is the app's
// driver.Worker.
type crew struct {
	app    *App
	seats  map[string]seat // every task of the program, by ID
	member driver.Member
	joined chan struct{} // closed once member is set

	assigned   chan struct{} // closed after the first assignment
	first      sync.Once
	rebalances atomic.Int64

	assigning sync.Mutex // held through a whole change of assignment
	mu        sync.Mutex // guards runners
	runners   map[string]*runner
}

// A seat names a task.
type seat struct {
	part      *plan.Part
	partition int
}

func (c *crew) init(a *App) {
	c.app, c.seats, c.runners = a, map[string]seat{}, map[string]*runner{}
	c.joined, c.assigned = make(chan struct{}), make(chan struct{})
}

func (c *crew) join(ctx context.Context) (err error) {
	a := c.app
	group := driver.Group{Name: a.name, Standbys: a.config.Standbys}
	if a.network != nil {
		group.Address = a.network.Address
	}
	for _, part := range a.program.Parts {
		for i := range part.Partitions {
			task := driver.Task{ID: part.Task(i), Stateful: len(part.Stores) > 0}
			for _, s := range part.Sources {
				if i < s.Partitions {
					task.Inputs = append(task.Inputs, a.partition(s.Topic, i))
				}
			}
			group.Tasks, c.seats[task.ID] = append(group.Tasks, task), seat{part, i}
		}
	}
	defer close(c.joined)
	c.member, err = a.driver.Join(ctx, group, c)
	return err
}

// leave stops every task, and leaves the group. The app's context has ended.
func (c *crew) leave() error {
	c.Assign(driver.Assignment{})
	return c.member.Close()
}

// Assign implements driver.Worker.
func (c *crew) Assign(assigned driver.Assignment) {
	<-c.joined
	defer c.first.Do(func() { close(c.assigned) })
	c.assigning.Lock()
	defer c.assigning.Unlock()
	running := c.app.ctx.Err() == nil
	wanted := map[string]bool{} // whether as a standby
	if running {
		for _, id := range assigned.Standby {
			wanted[id] = true
		}
		for _, id := range assigned.Active {
			wanted[id] = false
		}
	}

	runners := c.snapshot()
	var leaving []*runner
	for id, r := range runners {
		if standby, ok := wanted[id]; !ok || standby != r.standby {
			r.stop()
			leaving = append(leaving, r)
			delete(runners, id)
		}
	}
	for _, r := range leaving {
		<-r.done
	}
	for id, seat := range c.seats {
		standby, ok := wanted[id]
		for _, s := range seat.part.Stores {
			switch v := c.app.views[s]; {
			case v == nil || !running:
			case !ok || standby:
				v.Elsewhere(seat.partition)
			case runners[id] == nil:
				v.Pending(seat.partition)
			}
		}
		if ok && runners[id] == nil {
			runners[id] = startRunner(c.app, seat, standby)
		}
	}
	if running && !maps.Equal(runners, c.snapshot()) {
		c.rebalances.Add(1)
		c.app.log.Telemetry().Rebalanced(c.app.ctx, c.app.name)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.runners = runners
}

// Holds implements driver.Worker.
func (c *crew) Holds() map[string]int64 {
	holds := map[string]int64{}
	for id, seat := range c.seats {
		for _, s := range seat.part.Stores {
			if offset, ok := c.app.store.Held(c.app.topic(s.Topic), seat.partition); ok {
				holds[id] += offset
			}
		}
	}
	return holds
}

// Fail implements driver.Worker.
func (c *crew) Fail(err error) { c.app.fail(err) }

func (c *crew) snapshot() map[string]*runner {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.runners)
}

func (c *crew) active(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.runners[id]
	return r != nil && !r.standby
}

// settled returns the active runners, once no change of assignment is under way.
func (c *crew) settled() []*runner {
	c.assigning.Lock()
	defer c.assigning.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(c.snapshot())), func(r *runner) bool { return r.standby })
}

// awaitApplied waits until views show, or wait for, every commit of this
// process that the log already shows.
func (c *crew) awaitApplied() {
	for _, r := range c.settled() {
		if applied := r.applied.Load(); applied != nil {
			<-*applied
		}
	}
}
