package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/changelog"
)

// scrapeInterval is far shorter than any real one, so that even a short run has a
// collection in it.
const scrapeInterval = 250 * time.Millisecond

var metricsSteps = steps{"fill": fillSumEvents, "plain": durableSum.step(), "measured": measuredSum}

// runMetrics takes the median over many pairs of short runs, since the difference
// sought is smaller than the machine's drift. The sides take turns to go first.
func runMetrics(ctx context.Context, e env) ([]result, error) {
	losses := make([]float64, e.scaled(61))
	e.Scale /= 2
	if _, err := e.child(ctx, "fill"); err != nil {
		return nil, err
	}
	sides := [2]string{"plain", "measured"}
	for pair := range losses {
		var took [2]float64
		for turn := range sides {
			side := (pair + turn) % 2
			s, err := e.child(ctx, sides[side])
			if err != nil {
				return nil, err
			}
			took[side] = s.Took.Seconds()
		}
		losses[pair] = 100 * (1 - took[0]/took[1])
	}
	slices.Sort(losses)
	// The true median lies within these ranks, 19 times in 20.
	middle := len(losses) / 2
	reach := min(middle, int(math.Sqrt(float64(len(losses)))))
	return []result{atMost("metrics", losses[middle], 3, "%% of throughput lost, in the median of %d pairs; from %.1f to %.1f with 95 %% confidence",
		len(losses), losses[middle-reach], losses[len(losses)-1-middle+reach])}, nil
}

// measuredSum is the durable sum, with the SDK collecting its metrics all along.
func measuredSum(ctx context.Context, e env) (s sample, err error) {
	reader := metric.NewManualReader()
	log, err := changelog.Open(filepath.Join(e.Dir, "log"), changelog.MeterProvider(metric.NewMeterProvider(metric.WithReader(reader))))
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()

	var collected metricdata.ResourceMetrics
	var scraper sync.WaitGroup
	var scraping error
	done := make(chan struct{})
	scraper.Go(func() {
		for last := false; !last && scraping == nil; scraping = reader.Collect(ctx, &collected) {
			select {
			case <-time.After(scrapeInterval):
			case <-done:
				last = true
			}
		}
	})
	s, err = durableSum.run(ctx, e, log)
	close(done)
	scraper.Wait()
	if err = errors.Join(err, scraping); err != nil {
		return s, err
	}
	if got, want := consumed(collected), int64(sumEvents(e).count); got != want {
		return s, fmt.Errorf("the metrics count %d events, not %d", got, want)
	}
	return s, nil
}

func consumed(collected metricdata.ResourceMetrics) (total int64) {
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			if sum, ok := m.Data.(metricdata.Sum[int64]); ok && m.Name == "messaging.client.consumed.messages" {
				for _, p := range sum.DataPoints {
					total += p.Value
				}
			}
		}
	}
	return total
}
