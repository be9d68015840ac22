package simtest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/vfs"
)

const (
	quickSeeds   = 12
	livesPerSeed = 16
	maxFailures  = 10 // end the long form
	// realPatience ends a seed that spins, or waits for a mutex: the bubble's time stands still for both.
	realPatience = 5 * time.Minute
)

func TestPromisesHoldUnderFaults(t *testing.T) {
	var injected tally
	failures := 0
	run := func(seed uint64) {
		if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { simulate(t, seed, &injected) }) {
			failures++
		}
	}
	switch {
	case os.Getenv("WEIR_SEED") != "":
		run(setting(t, "WEIR_SEED", 0))
	case os.Getenv("WEIR_LONG") != "":
		first, goal := setting(t, "WEIR_FROM", 1), setting(t, "WEIR_FAULTS", 100_000)
		seed := first
		for ; uint64(injected.total()) < goal && failures < maxFailures; seed++ {
			run(seed)
		}
		fmt.Printf("seeds %d to %d injected:\n%v", first, seed-1, &injected)
	default:
		for seed := range uint64(quickSeeds) {
			run(seed + 1)
		}
	}
}

func setting(t *testing.T, name string, fallback uint64) uint64 {
	if os.Getenv(name) == "" {
		return fallback
	}
	n, err := strconv.ParseUint(os.Getenv(name), 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

func simulate(t *testing.T, seed uint64, injected *tally) {
	s := &sim{seed: seed, dice: newDice(seed), injected: injected, disk: vfs.NewMem()}
	watchdog := time.AfterFunc(realPatience, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("P10: seed %d hangs\n%s", seed, s.history.recent()))
	})
	defer watchdog.Stop()
	synctest.Test(t, func(t *testing.T) {
		if s.run(); s.history.failed() {
			t.Errorf("%s\nreplay: WEIR_SEED=%d go test -count 20 ./internal/simtest", s.history.report(), seed)
		}
	})
}

// A sim is all that outlasts a life.
type sim struct {
	seed      uint64
	dice      dice
	injected  *tally
	history   history
	clock     jumpyClock
	disk      *vfs.Mem
	options   []changelog.Option
	workloads []workload
	lives     int
	erased    erasures
	// stateHarmed says that the local state may have to be rebuilt.
	stateHarmed bool
	stateLost   int // the last life after which it was deleted
}

// A workload uses one part of weir, and holds the model of it. Its methods run
// one at a time. They return weir's errors, and report broken promises to the life.
type workload interface {
	open(l *life) error
	// step does one random thing.
	step(l *life, d dice) error
	// check compares all that can be read with the model.
	check(l *life) error
	// settle checks what must hold in the end, once faults have stopped.
	settle(l *life) error
	// close ends whatever open and step have begun, even if they failed.
	close() error
}

func (s *sim) run() {
	s.configure()
	for range livesPerSeed {
		if s.live(s.plan()); s.history.failed() {
			return
		}
		s.betweenLives()
	}
	// What was stamped before the clock was set back waits for it to get there again.
	s.clock.jump(s.clock.latest().Sub(s.clock.Now()))
	s.live(plan{last: true})
}

// configure leaves some workloads out, so that faults fall more densely on the others.
func (s *sim) configure() {
	d := s.dice
	all := []workload{newRecords(d), newRows(d), newExpiring(d), newTopology(d), newAggregates(d)}
	s.workloads = []workload{all[s.seed%uint64(len(all))]}
	share := pick(d, 0, 0, 0.3, 1)
	for _, w := range all {
		if w != s.workloads[0] && d.chance(share) {
			s.workloads = append(s.workloads, w)
		}
	}
	budget, hold, cleaners := pick[int64](d, 1<<20, 8<<20), pick(d, 0, 24*time.Hour), 1+d.IntN(2)
	s.options = []changelog.Option{changelog.MemoryBudget(budget), changelog.TombstoneHold(hold), changelog.CompactionWorkers(cleaners)}
	s.history.settings = fmt.Sprintf("budget %d, tombstone hold %v, %d cleaners", budget, hold, cleaners)
	for _, w := range s.workloads {
		s.history.settings += fmt.Sprintf(", %T", w)
	}
}

// dice are for one goroutine.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func (d dice) fork() dice              { return newDice(d.Uint64()) }
func (d dice) chance(p float64) bool   { return d.Float64() < p }
func pick[T any](d dice, among ...T) T { return among[d.IntN(len(among))] }
func (d dice) key(keys int) string     { return fmt.Sprint("k", d.IntN(keys)) }

// skewed returns a number below 2^bits, of which every length is as likely.
func (d dice) skewed(bits int) int { return d.IntN(2 << d.IntN(bits)) }

// compacted returns the settings of a topic that gives the compactor much to do.
func (d dice) compacted() map[string]string {
	return map[string]string{
		"segment.bytes":       pick(d, "1024", "4096", "1MiB"),
		"delete.retention.ms": pick(d, "0", "2s"),
		"compression.type":    pick(d, "producer", "producer", "snappy"),
	}
}
