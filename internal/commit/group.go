package commit

import (
	"context"
	"iter"
	"slices"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/layer"
)

// streamBytes is the size of the pieces in which staged rows go to the log.
const streamBytes = 1 << 20

// A group is the transactions that share a commit.
type group struct {
	writer  *Writer
	number  int64
	members int

	rows     []layer.Layer // by table, for later transactions to read
	builders map[driver.Partition]*batch.Builder
	cursors  []driver.Cursor
	stage    *store.Stage           // of its only member
	streamed map[*store.Shard]int64 // how many staged rows went to the log

	done chan struct{}
	err  error // set before done is closed
}

// newGroup is called with the writer's lock held.
func newGroup(w *Writer) *group {
	w.groups++
	return &group{
		writer: w, number: w.groups, rows: make([]layer.Layer, len(w.tables)),
		builders: map[driver.Partition]*batch.Builder{}, done: make(chan struct{}),
	}
}

func (g *group) builder(p driver.Partition) *batch.Builder {
	b := g.builders[p]
	if b == nil {
		b = &batch.Builder{Limit: g.writer.log.Driver().Traits().BatchBytes}
		g.builders[p] = b
	}
	return b
}

// add takes over a transaction's changes.
func (g *group) add(tx *Tx) {
	g.members++
	for _, c := range tx.changes {
		g.rows[c.table].Put(c.Key, c.Value, c.Time)
		g.builder(tx.shard(c.table, c.Key).Partition()).Add(c.Time, c.Key, c.Value, c.headers)
	}
	for _, r := range tx.appends {
		g.builder(r.partition).Add(r.Time, r.Key, r.Value, r.Headers)
	}
	for _, c := range tx.cursors {
		g.cursors = slices.DeleteFunc(g.cursors, func(old driver.Cursor) bool { return old.Name == c.Name && old.Partition == c.Partition })
		g.cursors = append(g.cursors, c)
	}
	g.stage, tx.stage = tx.stage, nil
}

// seal returns the group's commit.
func (g *group) seal() driver.Commit {
	c := driver.Commit{Cursors: g.cursors}
	for p, b := range g.builders {
		c.Appends = append(c.Appends, driver.Append{Partition: p, Run: b.Take(nil)})
	}
	if g.stage != nil {
		c.More = g.stream()
	}
	return c
}

func (g *group) stream() iter.Seq2[driver.Append, error] {
	return func(yield func(driver.Append, error) bool) {
		g.streamed = map[*store.Shard]int64{}
		b := batch.Builder{Limit: g.writer.log.Driver().Traits().BatchBytes}
		var spare []byte
		send := func(sh *store.Shard) bool {
			run := b.Take(spare)
			spare = run.Data
			g.streamed[sh] += int64(run.Records)
			return run.Records == 0 || yield(driver.Append{Partition: sh.Partition(), Run: run}, nil)
		}
		for _, sh := range g.stage.Shards() {
			for row, err := range g.stage.Changes(sh) {
				if err != nil {
					yield(driver.Append{}, err)
					return
				}
				if b.Add(row.Time, row.Key, row.Value, nil); b.Size() >= streamBytes && !send(sh) {
					return
				}
			}
			if !send(sh) {
				return
			}
		}
	}
}

// show gives the shards the rows of the group, which has committed.
func (g *group) show(c driver.Commit, receipt driver.Receipt) error {
	w := g.writer
	if g.stage != nil {
		return g.stage.Apply(g.streamed, receipt.Ends)
	}
	updates := make([]store.Update, 0, len(c.Appends))
	for _, a := range c.Appends {
		if table, ok := w.byTopic[a.Partition.Topic]; ok {
			updates = append(updates, store.Update{Shard: w.shards[table][a.Partition.Index], Run: a.Run, End: receipt.Ends[a.Partition]})
		}
	}
	return w.store.Apply(updates...)
}

func (g *group) end(err error) {
	g.err = err
	close(g.done)
}

// wait returns how the group's commit went. A nil group has gone well.
func (g *group) wait(ctx context.Context) error {
	if g == nil {
		return nil
	}
	select {
	case <-g.done:
		return g.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
