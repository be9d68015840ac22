package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// run-counter DIR [VALUE...] counts the topic "in" by key, fails on those values, and prints the counts.
func runCounter(ts *testscript.TestScript, _ bool, args []string) {
	ctx := context.Background()
	log, err := changelog.Open(ts.MkAbs(args[0]), changelog.Logger(slog.New(slog.DiscardHandler)))
	ts.Check(err)
	defer func() { ts.Check(log.Close()) }()
	b := stream.NewBuilder("counter")
	counts := b.Stream("in", serde.String(), serde.String()).Peek(func(_, value string) {
		if slices.Contains(args[1:], value) {
			panic("unlucky")
		}
	}).GroupByKey().Count("counts")
	app, err := b.Start(ctx, log, stream.DeadLetters("dead"))
	ts.Check(err)
	ts.Check(app.CatchUp(ctx))
	for row, err := range app.View(counts).All(ctx) {
		ts.Check(err)
		fmt.Fprintf(ts.Stdout(), "%s=%d;", row.Key, row.Value)
	}
}
