// Benchmarks measures weir against its targets, each beside its baseline in
// the same run.
//
//	go run ./benchmarks [--json] [--scale F] [--peers=false] [--chart FILE] [--list] [NAME[/PART]...]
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
	"strings"
)

func main() {
	runStepIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	status := command(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

// A plan is what the command line asks for.
type plan struct {
	workloads    []workload
	env          env
	list, asJSON bool
	chart        string
}

func command(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	var p plan
	flags := flag.NewFlagSet("benchmarks", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.BoolVar(&p.asJSON, "json", false, "print a JSON object for each result")
	flags.Float64Var(&p.env.Scale, "scale", 1, "multiply the size of the work; targets are meant for 1")
	flags.BoolVar(&p.env.Peers, "peers", true, "start a broker if none is given, and run Kafka Streams and Kafka's cleaner")
	flags.StringVar(&p.chart, "chart", "", "draw weir beside Kafka Streams in this SVG `file`")
	flags.BoolVar(&p.list, "list", false, "list the workloads")
	for flags.Parse(args) == nil {
		if flags.NArg() == 0 {
			return p.run(ctx, stdout, stderr)
		}
		name, _, _ := strings.Cut(flags.Arg(0), "/")
		i := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })
		if i < 0 {
			fmt.Fprintf(stderr, "there is no workload %q: --list names them\n", name)
			break
		}
		w := workloads[i]
		w.name = flags.Arg(0)
		p.workloads, args = append(p.workloads, w), flags.Args()[1:]
	}
	return 2
}

func (p plan) run(ctx context.Context, stdout, stderr io.Writer) (status int) {
	if !(p.env.Scale > 0 && p.env.Scale <= maxScale) {
		fmt.Fprintf(stderr, "--scale takes a number above 0, up to %d\n", maxScale)
		return 2
	}
	if p.workloads == nil {
		p.workloads = workloads
	}
	var all []result
	for _, w := range p.workloads {
		if p.list {
			fmt.Fprintf(stdout, "%-18s %s\n", w.name, w.about)
			continue
		}
		fmt.Fprintf(stderr, "%s: %s\n", w.name, w.about)
		results, err := w.measure(ctx, p.env)
		for _, r := range results {
			if p.asJSON {
				err = errors.Join(err, json.NewEncoder(stdout).Encode(r))
			} else {
				fmt.Fprintln(stdout, r)
			}
		}
		all = append(all, results...)
		switch {
		case errors.Is(err, errLeftOut):
			fmt.Fprintf(stderr, "%s: %v\n", w.name, err)
		case err != nil:
			fmt.Fprintf(stderr, "%s failed: %v\n", w.name, err)
			status = 1
		}
	}
	if p.chart != "" {
		if err := drawChart(p.chart, all); err != nil {
			fmt.Fprintln(stderr, err)
			return 1
		}
	}
	return status
}
