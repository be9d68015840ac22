package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/stream/internal/plan"
)

// prepare makes the log ready for the program.
func (a *App) prepare(ctx context.Context) (err error) {
	if a.traits.ReadOnly {
		return driver.ErrReadOnly
	}
	for _, step := range []func(context.Context) error{a.findGlobals, a.size, a.findStarts, a.takeOver} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	a.makeViews()
	a.store, err = a.log.Store()
	return err
}

// size gives the plan its partition counts. A missing input is an error, since
// its name may be mistyped, unless the program itself writes it.
func (a *App) size(ctx context.Context) error {
	counts := map[string]int{}
	var errs []error
	for _, s := range a.program.Sources {
		if s.Sink != nil {
			continue
		}
		topic, err := a.driver.Topic(ctx, s.Topic)
		if errors.Is(err, driver.ErrNoTopic) {
			if !a.writes(s.Topic) {
				errs = append(errs, fmt.Errorf("%s: %w: create it before the app starts", s.Nodes[0].Site, err))
				continue
			}
			topic, err = a.log.Ensure(ctx, s.Topic, 0, driver.Plain, nil)
		}
		if err != nil {
			return err
		}
		counts[s.Topic] = topic.Partitions
		a.topics.Store(s.Topic, topic)
	}
	if errs != nil {
		return errors.Join(errs...)
	}
	a.program.mu.Lock()
	defer a.program.mu.Unlock()
	return a.program.Size(counts)
}

func (a *App) writes(topic string) bool {
	for _, n := range a.program.Nodes {
		if n.Writes == topic {
			return true
		}
	}
	return false
}

func (a *App) createTopics(ctx context.Context) error {
	internal := func(name string, partitions int, role driver.Role) error {
		topic, err := a.log.Ensure(ctx, a.own(name), partitions, role, nil)
		a.topics.Store(name, topic)
		return err
	}
	for _, s := range a.program.Sources {
		if s.Sink != nil {
			if err := internal(s.Topic, s.Partitions, driver.Repartition); err != nil {
				return err
			}
		}
	}
	for _, s := range a.program.Stores {
		if err := internal(s.Topic, s.Node.Part.Partitions, driver.Changelog); err != nil {
			return err
		}
		if err := a.log.Describe(ctx, a.own(s.Topic), s.Format); err != nil {
			return err
		}
	}
	for _, n := range a.program.Nodes {
		if n.Writes != "" {
			if _, err := a.output(ctx, n.Writes, n.Part.Partitions, n.Deletes); err != nil {
				return fmt.Errorf("%s: %w", n.Site, err)
			}
		}
	}
	if a.config.DeadLetters == "" {
		return nil
	}
	_, err := a.output(ctx, a.config.DeadLetters, 1, false)
	return err
}

// output returns a topic that the app writes for others, and creates a missing
// one with the given shape.
func (a *App) output(ctx context.Context, name string, partitions int, compact bool) (driver.Topic, error) {
	if topic, ok := a.topics.Load(name); ok {
		return topic.(driver.Topic), nil
	}
	topic, err := a.driver.Topic(ctx, name)
	if errors.Is(err, driver.ErrNoTopic) {
		var config map[string]string
		if compact {
			config = map[string]string{"cleanup.policy": "compact"}
		}
		if topic, err = a.driver.CreateTopic(ctx, name, partitions, driver.Plain, config); errors.Is(err, driver.ErrTopicExists) {
			topic, err = a.driver.Topic(ctx, name)
		}
	}
	if err == nil {
		a.topics.Store(name, topic)
	}
	return topic, err
}

// topic returns a topic that prepare has seen.
func (a *App) topic(name string) driver.Topic {
	topic, _ := a.topics.Load(name)
	return topic.(driver.Topic)
}

// partition names a partition of such a topic, as the log knows it.
func (a *App) partition(topic string, index int) driver.Partition {
	return driver.Partition{Topic: a.topic(topic).Name, Index: index}
}

// findStarts fixes where sources begin that have no cursor yet, so that "the
// end" is the end when Start was called.
func (a *App) findStarts(ctx context.Context) error {
	for _, s := range a.program.Sources {
		if s.From == (plan.Start{}) {
			continue
		}
		bounds, err := a.driver.Bounds(ctx, s.Topic)
		if err != nil {
			return err
		}
		for i, b := range bounds {
			p := driver.Partition{Topic: s.Topic, Index: i}
			if a.starts[p] = b.End; s.From.AtTime {
				if a.starts[p], err = a.driver.OffsetAt(ctx, p, s.From.Millis); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func errPartitions(s *plan.Source, now int) error {
	return fmt.Errorf("topic %q now has %d partitions, not %d, so its keys have moved: reset the app, and start it again", s.Topic, now, s.Partitions)
}

// The least time between purges, which cost a sync or a request each.
const purgePause, sharedPurgePause = time.Second, 10 * time.Second

// purgeConsumed drops the repartition records that have been processed.
func (a *App) purgeConsumed() {
	pause := purgePause
	if a.traits.Shared {
		pause = sharedPurgePause
	}
	purged := map[driver.Partition]int64{}
	for {
		select {
		case <-a.purge:
		case <-a.ctx.Done():
			return
		}
		if err := a.purgeOnce(purged); err != nil && a.ctx.Err() == nil {
			a.logger.Warn("could not purge a repartition topic", "cause", err)
		}
		_ = clock.Sleep(a.ctx, a.clock, pause) // the next select sees the end
	}
}

func (a *App) purgeOnce(purged map[driver.Partition]int64) error {
	cursors, err := a.cursors(a.ctx)
	if err != nil {
		return err
	}
	for _, s := range a.program.Sources {
		for i := 0; s.Sink != nil && i < s.Partitions; i++ {
			p := a.partition(s.Topic, i)
			if offset := cursors[p].Offset; offset > purged[p] && a.crew.active(s.Part().Task(i)) {
				if err := a.driver.Purge(a.ctx, p, offset); err != nil {
					return err
				}
				purged[p] = offset
			}
		}
	}
	return nil
}

// cursors returns the app's committed positions in its inputs.
func (a *App) cursors(ctx context.Context) (map[driver.Partition]driver.Cursor, error) {
	list, err := a.driver.Cursors(ctx, a.name)
	cursors := make(map[driver.Partition]driver.Cursor, len(list))
	for _, c := range list {
		cursors[c.Partition] = c
	}
	return cursors, err
}
