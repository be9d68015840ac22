// Package copies writes a source's row changes to compacted topics.
//
// Changes gather in a [Writer] until Commit, which makes all of them and the
// source's position durable and visible at once. There can be any number: what
// does not fit in memory waits in a file, which a crash discards.
//
// Most changes need nothing but the log. So a table's rows are kept in the
// local store only from when something first reads them: a look-up, a
// truncation, a replacement or a view.
//
// A Writer and its tables are for one goroutine, but for [Table.Source].
package copies

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
)

// SpillBytes is how much a writer holds in memory. A commit of less needs no file.
const SpillBytes = 4 << 20

// A Writer is the one writer of some copies.
type Writer struct {
	log    *core.Log
	id     string
	writer driver.Writer // nil after a failed commit, until Reset
	tables []*Table

	// turn is held while the log is ahead of the open shards, and to open more.
	turn chan struct{}

	changed []*part      // those with changes since the last commit
	held    int          // bytes of changes in memory
	spool   *spool       // nil until changes are spilled
	stage   *store.Stage // nil until spilled changes must be found by key
}

// EnsureTopic returns the topic for a copy, which it creates if need be. Zero
// partitions stands for any number, and settings apply to a new topic alone.
func EnsureTopic(ctx context.Context, log *core.Log, name string, partitions int, settings map[string]string) (driver.Topic, error) {
	config := map[string]string{}
	if !log.Driver().Traits().Shared {
		// A row is as large as its source lets it be. A cluster has its own limits.
		config["max.message.bytes"] = strconv.Itoa(batch.MaxSize)
	}
	for setting, value := range settings {
		config[setting] = value
	}
	return log.Ensure(ctx, name, partitions, driver.Changelog, config)
}

// Open fences any earlier writer of that ID, so that its cursors are final.
func Open(ctx context.Context, log *core.Log, id string, topics []driver.Topic) (*Writer, error) {
	w := &Writer{log: log, id: id, turn: make(chan struct{}, 1)}
	for _, topic := range topics {
		w.tables = append(w.tables, newTable(w, topic))
	}
	var err error
	if w.writer, err = log.Driver().Writer(ctx, id); err != nil {
		return nil, err
	}
	return w, nil
}

// Table returns the copy in the i'th topic that was passed to Open.
func (w *Writer) Table(i int) *Table { return w.tables[i] }

// Changed reports whether there is a change to commit.
func (w *Writer) Changed() bool { return len(w.changed) > 0 }

// Size is roughly how many bytes of changes there are to commit.
func (w *Writer) Size() int64 { return int64(w.held) + w.spool.size() }

func (w *Writer) take(ctx context.Context) error {
	select {
	case w.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (w *Writer) give() { <-w.turn }

// Commit commits the changes with the cursors. After an error from it, or from
// any change, the caller calls Reset and reads its cursors back.
func (w *Writer) Commit(ctx context.Context, cursors ...driver.Cursor) error {
	if w.writer == nil {
		return errors.New("the last commit failed, and the writer has not been reset")
	}
	if err := w.take(ctx); err != nil {
		return err
	}
	defer w.give()
	defer w.discard()
	commit := w.commitHeld
	if w.spool != nil {
		commit = w.commitSpilled
	}
	err := commit(ctx, driver.Commit{Cursors: cursors})
	if err != nil {
		w.writer.Close()
		w.writer = nil
	}
	if errors.Is(err, driver.ErrTooLarge) {
		return fmt.Errorf("%w: raise the topic's max.message.bytes", err)
	}
	return err
}

func (w *Writer) commitHeld(ctx context.Context, c driver.Commit) error {
	for _, p := range w.changed {
		c.Appends = append(c.Appends, driver.Append{Partition: p.name, Run: p.builder.Take(nil)})
	}
	receipt, err := w.writer.Commit(ctx, c)
	if err != nil {
		return err
	}
	var updates []store.Update
	for i, p := range w.changed {
		if p.shard != nil {
			updates = append(updates, store.Update{Shard: p.shard, Run: c.Appends[i].Run, End: receipt.Ends[p.name]})
		}
	}
	if len(updates) == 0 {
		return nil
	}
	s, err := w.log.Store()
	if err != nil {
		return err
	}
	return s.Apply(updates...)
}

// commitSpilled streams the spool to the log. Open shards take the same changes
// from the stage, which shows them all at once.
func (w *Writer) commitSpilled(ctx context.Context, c driver.Commit) error {
	if err := w.spill(); err != nil {
		return err
	}
	records := map[*store.Shard]int64{}
	for _, p := range w.changed {
		if p.shard == nil {
			continue
		}
		if err := p.stageSpilled(ctx); err != nil {
			return err
		}
		for _, e := range p.spilled {
			records[p.shard] += int64(e.records)
		}
	}
	c.More = func(yield func(driver.Append, error) bool) {
		for _, p := range w.changed {
			for _, e := range p.spilled {
				if run, err := w.spool.read(e); !yield(driver.Append{Partition: p.name, Run: run}, err) || err != nil {
					return
				}
			}
		}
	}
	receipt, err := w.writer.Commit(ctx, c)
	if err != nil || w.stage == nil {
		return err
	}
	return w.stage.Apply(records, receipt.Ends)
}

// spill moves the changes in memory to the spool.
func (w *Writer) spill() (err error) {
	if w.spool == nil {
		if w.spool, err = newSpool(w.log.Options()); err != nil {
			return err
		}
	}
	for _, p := range w.changed {
		if err := p.spill(); err != nil {
			return err
		}
	}
	w.held = 0
	return nil
}

func (w *Writer) discard() {
	for _, p := range w.changed {
		p.discard()
	}
	if w.stage != nil {
		w.stage.Close()
	}
	w.spool.close()
	w.changed, w.held, w.spool, w.stage = w.changed[:0], 0, nil, nil
}

// Reset discards the changes. If a commit has failed, then when Reset returns
// that commit has happened or never will.
func (w *Writer) Reset(ctx context.Context) error {
	if w.discard(); w.writer != nil {
		return nil
	}
	writer, err := w.log.Driver().Writer(ctx, w.id)
	if err != nil {
		return err
	}
	for _, t := range w.tables {
		if err := t.restore(ctx); err != nil {
			writer.Close()
			return err
		}
	}
	w.writer = writer
	return nil
}

// Close discards the changes, and makes the tables' sources fail with cause.
// It is called once.
func (w *Writer) Close(cause error) {
	w.turn <- struct{}{}
	defer w.give()
	if w.discard(); w.writer != nil {
		w.writer.Close()
	}
	for _, t := range w.tables {
		t.close(cause)
	}
}
