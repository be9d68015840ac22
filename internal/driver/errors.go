package driver

import (
	"errors"
	"fmt"
)

// The errors that callers tell apart.
var (
	ErrNoTopic       = errors.New("no such topic")
	ErrTopicExists   = errors.New("the topic exists already")
	ErrClosed        = errors.New("closed")
	ErrReadOnly      = errors.New("the log is open read-only")
	ErrMissedDeletes = errors.New("tombstones were compacted away before they were read")
	ErrAborted       = errors.New("the commit was aborted")
	ErrFenced        = errors.New("another writer has taken over")
	ErrUnknown       = errors.New("the commit may or may not have happened")
	ErrNullKey       = errors.New("a compacted topic needs a key on every record")
	ErrOutOfRange    = errors.New("the offset is out of range")
	ErrTooLarge      = errors.New("the record is too large")
)

// Interrupted reports whether err calls for a new writer, and for reading back
// what was committed.
func Interrupted(err error) bool {
	return errors.Is(err, ErrAborted) || errors.Is(err, ErrFenced) || errors.Is(err, ErrUnknown)
}

// A RecordError refuses a commit because of one record. It wraps ErrNullKey or
// ErrTooLarge.
type RecordError struct {
	Topic string
	Key   []byte
	Err   error
}

func (e *RecordError) Error() string {
	if e.Key == nil {
		return fmt.Sprintf("topic %q: %v", e.Topic, e.Err)
	}
	return fmt.Sprintf("topic %q, key %.100q: %v", e.Topic, e.Key, e.Err)
}

func (e *RecordError) Unwrap() error { return e.Err }

// A RangeError says that a position lies outside what a partition holds.
type RangeError struct {
	Topic      string
	Partition  int
	Offset     int64 // the position
	Start, End int64 // what the partition holds
}

func (e *RangeError) Error() string {
	if e.Offset > e.End {
		return fmt.Sprintf("topic %q, partition %d: offset %d is past the end, %d: the topic was created again or cut short, so reset its reader",
			e.Topic, e.Partition, e.Offset, e.End)
	}
	return fmt.Sprintf("topic %q, partition %d: offsets %d to %d were removed before they were read: reset the reader, and raise the topic's retention",
		e.Topic, e.Partition, e.Offset, e.Start-1)
}

// Is makes the error match ErrOutOfRange.
func (e *RangeError) Is(target error) bool { return target == ErrOutOfRange }
