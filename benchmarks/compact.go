package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
)

const (
	compactTopic  = "rows"
	compactKey    = 16        // bytes
	compactMemory = 128 << 20 // Kafka's default, given to both sides
)

// runCompact compacts 1 GiB with 1 M keys, beside a cleaner that works as
// Kafka's does, on the same files and with the same batch codec.
func runCompact(ctx context.Context, e env) ([]result, error) {
	keys, records := e.scaled(1_000_000), e.scaled(8_450_000)
	dir := filepath.Join(e.Dir, "log")
	var want dirtyLog
	sides, err := e.interleave(3, func() (s sample, err error) {
		rng := rand.New(rand.NewPCG(1, 1))
		if want, err = writeDirtyLog(ctx, dir, keys, records, 100, func(int) int { return rng.IntN(keys) }); err != nil {
			return s, err
		}
		return timed(func() error { return compactByMD5(dir, filepath.Join(e.Dir, "baseline"), want.keys) })
	}, func() (sample, error) {
		s, err := compactLog(ctx, dir, compactMemory)
		if err == nil {
			err = want.checkCompacted(ctx, dir)
		}
		return s, err
	})
	if err != nil {
		return nil, err
	}
	baseline, weir := sides[0].median(), sides[1].median()
	megabytes := weir.Values["bytes"] / 1e6
	return []result{atLeast("compact", baseline.Took.Seconds()/weir.Took.Seconds(), 2,
		"times the MD5 map's rate: %.0f against %.0f MB/s, over %.0f MB",
		megabytes/weir.Took.Seconds(), megabytes/baseline.Took.Seconds(), megabytes)}, nil
}

// A dirtyLog is what compacting a log must leave: the number of each key's last
// record, plus one.
type dirtyLog struct {
	last []uint32
	keys int
}

// writeDirtyLog makes a new log of one partition. keyOf numbers each record's key.
func writeDirtyLog(ctx context.Context, dir string, keys, records, valueBytes int, keyOf func(i int) int) (d dirtyLog, err error) {
	if err := os.RemoveAll(dir); err != nil {
		return d, err
	}
	log, err := changelog.Open(dir, changelog.ManualCompaction())
	if err != nil {
		return d, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	if err := log.CreateTopic(ctx, compactTopic, changelog.TopicConfig{Policy: changelog.Compact}); err != nil {
		return d, err
	}
	return fillDirty(ctx, log, compactTopic, keys, records, valueBytes, keyOf)
}

// fillDirty gives each record its number as its time.
func fillDirty(ctx context.Context, log *changelog.Log, topic string, keys, records, valueBytes int, keyOf func(i int) int) (d dirtyLog, err error) {
	d.last = make([]uint32, keys)
	key, value := make([]byte, compactKey), make([]byte, valueBytes)
	builder := batch.Builder{Limit: (*core.Log)(log).Driver().Traits().BatchBytes}
	for i := range records {
		k := keyOf(i)
		if d.last[k] == 0 {
			d.keys++
		}
		d.last[k] = uint32(i + 1)
		binary.BigEndian.PutUint64(key[compactKey-8:], uint64(k))
		if builder.Add(int64(i), key, value, nil); builder.Size() < 8<<20 && i < records-1 {
			continue
		}
		appends := []driver.Append{{Partition: driver.Partition{Topic: topic}, Run: builder.Take(nil)}}
		if _, err := (*core.Log)(log).Commit(ctx, driver.Commit{Appends: appends}); err != nil {
			return d, err
		}
	}
	return d, nil
}

func (d dirtyLog) checkCompacted(ctx context.Context, dir string) error {
	log, err := changelog.Open(dir, changelog.ReadOnly())
	if err != nil {
		return err
	}
	defer log.Close()
	return d.checkLeft(ctx, log, driver.Partition{Topic: compactTopic})
}

func (d dirtyLog) checkLeft(ctx context.Context, log *changelog.Log, p driver.Partition) error {
	left, inner := 0, (*core.Log)(log).Driver()
	markers := inner.Traits().Shared // on Kafka, a commit's marker takes an offset
	_, err := driver.ReadToEnd(ctx, inner, p, driver.Position{Offset: driver.Oldest}, false, func(records []batch.Record) error {
		for _, r := range records {
			if len(r.Key) != compactKey {
				continue
			}
			if left++; int64(d.last[binary.BigEndian.Uint64(r.Key[compactKey-8:])]) != r.Time+1 || !markers && r.Offset != r.Time {
				return fmt.Errorf("the record at offset %d is superseded, or has moved", r.Offset)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if left != d.keys {
		return fmt.Errorf("%d of %d keys are left", left, d.keys)
	}
	return nil
}

func compactLog(ctx context.Context, dir string, memory int64) (sample, error) {
	log, err := changelog.Open(dir, changelog.ManualCompaction(), changelog.CompactionMemory(memory))
	if err != nil {
		return sample{}, err
	}
	idle := peakMemory()
	results, err := log.Compact(ctx, compactTopic)
	if err = errors.Join(err, log.Close()); err != nil {
		return sample{}, err
	}
	r := results[0]
	return sample{Took: r.Duration, Values: map[string]float64{
		"bytes": float64(r.BytesBefore), "passes": float64(r.Passes), "idle": float64(idle),
	}}, nil
}
