package store

import (
	"context"
	"iter"
	"slices"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store/disk"
)

// A load is any number of changes, in key order, that take a shard from one
// position to another.
type load struct {
	shard    *Shard
	from, to driver.Position
	changes  iter.Seq2[Row, error]

	files      *disk.Writer
	puts       int64
	backlog    batch.Builder // the changes, for watchers
	room       *int          // the bytes left for the backlogs of all loads
	overflowed bool
}

// load makes changes to several shards visible at once, without holding them in
// memory. It fails with errMoved if a shard is not where its load starts.
func (s *Store) load(ctx context.Context, loads []load) error {
	slices.SortFunc(loads, func(a, b load) int { return byNumber(a.shard, b.shard) })
	reopened, room := s.disk.Openings(), MaxBacklog
	for i := range loads {
		l := &loads[i]
		l.files, l.room = s.disk.NewWriter(), &room
		defer l.files.Discard()
		if err := l.write(ctx); err != nil {
			return err
		}
	}
	if err := s.writing.acquire(ctx); err != nil {
		return err
	}
	defer s.writing.release()
	// Rows still in memory would hide the new ones.
	if err := s.mend(s.flush()); err != nil {
		return err
	}
	if reopened != s.disk.Openings() {
		return errMoved
	}
	err := s.ingest(loads)
	if s.disk.Damaged() && s.mend(disk.ErrDamaged) == nil {
		return errMoved
	}
	return err
}

func (l *load) write(ctx context.Context) error {
	var key, value []byte
	n := 0
	for row, err := range l.changes {
		if n++; err == nil && n%4096 == 0 {
			err = context.Cause(ctx)
		}
		if err != nil {
			return err
		}
		if key = appendKey(key[:0], l.shard.id, row.Key); row.Value == nil {
			l.files.Delete(key)
		} else {
			value = appendValue(value[:0], row)
			l.files.Set(key, value)
			l.puts++
		}
		l.keep(row)
	}
	l.files.Cut()
	return nil
}

// ingest is called with writing held.
func (s *Store) ingest(loads []load) error {
	var shards []*Shard
	for i := range loads {
		shards = append(shards, loads[i].shard)
		loads[i].shard.mu.Lock()
	}
	defer unlockAll(shards)
	for i := range loads {
		switch l := &loads[i]; {
		case l.shard.err != nil:
			return l.shard.err
		case l.shard.healing != nil || l.shard.growing != nil || l.shard.position.Offset != l.from.Offset:
			return errMoved
		}
	}
	records := s.disk.NewWriter()
	writers := []*disk.Writer{records}
	for i := range loads {
		l := &loads[i]
		l.shard.rows += l.puts
		l.shard.dropFilters()
		l.shard.writeRecord(records, l.to)
		writers = append(writers, l.files)
	}
	if err := s.disk.Ingest(writers...); err != nil {
		return err
	}
	for i := range loads {
		l := &loads[i]
		l.shard.moveTo(l.to)
		l.shard.flushed, l.shard.dirty = l.to, false
		l.tellWatchers()
	}
	s.cursors.due.Store(true)
	driver.Signal(s.wake)
	return nil
}

// keep notes a change for the watchers.
func (l *load) keep(row Row) {
	if l.overflowed {
		return
	}
	l.backlog.Add(row.Time, row.Key, row.Value, nil)
	if *l.room -= len(row.Key) + len(row.Value) + 16; *l.room < 0 {
		l.backlog, l.overflowed = batch.Builder{}, true
	}
}

func (l *load) tellWatchers() {
	run := l.backlog.Take(nil)
	for _, w := range l.shard.watchers {
		if l.overflowed {
			w.Fail(errBacklog)
		}
		for r := range run.All() {
			w.add(Row{Key: r.Key, Value: r.Value, Time: r.Time})
		}
	}
}
