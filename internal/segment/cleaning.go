package segment

import "time"

// Cleaning is what the compactor remembers about a partition. The manifest
// keeps it, and it changes only with a swap. The zero value suits a new
// partition.
type Cleaning struct {
	// Clean is the offset below which no key has two records.
	Clean int64 `json:"clean"`
	// Goal is where the last pass meant to take Clean.
	Goal int64 `json:"goal,omitempty"`
	// Trimmed is the offset below which no record is left on the disk.
	Trimmed int64 `json:"trimmed,omitempty"`
	// Mark is one past the highest tombstone that was dropped, or zero. A
	// guarded reader has missed a delete if Mark is above both its floor and
	// its position.
	Mark int64 `json:"mark"`
	// Cohorts cover the tombstones below Clean, in offset order.
	Cohorts []Cohort `json:"cohorts,omitempty"`
	// NullKeys counts the records that were dropped for having no key.
	NullKeys int64 `json:"null_keys,omitempty"`
	Last     Pass  `json:"last,omitzero"`
	// Failure is the error of the last attempt, if it failed, and Failed its
	// time in Unix milliseconds.
	Failure string `json:"failure,omitempty"`
	Failed  int64  `json:"failed,omitempty"`
}

// A Cohort is the tombstones that one pass was the first to keep.
type Cohort struct {
	First int64 `json:"first"` // offset
	Last  int64 `json:"last"`  // offset
	Count int64 `json:"count"`
	Kept  int64 `json:"kept"` // Unix milliseconds
}

// A Pass is the work that one pass did.
type Pass struct {
	Ended   int64         `json:"ended"` // Unix milliseconds
	Took    time.Duration `json:"took"`
	Read    int64         `json:"read"` // bytes
	Written int64         `json:"written"`
}

// An Outline is a segment as an operator is shown it.
type Outline struct {
	Base    int64 `json:"base"`
	Next    int64 `json:"next"`
	Records int64 `json:"records"`
	Bytes   int64 `json:"bytes"`
	// Where a section ends inside the segment, its bytes are shared out by offsets.
	CleanBytes int64 `json:"clean_bytes"`
	DirtyBytes int64 `json:"dirty_bytes"`
	// State is "active", or else "dirty" if any of it is, "clean" if all of it is,
	// or "waiting" if it is too young to clean or its topic is not compacted.
	State string `json:"state"`
}
