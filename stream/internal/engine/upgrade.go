package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/stream/internal/upgrade"
)

func manifestKey(app string) string { return "app/" + app }

// loadManifest returns what an app last stored, if it has ever started.
func loadManifest(ctx context.Context, log *core.Log, app string) (m upgrade.Manifest, ok bool, err error) {
	data, err := log.Meta(ctx, manifestKey(app))
	if err != nil || data == nil {
		return m, false, err
	}
	m, err = upgrade.Decode(data)
	return m, true, err
}

// Wishes returns what a config says of tables that come and go.
func (c Config) Wishes() upgrade.Wishes {
	w := c.Tables
	for _, seed := range c.Seeds {
		w.Empty = append(w.Empty[:len(w.Empty):len(w.Empty)], seed.Store.Name)
	}
	return w
}

// takeOver checks the program against the state of the version before, sets up
// its topics, and fills its new tables. Storing the manifest commits all that: a
// start that fails earlier is taken up again by the next.
func (a *App) takeOver(ctx context.Context) error {
	if a.replay != nil {
		return a.createTopics(ctx)
	}
	old, known, err := loadManifest(ctx, a.log, a.program.App)
	if err != nil {
		return err
	}
	if old.Reset == upgrade.ResetBegun {
		return errors.New("a reset of it was interrupted: run that again")
	}
	if old.Reset == upgrade.ResetDone {
		a.config.Seeds = nil // the input is to be read again
		old.Inputs, known = nil, false
	}
	changes, err := upgrade.Compare(old, &a.program.Graph, a.config.Wishes())
	if err != nil {
		return err
	}
	if known && len(changes.Added)+len(changes.Dropped)+len(changes.Unread) > 0 {
		if err := stopped(ctx, a.log, a.program.App); err != nil {
			// Another instance of this version may have just started.
			if now, _, _ := loadManifest(ctx, a.log, a.program.App); string(now.Encode()) != string(old.Encode()) {
				return a.takeOver(ctx)
			}
			return fmt.Errorf("its tables or repartitions have changed, and %w", err)
		}
	}
	for _, t := range changes.Unread {
		if err := a.drained(ctx, t.Topic); err != nil {
			return fmt.Errorf("%w, and is gone from the topology: run the old version until it has caught up, or pass stream.DropTables(%q) to Start", err, t.Name)
		}
	}
	if err := a.createTopics(ctx); err != nil {
		return err
	}
	now := upgrade.Of(&a.program.Graph)
	if now.Replays = old.Replays; len(changes.Replay) > 0 {
		now.Replays++
		if err := a.replayHistory(ctx, old, changes.Replay); err != nil {
			return fmt.Errorf("filling new tables from history: %w", err)
		}
	}
	if err := a.moveIn(ctx, changes.Added); err != nil {
		return err
	}
	if err := a.log.PutMeta(ctx, manifestKey(a.program.App), now.Encode()); err != nil {
		return err
	}
	for _, t := range append(changes.Dropped, changes.Unread...) {
		err = errors.Join(err, deleteTopic(ctx, a.log, t.Topic))
	}
	if len(changes.Replay) > 0 {
		err = errors.Join(err, deleteReplay(ctx, a.log, replayName(a.program.App, old.Replays)))
	}
	return err
}

func deleteTopic(ctx context.Context, log *core.Log, topic string) error {
	if err := log.DeleteTopic(ctx, topic); !errors.Is(err, driver.ErrNoTopic) {
		return err
	}
	return nil
}

// stopped fails if a group has members on a shared log.
func stopped(ctx context.Context, log *core.Log, group string) error {
	groups, ok := core.As[driver.GroupOffsets](log)
	if !ok {
		return nil
	}
	_, members, err := groups.GroupOffsets(ctx, group)
	if err == nil && members > 0 {
		err = fmt.Errorf("group %q still has %d members: stop them first", group, members)
	}
	return err
}

// drained fails unless the app has read every record of a topic.
func (a *App) drained(ctx context.Context, topic string) error {
	cursors, err := a.cursors(ctx)
	if err != nil {
		return err
	}
	return readTo(ctx, a.driver, topic, func(p driver.Partition) int64 {
		if c, ok := cursors[p]; ok {
			return c.Offset
		}
		return driver.Oldest
	})
}
