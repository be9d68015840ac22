package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/stream/internal/plan"
)

// Counters count what this process has committed.
type Counters = status.Counters

// A bulletin is what a runner shows to those who ask from outside.
type bulletin struct {
	mu       sync.Mutex
	running  bool // whether its tables have been restored, and are served
	shards   map[*plan.Store]*store.Shard
	counters Counters
	inputs   []status.Input
}

func (b *bulletin) post(change func(*bulletin)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(b)
}

// count adds to the counters of a task and of its app.
func (r *runner) count(c Counters) {
	r.bulletin.post(func(b *bulletin) { b.counters.Add(c) })
	a := r.app
	a.mu.Lock()
	a.counters.Add(c)
	a.mu.Unlock()
	a.countDropped(a.ctx, c)
}

// Counters returns the counts so far.
func (a *App) Counters() Counters {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.counters
}

// reached says how far the task has got in each input.
func (t *Task) reached() []status.Input {
	inputs := make([]status.Input, len(t.inputs))
	for i, in := range t.inputs {
		inputs[i] = status.Input{Topic: in.partition.Topic, Partition: in.partition.Index, Position: in.position().Offset}
		if inputs[i].Reach(in.reader.End()); in.time != plan.NoTime {
			inputs[i].EventTime = time.UnixMilli(in.time).UTC()
		}
	}
	return inputs
}

// announce makes a commit's figures known, once it has succeeded.
func (t *Task) announce(c *commit) {
	t.runner.count(c.counters)
	t.runner.bulletin.post(func(b *bulletin) { b.inputs = c.reached })
	for i, in := range t.inputs {
		if c.consumed[i] > 0 {
			in.countConsumed(t.ctx, c.consumed[i])
		}
	}
}

// report returns the function that adds the app and its tables to a snapshot.
func (a *App) report() func(*status.Snapshot) {
	topology := a.program.Topology()
	return func(s *status.Snapshot) {
		state := status.Running
		if !closed(a.crew.assigned) {
			state = status.Starting
		}
		app := status.App{Name: a.name, Topology: topology, DeadLetters: a.config.DeadLetters, Tasks: []status.Task{}}
		tables := map[*plan.Store][]status.Partition{}
		for _, r := range slices.SortedFunc(maps.Values(a.crew.snapshot()), a.byPlace) {
			task := r.status(tables)
			if app.Tasks = append(app.Tasks, task); task.Role == status.Active && task.State != status.Running {
				state = status.Restoring
			}
		}
		if a.replay != nil { // it is how new tables are filled
			state = status.Restoring
		}
		for _, g := range a.globals {
			table := status.Table{Name: g.topic.Name, App: a.name, Topic: g.topic.Name, Kind: status.Followed, Health: status.HealthOf(status.Running, a.err())}
			if !closed(g.loaded) {
				state, table.Health = status.Restoring, status.HealthOf(status.Restoring, a.err())
			}
			var shards []*store.Shard
			if closed(g.found) {
				shards = g.shards
			}
			s.Tables = append(s.Tables, store.Describe(table, shards))
		}
		for _, st := range a.program.Stores {
			table := status.Table{Name: st.Name, App: a.name, Topic: a.own(st.Topic), Kind: status.Derived, Partitions: append([]status.Partition{}, tables[st]...)}
			table.Health = status.HealthOf(status.Running, a.err())
			if slices.ContainsFunc(table.Partitions, func(p status.Partition) bool { return p.Restore.Active && !p.Standby }) {
				table.Health = status.HealthOf(status.Restoring, a.err())
			}
			s.Tables = append(s.Tables, table)
		}
		app.Health, app.Counters, app.Rebalances = status.HealthOf(state, a.err()), a.Counters(), a.crew.rebalances.Load()
		s.Apps = append(s.Apps, app)
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (a *App) byPlace(r, s *runner) int {
	return cmp.Or(cmp.Compare(a.program.Number(r.part), a.program.Number(s.part)), cmp.Compare(r.partition, s.partition))
}

// status describes the task, and adds its partitions to tables.
func (r *runner) status(tables map[*plan.Store][]status.Partition) status.Task {
	b := &r.bulletin
	b.mu.Lock()
	defer b.mu.Unlock()
	task := status.Task{
		ID: r.id, Part: r.app.program.Number(r.part), Partition: r.partition, Role: status.Active, State: status.Restoring,
		Counters: b.counters, Inputs: append([]status.Input{}, b.inputs...),
	}
	if r.standby {
		task.Role = status.Standby
	}
	running := b.running
	for s, shard := range b.shards {
		p := shard.Status()
		p.Standby, running = r.standby, running && (!r.standby || !p.Restore.Active)
		tables[s] = append(tables[s], p)
	}
	if running {
		task.State = status.Running
	}
	return task
}
