package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

// maxScale keeps every scaled count far from overflow.
const maxScale = 1000

// errLeftOut is wrapped by a workload that lacks a server, to say what it left
// out. Its other results still count.
var errLeftOut = errors.New("left out")

// A workload measures some targets, and fails if weir's answer is wrong.
type workload struct {
	name, about string
	run         measurer
	steps       steps
}

type measurer func(ctx context.Context, e env) ([]result, error)

// An env is what a workload, or one of its steps, is given.
type env struct {
	Workload string
	Part     string // the one contest to run, if not all
	Scale    float64
	Peers    bool     // whether to run what needs Java
	Dir      string   // empty at first, shared with the steps, and removed at the end
	Args     []string // what child was given
}

func (w workload) measure(ctx context.Context, e env) ([]result, error) {
	e.Workload, e.Part, _ = strings.Cut(w.name, "/")
	dir, err := os.MkdirTemp("", "weir-benchmark-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	stop, err := profile(e.Workload)
	if err != nil {
		return nil, err
	}
	defer stop()
	e.Dir = dir
	return w.run(ctx, e)
}

// scaled returns a full-size count at this run's scale, and at least 1.
func (e env) scaled(n int) int { return max(1, int(float64(n)*e.Scale)) }

// profile starts a CPU profile, if they are asked for.
func profile(name string) (stop func(), err error) {
	dir := os.Getenv("WEIR_BENCHMARK_PROFILES")
	if dir == "" {
		return func() {}, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(dir, name+".pprof"))
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() {
		pprof.StopCPUProfile()
		file.Close()
	}, nil
}

// A result is one figure beside its target, or with no target, a report.
type result struct {
	Name      string    `json:"name"`
	Measured  float64   `json:"measured,omitzero"`
	Target    float64   `json:"target,omitzero"`
	Met       *bool     `json:"met,omitzero"`
	Detail    string    `json:"detail"` // the unit, and the figures behind a ratio
	Standings standings `json:"standings,omitzero"`
}

func atLeast(name string, measured, target float64, detail string, args ...any) result {
	return result{name, rounded(measured), rounded(target), new(measured >= target), fmt.Sprintf(detail, args...), nil}
}

func atMost(name string, measured, target float64, detail string, args ...any) result {
	return result{name, rounded(measured), rounded(target), new(measured <= target), fmt.Sprintf(detail, args...), nil}
}

// rounded also keeps a figure within what JSON can hold.
func rounded(x float64) float64 {
	if math.IsNaN(x) {
		return 0
	}
	return math.Round(min(max(x, -1e15), 1e15)*1000) / 1000
}

func (r result) String() string {
	if r.Met == nil {
		return fmt.Sprintf("%-28s %s", r.Name, r.Detail)
	}
	verdict := "met"
	if !*r.Met {
		verdict = "MISSED"
	}
	return fmt.Sprintf("%-28s %10g  target %-8g %-6s  %s", r.Name, r.Measured, r.Target, verdict, r.Detail)
}

// A sample is one run of one side of a comparison.
type sample struct {
	Took   time.Duration
	CPU    time.Duration      // of its whole process; child sets it
	Peak   int64              // resident bytes; child sets it
	Values map[string]float64 // whatever else the run has to tell
}

func (s sample) peakMB() float64 { return float64(s.Peak) / 1e6 }

// timed runs f as a sample.
func timed(f func() error) (sample, error) {
	runtime.GC()
	start := time.Now()
	err := f()
	return sample{Took: time.Since(start)}, err
}

// samples are the runs of one side, fastest first.
type samples []sample

func (s samples) best() sample   { return s[0] }
func (s samples) median() sample { return s[len(s)/2] }

func (s samples) medianOf(figure func(sample) float64) float64 {
	figures := make([]float64, len(s))
	for i := range s {
		figures[i] = figure(s[i])
	}
	slices.Sort(figures)
	return figures[len(s)/2]
}

// A side is one of the things that are compared. Each call is a run.
type side = func() (sample, error)

// interleave runs the sides in turn, so that the machine's noise falls on all
// alike, and returns the samples of each. Below a tenth of the full size, where
// only the answer matters, it runs one round.
func (e env) interleave(rounds int, sides ...side) ([]samples, error) {
	if e.Scale < 0.1 {
		rounds = 1
	}
	all := make([]samples, len(sides))
	for range rounds {
		for i, side := range sides {
			s, err := side()
			if err != nil {
				return nil, err
			}
			all[i] = append(all[i], s)
		}
	}
	for _, side := range all {
		slices.SortFunc(side, func(a, b sample) int { return int(a.Took - b.Took) })
	}
	return all, nil
}
