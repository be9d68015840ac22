package changelog

import (
	"context"

	"github.com/weir/weir/changelog/internal/copying"
)

// Copied is what one call of [Copy] did for one topic.
type Copied struct {
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
	Records    int64  `json:"records"`
	Cursors    int    `json:"cursors"`
}

// Copy copies topics from one log to another, embedded or Kafka, or all topics
// if none is named. An app that is stopped and copied goes on from the same
// place on the other log.
//
// Records keep their partition, and their order within it, but not their
// offsets. Each cursor is moved to the copy of the next record that it would
// have read. Cursors are written last, all at once, and only if none has moved
// in the meantime.
//
// A missing topic is created with the original's settings, and one that exists
// must be empty. After an interruption, the same call goes on where it stopped.
func Copy(ctx context.Context, to, from *Log, topics ...string) ([]Copied, error) {
	results, err := copying.Copy(ctx, to.core(), from.core(), topics)
	copied := make([]Copied, len(results))
	for i, r := range results {
		copied[i] = Copied(r)
	}
	return copied, err
}
