package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/driver"
)

func cursorCommand(c *cli) *cobra.Command {
	return group("cursor", "List and delete the stored positions of readers", cursorListCommand(c), cursorDeleteCommand(c))
}

type cursorReport struct {
	Name      string `json:"name"`
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Offset    int64  `json:"offset"` // the next to be read, or -1 if it has read nothing
	Lag       int64  `json:"lag"`    // in offsets
}

func cursorListCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:     "list [TOPIC]",
		Short:   "List cursors, and how far each is behind",
		Example: "  weir --dir data cursor list profiles",
		Args:    cobra.MaximumNArgs(1), ValidArgsFunction: c.completeTopic,
		RunE: c.withLog(reading, func(ctx context.Context, log *changelog.Log, args []string) error {
			reports, err := cursorReports(ctx, log, args)
			if err != nil {
				return err
			}
			return c.report(reports, func(w io.Writer) {
				fmt.Fprintln(w, "CURSOR\tTOPIC\tPARTITION\tOFFSET\tLAG")
				for _, r := range reports {
					fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%d\n", r.Name, r.Topic, r.Partition, r.Offset, r.Lag)
				}
			})
		}),
	}
}

func cursorReports(ctx context.Context, log *changelog.Log, args []string) (reports []cursorReport, err error) {
	cursors, err := driverOf(log).Cursors(ctx, "")
	if err != nil {
		return nil, err
	}
	topics, err := namedOrAll(ctx, log, args)
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		var bounds []driver.Bounds
		for _, cursor := range cursors {
			if cursor.Partition.Topic != topic.Name {
				continue
			}
			if bounds == nil {
				if bounds, err = driverOf(log).Bounds(ctx, topic.Name); err != nil {
					return nil, err
				}
			}
			if p := cursor.Partition.Index; p < len(bounds) {
				reports = append(reports, cursorReport{cursor.Name, topic.Name, p, cursor.Offset, bounds[p].End - max(cursor.Offset, bounds[p].Start)})
			}
		}
	}
	slices.SortFunc(reports, func(a, b cursorReport) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return reports, nil
}

func cursorDeleteCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a reader's cursors, so that they hold no tombstones back",
		Long: `Delete the cursors of one name, on every topic. Do it only for a reader that is
gone for good: one that comes back reads its input again from the start.`,
		Example: "  weir --dir data cursor delete old-indexer",
		Args:    cobra.ExactArgs(1),
		RunE: c.withLog(writing, func(ctx context.Context, log *changelog.Log, args []string) error {
			cursors, err := driverOf(log).Cursors(ctx, args[0])
			if err != nil {
				return err
			}
			if len(cursors) == 0 || args[0] == "" {
				return fmt.Errorf("there is no cursor named %q: see 'weir cursor list'", args[0])
			}
			if err := log.DeleteCursor(ctx, args[0]); err != nil {
				return err
			}
			return c.donef(map[string]any{"name": args[0], "cursors": len(cursors)}, "Deleted %s named %q.", count(len(cursors), "cursor"), args[0])
		}),
	}
}
