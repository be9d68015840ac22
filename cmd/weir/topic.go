package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/settings"
)

func topicCommand(c *cli) *cobra.Command {
	return group("topic", "Create, change, list, describe and delete topics",
		topicCreateCommand(c), topicAlterCommand(c), topicListCommand(c), topicDescribeCommand(c), topicDeleteCommand(c))
}

// configFlag collects --config KEY=VALUE. A value may hold commas, as in "compact,delete".
type configFlag map[string]string

func addConfigFlag(cmd *cobra.Command) configFlag {
	config := configFlag{}
	cmd.Flags().Var(config, "config", "a setting under Kafka's name, which also takes units, as in 24h and 64MiB (repeatable)")
	_ = cmd.RegisterFlagCompletionFunc("config", func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
		for _, name := range settings.Names() {
			names = append(names, name+"=")
		}
		return names, cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveNoFileComp
	}) // The flag exists.
	return config
}

func (configFlag) String() string { return "" }
func (configFlag) Type() string   { return "KEY=VALUE" }

func (f configFlag) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return errors.New("a setting is KEY=VALUE, as in cleanup.policy=compact")
	}
	f[name] = value
	return nil
}

func topicCreateCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Create a topic",
		Long:    "Create a topic. Its settings are " + strings.Join(settings.Names(), ", ") + ".",
		Example: "  weir --dir data topic create profiles --partitions 4 --config cleanup.policy=compact --config segment.bytes=64MiB",
		Args:    cobra.ExactArgs(1),
	}
	partitions, config := cmd.Flags().Int("partitions", 1, "the number of partitions"), addConfigFlag(cmd)
	cmd.RunE = c.withLog(creating, func(ctx context.Context, log *changelog.Log, args []string) error {
		if *partitions < 1 {
			return usagef("--partitions is at least 1")
		}
		if err := log.CreateTopic(ctx, args[0], changelog.TopicConfig{Partitions: *partitions, Settings: config}); err != nil {
			return err
		}
		return c.donef(map[string]any{"topic": args[0], "partitions": *partitions}, "Created topic %q with %s.", args[0], count(*partitions, "partition"))
	})
	return cmd
}

func topicAlterCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "alter NAME --config KEY=VALUE...",
		Short:   "Change a topic's settings",
		Example: "  weir --dir data topic alter profiles --config max.compaction.lag.ms=24h",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: c.completeTopic,
	}
	config := addConfigFlag(cmd)
	cmd.MarkFlagsOneRequired("config")
	cmd.RunE = c.withLog(writing, func(ctx context.Context, log *changelog.Log, args []string) error {
		if err := log.AlterTopic(ctx, args[0], changelog.TopicConfig{Settings: config}); err != nil {
			return err
		}
		return c.donef(map[string]any{"topic": args[0], "config": config}, "Changed %s of topic %q.", count(len(config), "setting"), args[0])
	})
	return cmd
}

func topicDeleteCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:     "delete NAME",
		Short:   "Delete a topic, with its records and the cursors on it",
		Example: "  weir --dir data topic delete profiles",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: c.completeTopic,
		RunE: c.withLog(writing, func(ctx context.Context, log *changelog.Log, args []string) error {
			if err := log.DeleteTopic(ctx, args[0]); err != nil {
				return err
			}
			return c.donef(map[string]any{"topic": args[0]}, "Deleted topic %q.", args[0])
		}),
	}
}

// topicReport is what list and describe say. What only an embedded log knows is absent on Kafka.
type topicReport struct {
	Name       string            `json:"name"`
	Partitions int               `json:"partitions"`
	Records    *int64            `json:"records,omitempty"`
	Bytes      *int64            `json:"bytes,omitempty"`
	Config     map[string]string `json:"config"`
	Offsets    []offsetsReport   `json:"offsets,omitempty"`
	Stats      []compactor.Stats `json:"stats,omitempty"`
	Encoding   *schema.Topic     `json:"encoding,omitempty"`
}

type offsetsReport struct {
	Partition int   `json:"partition"`
	Start     int64 `json:"start"`
	End       int64 `json:"end"`
}

func summarize(ctx context.Context, log *changelog.Log, topic driver.Topic) (r topicReport, err error) {
	r = topicReport{Name: topic.Name, Partitions: topic.Partitions, Config: topic.Config}
	if r.Stats, err = keeperOf(log).Stats(ctx, topic.Name); errors.Is(err, errors.ErrUnsupported) {
		return r, nil
	}
	r.Records, r.Bytes = new(int64), new(int64)
	for _, s := range r.Stats {
		*r.Records += s.Records
		*r.Bytes += s.Bytes
	}
	return r, err
}

func topicListCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List topics", Example: "  weir --dir data topic list", Args: cobra.NoArgs}
	all := cmd.Flags().Bool("all", false, "include weir's and Kafka's bookkeeping topics")
	cmd.RunE = c.withLog(reading, func(ctx context.Context, log *changelog.Log, _ []string) error {
		topics, err := driverOf(log).Topics(ctx)
		if err != nil {
			return err
		}
		var reports []topicReport
		for _, topic := range topics {
			if internalTopic(topic.Name) && !*all {
				continue
			}
			r, err := summarize(ctx, log, topic)
			if err != nil {
				return err
			}
			r.Stats = nil
			reports = append(reports, r)
		}
		return c.report(reports, func(w io.Writer) {
			fmt.Fprintln(w, "TOPIC\tPARTITIONS\tPOLICY\tRECORDS\tSIZE")
			for _, r := range reports {
				held := "-\t-"
				if r.Bytes != nil {
					held = fmt.Sprintf("%d\t%s", *r.Records, size(*r.Bytes))
				}
				fmt.Fprintf(w, "%s\t%d\t%s\t%s\n", r.Name, r.Partitions, r.Config["cleanup.policy"], held)
			}
		})
	})
	return cmd
}

func topicDescribeCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:     "describe NAME",
		Short:   "Show a topic's settings, offsets, sizes and compaction statistics",
		Example: "  weir --dir data topic describe profiles --json",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: c.completeTopic,
		RunE: c.withLog(reading, func(ctx context.Context, log *changelog.Log, args []string) error {
			topic, formats, err := lookUp(ctx, log, args[0])
			if err != nil {
				return err
			}
			r, err := summarize(ctx, log, topic)
			if err != nil {
				return err
			}
			bounds, err := driverOf(log).Bounds(ctx, topic.Name)
			if err != nil {
				return err
			}
			for p, b := range bounds {
				r.Offsets = append(r.Offsets, offsetsReport{p, b.Start, b.End})
			}
			if formats.Value.Serde != "" {
				r.Encoding = &formats
			}
			return c.report(r, r.print)
		}),
	}
}

// lookUp returns a topic, and how its records are encoded if weir's tables write it.
func lookUp(ctx context.Context, log *changelog.Log, name string) (topic driver.Topic, formats schema.Topic, err error) {
	if topic, err = driverOf(log).Topic(ctx, name); err == nil {
		formats, _, err = (*core.Log)(log).Description(ctx, name)
	}
	return topic, formats, err
}

func (r topicReport) print(w io.Writer) {
	fmt.Fprintf(w, "Topic %q has %s", r.Name, count(r.Partitions, "partition"))
	if r.Bytes != nil {
		fmt.Fprintf(w, ", with %s in %s", count(*r.Records, "record"), size(*r.Bytes))
	}
	fmt.Fprintln(w, ".")
	if r.Encoding != nil {
		fmt.Fprintf(w, "Its keys are %s, and its values are %s.\n", r.Encoding.Key.Serde, r.Encoding.Value.Serde)
	}
	fmt.Fprintln(w, "\nSETTING\tVALUE")
	for _, name := range slices.Sorted(maps.Keys(r.Config)) {
		fmt.Fprintf(w, "%s\t%s\n", name, r.Config[name])
	}
	fmt.Fprint(w, "\nPARTITION\tSTART\tEND")
	if len(r.Stats) > 0 {
		fmt.Fprint(w, "\tRECORDS\tSEGMENTS\tCLEAN\tDIRTY\tUNCLEANABLE\tDIRTY RATIO\tTOMBSTONES")
	}
	for p, o := range r.Offsets {
		fmt.Fprintf(w, "\n%d\t%d\t%d", p, o.Start, o.End)
		if p < len(r.Stats) {
			s := r.Stats[p]
			fmt.Fprintf(w, "\t%d\t%d\t%s\t%s\t%s\t%.2f\t%d", s.Records, s.Segments, size(s.CleanBytes), size(s.DirtyBytes), size(s.UncleanableBytes), s.DirtyRatio, s.Tombstones)
		}
	}
	fmt.Fprintln(w)
	for _, s := range r.Stats {
		printCleaning(w, s)
	}
}

func printCleaning(w io.Writer, s compactor.Stats) {
	if !s.LastPass.IsZero() {
		fmt.Fprintf(w, "Partition %d was last cleaned at %s, in %v: %s read, %s written.\n",
			s.Partition, s.LastPass.Format(time.RFC3339), s.PassDuration.Round(time.Millisecond), size(s.BytesRead), size(s.BytesWritten))
	}
	for _, hold := range s.Holds {
		fmt.Fprintf(w, "Partition %d keeps up to %s for %q, which is at offset %d.\n", s.Partition, count(hold.Tombstones, "tombstone"), hold.Name, hold.Offset)
	}
	if s.NullKeys > 0 {
		fmt.Fprintf(w, "Partition %d has dropped %s with no key.\n", s.Partition, count(s.NullKeys, "record"))
	}
	if s.Failure != "" {
		fmt.Fprintf(w, "Partition %d could not be cleaned: %s\n", s.Partition, s.Failure)
	}
}
