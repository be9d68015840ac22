package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/stream/internal/plan"
	"github.com/weir/weir/stream/internal/upgrade"
)

// A replay fills new tables with what they would hold had they always been there.
// The program runs once more, under another name, over the input that the app has
// consumed. Only the steps that lead to the new tables run. They write no output,
// and keep all other state in topics of the replay's own.
type replay struct {
	driver.Driver // with inputs that end where the app has got to
	name          string
	app           string
	nodes         []*plan.Node
	keeps         []*plan.Store
	limits        map[driver.Partition]int64
	inputs        []string
}

func replayName(app string, number int) string { return fmt.Sprintf("%s-replay%d", app, number+1) }

func (a *App) replayHistory(ctx context.Context, old upgrade.Manifest, stores []*plan.Store) error {
	r := &replay{
		Driver: a.driver, name: replayName(a.program.App, old.Replays), app: a.program.App,
		keeps: stores, limits: map[driver.Partition]int64{}, inputs: a.program.Inputs(),
	}
	cursors, err := a.cursors(ctx)
	if err != nil {
		return err
	}
	for p, c := range cursors {
		r.limits[p] = c.Offset
	}
	for _, s := range stores {
		nodes := upgrade.Upstream(s.Node, &a.program.Graph)
		if err := a.replayable(ctx, old, nodes); err != nil {
			return fmt.Errorf("table %q: %w; or start it empty, or reset the app", s.Name, err)
		}
		r.nodes = append(r.nodes, nodes...)
	}
	config := a.config
	config.Standbys, config.DeadLetters = 0, ""
	again, err := start(ctx, a.log, a.program, config, r)
	if err != nil {
		return err
	}
	return errors.Join(again.CatchUp(ctx), again.Close())
}

// replayable fails unless a replay of nodes ends in the state that the app is in.
func (a *App) replayable(ctx context.Context, old upgrade.Manifest, nodes []*plan.Node) error {
	recomputed := slices.ContainsFunc(nodes, func(n *plan.Node) bool {
		return slices.ContainsFunc(n.Stores, func(s *plan.Store) bool { return old.Has(s.Topic) })
	})
	for _, n := range nodes {
		s := n.Reads
		if s == nil || !old.Has(s.Topic) {
			continue
		}
		compacted := a.topic(s.Topic).Compacted()
		if s.Sink != nil || recomputed && compacted && s.Table {
			if err := a.drained(ctx, s.Topic); err != nil {
				return fmt.Errorf("%w: pause the input, and run the old version until it has caught up", err)
			}
			continue
		}
		bounds, err := a.driver.Bounds(ctx, s.Topic)
		if err != nil {
			return err
		}
		if recomputed && (compacted || s.From != plan.Start{} || slices.ContainsFunc(bounds, func(b driver.Bounds) bool { return b.Start > 0 })) {
			return fmt.Errorf("it follows from a table that cannot be computed again, since topic %q is no longer as the app read it: read the topic itself", s.Topic)
		}
	}
	return nil
}

// deleteReplay deletes what a replay has left.
func deleteReplay(ctx context.Context, log *core.Log, name string) error {
	topics, err := log.Driver().Topics(ctx)
	for _, t := range topics {
		if strings.HasPrefix(t.Name, name+".") {
			err = errors.Join(err, deleteTopic(ctx, log, t.Name))
		}
	}
	return errors.Join(err, log.Driver().DeleteCursors(ctx, name))
}

// own returns the name under which the app keeps one of its topics.
func (a *App) own(topic string) string {
	r := a.replay
	if r == nil || slices.Contains(r.inputs, topic) || slices.ContainsFunc(r.keeps, func(s *plan.Store) bool { return s.Topic == topic }) {
		return topic
	}
	return r.name + "." + strings.TrimPrefix(topic, r.app+"-")
}

// Runs reports whether a node's code is to run. In a replay, only some is.
func (t *Task) Runs(n *plan.Node) bool {
	return t.app.replay == nil || slices.Contains(t.app.replay.nodes, n)
}

// limit returns where a partition ends for the replay.
func (r *replay) limit(p driver.Partition, b driver.Bounds) int64 {
	if !slices.Contains(r.inputs, p.Topic) {
		return b.End
	}
	return max(r.limits[p], b.Start)
}

func (r *replay) Bounds(ctx context.Context, topic string) ([]driver.Bounds, error) {
	bounds, err := r.Driver.Bounds(ctx, topic)
	for i, b := range bounds {
		bounds[i].End = r.limit(driver.Partition{Topic: topic, Index: i}, b)
	}
	return bounds, err
}

func (r *replay) Reader(ctx context.Context, p driver.Partition, from driver.Position, options driver.ReadOptions) (driver.Reader, error) {
	reader, err := r.Driver.Reader(ctx, p, from, options)
	if err != nil || !slices.Contains(r.inputs, p.Topic) {
		return reader, err
	}
	return &limited{reader, r.limit(p, driver.Bounds{Start: reader.Position().Offset})}, nil
}

// A limited is a reader that ends early.
type limited struct {
	driver.Reader
	end int64
}

func (l *limited) End() int64 { return l.end }

func (l *limited) Position() driver.Position {
	at := l.Reader.Position()
	at.Offset = min(at.Offset, l.end)
	return at
}

func (l *limited) Poll() ([]batch.Record, error) {
	if l.Position().Offset == l.end {
		return nil, nil
	}
	records, err := l.Reader.Poll()
	for len(records) > 0 && records[len(records)-1].Offset >= l.end {
		records = records[:len(records)-1]
	}
	return records, err
}
