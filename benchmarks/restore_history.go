package main

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

const (
	historyRows  = 1_000_000
	historyBatch = 10_000
)

// runRestoreHistory compares cold restores of the same live rows, written once
// and ten times over. Only the background cleaner has run, and the log is closed
// right after the last write.
func runRestoreHistory(ctx context.Context, e env) ([]result, error) {
	rows := e.scaled(historyRows)
	var sides []func() (sample, error)
	for _, versions := range []int{1, 10} {
		name := "log-" + strconv.Itoa(versions)
		if err := historyFill(ctx, filepath.Join(e.Dir, name), rows, versions); err != nil {
			return nil, err
		}
		sides = append(sides, func() (sample, error) {
			return e.child(ctx, "weir", name, strconv.Itoa(rows), strconv.Itoa(versions-1))
		})
	}
	runs, err := e.interleave(3, sides...)
	if err != nil {
		return nil, err
	}
	short, long := runs[0].best().Took.Seconds(), runs[1].best().Took.Seconds()
	return []result{
		atMost("restore-history", long/short, 2, "times as long after 10 times the history: %.2f s against %.2f s, for %d rows", long, short, rows),
	}, nil
}

func historyFill(ctx context.Context, dir string, rows, versions int) (err error) {
	log, err := changelog.Open(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	t, err := table.Open(ctx, log, restoreTopic, serde.Bytes(), serde.Bytes())
	var key, value []byte
	for from := 0; from < rows*versions && err == nil; from += historyBatch {
		err = t.Batch(ctx, func(b *table.Batch[[]byte, []byte]) (err error) {
			for i := from; i < min(from+historyBatch, rows*versions) && err == nil; i++ {
				key, value = restoreRow(key, value, i%rows, i/rows)
				err = b.Put(key, value)
			}
			return err
		})
	}
	return err
}
