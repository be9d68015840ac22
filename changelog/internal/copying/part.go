package copying

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

const (
	// progressCursor is on each partition copied to, with a progress as its data.
	progressCursor = "_weir_copy"
	// commitBytes bounds what is held in memory, and what an interruption wastes.
	commitBytes = 4 << 20
)

// A progress is how far a partition has been copied.
type progress struct {
	Pair string          `json:"pair"` // identifies the original and the copy
	At   driver.Position `json:"at"`   // in the original, just past the last record copied
	// Floor is the copy's from when it was empty. The copied cursors get it, since
	// they held no tombstone back while the records came in.
	Floor int64           `json:"floor"`
	Marks map[int64]int64 `json:"marks"` // the offset in the copy of each cursor's offset that has been passed
	Done  bool            `json:"done"`
}

// A part copies one partition.
type part struct {
	*job
	driver.Partition
	progress

	ahead   []int64 // the cursors' offsets that have no mark yet, in order
	builder batch.Builder
	end     int64 // of the copy, without what the builder holds
	copied  int64
}

func (p *part) cursor() driver.Cursor {
	data, _ := json.Marshal(p.progress) // strings and numbers cannot fail
	return driver.Cursor{Name: progressCursor, Partition: p.Partition, Position: driver.Position{Offset: driver.Oldest}, Data: data}
}

// copy copies the records that are left, and returns the cursors for the copy.
func (p *part) copy(ctx context.Context) ([]driver.Cursor, error) {
	if p.Done {
		// The copy may be in use by now, so it gets no records and no cursors.
		_, err := driver.ReadToEnd(ctx, p.from, p.Partition, p.At, false, func([]batch.Record) error {
			return errors.New("it was copied before, and has had more records since: delete the copy, and copy again")
		})
		return nil, err
	}
	if err := p.start(ctx); err != nil {
		return nil, err
	}
	cursors := slices.DeleteFunc(slices.Clone(p.cursors), func(c driver.Cursor) bool { return c.Partition != p.Partition })
	for _, c := range cursors {
		if _, marked := p.Marks[c.Offset]; marked || c.Offset == driver.Oldest {
			continue
		}
		if c.Offset < p.At.Offset {
			return nil, errMoved(c)
		}
		p.ahead = append(p.ahead, c.Offset)
	}
	slices.Sort(p.ahead)
	_, err := driver.ReadToEnd(ctx, p.from, p.Partition, p.At, true, func(records []batch.Record) error { return p.add(ctx, records) })
	if _, outside := errors.AsType[*driver.RangeError](err); outside || errors.Is(err, driver.ErrMissedDeletes) {
		return nil, fmt.Errorf("the original changed too much during the copy, so delete the copy, and copy again: %w", err)
	}
	if err == nil {
		err = p.flush(ctx)
	}
	for i, c := range cursors {
		if offset, marked := p.Marks[c.Offset]; marked {
			cursors[i].Position = driver.Position{Offset: offset, Floor: p.Floor}
		} else if c.Offset != driver.Oldest {
			cursors[i].Position = driver.Position{Offset: p.end, Floor: p.Floor}
		}
	}
	return cursors, err
}

// start finds the copy's end and, if it is empty, claims it. An aborted first
// commit would otherwise leave a partition that looks like someone else's.
func (p *part) start(ctx context.Context) error {
	bounds, err := p.to.Bounds(ctx, p.Topic)
	if err != nil {
		return err
	}
	p.builder.Limit, p.end = p.to.Traits().BatchBytes, bounds[p.Index].End
	if p.end > 0 {
		return nil
	}
	r, err := p.from.Reader(ctx, p.Partition, driver.Position{Offset: driver.Oldest}, driver.ReadOptions{})
	if err != nil {
		return err
	}
	p.At, p.Floor, p.Marks = r.Position(), bounds[p.Index].Floor, map[int64]int64{}
	r.Close()
	for _, c := range p.cursors {
		if c.Partition == p.Partition && c.Offset >= 0 && c.Offset < p.At.Offset {
			p.Marks[c.Offset] = 0 // retention has overtaken it
		}
	}
	_, err = p.writer.Commit(ctx, driver.Commit{Cursors: []driver.Cursor{p.cursor()}})
	return err
}

// add copies records. A commit ends at each cursor, since only the log can say
// which offset comes next.
func (p *part) add(ctx context.Context, records []batch.Record) error {
	for _, r := range records {
		if len(p.ahead) > 0 && p.ahead[0] <= r.Offset || p.builder.Size() >= commitBytes {
			if err := p.flush(ctx); err != nil {
				return err
			}
		}
		for ; len(p.ahead) > 0 && p.ahead[0] <= r.Offset; p.ahead = p.ahead[1:] {
			p.Marks[p.ahead[0]] = p.end
		}
		p.builder.Add(r.Time, r.Key, r.Value, r.Headers)
		p.At.Offset = r.Offset + 1
	}
	return nil
}

func (p *part) flush(ctx context.Context) error {
	run := p.builder.Take(nil)
	if run.Records == 0 {
		return nil
	}
	receipt, err := p.writer.Commit(ctx, driver.Commit{
		Appends: []driver.Append{{Partition: p.Partition, Run: run}},
		Cursors: []driver.Cursor{p.cursor()},
	})
	p.end, p.copied = receipt.Ends[p.Partition].Offset, p.copied+int64(run.Records)
	return err
}
