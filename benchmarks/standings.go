package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir/weir/benchmarks/internal/kafkastreams"
	"github.com/weir/weir/changelog"
)

// The sides of a contest.
const (
	kafkaStreams = "Kafka Streams"
	weirOnKafka  = "weir on Kafka"
	weirEmbedded = "weir embedded"
)

// A standing is how one side did: the median of its runs, and their spread.
type standing struct {
	PerSecond  float64 `json:"per_second"`
	Slowest    float64 `json:"slowest"`
	Fastest    float64 `json:"fastest"`
	CPUSeconds float64 `json:"cpu_seconds"`
	PeakMB     float64 `json:"peak_mb"`
}

// standings are by side. One that could not run is absent.
type standings map[string]standing

func standingOf(runs samples, work float64) standing {
	rate := func(s sample) float64 { return math.Round(work / s.Took.Seconds()) }
	return standing{
		PerSecond: rate(runs.median()), Slowest: rate(runs[len(runs)-1]), Fastest: rate(runs.best()),
		CPUSeconds: rounded(runs.medianOf(func(s sample) float64 { return s.CPU.Seconds() })),
		PeakMB:     math.Round(runs.medianOf(sample.peakMB)),
	}
}

func (s standing) String() string {
	rate := fmt.Sprintf("%.0f a second (%.0f to %.0f)", s.PerSecond, s.Slowest, s.Fastest)
	if s.CPUSeconds == 0 { // it has no process of its own
		return rate
	}
	return fmt.Sprintf("%s, %.2f CPU s, %.0f MB", rate, s.CPUSeconds, s.PeakMB)
}

// lead is how many times the peer's rate a side has.
func (s standings) lead(side string) float64 { return s[side].PerSecond / s[kafkaStreams].PerSecond }

// A field collects the sides that can run here.
type field struct {
	names []string
	sides []side
}

func (f *field) enter(name string, s side) {
	f.names, f.sides = append(f.names, name), append(f.sides, s)
}

// run returns the runs of each side, by name.
func (f *field) run(e env) (map[string]samples, error) {
	runs, err := e.interleave(3, f.sides...)
	named := map[string]samples{}
	for i := range runs {
		named[f.names[i]] = runs[i]
	}
	return named, err
}

// rank runs the sides, each of which does so much work.
func (f *field) rank(e env, work float64) (standings, error) {
	runs, err := f.run(e)
	all := standings{}
	for name := range runs {
		all[name] = standingOf(runs[name], work)
	}
	return all, err
}

// A venue is what there is beside the embedded log. Without Kafka its log is
// nil, and without Java its peer.
type venue struct {
	log    *changelog.Log
	prefix string
	peer   *kafkastreams.Peer
}

// withVenue runs f with as much of a venue as there is, and says what it left out.
func withVenue(ctx context.Context, e env, f func(venue) error) error {
	if os.Getenv(brokersVariable) == "" {
		if err := f(venue{}); err != nil {
			return err
		}
		return errNoKafka
	}
	return onKafka(ctx, e, func(log *changelog.Log, prefix string) error {
		if !e.Peers {
			return f(venue{log: log, prefix: prefix})
		}
		if missing := kafkastreams.Missing(); missing != nil {
			if err := f(venue{log: log, prefix: prefix}); err != nil {
				return err
			}
			return fmt.Errorf("%w: Kafka Streams, since %w", errLeftOut, missing)
		}
		peer, err := kafkastreams.Start(ctx, e.Dir, os.Getenv(brokersVariable))
		if err != nil {
			return err
		}
		return errors.Join(f(venue{log, prefix, peer}), peer.Close())
	})
}

// play runs a match on every side that there is.
func (m *match) play(ctx context.Context) (all standings, err error) {
	defer os.RemoveAll(filepath.Join(m.env.Dir, fmt.Sprint(m.name, "-", m.size)))
	err = withVenue(ctx, m.env, func(v venue) error {
		var f field
		embedded, err := m.embedded(ctx)
		if err != nil {
			return err
		}
		f.enter(weirEmbedded, embedded)
		if v.log != nil {
			if err := m.fill(ctx, v.log, v.prefix); err != nil {
				return err
			}
			f.enter(weirOnKafka, m.onKafka(ctx, v.log, v.prefix))
		}
		if v.peer != nil {
			peer, err := m.onPeer(ctx, v.peer, v.log, v.prefix)
			if err != nil {
				return err
			}
			f.enter(kafkaStreams, peer)
		}
		all, err = f.rank(m.env, float64(m.records))
		return err
	})
	return all, err
}

// report is a result that has no target of its own.
func (s standings) report(name, work string) result {
	var b strings.Builder
	b.WriteString(work)
	for _, side := range []string{kafkaStreams, kafkaCleaner, weirOnKafka, weirEmbedded} {
		if standing, ok := s[side]; ok {
			fmt.Fprintf(&b, "\n    %-16s %v", side, standing)
		}
	}
	return result{Name: name, Detail: b.String(), Standings: s}
}
