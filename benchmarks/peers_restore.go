package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/benchmarks/internal/kafkastreams"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
)

var peerRestoreSteps = steps{"weir": func(ctx context.Context, e env) (sample, error) {
	log, err := openKafka(ctx, e)
	if err != nil {
		return sample{}, err
	}
	s, err := restoreJob{log: log, topic: e.Args[0], rows: e.scaled(restoreRows)}.byTable(ctx)
	return s, errors.Join(err, log.Close())
}}

// runPeerRestore has both sides restore a table from the very same topic.
func runPeerRestore(ctx context.Context, e env) (results []result, err error) {
	rows := e.scaled(restoreRows)
	err = withVenue(ctx, e, func(v venue) error {
		if v.log == nil {
			return nil
		}
		app := kafkastreams.App{Topology: "restore", Prefix: v.prefix, Name: newAppName(v.prefix), Memory: defaultBudget}
		topic, inner := app.Name+"-result-changelog", (*core.Log)(v.log)
		_, inputErr := inner.Ensure(ctx, v.prefix+eventsTopic, eventsPartitions, driver.Plain, nil)
		_, err := inner.Ensure(ctx, topic, eventsPartitions, driver.Changelog, nil)
		if err = errors.Join(err, inputErr); err == nil {
			err = fillTopic(ctx, v.log, topic, rows, func(i int, r *batch.Record) {
				r.Key, r.Value = restoreRow(r.Key, r.Value, i, 0)
				r.Time = eventsStart
			})
		}
		if err != nil {
			return err
		}
		var f field
		f.enter(weirOnKafka, func() (sample, error) { return e.child(ctx, "weir", topic) })
		if v.peer != nil {
			restore := func() (sample, error) {
				cost, err := v.peer.Restore(app)
				if err == nil && cost.Rows != rows {
					err = fmt.Errorf("the peer restored %d rows, not %d", cost.Rows, rows)
				}
				return sampleOf(cost), err
			}
			if _, err := restore(); err != nil { // to warm it up
				return err
			}
			f.enter(kafkaStreams, restore)
		}
		all, err := f.rank(e, float64(rows))
		results = append(results, all.report("peer-restore/rows", fmt.Sprint(rows, " rows")))
		if v.peer != nil {
			results = append(results, atLeast("peer-restore", all.lead(weirOnKafka), 3, "times Kafka Streams' rows a second"))
		}
		return err
	})
	return results, err
}
