package store

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/weir/weir/internal/driver"
)

// cursors keeps each shard's cursor at its flushed position, so that the
// tombstones which a restart would replay are still there.
type cursors struct {
	due    atomic.Bool // whether a flush has left them behind
	moving token
	writer driver.Writer // guarded by moving; opened on first use
	closed bool
}

// ownsLog reports whether the log is one whose compactor heeds cursors, and takes ours.
func (s *Store) ownsLog() bool { return !s.traits.Shared && !s.traits.ReadOnly }

func (n name) cursor() string {
	if n.follower == 0 {
		return "_weir_store"
	}
	return fmt.Sprintf("_weir_follower_%d", n.follower)
}

// moveCursors only logs a failure: a cursor that lags delays compaction, and
// the next flush tries again.
func (s *Store) moveCursors(ctx context.Context) {
	if !s.ownsLog() || s.cursors.moving.acquire(ctx) != nil {
		return
	}
	defer s.cursors.moving.release()
	s.cursors.due.Store(false)
	var moves []driver.Cursor
	var moved []*Shard
	topics := map[string]string{}
	for _, sh := range s.list() {
		sh.mu.Lock()
		at := sh.flushed
		sh.mu.Unlock()
		if !sh.hasCursor.Load() || at.Offset == sh.cursorAt || at.Offset == driver.Oldest {
			continue
		}
		if _, ok := topics[sh.name.Topic]; !ok {
			topic, _ := s.driver.Topic(ctx, sh.name.Topic) // one that is gone has no ID
			topics[sh.name.Topic] = topic.ID
		}
		if topics[sh.name.Topic] == sh.topicID {
			moves = append(moves, driver.Cursor{Name: sh.name.cursor(), Partition: sh.name.Partition, Position: at})
			moved = append(moved, sh)
		}
	}
	if len(moves) == 0 {
		return
	}
	if err := s.commitCursors(ctx, moves); err != nil {
		s.logger.Debug("the local state's cursors did not move", "error", err)
		return
	}
	for i, sh := range moved {
		sh.cursorAt = moves[i].Offset
	}
}

// commitCursors is called with moving held.
func (s *Store) commitCursors(ctx context.Context, moves []driver.Cursor) (err error) {
	c := &s.cursors
	if c.closed {
		return s.err()
	}
	if c.writer == nil {
		if c.writer, err = s.driver.Writer(ctx, ""); err != nil {
			c.writer = nil
			return err
		}
	}
	if _, err = c.writer.Commit(ctx, driver.Commit{Cursors: moves}); err != nil {
		c.writer.Close()
		c.writer = nil
	}
	return err
}

func (c *cursors) close() {
	c.moving.wait()
	defer c.moving.release()
	if c.closed = true; c.writer != nil {
		c.writer.Close()
	}
}
