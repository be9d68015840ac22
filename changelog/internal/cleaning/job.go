package cleaning

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/keymap"
	"github.com/weir/weir/internal/segment"
)

// A workspace is one cleaner's memory, which is kept from pass to pass.
type workspace struct {
	keys       keymap.Map
	live       bitmap // the dirty records that are the last of their key
	tombstones bitmap // those of them that are tombstones
	struck     bitmap // the clean records that they supersede, where keys cannot tell
	scanner    segment.Scanner
	spare      segment.Scanner // for going back while scanner goes on
	records    []batch.Record
	keep       []bool
	filtered   []byte
	pending    []byte // output that is yet to be written
}

// A job is work on one partition, from one survey. Whoever changes the
// partition holds its claim, so that its closed segments stand still.
type job struct {
	*Cleaner
	*workspace
	survey
	partition *embedded.Partition
	work      *effort
}

// An effort adds up the work of some jobs.
type effort struct {
	read, written int64
	passes        int
}

// errEnough ends a scan early.
var errEnough = errors.New("enough was read")

func ignoreEnough(err error) error {
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// resurvey brings the job up to date.
func (j *job) resurvey() (err error) {
	j.survey, err = j.look(j.partition)
	return err
}

// rollBelow closes the active segment, if it holds an offset below end.
func (j *job) rollBelow(ctx context.Context, end int64) error {
	if active := j.active(); active.Size == 0 || active.Base >= end {
		return nil
	}
	if err := j.partition.Roll(ctx); err != nil {
		return err
	}
	return j.resurvey()
}

// scan passes visit each of a segment's batches, verified, until it fails.
func (j *job) scan(ctx context.Context, g segment.Info, visit func(batch.Batch) error) error {
	return j.scanFrom(ctx, g, 0, visit)
}

// scanFrom scans from the position of one of the segment's batches.
func (j *job) scanFrom(ctx context.Context, g segment.Info, position int64, visit func(batch.Batch) error) error {
	file, err := j.partition.Open(g)
	if err != nil {
		return err
	}
	defer file.Close()
	j.scanner.Reset(file, j.partition.Path(g), g, position)
	return j.resume(ctx, visit)
}

// resume goes on with the scanner from where it is.
func (j *job) resume(ctx context.Context, visit func(batch.Batch) error) error {
	for {
		b, err := j.scanner.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			j.work.read += int64(len(b))
			err = j.throttle.pay(ctx, len(b))
		}
		if err == nil {
			err = visit(b)
		}
		if err != nil {
			return err
		}
	}
}

// decode returns the records of the batch just scanned, valid until the next.
func (j *job) decode(b batch.Batch) (records []batch.Record, err error) {
	j.records, err = j.scanner.Records(j.records[:0], b)
	return j.records, err
}

// keepAll returns a set flag for each of n records, valid until the next call.
func (j *job) keepAll(n int) []bool {
	j.keep = slices.Grow(j.keep[:0], n)[:n]
	for i := range j.keep {
		j.keep[i] = true
	}
	return j.keep
}

// record notes in the state the work done since started, when the effort was before.
func (j *job) record(state *segment.Cleaning, started time.Time, before effort) {
	now := j.clock.Now()
	state.Last = segment.Pass{
		Ended: now.UnixMilli(), Took: max(0, now.Sub(started)),
		Read: j.work.read - before.read, Written: j.work.written - before.written,
	}
}
