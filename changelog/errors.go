package changelog

import (
	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

// The errors that [errors.Is] tells apart.
var (
	// ErrNoTopic means that a topic does not exist, or has been deleted.
	ErrNoTopic = driver.ErrNoTopic
	// ErrTopicExists refuses to create a topic twice.
	ErrTopicExists = driver.ErrTopicExists
	// ErrClosed means that the log, or a table or app on it, has been closed.
	ErrClosed = driver.ErrClosed
	// ErrReadOnly refuses a write to a log that was opened with [ReadOnly].
	ErrReadOnly = driver.ErrReadOnly
	// ErrLocked means that another Log is writing the folder.
	ErrLocked = embedded.ErrLocked
	// ErrNullKey refuses a record with no key on a compacted topic.
	ErrNullKey = driver.ErrNullKey
	// ErrTooLarge refuses a record that is larger than max.message.bytes.
	ErrTooLarge = driver.ErrTooLarge
	// ErrDamaged means that stored records, or the embedded log's journal, are
	// not as they were written. The error names the file.
	ErrDamaged = batch.ErrDamaged
	// ErrOutOfRange means that a read's position is past a partition's end, or
	// that retention has removed it. The error names the offsets.
	ErrOutOfRange = driver.ErrOutOfRange
	// ErrMissedDeletes means that tombstones were compacted away before a reader
	// got to them. What it has built must be rebuilt from the start.
	ErrMissedDeletes = driver.ErrMissedDeletes
	// ErrAborted means that a commit did not happen. It is worth another try.
	ErrAborted = driver.ErrAborted
	// ErrFenced means that another writer has taken over.
	ErrFenced = driver.ErrFenced
	// ErrUnknown means that a commit may or may not have happened. A cursor
	// that was part of it tells which: on an embedded log, after opening it again.
	ErrUnknown = driver.ErrUnknown
)
