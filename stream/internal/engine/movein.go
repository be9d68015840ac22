package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/stream/internal/plan"
)

// A Seed fills a new store from a topic.
type Seed struct {
	Store *plan.Store
	Topic string
	// Convert turns a record of the topic into one of the store's changelog.
	Convert func(key, value []byte) (_, _ []byte, err error)
}

// readTo fails if a topic has records at or past the offsets that position gives.
func readTo(ctx context.Context, d driver.Driver, topic string, position func(driver.Partition) int64) error {
	bounds, err := d.Bounds(ctx, topic)
	if errors.Is(err, driver.ErrNoTopic) {
		return nil
	}
	for i := 0; err == nil && i < len(bounds); i++ {
		p := driver.Partition{Topic: topic, Index: i}
		_, err = driver.ReadToEnd(ctx, d, p, driver.Position{Offset: max(position(p), bounds[i].Start)}, false, func([]batch.Record) error {
			return fmt.Errorf("topic %q has unprocessed records in partition %d", topic, i)
		})
	}
	return err
}

// moveIn takes another group's positions for the inputs that have no cursor, and
// seeds the stores that are new.
func (a *App) moveIn(ctx context.Context, added []*plan.Store) error {
	if group := a.config.TakeOver; group != "" {
		if err := a.takePositions(ctx, group); err != nil {
			return fmt.Errorf("taking over from group %q: %w", group, err)
		}
	}
	for _, seed := range a.config.Seeds {
		if !slices.Contains(a.program.Stores, seed.Store) {
			return fmt.Errorf("the table %q that is to be seeded belongs to another builder", seed.Store.Name)
		}
		if slices.Contains(added, seed.Store) {
			err := a.seed(ctx, seed)
			// Instances that start together take the copy from one another.
			for driver.Interrupted(err) && clock.Sleep(ctx, a.clock, rand.N(maxBackoff)) == nil {
				err = a.seed(ctx, seed)
			}
			if err != nil {
				return fmt.Errorf("seeding table %q: %w", seed.Store.Name, err)
			}
		}
	}
	return nil
}

func (a *App) takePositions(ctx context.Context, group string) error {
	groups, ok := core.As[driver.GroupOffsets](a.log)
	if !ok {
		return nil // the app has moved in, and its log has since been copied here
	}
	cursors, err := a.cursors(ctx)
	if err != nil {
		return err
	}
	var wanted []driver.Partition
	for _, s := range a.program.Sources {
		// A table that nothing seeds needs the whole of its topic.
		unseeded := s.Table && !slices.ContainsFunc(a.config.Seeds, func(seed Seed) bool { return seed.Store.Node.Reads == s })
		for i := 0; s.Sink == nil && !unseeded && i < s.Partitions; i++ {
			if p := (driver.Partition{Topic: s.Topic, Index: i}); cursors[p].Name == "" {
				wanted = append(wanted, p)
			}
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	if err := stopped(ctx, a.log, group); err != nil {
		return err
	}
	offsets, _, err := groups.GroupOffsets(ctx, group)
	if err != nil {
		return err
	}
	if len(cursors) == 0 && !slices.ContainsFunc(wanted, func(p driver.Partition) bool { _, ok := offsets[p]; return ok }) {
		return errors.New("it has no offsets in this app's inputs: its name may be mistyped, or its offsets have expired")
	}
	checked := map[string]bool{}
	for p, offset := range offsets {
		if slices.Contains(wanted, p) {
			a.starts[p] = offset
		} else if strings.HasPrefix(p.Topic, group+"-") && !checked[p.Topic] {
			// What a Kafka Streams app left between its stages would be lost.
			checked[p.Topic] = true
			if err := readTo(ctx, a.driver, p.Topic, func(p driver.Partition) int64 { return offsets[p] }); err != nil {
				return fmt.Errorf("%w: pause its input, and run it until it has caught up", err)
			}
		}
	}
	return nil
}

// seed copies a topic into a store's changelog. A cursor moves with each commit,
// so an interrupted copy goes on where it was.
func (a *App) seed(ctx context.Context, seed Seed) error {
	from, err := a.driver.Topic(ctx, seed.Topic)
	if err != nil {
		return err
	}
	name := a.program.App + "/seed/" + a.topic(seed.Store.Topic).ID
	writer, err := a.driver.Writer(ctx, name)
	if err != nil {
		return err
	}
	defer writer.Close()
	cursors, err := a.driver.Cursors(ctx, name)
	for i := 0; err == nil && i < from.Partitions; i++ {
		cursor := driver.Cursor{Name: name, Partition: driver.Partition{Topic: seed.Topic, Index: i}, Position: driver.Position{Offset: driver.Oldest}}
		if at := slices.IndexFunc(cursors, func(c driver.Cursor) bool { return c.Partition == cursor.Partition }); at >= 0 {
			cursor = cursors[at]
		}
		_, err = driver.ReadToEnd(ctx, a.driver, cursor.Partition, cursor.Position, false, func(records []batch.Record) error {
			appends, err := a.convert(seed, records)
			if err != nil {
				return fmt.Errorf("topic %q, partition %d, %w", seed.Topic, i, err)
			}
			cursor.Offset = records[len(records)-1].Offset + 1
			_, err = writer.Commit(ctx, driver.Commit{Appends: appends, Cursors: []driver.Cursor{cursor}})
			return err
		})
	}
	return err
}

func (a *App) convert(seed Seed, records []batch.Record) (appends []driver.Append, _ error) {
	builders := make([]batch.Builder, seed.Store.Node.Part.Partitions)
	for _, r := range records {
		err := Guard(func() (err error) {
			if r.Key, r.Value, err = seed.Convert(r.Key, r.Value); err == nil {
				builders[seed.Store.Place(r.Key, len(builders))].Add(r.Time, r.Key, r.Value, nil)
			}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("offset %d: %w", r.Offset, err)
		}
	}
	for i := range builders {
		if builders[i].Size() > 0 {
			appends = append(appends, driver.Append{Partition: driver.Partition{Topic: seed.Store.Topic, Index: i}, Run: builders[i].Take(nil)})
		}
	}
	return appends, nil
}
