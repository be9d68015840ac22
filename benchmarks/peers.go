package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
)

// chosen returns the contests that the command line asked for.
func (e env) chosen(contests []contest) ([]contest, error) {
	contests = slices.DeleteFunc(slices.Clone(contests), func(c contest) bool { return e.Part != "" && c.name != e.Part })
	if len(contests) == 0 {
		return nil, fmt.Errorf("it has no part %q", e.Part)
	}
	return contests, nil
}

// playAll returns a report of each contest, and the standings of those that the peer ran too.
func playAll(ctx context.Context, e env, contests []contest) (reports, compared []result, err error) {
	if contests, err = e.chosen(contests); err != nil {
		return nil, nil, err
	}
	for _, c := range contests {
		m := c.at(e, e.scaled(c.size))
		var all standings
		if all, err = m.play(ctx); err != nil && !errors.Is(err, errLeftOut) {
			return reports, nil, err
		}
		report := all.report(e.Workload+"/"+c.name, fmt.Sprintf("%d records in, %d rows out", m.records, m.want.rows))
		reports = append(reports, report)
		if _, ok := all[kafkaStreams]; ok {
			compared = append(compared, report)
		}
	}
	return reports, compared, err
}

// meanLead is the geometric mean of a side's leads.
func meanLead(compared []result, side string) float64 {
	logs := 0.0
	for _, r := range compared {
		logs += math.Log(r.Standings.lead(side))
	}
	return math.Exp(logs / float64(len(compared)))
}

func runPeers(ctx context.Context, e env) ([]result, error) {
	results, compared, err := playAll(ctx, e, coreContests)
	for _, r := range compared {
		weir, peer := r.Standings[weirOnKafka], r.Standings[kafkaStreams]
		results = append(results,
			atLeast(r.Name+"-rate", r.Standings.lead(weirOnKafka), 2, "times Kafka Streams' events a second, on Kafka"),
			atLeast(r.Name+"-cpu", peer.CPUSeconds/weir.CPUSeconds, 5, "times its events for each CPU second"),
			atMost(r.Name+"-memory", weir.PeakMB/peer.PeakMB, 1.0/3, "of its memory"))
	}
	if len(compared) == len(coreContests) {
		results = append(results,
			atLeast("peers-kafka", meanLead(compared, weirOnKafka), 3, "times Kafka Streams, in the geometric mean"),
			atLeast("peers-embedded", meanLead(compared, weirEmbedded), 10, "times Kafka Streams, in the geometric mean"))
	}
	return results, err
}

func runNexmark(ctx context.Context, e env) ([]result, error) {
	results, compared, err := playAll(ctx, e, nexmarkContests)
	if len(compared) == len(nexmarkContests) {
		results = append(results, atLeast("nexmark", meanLead(compared, weirOnKafka), 3, "times Kafka Streams on Kafka, in the geometric mean"))
	}
	return results, err
}

func runLargeState(ctx context.Context, e env) ([]result, error) {
	results, compared, err := playAll(ctx, e, []contest{zipfContest})
	for _, r := range compared {
		results = append(results, atLeast("large-state", r.Standings.lead(weirOnKafka), 3, "times Kafka Streams on Kafka, with a budget of %d MiB", zipfMemory>>20))
	}
	return results, err
}

var allContests = slices.Concat(coreContests, nexmarkContests)

// runTenfold runs each contest on the embedded log, at its size and at ten times that.
func runTenfold(ctx context.Context, e env) (results []result, err error) {
	contests, err := e.chosen(allContests)
	for _, c := range contests {
		size := e.scaled(c.size)
		small, smallErr := c.at(e, size).embedded(ctx)
		large, largeErr := c.at(e, 10*size).embedded(ctx)
		if err := errors.Join(smallErr, largeErr); err != nil {
			return results, err
		}
		runs, err := e.interleave(3, small, large)
		if err = errors.Join(err, os.RemoveAll(e.Dir)); err != nil {
			return results, err
		}
		once, tenfold := runs[0].median().Took.Seconds(), runs[1].median().Took.Seconds()
		results = append(results, atMost("tenfold/"+c.name, tenfold/once, 12, "times the time: %.2f against %.2f s", tenfold, once))
	}
	return results, err
}
