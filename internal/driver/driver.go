// Package driver is the seam between weir and a log: the embedded one, or Kafka.
//
// It is shaped for Kafka. Offsets have gaps, a commit can be aborted, a writer
// can be fenced, and a group can take a task away at any time. Package
// drivertest holds the suite that every driver passes.
package driver

import (
	"context"
	"fmt"
	"iter"

	"github.com/weir/weir/internal/batch"
)

// A Driver is an open log. It is safe for concurrent use.
type Driver interface {
	Traits() Traits

	// CreateTopic fails with ErrTopicExists. config holds settings under
	// Kafka's names, over the defaults of the role.
	CreateTopic(ctx context.Context, name string, partitions int, role Role, config map[string]string) (Topic, error)
	// Topic fails with ErrNoTopic, as does every other use of a missing topic.
	Topic(ctx context.Context, name string) (Topic, error)
	// Topics lists all topics, by name.
	Topics(ctx context.Context) ([]Topic, error)
	AlterTopic(ctx context.Context, name string, config map[string]string) error
	// DeleteTopic deletes a topic, and the cursors on it.
	DeleteTopic(ctx context.Context, name string) error

	// Bounds returns the bounds of each of the topic's partitions. They cover
	// every commit that had returned before the call.
	Bounds(ctx context.Context, topic string) ([]Bounds, error)
	// OffsetAt returns the offset of the first record whose time is at least
	// millis, or the end.
	OffsetAt(ctx context.Context, p Partition, millis int64) (int64, error)
	// Purge lets the records below an offset go, now or later.
	Purge(ctx context.Context, p Partition, before int64) error

	// Cursors returns the committed cursors of one name, or all if it is
	// empty. They cover every commit that had returned before the call, and
	// show a commit whole or not at all.
	Cursors(ctx context.Context, name string) ([]Cursor, error)
	// DeleteCursors deletes the cursors of one name.
	DeleteCursors(ctx context.Context, name string) error

	// Reader opens a reader. ctx covers the opening alone.
	Reader(ctx context.Context, p Partition, from Position, options ReadOptions) (Reader, error)
	// Writer opens a writer, and fences any earlier one of the same ID: when
	// it returns, that one's last commit has happened, or never will. A writer
	// with no ID fences nobody, and is never fenced.
	Writer(ctx context.Context, id string) (Writer, error)
	// Join makes this process a member of a group. It does not wait for the
	// first assignment.
	Join(ctx context.Context, group Group, worker Worker) (Member, error)

	Close() error
}

// Traits are the facts about a log that do not change while it is open.
type Traits struct {
	Identity   string // tells this log from every other
	Shared     bool   // whether other processes may write too
	ReadOnly   bool
	BatchBytes int // the best batch.Builder.Limit
}

// A Role is what a topic is for, from which its default settings follow.
type Role int

// The roles.
const (
	Plain       Role = iota // a user's topic
	Changelog               // compacted, and read by guarded readers only
	Repartition             // kept until it is purged
)

// A Topic describes a topic.
type Topic struct {
	Name       string
	ID         string // differs when a topic is deleted and created again
	Partitions int
	Config     map[string]string // the settings in force, under Kafka's names
}

// A Partition names one partition of a topic.
type Partition struct {
	Topic string
	Index int
}

func (p Partition) String() string { return fmt.Sprintf("%s-%d", p.Topic, p.Index) }

// Bounds are what a partition holds: offsets from Start up to, and not
// including, End. A reader can reach End, though no record need lie just below.
type Bounds struct {
	Start, End int64
	// Floor is the floor of a reader that has read up to End just now.
	Floor int64
}

// A Position is how far a partition has been read.
type Position struct {
	// Offset is the next offset to read, or Oldest.
	Offset int64
	// Floor is what the driver needs in order to tell whether a tombstone at
	// or past Offset has been compacted away unseen. It is opaque, and is
	// stored with Offset.
	Floor int64
}

// Oldest is the Offset of a reader that has read nothing. It starts at the
// partition's first record, and notes its own floor. A cursor at Oldest only
// carries its Data, and holds no tombstone back.
const Oldest int64 = -1

// A Cursor is a named position in a partition. It moves with a commit, and
// holds back the tombstones that it has not passed.
type Cursor struct {
	Name      string
	Partition Partition
	Position
	Data []byte // its owner's, at most MaxCursorData bytes, and never an offset
}

// MaxCursorData bounds [Cursor.Data], which is rewritten at every commit.
const MaxCursorData = 64 << 10

// ReadOptions configure a [Reader].
type ReadOptions struct {
	// Guarded makes the reader fail with ErrMissedDeletes rather than pass
	// over a tombstone that it needed. Where the driver can, an open guarded
	// reader holds tombstones back.
	Guarded bool
	// Wake, if not nil, is sent to without blocking whenever Poll may have
	// news: records, a new position or end, or an error. Readers may share one.
	Wake chan<- struct{}
}

// A Reader reads one partition's committed records in order. It is for one
// goroutine. A position outside the partition's bounds is a *RangeError, from
// opening or from Poll.
type Reader interface {
	// Poll returns the next records, about a megabyte at most, valid until the
	// next Poll. It may read a disk, but never waits for a writer or a network.
	// If it returns none, Wake will be sent to when there is news.
	Poll() ([]batch.Record, error)
	// Position is past all that Poll has returned, and past any gap, marker or
	// aborted records that follow. Its Offset is never Oldest. Its Floor also
	// holds for any offset within the records that the last Poll returned.
	Position() Position
	// End is the partition's end, as known at opening or at the last Poll.
	// There is more to read while Position is below it.
	End() int64
	Close()
}

// A Writer commits, one commit at a time.
type Writer interface {
	// Commit makes all of c durable and visible, or none of it. After an error
	// that is ErrAborted, ErrFenced or ErrUnknown, or ctx's, the caller opens a
	// new writer and reads back what was committed. An error about c itself
	// (a *RecordError, ErrNoTopic, or one from c.More) leaves the writer usable.
	Commit(ctx context.Context, c Commit) (Receipt, error)
	Close()
}

// A Commit is what happens together. The driver may change the headers of its
// batches in place, and keeps no reference to it.
type Commit struct {
	// Appends go in in order. A partition may appear more than once.
	Appends []Append
	// More, if not nil, yields further appends, each valid until the next, for
	// a commit that does not fit in memory.
	More    iter.Seq2[Append, error]
	Cursors []Cursor
}

// An Append is records for one partition.
type Append struct {
	Partition Partition
	Run       batch.Run
}

// A Receipt says where a commit's records went.
type Receipt struct {
	// Ends holds, for each partition appended to, the position just past the
	// commit's last record, with the floor of a reader that has got there.
	Ends map[Partition]Position
}
