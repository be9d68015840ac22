package stream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/stream/internal/engine"
)

// resendCursor marks the dead letters that have been sent again.
const resendCursor = "_weir_resend"

// Resend appends the records that [DeadLetters] wrote to a topic back to the
// partitions that they came from, and returns how many. Each is sent once, however
// often Resend is called, by one caller at a time. Every reader of those
// partitions sees them again.
func Resend(ctx context.Context, log *changelog.Log, topic string) (sent int, err error) {
	const commitBytes = 1 << 20
	var records []changelog.Record
	var size int
	cursors := map[int]changelog.Cursor{}
	commit := func() error {
		if err := log.Commit(ctx, records, slices.Collect(maps.Values(cursors))...); err != nil {
			return err
		}
		sent, records, size = sent+len(records), nil, 0
		return nil
	}
	for letter, err := range log.Read(ctx, topic, changelog.FromCursor(resendCursor)) {
		if err != nil {
			return sent, err
		}
		record, err := original(letter)
		if err != nil {
			return sent, fmt.Errorf("topic %q, partition %d, offset %d: %w", topic, letter.Partition, letter.Offset, err)
		}
		records, cursors[letter.Partition] = append(records, record), letter.Cursor(resendCursor)
		if size += len(record.Key) + len(record.Value) + 100; size > commitBytes {
			if err := commit(); err != nil {
				return sent, err
			}
		}
	}
	if records != nil {
		err = commit()
	}
	return sent, err
}

// original returns the record that a dead letter stands for.
func original(letter changelog.Record) (r changelog.Record, err error) {
	added := []string{engine.HeaderError, engine.HeaderTopic, engine.HeaderPartition, engine.HeaderOffset}
	own := len(letter.Headers) - len(added)
	if own < 0 || !slices.EqualFunc(letter.Headers[own:], added, func(h changelog.Header, name string) bool { return h.Name == name }) {
		return r, fmt.Errorf("it is no dead letter: its last headers are not %v", added)
	}
	r = changelog.Record{
		Topic: string(letter.Headers[own+1].Value), Pinned: true,
		Key: letter.Key, Value: letter.Value, Tombstone: letter.Tombstone, Headers: letter.Headers[:own], Time: letter.Time,
	}
	r.Partition, err = strconv.Atoi(string(letter.Headers[own+2].Value))
	return r, err
}
