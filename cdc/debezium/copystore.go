package debezium

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/cdc/internal/copies"
	"github.com/weir/weir/cdc/internal/events"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/serde"
)

// A copyStore is the [events.Store] of a [Writer]: the rows in one topic, and
// their marks in another, which commit together.
type copyStore struct {
	writer      *copies.Writer
	rows, marks *copies.Table
	clock       clock.Clock
	swept       time.Time
	left        events.Entry

	ctx     context.Context // of the event at hand
	failure error           // of the log or the disk, as opposed to an event
}

const (
	marksSuffix = "-debezium-positions"
	sweepEvery  = 24 * time.Hour
)

var markSerde = serde.MsgPack[events.Mark]()

func openCopy(ctx context.Context, log *core.Log, name string) (*copyStore, error) {
	rows, err := copies.EnsureTopic(ctx, log, name, 0, nil)
	if err != nil {
		return nil, err
	}
	if formats, described, err := log.Description(ctx, name); err != nil {
		return nil, err
	} else if described && (formats.Key.Serde != schema.SerdeJSON || formats.Value.Serde != schema.SerdeJSON) {
		return nil, fmt.Errorf("topic %q is a table with %s keys and %s values, and a copy has JSON: use another topic", name, formats.Key.Serde, formats.Value.Serde)
	}
	// The marks have no description, unless it is of a newer format.
	if _, _, err := log.Description(ctx, name+marksSuffix); err != nil {
		return nil, err
	}
	marks, err := copies.EnsureTopic(ctx, log, name+marksSuffix, 0, nil)
	if err != nil {
		return nil, err
	}
	writer, err := copies.Open(ctx, log, "_weir_debezium_"+name, []driver.Topic{rows, marks})
	if err != nil {
		return nil, err
	}
	s := &copyStore{writer: writer, rows: writer.Table(0), marks: writer.Table(1), clock: log.Clock()}
	bounds, err := log.Driver().Bounds(ctx, name)
	if err == nil && !slices.ContainsFunc(bounds, func(b driver.Bounds) bool { return b.End > 0 }) {
		// Any marks are those of a topic that was deleted.
		err = s.marks.Truncate(ctx, s.clock.Now().UnixMilli())
	}
	if err == nil && writer.Changed() {
		err = writer.Commit(ctx)
	}
	if err != nil {
		writer.Close(err)
		return nil, err
	}
	return s, nil
}

func (s *copyStore) apply(ctx context.Context, e *events.Event) (replayed bool, err error) {
	s.ctx = ctx
	if replayed, err = e.Apply(s); e.Op != events.Delete && e.Op != events.Tombstone {
		s.left = events.Entry{}
	}
	return replayed, err
}

// commit also forgets, once a day, the rows that were deleted long ago.
func (s *copyStore) commit(ctx context.Context) error {
	now := s.clock.Now()
	if err := s.writer.Commit(ctx); err != nil || now.Sub(s.swept) < sweepEvery {
		return err
	}
	s.swept = now
	err := s.marks.Each(ctx, func(mark *store.Row) error {
		if now.Sub(time.UnixMilli(mark.Time)) < events.Memory {
			return nil
		}
		if row, err := s.rows.Get(ctx, mark.Key); row != nil || err != nil {
			return err
		}
		return s.marks.Delete(mark.Key, now.UnixMilli())
	})
	if err != nil || !s.writer.Changed() {
		return err
	}
	return s.writer.Commit(ctx)
}

func (s *copyStore) failed(err error) error {
	if err != nil {
		s.failure = err
	}
	return err
}

func (s *copyStore) Get(key []byte) (entry events.Entry, err error) {
	row, rowErr := s.rows.Get(s.ctx, key)
	mark, err := s.marks.Get(s.ctx, key)
	if mark != nil && err == nil {
		entry.Mark, err = markSerde.Decode(mark)
	}
	entry.Row = row
	return entry, s.failed(errors.Join(rowErr, err))
}

func (s *copyStore) Put(key []byte, was, now events.Entry) (err error) {
	millis := s.clock.Now().UnixMilli()
	if !bytes.Equal(was.Row, now.Row) {
		err = s.rows.Put(key, now.Row, millis)
	}
	if err == nil && was.Mark != now.Mark {
		var mark []byte
		if now.Mark != (events.Mark{}) {
			mark, err = markSerde.Append(nil, now.Mark)
		}
		err = errors.Join(err, s.marks.Put(key, mark, millis))
	}
	return s.failed(err)
}

func (s *copyStore) Keys(visit func(key []byte) error) error {
	return s.failed(s.rows.Each(s.ctx, func(row *store.Row) error { return visit(row.Key) }))
}

func (s *copyStore) Leave(entry events.Entry) { s.left = entry }
func (s *copyStore) Left() events.Entry       { return s.left }
