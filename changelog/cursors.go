package changelog

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/driver"
)

// A Cursor is a named position in one partition, which [Log.Commit] stores and
// [FromCursor] reads on from. On an embedded log it holds back the tombstones
// that it has not passed, so delete one that is no longer used.
type Cursor struct {
	Name      string
	Topic     string
	Partition int
	// Offset is the next one to read, or -1 for the start.
	Offset int64
	// Data is its owner's, up to 64 KiB.
	Data []byte

	floor floor
}

// A floor is what the log needs, beside an offset, to tell whether a reader has
// missed a delete. One that did not come from the log is taken to be the present one.
type floor struct {
	value int64
	known bool
}

// Cursor returns the cursor just past a record that was read.
func (r Record) Cursor(name string) Cursor {
	return Cursor{Name: name, Topic: r.Topic, Partition: r.Partition, Offset: r.Offset + 1, floor: r.floor}
}

// Cursors returns the stored cursors of one name, or all if it is empty.
func (l *Log) Cursors(ctx context.Context, name string) ([]Cursor, error) {
	stored, err := l.core().Driver().Cursors(ctx, name)
	cursors := make([]Cursor, len(stored))
	for i, c := range stored {
		cursors[i] = Cursor{c.Name, c.Partition.Topic, c.Partition.Index, c.Offset, c.Data, floor{c.Floor, true}}
	}
	return cursors, err
}

// DeleteCursor deletes the cursors of one name, on every topic. Whoever used
// them starts again from the beginning.
func (l *Log) DeleteCursor(ctx context.Context, name string) error {
	if name == "" {
		return errUnnamedCursor
	}
	return l.core().Driver().DeleteCursors(ctx, name)
}

var errUnnamedCursor = errors.New("a cursor needs a name")

func (l *Log) storedCursors(ctx context.Context, cursors []Cursor) ([]driver.Cursor, error) {
	stored := make([]driver.Cursor, len(cursors))
	for i, c := range cursors {
		if c.Name == "" {
			return nil, errUnnamedCursor
		}
		if !c.floor.known {
			bounds, err := l.core().Driver().Bounds(ctx, c.Topic)
			if err != nil {
				return nil, err
			}
			if c.Partition < 0 || c.Partition >= len(bounds) {
				return nil, fmt.Errorf("cursor %q: %w", c.Name, noPartition(c.Topic, c.Partition, len(bounds)))
			}
			b := bounds[c.Partition]
			if c.Offset < driver.Oldest || c.Offset > b.End {
				return nil, fmt.Errorf("cursor %q: %w: partition %d of topic %q has 0 to %d, not %d", c.Name, ErrOutOfRange, c.Partition, c.Topic, b.End, c.Offset)
			}
			c.floor.value = b.Floor
		}
		stored[i] = driver.Cursor{
			Name: c.Name, Partition: driver.Partition{Topic: c.Topic, Index: c.Partition},
			Position: driver.Position{Offset: c.Offset, Floor: c.floor.value}, Data: c.Data,
		}
	}
	return stored, nil
}

func noPartition(topic string, index, partitions int) error {
	return fmt.Errorf("topic %q has no partition %d: it has 0 to %d", topic, index, partitions-1)
}
