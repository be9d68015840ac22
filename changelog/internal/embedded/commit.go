package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/changelog/internal/journal"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/settings"
)

// The journal carries a commit's bytes for a partition, which spares syncing
// the segment, while they are within the first limit and all that it carries
// for the commit is within the second.
const (
	maxCarriedAppend = 64 << 10
	maxCarriedCommit = 2 << 20
)

// maxCursorName is generous for a name made of an app's, a topic's and a number.
const maxCursorName = 1024

// A commit is a driver.Commit on its way to the disk.
type commit struct {
	log     *Log
	parts   []*part
	byName  map[driver.Partition]*part
	spool   spool
	entry   journal.Entry
	carried int // bytes
	syncs   []func() error
}

// A part is what a commit appends to one partition.
type part struct {
	p        *Partition
	settings settings.Settings
	mark     int64
	chunks   []chunk
	size     int
	tail     segment.Info   // what p.tail becomes
	touched  []segment.Info // the segments written to, as they were before
}

// prepare checks and gathers all that is to be committed. It holds no lock
// while the caller's code runs, so a slow streamed commit keeps nobody waiting.
func (c *commit) prepare(ctx context.Context, in driver.Commit) error {
	if err := c.log.locked(func() error { return c.addCursors(in.Cursors) }); err != nil {
		return err
	}
	c.byName = make(map[driver.Partition]*part, len(in.Appends))
	for _, a := range in.Appends {
		if err := c.add(a, false); err != nil {
			return err
		}
	}
	if in.More == nil {
		return nil
	}
	for a, err := range in.More {
		if err = cmp.Or(err, context.Cause(ctx)); err == nil {
			err = c.add(a, true)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *commit) addCursors(cursors []driver.Cursor) error {
	if err := c.log.writable(); err != nil {
		return err
	}
	for _, cursor := range cursors {
		p, _, err := c.log.find(cursor.Partition)
		switch {
		case err != nil:
			return err
		case cursor.Name == "" || len(cursor.Name) > maxCursorName:
			return fmt.Errorf("a cursor on %s needs a name of 1 to %d bytes", p.name, maxCursorName)
		case cursor.Offset < driver.Oldest:
			return fmt.Errorf("cursor %q on %s cannot be at offset %d", cursor.Name, p.name, cursor.Offset)
		case len(cursor.Data) > driver.MaxCursorData:
			return fmt.Errorf("cursor %q has %d bytes of data: the limit is %d", cursor.Name, len(cursor.Data), driver.MaxCursorData)
		}
		c.entry.PutCursor(p.place, cursor.Name, journal.Cursor{Position: cursor.Position, Data: cursor.Data})
	}
	return nil
}

func (c *commit) add(a driver.Append, borrowed bool) error {
	pt := c.byName[a.Partition]
	if pt == nil {
		err := c.log.locked(func() error {
			p, t, err := c.log.find(a.Partition)
			if err == nil {
				pt = &part{p: p, settings: t.Settings}
			}
			return err
		})
		if err != nil {
			return err
		}
		c.byName[a.Partition], c.parts = pt, append(c.parts, pt)
	}
	if a.Run.NullKeys && pt.settings.Compact {
		return &driver.RecordError{Topic: a.Partition.Topic, Err: driver.ErrNullKey}
	}
	data, err := batch.Fit(a.Run, pt.settings.MaxMessageBytes, pt.settings.Compression.Codec())
	if large, ok := errors.AsType[*batch.TooLargeError](err); ok {
		return &driver.RecordError{Topic: a.Partition.Topic, Key: large.Key, Err: fmt.Errorf("%w: %w", driver.ErrTooLarge, large)}
	}
	if err != nil || len(data) == 0 {
		return err
	}
	piece := chunk{data: data}
	if borrowed {
		piece, err = c.spool.keep(c.log, data)
	}
	pt.chunks, pt.size = append(pt.chunks, piece), pt.size+len(data)
	return err
}

// run writes the segments, and then the journal entry, which is the commit
// point. The partitions are free again while that is synced.
func (c *commit) run(ctx context.Context) (driver.Receipt, error) {
	slices.SortFunc(c.parts, func(a, b *part) int {
		return cmp.Or(cmp.Compare(a.p.place.Topic, b.p.place.Topic), cmp.Compare(a.p.place.Index, b.p.place.Index))
	})
	locks := make([]semaphore, len(c.parts))
	for i, pt := range c.parts {
		locks[i] = pt.p.appending
	}
	if err := acquireAll(ctx, locks); err != nil {
		return driver.Receipt{}, err
	}
	var queued *change
	err := c.writeSegments()
	if err == nil && len(c.entry) > 0 {
		queued = c.log.enqueue(c.entry)
	}
	releaseAll(locks)
	if queued != nil {
		err = c.log.await(queued)
	}
	if err != nil {
		return driver.Receipt{}, err
	}
	ends := make(map[driver.Partition]driver.Position, len(c.parts))
	for _, pt := range c.parts {
		if pt.size > 0 {
			ends[pt.p.name] = driver.Position{Offset: pt.tail.Next, Floor: pt.mark}
		}
	}
	return driver.Receipt{Ends: ends}, nil
}

func (c *commit) writeSegments() error {
	if err := c.log.locked(c.check); err != nil {
		return err
	}
	now := c.log.options.Clock.Now().UnixMilli()
	for _, pt := range c.parts {
		if err := c.writePart(pt, now); err != nil {
			return c.undo(fmt.Errorf("appending to %s: %w", pt.p.name, err))
		}
	}
	if err := inParallel(c.syncs); err != nil {
		return c.log.fail(err)
	}
	for _, pt := range c.parts {
		pt.p.tail = pt.tail
	}
	return nil
}

// check looks again at what may have changed during the wait for the locks.
func (c *commit) check() error {
	for _, pt := range c.parts {
		m, err := pt.p.manifest()
		if err != nil {
			return err
		}
		pt.mark = m.Cleaning.Mark
	}
	return c.log.writable()
}

func (c *commit) writePart(pt *part, now int64) error {
	p := pt.p
	carry := pt.size <= maxCarriedAppend && c.carried+pt.size <= maxCarriedCommit
	if pt.tail = p.tail; pt.size > 0 && pt.tail.Size > 0 && now-pt.tail.FirstWritten >= pt.settings.SegmentAge.Milliseconds() {
		pt.tail = segment.Empty(pt.tail.Next)
	}
	for _, piece := range pt.chunks {
		data, err := c.spool.read(piece)
		for err == nil && len(data) > 0 {
			data, err = c.fill(pt, data, carry, now)
		}
		if err != nil {
			return err
		}
	}
	if carry {
		c.carried += pt.size
		return nil
	}
	for _, info := range pt.touched {
		c.syncs = append(c.syncs, func() error { return p.sync(info.Base) })
	}
	if p.named <= pt.tail.Base {
		c.syncs = append(c.syncs, c.log.dirSync(p.dir), func() error {
			p.named = pt.tail.Base + 1 // or else a sync fails, and the log with it
			return c.log.options.FS.SyncDir(c.log.dir)
		})
	}
	return nil
}

// fill writes the batches that fit in the tail, and returns the others. If none
// fits, it starts a new tail.
func (c *commit) fill(pt *part, data []byte, carry bool, now int64) (rest []byte, err error) {
	before := pt.tail
	for rest = data; len(rest) > 0; {
		b, after, err := batch.Cut(rest)
		if err != nil {
			return nil, err
		}
		if b.Place(pt.tail.Next); !pt.tail.Fits(b, pt.settings.SegmentBytes) {
			break
		}
		pt.tail.Add(b, now)
		rest = after
	}
	if data = data[:len(data)-len(rest)]; len(data) == 0 {
		pt.tail = segment.Empty(pt.tail.Next)
		return rest, nil
	}
	if n := len(pt.touched); n == 0 || pt.touched[n-1].Base != before.Base {
		pt.touched = append(pt.touched, before)
	}
	if carry {
		c.entry.Extend(pt.p.place, pt.tail, data)
	} else {
		c.entry.Extend(pt.p.place, pt.tail, nil)
	}
	return rest, pt.p.writeAt(before.Base, data, before.Size)
}

// undo takes back a commit's writes, so that the log outlives a full disk.
func (c *commit) undo(cause error) error {
	for _, pt := range c.parts {
		for _, info := range pt.touched {
			if err := pt.p.cutBack(info); err != nil {
				return c.log.fail(errors.Join(cause, err))
			}
		}
	}
	return cause
}
