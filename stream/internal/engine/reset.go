package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/stream/internal/upgrade"
)

// claim keeps a process from running an app twice, or resetting one that runs.
func claim(log *core.Log, app string, closeIt func() error) (detach func(), err error) {
	return log.Attach(fmt.Sprintf("app %q", app), closeIt)
}

// Reset deletes a stopped app's state, and has it read its tables from the start
// and its streams from a time, which may be zero.
func Reset(ctx context.Context, log *core.Log, app string, from time.Time) error {
	detach, err := claim(log, app, func() error { return nil })
	if err != nil {
		return fmt.Errorf("close the app first: %w", err)
	}
	defer detach()
	m, known, err := loadManifest(ctx, log, app)
	if err != nil {
		return err
	}
	if !known {
		return errors.New("no app of that name has run on this log")
	}
	if err := stopped(ctx, log, app); err != nil {
		return err
	}
	m.Reset = upgrade.ResetBegun
	if err := log.PutMeta(ctx, manifestKey(app), m.Encode()); err != nil {
		return err
	}
	err = errors.Join(log.Driver().DeleteCursors(ctx, app), deleteReplay(ctx, log, replayName(app, m.Replays)))
	for _, t := range m.Topics() {
		err = errors.Join(err, deleteTopic(ctx, log, t.Topic))
	}
	for _, in := range m.Inputs {
		if in.Table {
			err = errors.Join(err, rewind(ctx, log, app, in.Topic, time.Time{}))
		} else {
			err = errors.Join(err, rewind(ctx, log, app, in.Topic, from))
		}
	}
	if err != nil {
		return err
	}
	m.Tables, m.Repartitions, m.Reset = nil, nil, upgrade.ResetDone
	return log.PutMeta(ctx, manifestKey(app), m.Encode())
}

// rewind stores an app's cursors in a topic, so that they, and not the topology,
// say where it starts.
func rewind(ctx context.Context, log *core.Log, app, name string, from time.Time) error {
	d := log.Driver()
	topic, err := d.Topic(ctx, name)
	if errors.Is(err, driver.ErrNoTopic) {
		return nil
	}
	var commit driver.Commit
	for i := 0; err == nil && i < topic.Partitions; i++ {
		cursor := driver.Cursor{Name: app, Partition: driver.Partition{Topic: name, Index: i}}
		if cursor.Position, err = oldest(ctx, d, cursor.Partition); err == nil && !from.IsZero() {
			cursor.Offset, err = d.OffsetAt(ctx, cursor.Partition, from.UnixMilli())
		}
		commit.Cursors = append(commit.Cursors, cursor)
	}
	if err == nil {
		_, err = log.Commit(ctx, commit)
	}
	return err
}

// oldest returns the position of a guarded reader that starts now with nothing.
func oldest(ctx context.Context, d driver.Driver, p driver.Partition) (driver.Position, error) {
	reader, err := d.Reader(ctx, p, driver.Position{Offset: driver.Oldest}, driver.ReadOptions{Guarded: true})
	if err != nil {
		return driver.Position{}, err
	}
	defer reader.Close()
	return reader.Position(), nil
}
