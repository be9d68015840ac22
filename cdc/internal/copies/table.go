package copies

import (
	"cmp"
	"context"
	"fmt"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/store/layer"
	"github.com/weir/weir/internal/view"
)

// A Table is one copy. Its methods copy what they keep, and take times in Unix
// milliseconds.
type Table struct {
	writer   *Writer
	topic    driver.Topic
	source   *view.Source
	parts    []part
	readable bool   // whether the shards are open, and recent is kept
	unlist   func() // takes it out of the log's status; nil until its shards are open
	closed   error  // guarded by the writer's turn
}

// A part is one partition of a table, with its changes since the last commit.
type part struct {
	table *Table
	name  driver.Partition
	shard *store.Shard // nil until the table is opened; set once, under the writer's turn

	changed bool
	builder batch.Builder // the changes in memory
	recent  layer.Layer   // the same by key, if the table is readable
	spilled []extent      // the earlier changes
	staged  int           // how many of those are in the stage too
}

func newTable(w *Writer, topic driver.Topic) *Table {
	t := &Table{writer: w, topic: topic, parts: make([]part, topic.Partitions)}
	t.source = view.NewSource(view.Config{Name: topic.Name, Partitions: topic.Partitions, Clock: w.log.Clock()})
	for i := range t.parts {
		t.parts[i] = part{table: t, name: driver.Partition{Topic: topic.Name, Index: i}}
		t.parts[i].builder.Limit = w.log.Driver().Traits().BatchBytes
	}
	return t
}

// Put gives a key a row.
func (t *Table) Put(key, row []byte, time int64) error {
	p, w := &t.parts[t.source.Place(key)], t.writer
	if len(key)+len(row) > batch.MaxSize {
		return &driver.RecordError{Topic: t.topic.Name, Key: key[:min(len(key), 200)], Err: driver.ErrTooLarge}
	}
	if !p.changed {
		p.changed, w.changed = true, append(w.changed, p)
	}
	before := p.builder.Size()
	if p.builder.Add(time, key, row, nil); t.readable {
		p.recent.Put(key, row, time)
	}
	if w.held += p.builder.Size() - before; w.held > SpillBytes {
		return w.spill()
	}
	return nil
}

// Delete writes a tombstone.
func (t *Table) Delete(key []byte, time int64) error { return t.Put(key, nil, time) }

// Get returns a key's row, as the changes so far have left it, or nil. The row
// stays valid, and must not be changed.
func (t *Table) Get(ctx context.Context, key []byte) ([]byte, error) {
	if err := t.makeReadable(ctx); err != nil {
		return nil, err
	}
	p := &t.parts[t.source.Place(key)]
	row, ok := p.recent.Get(key, layer.Hash(key))
	var err error
	if !ok && len(p.spilled) > 0 {
		if err = p.stageSpilled(ctx); err == nil {
			row, ok, err = t.writer.stage.Get(ctx, p.shard, key)
		}
	}
	if !ok && err == nil {
		row, _, err = p.shard.GetContext(ctx, key, nil)
	}
	return row.Value, err
}

// Truncate deletes every row, those not yet committed included.
func (t *Table) Truncate(ctx context.Context, time int64) error {
	return t.Each(ctx, func(row *store.Row) error { return t.Delete(row.Key, time) })
}

