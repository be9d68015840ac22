package fetch

import "time"

// On Kafka a position's floor is a time, in Unix milliseconds: one at which the
// broker's cleaner had not yet reached any tombstone that the reader needs.
// That holds for when a reader started from nothing, and for when the last
// stable offset, at which the cleaner stops, was at or before the position.

// Foreign is the floor of a position in an earlier topic of the same name.
const Foreign int64 = -1

// trusted reports whether every tombstone past a position must still have been
// there at now. A tenth of the retention is held back for clocks that differ.
func trusted(floor, now int64, retention time.Duration) bool {
	return now-floor < (retention - retention/10).Milliseconds()
}

// A floor follows a reader, even one that never quite catches up.
type floor struct {
	millis int64
	// Once the reader gets to goal, the floor rises to goalMillis.
	goal, goalMillis int64
}

// observe notes that the last stable offset was at most stable at some time,
// and that the reader has got to offset.
func (f *floor) observe(offset, stable, millis int64) {
	if offset >= f.goal {
		f.millis = max(f.millis, f.goalMillis)
		f.goal, f.goalMillis = stable, millis
	}
	if offset >= stable {
		f.millis = max(f.millis, millis)
	}
}
