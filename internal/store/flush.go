package store

import (
	"context"
	"sync"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store/disk"
	"github.com/weir/weir/internal/store/layer"
)

const (
	// minFileBytes is the size of layers from which they get files of their
	// own. Smaller ones share a file, and so a sync.
	minFileBytes = 4 << 20
	// maxFilesPerRun is how many files a large layer is split into, so that
	// one is encoded while another is synced.
	maxFilesPerRun = 4
)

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
func (s *Store) writeRuns(runs []run) []*disk.Writer {
	f := &fileSet{disk: s.disk}
	var work sync.WaitGroup
	for len(runs) > 0 {
		if r := runs[0]; r.size >= minFileBytes {
			work.Go(func() { r.write(f, min(int(r.size/minFileBytes), maxFilesPerRun), nil) })
			runs = runs[1:]
			continue
		}
		n := 0
		for size := int64(0); n < len(runs) && size < minFileBytes && runs[n].size < minFileBytes; n++ {
			size += runs[n].size
		}
		small, w := runs[:n], f.newWriter()
		runs = runs[n:]
		work.Go(func() {
			for _, r := range small {
				r.write(f, 1, w)
			}
			w.Cut()
		})
	}
	work.Wait()
	return f.writers
}

// A fileSet is the writers of one flush.
type fileSet struct {
	disk    *disk.Disk
	mu      sync.Mutex
	writers []*disk.Writer
}

func (f *fileSet) newWriter() *disk.Writer {
	f.mu.Lock()
	defer f.mu.Unlock()
	w := f.disk.NewWriter()
	f.writers = append(f.writers, w)
	return w
}

// write writes the run to shared or, if that is nil, to some files side by side.
func (r run) write(f *fileSet, files int, shared *disk.Writer) {
	sorted := r.rows.Sort()
	filters := r.shard.filtersFor(sorted.Len())
	if shared != nil {
		r.shard.writeRows(shared, sorted, filters)
		return
	}
	var work sync.WaitGroup
	for i := range files {
		work.Go(func() {
			w, rows := f.newWriter(), sorted.Slice(i*sorted.Len()/files, (i+1)*sorted.Len()/files)
			w.Expect(sample(rows))
			r.shard.writeRows(w, rows, filters)
			w.Cut()
		})
	}
	work.Wait()
}

// sample returns a few blocks' worth of keys and values, from all over some rows.
func sample(rows layer.Sorted) (data []byte) {
	const picks, longest = 128, 1024
	for i := 0; i < rows.Len(); i += rows.Len()/picks + 1 {
		row := rows.Row(i)
		data = append(append(data, row.Key[:min(len(row.Key), longest)]...), row.Value[:min(len(row.Value), longest)]...)
	}
	return data
}

// writeRows writes changes, and keeps the filters true. Store.writing is held
// until they are ingested.
func (sh *Shard) writeRows(w *disk.Writer, rows layer.Sorted, f filters) {
	var key, value []byte
	var puts, added int64
	for row := range rows.All() {
		key = appendKey(key[:0], sh.id, row.Key)
		if row.Value == nil {
			// A row that came and went between two flushes costs Pebble nothing.
			if !f.bare && f.current.mayHave(layer.Hash(row.Key)) {
				w.Delete(key)
			}
			continue
		}
		value = appendValue(value[:0], row)
		w.Set(key, value)
		puts++
		if f.current != nil || f.next != nil {
			hash := layer.Hash(row.Key)
			f.next.add(hash)
			if f.current.add(hash) {
				added++
			}
		}
	}
	sh.wrote(f.current, puts, added)
}
