package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/changelog"
)

// scrapeInterval is far shorter than any real one, so that a run of a second or
// two has several collections in it.
const scrapeInterval = 250 * time.Millisecond

var metricsSteps = steps{"fill": fillSumEvents, "plain": durableSum.step(), "measured": measuredSum}

// runMetrics compares the best of many runs: the difference sought is smaller
// than the machine's noise, which only ever adds time.
func runMetrics(ctx context.Context, e env) ([]result, error) {
	if _, err := e.child(ctx, "fill"); err != nil {
		return nil, err
	}
	runs, err := e.interleave(11,
		func() (sample, error) { return e.child(ctx, "plain") },
		func() (sample, error) { return e.child(ctx, "measured") })
	if err != nil {
		return nil, err
	}
	plain, measured, n := runs[0].best(), runs[1].best(), sumEvents(e).count
	return []result{atMost("metrics", 100*(1-plain.Took.Seconds()/measured.Took.Seconds()), 3,
		"%% of throughput lost: %.1f against %.1f M events a second", millionsPerSecond(n, measured), millionsPerSecond(n, plain))}, nil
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
