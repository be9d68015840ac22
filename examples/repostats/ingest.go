package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
)

const topic, cursor = "file-changes", "repostats-ingest"

// A change is a new version of a file, or its deletion.
type change = changelog.Message[string, Version]

var errOtherHistory = errors.New("its history does not start with the one that was read before: use another --data folder")

// ingest appends the changes that the log does not have yet. A cursor, committed
// with them, holds their count and a hash of them all.
func ingest(ctx context.Context, log *changelog.Log, changes iter.Seq2[change, error]) error {
	typed, err := changelog.OpenTopic(ctx, log, topic, serde.String(), serde.JSON[Version](),
		changelog.CreateWith(changelog.TopicConfig{Partitions: 4}))
	if err != nil {
		return err
	}
	cursors, err := log.Cursors(ctx, cursor)
	if err != nil {
		return err
	}
	var had, seen int
	var hadHash string
	if len(cursors) > 0 {
		if _, err := fmt.Sscan(string(cursors[0].Data), &had, &hadHash); err != nil {
			return err
		}
	}

	hash := sha256.New()
	var records []changelog.Record
	commit := func() error {
		err := log.Commit(ctx, records, changelog.Cursor{Name: cursor, Topic: topic, Offset: -1, Data: fmt.Appendf(nil, "%d %x", seen, hash.Sum(nil))})
		records = records[:0]
		return err
	}
	for c, err := range changes {
		if err != nil {
			return err
		}
		fmt.Fprintf(hash, "%s\x00%s\x00", c.Key, c.Value.Blob)
		if seen++; seen == had && fmt.Sprintf("%x", hash.Sum(nil)) != hadHash {
			return errOtherHistory
		} else if seen <= had {
			continue
		}
		record, err := typed.Record(c)
		if records = append(records, record); err == nil && len(records) == 10_000 {
			err = commit()
		}
		if err != nil {
			return err
		}
	}
	if seen < had {
		return errOtherHistory
	}
	return commit()
}
