// Package compactor describes the work of the embedded log's compactor, which
// keeps the last record of each key in a partition's segments, and decides when.
//
// The compactor runs inside every writable log. The methods Compact, Explain,
// Stats, Verify and Salvage of changelog.Log drive and question it, and answer
// with the types here, one value for each partition.
//
// A partition has up to three sections:
//
//	| clean: one record a key | dirty: the next pass's work | uncleanable: too young |
//
// A pass maps each key in the dirty section to its last offset, and rewrites the
// segments that hold superseded records. It changes no order and no offset. A
// tombstone outlives the pass that first keeps it by delete.retention.ms, and
// stays beyond that while a cursor or a guarded reader has yet to pass it.
package compactor

import (
	"fmt"
	"time"
)

// An Action is what the compactor does next to a partition.
type Action string

// The actions.
const (
	Wait    Action = "wait"    // nothing, for now
	Roll    Action = "roll"    // close the active segment, so that it can age
	Delete  Action = "delete"  // remove records that are purged or past their retention
	Compact Action = "compact" // remove superseded records
	Expire  Action = "expire"  // remove tombstones that nobody needs any more
)

// A Decision is what the compactor would do now, and why. It follows from the
// partition's segments, its settings and the time alone.
type Decision struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Action    Action `json:"action"`
	// Reason is for people. It names the settings and cursors that matter, and
	// what would change the decision.
	Reason string `json:"reason"`
}

func (d Decision) String() string {
	return fmt.Sprintf("%s-%d: %s: %s", d.Topic, d.Partition, d.Action, d.Reason)
}

// Stats describe a partition as the compactor sees it.
type Stats struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Segments  int    `json:"segments"`
	Records   int64  `json:"records"`
	Bytes     int64  `json:"bytes"`

	// The sections add up to Bytes. Where a section ends inside a segment, the
	// bytes are shared out by offsets. A topic that is not compacted is all
	// uncleanable.
	CleanBytes       int64   `json:"clean_bytes"`
	DirtyBytes       int64   `json:"dirty_bytes"`
	UncleanableBytes int64   `json:"uncleanable_bytes"`
	DirtyRatio       float64 `json:"dirty_ratio"` // dirty bytes over clean and dirty bytes

	Tombstones int64  `json:"tombstones"`      // in the clean section
	Holds      []Hold `json:"holds,omitempty"` // who keeps expired ones, furthest behind first
	NullKeys   int64  `json:"null_keys"`       // records dropped so far for having no key

	// These describe the last pass, and are zero before the first.
	LastPass     time.Time     `json:"last_pass,omitzero"` // when it ended
	PassDuration time.Duration `json:"pass_duration_ns"`
	BytesRead    int64         `json:"bytes_read"`
	BytesWritten int64         `json:"bytes_written"`

	// Failure says why the last attempt failed, or is empty.
	Failure string `json:"failure,omitempty"`
}

// A Hold is a cursor, or a guarded reader, that keeps expired tombstones.
type Hold struct {
	Name   string `json:"name"`
	Offset int64  `json:"offset"` // the next that it will read
	// Tombstones is how many it keeps, at most.
	Tombstones int64 `json:"tombstones"`
}

// A Result is what cleaning a partition on demand did. The figures for after
// include what was appended meanwhile.
type Result struct {
	Topic         string        `json:"topic"`
	Partition     int           `json:"partition"`
	RecordsBefore int64         `json:"records_before"`
	RecordsAfter  int64         `json:"records_after"`
	BytesBefore   int64         `json:"bytes_before"`
	BytesAfter    int64         `json:"bytes_after"`
	BytesRead     int64         `json:"bytes_read"`
	BytesWritten  int64         `json:"bytes_written"`
	Passes        int           `json:"passes"` // above one if the keys far outgrew the memory
	Duration      time.Duration `json:"duration_ns"`
}

// Damage is a stretch of a file that does not hold what was written.
type Damage struct {
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	File      string `json:"file"`
	Position  int64  `json:"position"`
	Bytes     int64  `json:"bytes"`
	// The records with offsets from From up to, and not including, To cannot be
	// read. Compaction may have left fewer records than that range has offsets.
	From  int64  `json:"from"`
	To    int64  `json:"to"`
	Cause string `json:"cause"`
}

func (d Damage) String() string {
	lost := "no record is lost"
	if d.To > d.From {
		lost = fmt.Sprintf("offsets %d to %d are lost", d.From, d.To-1)
	}
	return fmt.Sprintf("%s: %d bytes at byte %d: %s; %s", d.File, d.Bytes, d.Position, d.Cause, lost)
}
