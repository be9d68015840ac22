package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir/weir/changelog"
)

func verifyCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:     "verify [TOPIC]",
		Short:   "Check every checksum and offset, and name each damaged file",
		Example: "  weir --dir data verify",
		Args:    cobra.MaximumNArgs(1), ValidArgsFunction: c.completeTopic,
		RunE: c.withLog(reading, func(ctx context.Context, log *changelog.Log, args []string) error {
			damage, err := eachTopic(ctx, c, log, args, "Verifying", log.Verify)
			switch {
			case len(damage) > 0:
				return errors.Join(c.report(damage, printEach(damage)), err, fmt.Errorf(
					"the log is damaged in %s: restore the folder from a backup, or drop what is listed with 'weir salvage %s'",
					count(len(damage), "place"), damage[0].Topic))
			case err != nil:
				return err
			}
			return c.donef(damage, "No damage found.")
		}),
	}
}

func salvageCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "salvage TOPIC",
		Short: "Drop a topic's damaged records for good, so that the rest can be read",
		Long: `Drop for good what 'weir verify' lists for a topic, and print what was lost.
Every other record keeps its offset. A key whose last record is lost goes back to
an earlier one, if compaction has left any.`,
		Example: "  weir --dir data verify profiles || weir --dir data salvage profiles",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: c.completeTopic,
		RunE: c.withLog(writing, func(ctx context.Context, log *changelog.Log, args []string) error {
			lost, err := eachTopic(ctx, c, log, args, "Salvaging", log.Salvage)
			if err == nil && !c.json {
				c.sayf("Dropped %s from %q.", count(len(lost), "damaged part"), args[0])
			}
			return errors.Join(err, c.report(lost, printEach(lost)))
		}),
	}
}
