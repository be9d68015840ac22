package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"
)

// stepVariable carries a request to a child process.
const stepVariable = "WEIR_BENCHMARK_STEP"

// steps are the parts of a workload that run in a process of their own, so that
// their memory is theirs alone. A step that leaves Took zero is timed whole. It
// writes nothing to standard output.
type steps map[string]func(ctx context.Context, e env) (sample, error)

type request struct {
	Step string
	Env  env
}

// child runs one of the workload's steps in a new process of this program.
func (e env) child(ctx context.Context, step string, args ...string) (s sample, err error) {
	program, err := os.Executable()
	if err != nil {
		return s, err
	}
	e.Args = args
	encoded, err := json.Marshal(request{step, e})
	if err != nil {
		return s, err
	}
	cmd := exec.CommandContext(ctx, program)
	cmd.Env, cmd.Stderr = append(os.Environ(), stepVariable+"="+string(encoded)), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return s, fmt.Errorf("step %s: %w", step, err)
	}
	err = json.Unmarshal(out, &s)
	s.CPU = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return s, err
}

// runStepIfChild does not return in a process that child started.
func runStepIfChild() {
	encoded := os.Getenv(stepVariable)
	if encoded == "" {
		return
	}
	if err := runStep(encoded); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runStep(encoded string) error {
	var r request
	if err := json.Unmarshal([]byte(encoded), &r); err != nil {
		return err
	}
	for _, w := range workloads {
		step := w.steps[r.Step]
		if w.name != r.Env.Workload || step == nil {
			continue
		}
		stop, err := profile(w.name + "-" + r.Step)
		if err != nil {
			return err
		}
		defer stop()
		start := time.Now()
		s, err := step(context.Background(), r.Env)
		if err != nil {
			return err
		}
		if s.Took == 0 {
			s.Took = time.Since(start)
		}
		if s.Peak == 0 {
			s.Peak = peakMemory()
		}
		return json.NewEncoder(os.Stdout).Encode(s)
	}
	return fmt.Errorf("workload %s has no step %s", r.Env.Workload, r.Step)
}

// peakMemory is the most that this process has had resident. Where there is no
// /proc, it is what the Go runtime has taken from the system.
func peakMemory() int64 {
	status, _ := os.ReadFile("/proc/self/status")
	if _, rest, ok := bytes.Cut(status, []byte("VmHWM:")); ok {
		var kibibytes int64
		if _, err := fmt.Sscan(string(rest), &kibibytes); err == nil {
			return kibibytes << 10
		}
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.Sys)
}
