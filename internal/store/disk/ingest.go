package disk

import (
	"context"
	"fmt"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	pebblefs "github.com/cockroachdb/pebble/v2/vfs"
	"github.com/klauspost/compress/s2"
)

// maxFileBytes bounds the keys and values of one file, whose index and filter
// are built in memory.
const maxFileBytes = 32 << 20

// A Writer writes changes, in rising key order, to files for [Disk.Ingest]. It
// is for one goroutine. An error fails the disk, and Ingest returns it.
type Writer struct {
	disk  *Disk
	table *sstable.Writer
	size  int  // written to table
	plain bool // whether compressing would be in vain
	paths []string
}

// NewWriter returns a writer that has no file yet.
func (d *Disk) NewWriter() *Writer { return &Writer{disk: d} }

// Expect shows the writer some rows like those to come, back to back. If they do
// not compress, it will not try, which is a quarter of its work.
func (w *Writer) Expect(sample []byte) {
	size := s2.EstimateBlockSize(sample)
	w.plain = size < 0 || size > len(sample)-len(sample)/8 // Pebble, too, keeps no smaller gain
}

// Set gives a key a value.
func (w *Writer) Set(key, value []byte) {
	if w.ready(len(key) + len(value)) {
		w.check(w.table.Set(key, value))
	}
}

// Delete deletes a key.
func (w *Writer) Delete(key []byte) {
	if w.ready(len(key)) {
		w.check(w.table.Delete(key))
	}
}

// DeleteRange deletes the keys in [from, to).
func (w *Writer) DeleteRange(from, to []byte) {
	if w.ready(0) {
		w.check(w.table.DeleteRange(from, to))
	}
}

// Cut finishes the present file, if there is one.
func (w *Writer) Cut() {
	if w.table != nil {
		w.check(w.table.Close())
		w.table, w.size = nil, 0
	}
}

// Discard removes what was written and not ingested.
func (w *Writer) Discard() {
	w.Cut()
	for _, path := range w.paths {
		_ = w.disk.files.Remove(path) // the disk keeps the error
	}
	w.paths = nil
}

func (w *Writer) ready(size int) bool {
	if w.size >= maxFileBytes {
		w.Cut()
	}
	if w.table == nil {
		d := w.disk
		path := d.path(fmt.Sprintf("incoming/%d.sst", d.incoming.Add(1)))
		f, err := d.files.Create(path, pebblefs.WriteCategoryUnspecified)
		if err != nil {
			return false
		}
		options := d.pebble.MakeWriterOptions(0, d.pebble.FormatMajorVersion.MaxTableFormat())
		if w.plain {
			options.Compression = sstable.NoCompression
		}
		w.table = sstable.NewWriter(objstorageprovider.NewFileWritable(f), options)
		w.paths = append(w.paths, path)
	}
	w.size += size
	return true
}

func (w *Writer) check(err error) {
	if err != nil {
		_ = w.disk.Fail(err)
	}
}

// Ingest makes the changes of all writers at once, and durably. The ranges of
// keys in their files must not overlap.
func (d *Disk) Ingest(writers ...*Writer) error {
	var paths []string
	for _, w := range writers {
		w.Cut()
		paths = append(paths, w.paths...)
		w.paths = nil
	}
	if d.db == nil || d.Err() != nil || d.Damaged() {
		return d.closedError()
	}
	if len(paths) == 0 {
		return nil
	}
	if err := d.db.Ingest(context.Background(), paths); err != nil {
		return d.classify(err)
	}
	d.version.Add(1)
	d.gate.ingested()
	d.Tidy()
	return d.Err()
}

// Pace waits while compaction is far behind, which Pebble itself does only for
// writes to its memtable.
func (d *Disk) Pace(ctx context.Context) {
	for behind := true; behind && d.Err() == nil && !d.Damaged(); {
		metrics := d.metrics()
		if behind = metrics != nil && metrics.Levels[0].Sublevels > maxSublevels && metrics.Compact.NumInProgress > 0; behind {
			done := d.gate.hurry()
			select {
			case <-d.compacted:
			case <-ctx.Done():
				behind = false
			}
			done()
		}
	}
}
