package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/cdc/internal/catalog"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

// A standing is what callers wait on.
type standing struct {
	position LSN              // of all the copies; zero until each has its snapshot
	tables   []*catalog.Table // as of position
	// Each CatchUp is a request. To answer it, the watcher finds where the WAL
	// ends, which is target, and then that no DDL has left a copy stale.
	asked, answered int64
	target          LSN
}

func (c *copier) update(change func(*standing)) {
	c.statusMu.Lock()
	defer c.statusMu.Unlock()
	change(&c.status)
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *copier) current() (standing, <-chan struct{}) {
	c.statusMu.Lock()
	defer c.statusMu.Unlock()
	return c.status, c.changed
}

func (c *copier) requests() (asked, answered int64) {
	s, _ := c.current()
	return s.asked, s.answered
}

// await returns the first status that ready accepts.
func (c *copier) await(ctx context.Context, ready func(standing) bool) (standing, error) {
	c.waiters.Add(1)
	defer c.waiters.Add(-1)
	driver.Signal(c.wakePinger)
	for {
		select {
		case <-c.done:
			return standing{}, c.err
		default:
		}
		s, changed := c.current()
		if ready(s) {
			return s, nil
		}
		select {
		case <-changed:
		case <-c.done:
		case <-ctx.Done():
			return s, context.Cause(ctx)
		}
	}
}

// A Stage reads the copies and can catch up with them, as a *stream.App does.
type Stage interface {
	CatchUp(ctx context.Context) error
}

// Position returns how far the copies have come: they hold every transaction
// that had committed by then, and no other. It is zero until the copier is
// streaming.
func (c *Copier) Position() LSN {
	s, _ := c.copier.current()
	return s.position
}

// WaitFor waits until the copies have passed a position, and then until each
// stage in turn has caught up with them. After a commit in the source,
// pg_current_wal_lsn() gives a position that covers it.
func (c *Copier) WaitFor(ctx context.Context, lsn LSN, stages ...Stage) error {
	_, err := c.copier.await(ctx, func(s standing) bool { return s.position >= max(lsn, 1) })
	for i := 0; i < len(stages) && err == nil; i++ {
		err = stages[i].CatchUp(ctx)
	}
	return err
}

// CatchUp is [Copier.WaitFor] with the source's present position. It also
// covers DDL: a copy that has gone stale is replaced before it returns.
func (c *Copier) CatchUp(ctx context.Context, stages ...Stage) error {
	var request int64
	c.copier.update(func(s *standing) {
		s.asked++
		request = s.asked
	})
	driver.Signal(c.copier.wakeWatcher)
	s, err := c.copier.await(ctx, func(s standing) bool { return s.answered >= request })
	if err != nil {
		return err
	}
	return c.WaitFor(ctx, s.target, stages...)
}

// View returns the rows of a table's copy. It shows each transaction of the
// source whole or not at all, and works while the copier runs.
//
// It waits for the snapshot, and then for the rows to be in the local store. It
// refuses keys that do not suit the table's, since Get would find nothing.
func (c *Copier) View[K, V any](ctx context.Context, name string, keys serde.Serde[K], values serde.Serde[V]) (*table.View[K, V], error) {
	if err := errors.Join(schema.Check(keys), schema.Check(values)); err != nil {
		return nil, err
	}
	source, err := c.source(ctx, name, keys)
	if err != nil {
		return nil, err
	}
	for row, err := range source.Scan(ctx, store.Range{}) {
		if err == nil { // a failure to read is for the view's reads to report
			if _, err := keys.Decode(row.Key); err != nil {
				return nil, source.Wrap(err)
			}
		}
		break
	}
	return (*table.View[K, V])(view.NewTyped(source, keys, values)), nil
}

// source returns a table's rows, for a reader with that serde of keys.
func (c *Copier) source(ctx context.Context, table string, keys any) (*view.Source, error) {
	i, err := c.copier.indexOf(table)
	if err == nil {
		err = c.WaitFor(ctx, 0)
	}
	if err != nil {
		return nil, err
	}
	s, _ := c.copier.current()
	root := s.tables[i].Root()
	if k, ok := keys.(interface{ KeyColumns() []string }); ok && !slices.Equal(k.KeyColumns(), root.Key) {
		return nil, fmt.Errorf("the key of table %s is %q, not %q: name the table's one key column to cdc.KeyColumn, or all in order to cdc.Keys",
			root.Name, root.Key, k.KeyColumns())
	}
	return c.copier.writer.Table(i).Source(ctx)
}
