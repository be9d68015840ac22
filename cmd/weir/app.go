package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/stream"
)

func appCommand(c *cli) *cobra.Command {
	return group("app", "Reset a stream app, or send its dead letters through again", appResetCommand(c), appResendCommand(c))
}

func appResetCommand(c *cli) *cobra.Command {
	var from instant
	cmd := &cobra.Command{
		Use:   "reset APP",
		Short: "Delete a stopped app's state, so that it processes its input again",
		Long: `Delete the tables and repartitions of an app that has stopped. At its next start
it reads its streams from the start, or from a time, and its tables from the start.
Its output topics stay as they are, so their readers see its results again.`,
		Example: `  weir --dir data app reset shop
  weir --dir data app reset shop --from 2026-03-01T09:00:00Z`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: c.withLog(writing, func(ctx context.Context, log *changelog.Log, args []string) error {
			if err := stream.Reset(ctx, log, args[0], from.Time); err != nil {
				return err
			}
			report, start := map[string]any{"app": args[0]}, "the start"
			if !from.IsZero() {
				report["from"], start = from.UnixMilli(), from.String()
			}
			return c.donef(report, "Reset app %q, which will read from %s.", args[0], start)
		}),
	}
	cmd.Flags().Var(&from, "from", "read streams from this `TIME`: RFC 3339, a date in UTC, or a span before now such as 36h")
	return cmd
}

// An instant is a flag that takes a time.
type instant struct{ time.Time }

func (*instant) Type() string { return "time" }

func (i *instant) String() string {
	if i.IsZero() {
		return ""
	}
	return i.UTC().Format(time.RFC3339Nano)
}

func (i *instant) Set(text string) (err error) {
	if ago, err := time.ParseDuration(text); err == nil && ago > 0 {
		i.Time = time.Now().Add(-ago).Truncate(time.Millisecond)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if i.Time, err = time.Parse(layout, text); err == nil && i.Unix() >= 0 {
			return nil
		}
	}
	return errors.New("write a time since 1970, as 2026-03-01T09:00:00Z, 2026-03-01 or 36h")
}

func appResendCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "resend TOPIC",
		Short: "Send the dead letters of a topic back to where they came from",
		Long: `Append each dead letter to the partition that it came from, unless an earlier run
has. Every reader of those partitions sees the records again. Run one at a time.`,
		Example: "  weir --dir data app resend shop-dead-letters",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: c.completeTopic,
		RunE: c.withLog(writing, func(ctx context.Context, log *changelog.Log, args []string) error {
			sent, err := while(c, "Sending", func() (int, error) { return stream.Resend(ctx, log, args[0]) })
			if err != nil {
				return fmt.Errorf("after %s: %w", count(sent, "dead letter"), err)
			}
			return c.donef(map[string]any{"topic": args[0], "sent": sent}, "Sent %s again.", count(sent, "dead letter"))
		}),
	}
}