// Each visits every row, those not yet committed included. visit may read and
// change the row at hand.
func (t *Table) Each(ctx context.Context, visit func(*store.Row) error) error {
	if err := t.makeReadable(ctx); err != nil {
		return err
	}
	for i := range t.parts {
		p := &t.parts[i]
		changes := noRows
		if p.changed {
			if err := t.writer.spill(); err != nil {
				return err
			}
			if err := p.stageSpilled(ctx); err != nil {
				return err
			}
			changes = t.writer.stage.Changes(p.shard)
		}
		err := merge(ctx, p.shard.Scan(store.Range{}), changes, func(_ []byte, committed, change *store.Row) error {
			if change != nil && change.Value == nil {
				return nil
			}
			return visit(cmp.Or(change, committed))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Source returns the committed rows, once they are in the local store. It shows
// each commit whole or not at all. Any goroutine may call it.
func (t *Table) Source(ctx context.Context) (*view.Source, error) {
	if err := t.writer.take(ctx); err != nil {
		return nil, err
	}
	defer t.writer.give()
	if t.closed != nil {
		return nil, t.closed
	}
	s, err := t.writer.log.Store()
	for i := 0; i < len(t.parts) && err == nil; i++ {
		if p := &t.parts[i]; p.shard == nil {
			err = p.open(ctx, s)
		}
	}
	if err == nil && t.unlist == nil {
		unreport, unlist := t.writer.log.Status().Add("copy "+t.topic.Name, t.report), t.writer.log.Views().Add(view.Open{Source: t.source})
		t.unlist = func() { unreport(); unlist() }
	}
	return t.source, err
}

// report adds the table to a snapshot. Its shards are all open.
func (t *Table) report(s *status.Snapshot) {
	shards := make([]*store.Shard, len(t.parts))
	for i := range t.parts {
		shards[i] = t.parts[i].shard
	}
	table := status.Table{Name: t.topic.Name, Topic: t.topic.Name, Kind: status.Written, Health: status.Health{State: status.Running}}
	s.Tables = append(s.Tables, store.Describe(table, shards))
}

func (p *part) open(ctx context.Context, s *store.Store) error {
	shard, err := s.Shard(ctx, p.table.topic, p.name.Index)
	if err != nil {
		return err
	}
	if err := shard.Restore(ctx, nil); err != nil {
		shard.Release()
		return err
	}
	p.shard = shard
	p.table.source.Serve(p.name.Index, shard)
	return nil
}

// Resume opens the table's local rows if an earlier run left some. Unused,
// they would hold tombstones back.
func (t *Table) Resume(ctx context.Context) error {
	s, err := t.writer.log.Store()
	if err != nil {
		return err
	}
	if _, held := s.Held(t.topic, 0); held {
		_, err = t.Source(ctx)
	}
	return err
}

func (t *Table) makeReadable(ctx context.Context) error {
	if t.readable {
		return nil
	}
	if _, err := t.Source(ctx); err != nil {
		return err
	}
	t.readable = true
	for i := range t.parts {
		p := &t.parts[i]
		for r := range p.builder.Take(nil).All() {
			p.builder.Add(r.Time, r.Key, r.Value, nil)
			p.recent.Put(r.Key, r.Value, r.Time)
		}
	}
	return nil
}

// restore gives the open shards a commit that may have happened after all.
// Reads wait meanwhile.
func (t *Table) restore(ctx context.Context) error {
	if err := t.writer.take(ctx); err != nil {
		return err
	}
	defer t.writer.give()
	for i := range t.parts {
		t.source.Pending(i)
	}
	for i := range t.parts {
		if shard := t.parts[i].shard; shard != nil {
			if err := shard.Restore(ctx, nil); err != nil {
				return err
			}
			t.source.Serve(i, shard)
		}
	}
	return nil
}

func (t *Table) close(cause error) {
	t.closed = fmt.Errorf("the copy in topic %q is no longer kept: %w", t.topic.Name, cause)
	t.source.Fail(t.closed)
	if t.unlist != nil {
		t.unlist()
	}
	for i := range t.parts {
		if shard := t.parts[i].shard; shard != nil {
			shard.Release()
		}
	}
}

func (p *part) spill() error {
	if p.builder.Size() == 0 {
		return nil
	}
	s := p.table.writer.spool
	run := p.builder.Take(s.spare)
	e, err := s.write(run)
	p.spilled, p.recent, s.spare = append(p.spilled, e), layer.Layer{}, nil
	if len(p.table.writer.changed) == 1 {
		s.spare = run.Data // among several parts, each would come to hold a full buffer
	}
	return err
}

// stageSpilled brings the stage up to date with the spool.
func (p *part) stageSpilled(ctx context.Context) error {
	w := p.table.writer
	if w.stage == nil {
		s, err := w.log.Store()
		if err != nil {
			return err
		}
		w.stage = s.Stage()
	}
	for ; p.staged < len(p.spilled); p.staged++ {
		run, err := w.spool.read(p.spilled[p.staged])
		if err != nil {
			return err
		}
		for r := range run.All() {
			if err := w.stage.Put(ctx, p.shard, store.Row{Key: r.Key, Value: r.Value, Time: r.Time}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *part) discard() {
	p.builder.Take(nil)
	p.changed, p.recent, p.spilled, p.staged = false, layer.Layer{}, nil, 0
}
