package copies

import (
	"bytes"
	"context"
	"iter"
	"slices"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/internal/store"
)

// A Snapshot passes put every row of a source's table, in any order.
type Snapshot func(put func(key, row []byte) error) error

// Replace makes the table, which has no changes yet, equal to a snapshot. Rows
// that are equal already are not written again, and those that the snapshot
// lacks get tombstones.
func (t *Table) Replace(ctx context.Context, snapshot Snapshot, time int64) error {
	bounds, err := t.writer.log.Driver().Bounds(ctx, t.topic.Name)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(bounds, func(b driver.Bounds) bool { return b.End > b.Start }) {
		return snapshot(func(key, row []byte) error { return t.Put(key, row, time) })
	}
	if _, err := t.Source(ctx); err != nil {
		return err
	}
	s, err := t.writer.log.Store()
	if err != nil {
		return err
	}
	c := Comparison{source: s.Stage()}
	defer c.source.Close()
	for i := range t.parts {
		c.shards = append(c.shards, t.parts[i].shard)
	}
	if err := c.Load(ctx, snapshot); err != nil {
		return err
	}
	return c.differences(ctx, func(_ *store.Shard, key, _, row []byte) error { return t.Put(key, row, time) })
}

// A Comparison sets a copy against a snapshot of its source, whatever their size.
type Comparison struct {
	driver  driver.Driver
	shards  []*store.Shard
	source  *store.Stage
	changed *store.Stage // the keys that the copy has changed since it was read
}

// Compare reads a copy as it is now. The caller closes the comparison.
func Compare(ctx context.Context, log *core.Log, topic driver.Topic) (*Comparison, error) {
	s, err := log.Store()
	if err != nil {
		return nil, err
	}
	c := &Comparison{driver: log.Driver(), source: s.Stage(), changed: s.Stage()}
	for i := range topic.Partitions {
		shard, err := s.Scratch(ctx, topic, i)
		if err == nil {
			c.shards = append(c.shards, shard)
			err = shard.Restore(ctx, nil)
		}
		if err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// Load reads the snapshot.
func (c *Comparison) Load(ctx context.Context, snapshot Snapshot) error {
	return snapshot(func(key, row []byte) error {
		return c.source.Put(ctx, c.shards[placement.Murmur2(key, len(c.shards))], store.Row{Key: key, Value: row})
	})
}

// Differences passes visit each key whose rows differ, with nil for a missing
// row. If the copy has changed that key since Compare, visit is told so.
func (c *Comparison) Differences(ctx context.Context, visit func(key, copied, source []byte, changing bool) error) error {
	for _, shard := range c.shards {
		_, err := driver.ReadToEnd(ctx, c.driver, shard.Partition(), shard.Position(), false, func(records []batch.Record) error {
			for _, r := range records {
				if err := c.changed.Put(ctx, shard, store.Row{Key: r.Key}); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return c.differences(ctx, func(shard *store.Shard, key, copied, source []byte) error {
		_, changing, err := c.changed.Get(ctx, shard, key)
		if err != nil {
			return err
		}
		return visit(key, copied, source, changing)
	})
}

func (c *Comparison) differences(ctx context.Context, visit func(shard *store.Shard, key, copied, source []byte) error) error {
	for _, shard := range c.shards {
		err := merge(ctx, shard.Scan(store.Range{}), c.source.Changes(shard), func(key []byte, copied, source *store.Row) error {
			switch {
			case copied == nil:
				return visit(shard, key, nil, source.Value)
			case source == nil:
				return visit(shard, key, copied.Value, nil)
			case !bytes.Equal(copied.Value, source.Value):
				return visit(shard, key, copied.Value, source.Value)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Close frees the comparison's disk.
func (c *Comparison) Close() {
	c.source.Close()
	c.changed.Close()
	for _, shard := range c.shards {
		shard.Release()
	}
}

type rows = iter.Seq2[store.Row, error]

var noRows rows = func(func(store.Row, error) bool) {}

// merge walks two lists in key order, and passes visit each key with its row in
// either, or nil.
func merge(ctx context.Context, left, right rows, visit func(key []byte, left, right *store.Row) error) error {
	next, stop := iter.Pull2(right)
	defer stop()
	r, err, more := next()
	// drain visits the right's rows below a key, or all if it is nil.
	drain := func(below []byte) error {
		for ; more && err == nil && (below == nil || bytes.Compare(r.Key, below) < 0); r, err, more = next() {
			if err := visit(r.Key, nil, &r); err != nil {
				return err
			}
			if ctx.Err() != nil {
				break
			}
		}
		if err != nil {
			return err
		}
		return context.Cause(ctx)
	}
	var l store.Row
	for row, failure := range left {
		if l = row; failure == nil {
			failure = drain(l.Key)
		}
		switch {
		case failure != nil:
		case more && bytes.Equal(r.Key, l.Key):
			failure = visit(l.Key, &l, &r)
			r, err, more = next()
		default:
			failure = visit(l.Key, &l, nil)
		}
		if failure != nil {
			return failure
		}
	}
	return drain(nil)
}
