package cleaning

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/vfs"
)

// syncStep is how much is written between syncs. A commit's sync queues behind
// the one in flight, so that must be short.
const syncStep = 256 << 10

// bufferBytes is about what a workspace takes beside its map and bitmaps.
const bufferBytes = 1 << 20

// An output is the files that a swap will put in place.
type output struct {
	job   *job
	files []segment.Info
	file  vfs.File // the last of files, while it is open
}

func (o *output) path(g segment.Info) string {
	return filepath.Join(o.job.partition.Dir(), segment.Name(g.Base, segment.Cleaned))
}

func (o *output) last() *segment.Info { return &o.files[len(o.files)-1] }

func (o *output) size() (bytes int64) {
	for _, g := range o.files {
		bytes += g.Size
	}
	return bytes
}

// joins reports whether all of a segment would fit in the open file.
func (o *output) joins(g segment.Info) bool {
	return o.file != nil && o.last().Size+g.Size <= o.job.Settings.SegmentBytes && o.job.near(*o.last(), g)
}

// add appends a batch that came from source.
func (o *output) add(ctx context.Context, source segment.Info, b batch.Batch) error {
	j := o.job
	if o.file == nil || !o.last().Fits(b, j.Settings.SegmentBytes) || o.last().Next <= source.Base && !j.near(*o.last(), source) {
		if err := o.close(ctx); err != nil {
			return err
		}
		o.files = append(o.files, segment.Empty(b.Base()))
		file, err := j.fs.Create(o.path(*o.last()))
		if err != nil {
			return err
		}
		o.file, j.pending = file, j.pending[:0]
	}
	o.last().Add(b, source.FirstWritten)
	o.last().LastWritten = max(o.last().LastWritten, source.LastWritten)
	if j.pending = append(j.pending, b...); len(j.pending) >= syncStep {
		return o.flush(ctx)
	}
	return nil
}

func (o *output) flush(ctx context.Context) error {
	j := o.job
	position := o.last().Size - int64(len(j.pending))
	for step := range slices.Chunk(j.pending, 2*syncStep) {
		_, err := o.file.WriteAt(step, position)
		if err == nil {
			err = o.file.Sync()
		}
		if err != nil {
			return fmt.Errorf("writing %s: %w", o.path(*o.last()), err)
		}
		position += int64(len(step))
	}
	written := len(j.pending)
	j.pending = j.pending[:0]
	j.work.written += int64(written)
	return j.throttle.pay(ctx, written)
}

// close leaves every file complete and synced.
func (o *output) close(ctx context.Context) error {
	if o.file == nil {
		return nil
	}
	err := errors.Join(o.flush(ctx), o.file.Close())
	o.file = nil
	return err
}

// discard removes the files. What it cannot remove goes at the next open.
func (o *output) discard() {
	if o.file != nil {
		_ = o.file.Close()
	}
	for _, g := range o.files {
		_ = o.job.fs.Remove(o.path(g))
	}
	o.files, o.file = nil, nil
}
