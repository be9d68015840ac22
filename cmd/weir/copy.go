package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/weir/weir/changelog"
)

func copyCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy [TOPIC...] (--to-dir FOLDER | --to-brokers HOST:PORT)",
		Short: "Copy topics, with their cursors, to another log",
		Long: `Copy topics, or all of them, with their settings and cursors, to another log,
embedded or Kafka. Records keep their partitions and their order. Stop an app
first, and it goes on from the same place on the other log. After an
interruption, the same command goes on where it stopped.`,
		Example: `  weir --dir data copy --to-brokers k1:9092
  weir --brokers k1:9092 copy orders customers --to-dir data`,
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return c.completeTopic(cmd, nil, typed)
		},
	}
	var target location
	target.addFlags(cmd.Flags(), "to-")
	cmd.RunE = c.withLog(reading, func(ctx context.Context, from *changelog.Log, topics []string) error {
		to, err := c.open(ctx, target, creating)
		if err != nil {
			return err
		}
		copied, err := while(c, "Copying", func() ([]changelog.Copied, error) { return changelog.Copy(ctx, to, from, topics...) })
		if err = errors.Join(err, to.Close()); err != nil {
			return err
		}
		return c.report(copied, func(w io.Writer) {
			fmt.Fprintln(w, "TOPIC\tPARTITIONS\tRECORDS\tCURSORS")
			for _, t := range copied {
				fmt.Fprintf(w, "%s\t%d\t%d\t%d\n", t.Topic, t.Partitions, t.Records, t.Cursors)
			}
		})
	})
	return cmd
}
