package store

import (
	"context"
	"iter"
	"runtime"
	"sync"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store/disk"
	"github.com/weir/weir/internal/store/layer"
)

// minFileBytes is the size of layers from which they get files of their own.
// Smaller ones share a file, and so a sync.
const minFileBytes = 2 << 20

// Flush writes all rows to Pebble, and moves the shards' cursors past them.
func (s *Store) Flush(ctx context.Context) error {
	if err := s.flushIf(ctx, func() bool { return true }); err != nil {
		return err
	}
	s.moveCursors(ctx)
	return nil
}

// Nudge asks for a Flush soon.
func (s *Store) Nudge() {
	s.flushDue.Store(true)
	driver.Signal(s.wake)
}

func (s *Store) grew(bytes int64) {
	if s.budget.growing.Add(bytes); s.budget.flushDue() {
		driver.Signal(s.wake)
	}
}

// makeRoom waits until the layers are within their share of the budget.
func (s *Store) makeRoom(ctx context.Context) error {
	if !s.budget.full() {
		return s.err()
	}
	return s.flushIf(ctx, s.budget.full)
}

// flushIf waits for its turn, and flushes if that is still due.
func (s *Store) flushIf(ctx context.Context, due func() bool) error {
	if err := s.writing.acquire(ctx); err != nil {
		return err
	}
	defer s.writing.release()
	if !due() {
		return nil
	}
	if s.ctx.Err() == nil {
		s.disk.Pace(ctx)
	}
	return s.mend(s.flush())
}

// A run is a shard's rows between two flushes, and the position after them.
type run struct {
	shard *Shard
	rows  *layer.Layer
	size  int64
	end   driver.Position
}

// flush is called with writing held.
func (s *Store) flush() error {
	if err := s.disk.Err(); err != nil {
		return err
	}
	var runs []run
	for _, sh := range s.list() {
		if r, ok := sh.freeze(); ok {
			runs = append(runs, r)
		}
	}
	if len(runs) == 0 {
		return nil
	}
	writers := s.writeRuns(runs)
	// The records have a file to themselves. So rows whose keys only rise
	// overlap nothing, and Pebble never needs to rewrite them.
	records := s.disk.NewWriter()
	for _, r := range runs {
		r.shard.mu.Lock()
		r.shard.writeRecord(records, r.end)
		r.shard.mu.Unlock()
	}
	if err := s.disk.Ingest(append(writers, records)...); err != nil {
		return err
	}
	for _, r := range runs {
		sh := r.shard
		sh.mu.Lock()
		s.budget.flushing.Add(-sh.flushing.Size())
		sh.flushing, sh.flushed = nil, r.end
		sh.mu.Unlock()
	}
	s.cursors.due.Store(true)
	driver.Signal(s.wake)
	return nil
}

// freeze starts a new layer, and returns the last, if there is anything to flush.
func (sh *Shard) freeze() (run, bool) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if !sh.dirty {
		return run{}, false
	}
	sh.store.budget.flushing.Add(sh.growing.Size())
	sh.store.budget.growing.Add(-sh.growing.Size())
	sh.flushing, sh.growing, sh.dirty, sh.tombstones = sh.growing, nil, false, false
	return run{sh, sh.flushing, sh.flushing.Size(), sh.position}, true
}

// writeRuns sorts runs and writes them to files, on several cores.
func (s *Store) writeRuns(runs []run) (writers []*disk.Writer) {
	var work sync.WaitGroup
	defer work.Wait()
	cores := make(token, runtime.GOMAXPROCS(0))
	for len(runs) > 0 {
		n := 0
		for size := int64(0); n < len(runs) && size < minFileBytes; n++ {
			size += runs[n].size
		}
		group, w := runs[:n], s.disk.NewWriter()
		runs, writers = runs[n:], append(writers, w)
		cores.wait()
		work.Go(func() {
			defer cores.release()
			for _, r := range group {
				r.shard.writeRows(w, sortedRows(r.rows), r.rows.Len())
			}
			w.Cut()
		})
	}
	return writers
}

func sortedRows(l *layer.Layer) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		sorted := l.Sort()
		for i := 0; i < sorted.Len() && yield(sorted.Row(i)); i++ {
		}
	}
}

// writeRows writes changes, which are in key order and about count in number,
// and keeps the filters true. Store.writing is held until they are ingested.
func (sh *Shard) writeRows(w *disk.Writer, rows iter.Seq[Row], count int) {
	current, next, bare := sh.filtersFor(count)
	var key, value []byte
	var puts, added int64
	for row := range rows {
		key = appendKey(key[:0], sh.id, row.Key)
		if row.Value == nil {
			// A row that came and went between two flushes costs Pebble nothing.
			if !bare && current.mayHave(layer.Hash(row.Key)) {
				w.Delete(key)
			}
			continue
		}
		value = appendValue(value[:0], row)
		w.Set(key, value)
		puts++
		if current != nil || next != nil {
			hash := layer.Hash(row.Key)
			next.add(hash)
			if current.add(hash) {
				added++
			}
		}
	}
	sh.wrote(current, puts, added)
}
