// Package simtest holds the simulator, which runs weir on a disk and a clock
// that misbehave, and checks the promises of docs/guarantees.md against a model.
//
// A seed picks settings and workloads, and then runs a series of lives. A life
// is one process: it opens the log, runs the workloads side by side under
// faults, and ends in a Close, a kill or a power loss. The last life has no
// faults, and in it everything must work and settle. Time is that of a
// testing/synctest bubble, so waiting is free, and a hang or a leaked goroutine
// fails the seed.
//
//	go test ./internal/simtest                                # a few fixed seeds
//	WEIR_LONG=1 go test -v -timeout 0 ./internal/simtest      # 100,000 faults
//	WEIR_SEED=17 go test -count 20 ./internal/simtest         # one seed again
//
// With WEIR_LONG, WEIR_FAULTS sets another number of faults, and WEIR_FROM the
// first seed. A seed fixes the settings and the plan of each life, but not how
// goroutines are scheduled, so a replay may need several tries.
package simtest
