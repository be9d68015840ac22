package cleaning

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/vfs"
)

// Output is synced in steps, since a commit's sync queues behind the one in
// flight. The steps are least while commits keep coming, and grow when they stop.
const (
	leastStep = 32 << 10
	mostStep  = 512 << 10
)

// bufferBytes is about what a workspace takes beside its map and bitmaps.
const bufferBytes = 2 << 20

// An output is the files that a swap will put in place.
type output struct {
	job   *job
	files []segment.Info
	file  vfs.File // the last of files, while it is open

	step    int
	changes uint64 // of the log, at the last step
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
		o.file, o.step, j.pending = file, max(o.step, leastStep), j.pending[:0]
	}
	o.last().Add(b, source.FirstWritten)
	o.last().LastWritten = max(o.last().LastWritten, source.LastWritten)
	if j.pending = append(j.pending, b...); len(j.pending) >= o.step {
		return o.flush(ctx, false)
	}
	return nil
}

// flush writes and syncs the whole steps that are pending or, with all, everything.
func (o *output) flush(ctx context.Context, all bool) error {
	j := o.job
	rest := j.pending
	for len(rest) > 0 && (all || len(rest) >= o.step) {
		step := rest[:min(len(rest), o.step)]
		_, err := o.file.WriteAt(step, o.last().Size-int64(len(rest)))
		if err == nil {
			err = o.file.Sync()
		}
		if err != nil {
			return fmt.Errorf("writing %s: %w", o.path(*o.last()), err)
		}
		j.work.written += int64(len(step))
		if err := j.throttle.pay(ctx, len(step)); err != nil {
			return err
		}
		rest = rest[len(step):]
		o.adaptStep()
	}
	j.pending = append(j.pending[:0], rest...)
	return nil
}

func (o *output) adaptStep() {
	if changes := o.job.log.Changes(); changes != o.changes {
		o.changes, o.step = changes, o.step/2
	} else {
		o.step += o.step / 4
	}
	o.step = min(max(o.step, leastStep), mostStep)
}

// close leaves every file complete and synced.
func (o *output) close(ctx context.Context) error {
	if o.file == nil {
		return nil
	}
	err := errors.Join(o.flush(ctx, true), o.file.Close())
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
