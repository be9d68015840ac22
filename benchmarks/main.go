// Benchmarks measures weir against its targets, each beside its baseline in
// the same run.
//
//	go run ./benchmarks [--json] [--scale F] [--list] [NAME...]
//
// It exits with 1 if a workload fails or gives a wrong answer. A missed target
// is reported, and is no failure. With WEIR_BENCHMARK_PROFILES set to a folder,
// it writes CPU profiles there.
//
// A workload is one file, and one line in workloads.go.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
)

func main() {
	runStepIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	status := command(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func command(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	flags := flag.NewFlagSet("benchmarks", flag.ContinueOnError)
	flags.SetOutput(stderr)
	asJSON := flags.Bool("json", false, "print a JSON object for each target")
	scale := flags.Float64("scale", 1, "multiply the size of the work; targets are meant for 1")
	list := flags.Bool("list", false, "list the workloads")
	var chosen []workload
	for flags.Parse(args) == nil {
		if flags.NArg() == 0 {
			return runAll(ctx, chosen, *scale, *list, *asJSON, stdout, stderr)
		}
		i := slices.IndexFunc(workloads, func(w workload) bool { return w.name == flags.Arg(0) })
		if i < 0 {
			fmt.Fprintf(stderr, "there is no workload %q: --list names them\n", flags.Arg(0))
			break
		}
		chosen, args = append(chosen, workloads[i]), flags.Args()[1:]
	}
	return 2
}

func runAll(ctx context.Context, chosen []workload, scale float64, list, asJSON bool, stdout, stderr io.Writer) (status int) {
	if !(scale > 0 && scale <= maxScale) {
		fmt.Fprintf(stderr, "--scale takes a number above 0, up to %d\n", maxScale)
		return 2
	}
	if chosen == nil {
		chosen = workloads
	}
	for _, w := range chosen {
		if list {
			fmt.Fprintf(stdout, "%-18s %s\n", w.name, w.about)
			continue
		}
		fmt.Fprintf(stderr, "%s: %s\n", w.name, w.about)
		results, err := w.measure(ctx, scale)
		for _, r := range results {
			if asJSON {
				err = errors.Join(err, json.NewEncoder(stdout).Encode(r))
			} else {
				fmt.Fprintln(stdout, r)
			}
		}
		switch {
		case errors.Is(err, errLeftOut):
			fmt.Fprintf(stderr, "%s: %v\n", w.name, err)
		case err != nil:
			fmt.Fprintf(stderr, "%s failed: %v\n", w.name, err)
			status = 1
		}
	}
	return status
}
