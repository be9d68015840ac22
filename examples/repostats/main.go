// Repostats keeps a table of a git repository's live files, and of how often each
// has changed. A deleted file leaves the table, and a second run processes only
// what is new.
//
//	go run ./examples/repostats [--data DIR] [--list] [REPOSITORY | FILE.jsonl[.gz]]
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

// A Version is a file's content, by its git hash.
type Version struct {
	Blob string `json:"blob"`
}

// A File is a row of the table.
type File struct {
	Blob    string
	Changes int
}

func main() {
	data := flag.String("data", "repostats-data", "the folder of the log, one for each repository")
	list := flag.Bool("list", false, "print every file's path and hash")
	flag.Parse()
	if flag.NArg() > 1 {
		fmt.Fprintln(os.Stderr, "repostats: give one repository or file, after the flags")
		os.Exit(2)
	}
	if err := run(context.Background(), *data, cmp.Or(flag.Arg(0), "."), *list, os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "repostats:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, data, source string, list bool, out, messages io.Writer) (err error) {
	log, err := changelog.Open(data)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	if err := ingest(ctx, log, history(ctx, source)); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}

	b := stream.NewBuilder("repostats")
	files := b.Changes(topic, serde.String(), serde.JSON[Version]()).
		GroupByKey().
		Aggregate("files", func(f File, c stream.Change[Version]) (File, bool) {
			return File{c.Value.Blob, f.Changes + 1}, !c.Deleted
		})
	app, err := b.Start(ctx, log)
	if err != nil {
		return err
	}
	if err := app.CatchUp(ctx); err != nil {
		return err
	}

	var rows []table.Row[string, File]
	for row, err := range app.View(files).All(ctx) {
		if err != nil {
			return err
		}
		rows = append(rows, row)
	}
	stats := app.Stats()
	fmt.Fprintf(messages, "%d live files; %d new changes processed, %d changelog offsets restored\n", len(rows), stats.Processed, stats.Restored)
	report(out, rows, list)
	return nil
}

func report(out io.Writer, rows []table.Row[string, File], list bool) {
	if list {
		for _, row := range rows {
			fmt.Fprintf(out, "%s\t%s\n", row.Key, row.Value.Blob)
		}
		return
	}
	slices.SortStableFunc(rows, func(a, b table.Row[string, File]) int { return b.Value.Changes - a.Value.Changes })
	for _, row := range rows[:min(len(rows), 10)] {
		fmt.Fprintf(out, "%6d  %s\n", row.Value.Changes, row.Key)
	}
}
