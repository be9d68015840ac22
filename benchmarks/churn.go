package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// An aggregate lives for this many events, of which the last ends it.
const churnLife = 10

// runChurn measures the disk of a table whose rows keep beginning and ending.
// Its seats take turns, and their lives are staggered.
func runChurn(ctx context.Context, e env) (results []result, err error) {
	count, seats, number := e.scaled(50_000_000), e.scaled(100_000), serde.Int64()
	_, err = withLog(e, func(log *changelog.Log) (sample, error) {
		alive := make([]int, seats) // the length of each seat's key, while it has a row
		err := fillTopic(ctx, log, eventsTopic, count, func(i int, r *batch.Record) {
			seat := i % seats
			age := i/seats + seat%churnLife
			r.Key, r.Time = appendEventKey(r.Key[:0], int(scramble(uint64(age/churnLife*seats+seat))>>1)), eventsStart
			r.Value, _ = number.Append(r.Value[:0], int64(age%churnLife)) // it cannot fail
			if alive[seat] = len(r.Key); age%churnLife == churnLife-1 {
				alive[seat] = 0
			}
		})
		if err != nil {
			return sample{}, err
		}
		var rows, liveBytes int64
		for _, key := range alive {
			if key > 0 {
				rows, liveBytes = rows+1, liveBytes+int64(key)+1
			}
		}

		b := stream.NewBuilder("churn")
		live := b.Stream(eventsTopic, serde.String(), number).GroupByKey().
			Aggregate("live", func(_, age int64) (int64, bool) { return 1, age < churnLife-1 })
		app, err := b.Start(ctx, log)
		if err != nil {
			return sample{}, err
		}
		peaks, err := churnPeaks(ctx, e, app, count)
		if err != nil {
			return sample{}, err
		}
		results = []result{
			atMost("churn-disk", max(peaks[0], peaks[1], peaks[2]), 3*float64(liveBytes)/1e6+128, "MB of changelog and store at their peak, with %.1f MB live", float64(liveBytes)/1e6),
			atMost("churn-growth", peaks[2]/max(peaks[1], 1e-6), 1.25, "times: a peak of %.0f MB in the last third, and %.0f in the middle third", peaks[2], peaks[1]),
		}
		return sample{}, addsUpTo(live, func() int64 { return rows })(ctx, app)
	})
	return results, err
}

// churnPeaks returns the most megabytes on disk in each third of the input.
func churnPeaks(ctx context.Context, e env, app *stream.App, count int) (peaks [3]float64, err error) {
	done := make(chan error, 1)
	go func() { done <- app.CatchUp(ctx) }()
	for tick := time.Tick(50 * time.Millisecond); ; {
		megabytes := folderMB(filepath.Join(e.Dir, "log"), func(name string) bool {
			return strings.Contains(name, "-changelog-") || strings.Contains(name, "state")
		})
		third := min(3*app.Stats().Processed/int64(count), 2)
		peaks[third] = max(peaks[third], megabytes)
		select {
		case err := <-done:
			if err != nil {
				return peaks, fmt.Errorf("catching up: %w", err)
			}
			return peaks, nil
		case <-tick:
		}
	}
}
