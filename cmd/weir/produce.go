package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/cmd/weir/internal/records"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/settings"
)

func produceCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "produce TOPIC [FILE]",
		Short: "Append records from a file or standard input",
		Long: `Append records from a file, which may be gzipped, or from standard input.
A missing topic is created.

A line is a record, such as {"key":"user_123","value":{"status":"Away"}}, with
an optional "time" and "headers". "value":null is a tombstone. With -K, a line
is text. With --key-field, --time-field or --format, or from a .csv file, each
JSON object or CSV row is a value.

A file is checked before any of it goes in.`,
		Example: `  weir --dir data produce profiles profiles.jsonl --compact
  echo 'user_123:' | weir --dir data produce profiles -K : -Z
  weir --dir data produce orders orders.csv --key-field id --time-field placed`,
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: c.completeTopic,
	}
	var flags inputFlags
	flags.add(cmd)
	compact := cmd.Flags().Bool("compact", false, "create the topic with cleanup.policy=compact")
	partitions := cmd.Flags().Int("partitions", 1, "the number of partitions of a topic that is created")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := flags.check(); err != nil {
			return err
		}
		if *partitions < 1 {
			return usagef("--partitions is at least 1")
		}
		in, err := c.openInput(append(args, "")[1])
		if err != nil {
			return err
		}
		defer in.close()
		fresh := driver.Topic{Name: args[0], Partitions: *partitions, Config: map[string]string{}}
		if *compact {
			fresh.Config["cleanup.policy"] = "compact"
		}
		return c.withLog(creating, func(ctx context.Context, log *changelog.Log, _ []string) error {
			return c.produce(ctx, log, fresh, in, &flags)
		})(cmd, args)
	}
	return cmd
}

// produce appends in to a topic, which it creates as fresh describes if it is missing.
func (c *cli) produce(ctx context.Context, log *changelog.Log, fresh driver.Topic, in *input, flags *inputFlags) error {
	topic, formats, err := lookUp(ctx, log, fresh.Name)
	missing := errors.Is(err, changelog.ErrNoTopic)
	switch {
	case internalTopic(fresh.Name):
		return fmt.Errorf("the topic name %q is reserved for bookkeeping", fresh.Name)
	case missing:
		topic = fresh
		if err := settings.CheckTopicName(topic.Name); err != nil {
			return err
		}
	case err != nil:
		return err
	case topic.Partitions > 1 && (formats.Note != "" || formats.Key.Serde == schema.SerdeWindowed):
		return fmt.Errorf("topic %q is a table that may place its rows by part of their keys: write through the program that owns it", topic.Name)
	case fresh.Compacted() && !topic.Compacted():
		return fmt.Errorf("topic %q exists, and is not compacted: drop --compact, or run 'weir topic alter %[1]s --config cleanup.policy=compact'", topic.Name)
	}

	flags.Topic, flags.Note = formats, func(note string) { c.sayf("weir: %s: %s", in.name, note) }
	options, err := c.options(flags, in)
	if err == nil && in.file != nil {
		rules := rulesOf(topic)
		err = c.read(in, "Checking", func(r io.Reader) error {
			return records.Read(r, options, func(record records.Record) error {
				return errors.Join(context.Cause(ctx), rules.check(record))
			})
		})
		options.Note = nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w (nothing was produced)", in.name, err)
	}

	if missing {
		err := log.CreateTopic(ctx, topic.Name, changelog.TopicConfig{Partitions: topic.Partitions, Settings: topic.Config})
		if err != nil && !errors.Is(err, changelog.ErrTopicExists) {
			return err
		}
		if topic, err = driverOf(log).Topic(ctx, topic.Name); err != nil {
			return err
		}
	}
	n, err := appendAll(ctx, log, topic, func(add func(records.Record) error) error {
		if err := c.read(in, "Producing", func(r io.Reader) error { return records.Read(r, options, add) }); err != nil {
			return fmt.Errorf("%s: %w", in.name, err)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%w (%s went in before that)", err, count(n, "record"))
	}
	return c.donef(map[string]any{"topic": topic.Name, "records": n}, "Produced %s to %q.", count(n, "record"), topic.Name)
}
