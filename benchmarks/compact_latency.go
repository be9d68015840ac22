package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir/changelog"
)

// runCompactLatency times durable appends of one record, to the partition that
// is being compacted. Nearly half of it survives, so the pass writes much.
func runCompactLatency(ctx context.Context, e env) ([]result, error) {
	var calm, busy []time.Duration
	_, err := e.interleave(3, func() (_ sample, err error) {
		keys, rng := e.scaled(1_000_000), rand.New(rand.NewPCG(1, 1))
		want, err := writeDirtyLog(ctx, e.Dir, keys, 2*keys, 200, func(int) int { return rng.IntN(keys) })
		if err != nil {
			return sample{}, err
		}
		log, err := changelog.Open(e.Dir, changelog.ManualCompaction())
		if err != nil {
			return sample{}, err
		}
		defer func() { err = errors.Join(err, log.Close()) }()
		err = timeAppends(ctx, log, &calm, func() error {
			time.Sleep(time.Duration(e.scaled(int(2 * time.Second))))
			return nil
		})
		if err != nil {
			return sample{}, err
		}
		if err := timeAppends(ctx, log, &busy, func() error { _, err := log.Compact(ctx, compactTopic); return err }); err != nil {
			return sample{}, err
		}
		// The appends have one key, so one record of theirs outlives another pass.
		results, err := log.Compact(ctx, compactTopic)
		if err == nil && results[0].RecordsAfter != int64(want.keys)+1 {
			err = errors.New("the pass left the wrong number of records")
		}
		return sample{}, err
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(calm)
	slices.Sort(busy)
	without, during := calm[len(calm)*99/100], busy[len(busy)*99/100]
	return []result{atMost("compact-latency", float64(during)/float64(without), 3,
		"times the 99th percentile with no pass: %v against %v; slowest %v against %v",
		during.Round(time.Microsecond), without.Round(time.Microsecond),
		busy[len(busy)-1].Round(time.Microsecond), calm[len(calm)-1].Round(time.Microsecond))}, nil
}

// timeAppends appends one record after another for as long as meanwhile runs.
func timeAppends(ctx context.Context, log *changelog.Log, times *[]time.Duration, meanwhile func() error) error {
	done := make(chan error, 1)
	go func() { done <- meanwhile() }()
	record := changelog.Record{Topic: compactTopic, Key: []byte("timed"), Value: make([]byte, 100)}
	for {
		start := time.Now()
		if err := log.Append(ctx, record); err != nil {
			return errors.Join(err, <-done)
		}
		*times = append(*times, time.Since(start))
		select {
		case err := <-done:
			return err
		default:
		}
	}
}
