package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/display"
)

func compactCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "compact [TOPIC]",
		Short: "Clean a topic, or all topics, now",
		Long: `Clean now, the active segment too, whatever the dirty ratio. The lag, retention
and tombstone settings still hold: 'weir explain' says what they keep.`,
		Example: "  weir --dir data compact profiles",
		Args:    cobra.MaximumNArgs(1), ValidArgsFunction: c.completeTopic,
		RunE: c.withLog(writing, func(ctx context.Context, log *changelog.Log, args []string) error {
			results, err := eachTopic(ctx, c, log, args, "Compacting", keeperOf(log).Compact)
			if len(results) == 0 && err != nil {
				return err
			}
			return errors.Join(err, c.report(results, func(w io.Writer) {
				fmt.Fprintln(w, "TOPIC\tPARTITION\tRECORDS BEFORE\tRECORDS AFTER\tSIZE BEFORE\tSIZE AFTER")
				for _, r := range results {
					fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%s\t%s\n", r.Topic, r.Partition, r.RecordsBefore, r.RecordsAfter, size(r.BytesBefore), size(r.BytesAfter))
				}
			}))
		}),
	}
}

// eachTopic gathers the results of work on the topic named in args, or else on
// every topic. A failure in one does not stop the others.
func eachTopic[T any](ctx context.Context, c *cli, log *changelog.Log, args []string, doing string,
	work func(context.Context, string) ([]T, error),
) (all []T, err error) {
	topics, err := namedOrAll(ctx, log, args)
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		some, failure := while(c, doing+" "+topic.Name, func() ([]T, error) { return work(ctx, topic.Name) })
		all, err = append(all, some...), errors.Join(err, failure)
		if ctx.Err() != nil || errors.Is(err, errors.ErrUnsupported) {
			break
		}
	}
	return all, err
}

func explainCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:     "explain TOPIC",
		Short:   "Say why a topic is or is not being compacted, and what would change that",
		Example: "  weir --dir data explain profiles",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: c.completeTopic,
		RunE: c.withLog(reading, func(ctx context.Context, log *changelog.Log, args []string) error {
			decisions, err := keeperOf(log).Explain(ctx, args[0])
			if err != nil {
				return err
			}
			return c.report(decisions, printEach(decisions))
		}),
	}
}

func printEach[T fmt.Stringer](items []T) func(io.Writer) {
	return func(w io.Writer) {
		for _, item := range items {
			fmt.Fprintln(w, item)
		}
	}
}

func eraseCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase TOPIC KEY...",
		Short: "Delete keys, and remove every value that they ever had from the disk",
		Long: `Delete keys, and remove every value that they ever had from the log's files
before returning. Their tombstones then go like any other. It reads the whole
topic, so erase many keys at a time. KEY is text, or JSON as 'table dump' shows it.`,
		Example: "  weir --dir data erase profiles user_123 user_456",
		Args:    cobra.MinimumNArgs(2), ValidArgsFunction: c.completeTopic,
	}
	mark := addKeyFormatFlag(cmd)
	cmd.RunE = c.withLog(writing, func(ctx context.Context, log *changelog.Log, args []string) error {
		topic, formats, err := lookUp(ctx, log, args[0])
		if err != nil {
			return err
		}
		keys := make([][]byte, len(args)-1)
		for i, text := range args[1:] {
			if keys[i], err = display.TypedKey(formats.Key, text, display.Mark(*mark)); err != nil {
				return usagef("the key %s: %w", text, err)
			}
		}
		met, err := while(c, "Erasing", func() (map[string][]byte, error) {
			met, err := lastValues(ctx, log, topic, keys...)
			if err != nil {
				return nil, err
			}
			return met, keeperOf(log).Erase(ctx, topic.Name, keys...)
		})
		if err != nil {
			return err
		}
		// A typing mistake must not pass for an erasure.
		for i, key := range keys {
			if _, ok := met[string(key)]; !ok {
				c.sayf("weir: topic %q had no record with the key %s: check its spelling against 'weir table dump'", topic.Name, args[1+i])
			}
		}
		return c.donef(map[string]any{"topic": topic.Name, "keys": len(keys)}, "Erased %s from %q.", count(len(keys), "key"), topic.Name)
	})
	return cmd
}
