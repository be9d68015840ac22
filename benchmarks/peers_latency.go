package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/stream"
)

const latencyEvents = 10_000 // one each millisecond, after a fifth as many to warm up

// runLatency times each event from when it is due to be appended until a reader
// has its committed result. All sides have the same appender and reader.
func runLatency(ctx context.Context, e env) (results []result, err error) {
	n := e.scaled(latencyEvents)
	err = withVenue(ctx, e, func(v venue) error {
		var f field
		f.enter(weirEmbedded, func() (sample, error) {
			defer os.RemoveAll(e.Dir + "/log")
			return withLog(e, func(log *changelog.Log) (sample, error) { return latencyOfWeir(ctx, log, "", n) })
		})
		if v.log != nil {
			f.enter(weirOnKafka, func() (sample, error) { return latencyOfWeir(ctx, v.log, newAppName(v.prefix)+"-", n) })
		}
		if v.peer != nil {
			f.enter(kafkaStreams, func() (s sample, err error) {
				prefix := newAppName(v.prefix) + "-"
				app, err := newPeerApp(ctx, v.log, "latest", prefix, defaultBudget)
				if err = errors.Join(err, fillTopic(ctx, v.log, prefix+eventsTopic, 0, nil)); err != nil {
					return s, err
				}
				err = v.peer.Serve(app, func() (err error) {
					s, err = trickle(ctx, v.log, prefix+eventsTopic, outputOf(app.Name), n)
					return err
				})
				return s, err
			})
		}
		runs, err := f.run(e)
		if err != nil {
			return err
		}
		for _, name := range f.names {
			side := runs[name]
			results = append(results, result{Name: "latency", Detail: fmt.Sprintf("%s: %.1f ms at the 99th percentile (%.1f to %.1f), %.1f at the median",
				name, millis(side.median().Took), millis(side.best().Took), millis(side[len(side)-1].Took), side.median().Values["median"])})
		}
		if v.peer != nil {
			share := func(name string) float64 {
				return millis(runs[name].median().Took) / millis(runs[kafkaStreams].median().Took)
			}
			results = append(results,
				atMost("latency-embedded", share(weirEmbedded), 0.1, "of Kafka Streams' 99th percentile"),
				atMost("latency-kafka", share(weirOnKafka), 1, "of Kafka Streams' 99th percentile"))
		}
		return nil
	})
	return results, err
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func latencyOfWeir(ctx context.Context, log *changelog.Log, prefix string, n int) (sample, error) {
	if err := fillTopic(ctx, log, prefix+eventsTopic, 0, nil); err != nil {
		return sample{}, err
	}
	name := newAppName(prefix)
	b := stream.NewBuilder(name)
	b.Stream(prefix+eventsTopic, text, number).GroupByKey().
		Reduce("result", func(_, value int64) int64 { return value }, asInKafka...).
		ToStream().To(outputOf(name), text, number)
	app, err := b.Start(ctx, log)
	if err != nil {
		return sample{}, err
	}
	s, err := trickle(ctx, log, prefix+eventsTopic, outputOf(name), n)
	return s, errors.Join(err, app.Close())
}

// trickle's sample took the 99th percentile. Each event has its own key, so that
// no cache merges two results.
func trickle(ctx context.Context, log *changelog.Log, in, out string, n int) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(n)*time.Millisecond+5*time.Minute)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	total, start := n+n/5, time.Now()
	due := func(i int) time.Time { return start.Add(time.Duration(i) * time.Millisecond) }
	group.Go(func() (err error) {
		for i := 0; i < total && err == nil; {
			time.Sleep(time.Until(due(i)))
			var records []changelog.Record
			for now := time.Now(); i < total && !due(i).After(now); i++ {
				records = append(records, changelog.Record{Topic: in, Key: appendEventKey(nil, i), Value: appendNumber(nil, int64(i))})
			}
			err = log.Append(ctx, records...)
		}
		return err
	})
	delays := make([]time.Duration, total)
	group.Go(func() error {
		left := total
		for r, err := range log.Read(ctx, out, changelog.Follow()) {
			if err != nil {
				return err
			}
			i := int(binary.BigEndian.Uint64(r.Value))
			if delays[i] != 0 {
				return fmt.Errorf("event %d has two results", i)
			}
			delays[i] = time.Since(due(i))
			if left--; left == 0 {
				break
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return sample{}, err
	}
	delays = delays[total-n:]
	slices.Sort(delays)
	return sample{Took: delays[n*99/100], Values: map[string]float64{"median": millis(delays[n/2])}}, nil
}
