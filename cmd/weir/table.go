package main

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/cmd/weir/internal/records"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
)

func tableCommand(c *cli) *cobra.Command {
	return group("table", "Read a topic as a table: the last value of each key", tableDumpCommand(c), tableGetCommand(c))
}

func tableDumpCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "dump TOPIC",
		Short: "Print a topic's live rows, in byte order of the key",
		Long: `Print a topic's live rows as JSON Lines, in byte order of the key. A table that
does not fit in --memory is sorted in a temporary folder. No cursor is stored.`,
		Example: "  weir --dir data table dump profiles",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: c.completeTopic,
		RunE: c.withLog(reading, func(ctx context.Context, log *changelog.Log, args []string) error {
			topic, formats, err := lookUp(ctx, log, args[0])
			if err != nil {
				return err
			}
			shards, err := c.materialize(ctx, log, topic)
			if err != nil {
				return err
			}
			rows, err := store.NewSnapshot(ctx, shards, store.Range{}, nil)
			if err != nil {
				return err
			}
			defer rows.Close()
			for row, ok := rows.Next(); ok && ctx.Err() == nil; row, ok = rows.Next() {
				if _, err := c.stdout.Write(records.AppendRow(c.stdout.AvailableBuffer(), formats, notNull(row.Key), notNull(row.Value))); err != nil {
					return err
				}
			}
			return errors.Join(rows.Err(), context.Cause(ctx))
		}),
	}
}

// notNull keeps what is empty from showing as null.
func notNull(b []byte) []byte {
	if b == nil {
		return []byte{}
	}
	return b
}

// materialize restores a topic into the log's store, which goes when a read-only log is closed.
func (c *cli) materialize(ctx context.Context, log *changelog.Log, topic driver.Topic) ([]*store.Shard, error) {
	local, err := (*core.Log)(log).Store()
	if err != nil {
		return nil, err
	}
	shards := make([]*store.Shard, topic.Partitions)
	for p := range shards {
		if shards[p], err = local.Scratch(ctx, topic, p); err != nil {
			return nil, err
		}
	}
	const steps = 1000
	bar := c.progress("Reading "+topic.Name, steps)
	defer bar.Close()
	return shards, store.RestoreAll(ctx, shards, func(done, total int64) { _ = bar.Set64(done * steps / max(total, 1)) })
}

// addKeyFormatFlag adds the flag that says how a KEY argument is written.
func addKeyFormatFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("key-format", "", "take KEY as the stored bytes, in the `FORMAT` text or base64")
}

func tableGetCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get TOPIC KEY",
		Short: "Print one row, or fail if there is none",
		Long:  "Print one row, or exit with 1 if there is none. KEY is text, or JSON as 'table dump' shows it.",
		Example: `  weir --dir data table get profiles user_123
  weir --dir data table get public.orders '{"id":7}'`,
		Args: cobra.ExactArgs(2), ValidArgsFunction: c.completeTopic,
	}
	mark := addKeyFormatFlag(cmd)
	cmd.RunE = c.withLog(reading, func(ctx context.Context, log *changelog.Log, args []string) error {
		topic, formats, err := lookUp(ctx, log, args[0])
		if err != nil {
			return err
		}
		key, err := display.TypedKey(formats.Key, args[1], display.Mark(*mark))
		if err != nil {
			return usagef("the key: %w", err)
		}
		value, err := while(c, "Reading "+topic.Name, func() (value []byte, err error) {
			if value, err = lastValue(ctx, log, topic, key); value != nil || err != nil || *mark != "" {
				return value, err
			}
			if key, err = storedSpelling(ctx, log, topic, key); key == nil {
				return nil, err
			}
			return lastValue(ctx, log, topic, key)
		})
		if err != nil {
			return err
		}
		if _, remote := consoleOf(log); value == nil && remote && strings.HasPrefix(args[1], "{") && strings.Contains(args[1], ",") {
			return fmt.Errorf("topic %q has no row for the key %s, with its members in that order", topic.Name, args[1])
		}
		if value == nil {
			return fmt.Errorf("topic %q has no row for the key %s", topic.Name, args[1])
		}
		_, err = c.stdout.Write(records.AppendRow(nil, formats, key, value))
		return err
	})
	return cmd
}

// storedSpelling returns a key of the topic that is the same JSON object as key,
// but compact or with its members in another order, or nil.
func storedSpelling(ctx context.Context, log *changelog.Log, topic driver.Topic, key []byte) (stored []byte, err error) {
	if _, remote := consoleOf(log); remote { // where a miss should not fetch the whole topic
		return display.Unspaced(key), nil
	}
	sorted := func(key []byte) []byte {
		out, err := jsontext.AppendFormat(nil, key, jsontext.ReorderRawObjects(true))
		if err != nil || out[0] != '{' {
			return nil
		}
		return out
	}
	want := sorted(key)
	for p := 0; p < topic.Partitions && want != nil; p++ {
		_, err := driver.ReadToEnd(ctx, driverOf(log), driver.Partition{Topic: topic.Name, Index: p}, driver.Position{Offset: driver.Oldest}, true,
			func(polled []batch.Record) error {
				for _, r := range polled {
					if r.Value != nil && len(r.Key) == len(want) && bytes.Equal(sorted(r.Key), want) {
						stored = bytes.Clone(r.Key)
					}
				}
				return nil
			})
		if errors.Is(err, changelog.ErrMissedDeletes) {
			p-- // as in lastValues
		} else if err != nil {
			return nil, err
		}
	}
	return stored, nil
}

// lastValues returns the last value, nil for a tombstone, of each of the keys
// that has any record. It reads every partition, since the topic's writers may
// place keys in any way.
func lastValues(ctx context.Context, log *changelog.Log, topic driver.Topic, keys ...[]byte) (map[string][]byte, error) {
	wanted, values := map[string]bool{}, map[string][]byte{}
	for _, key := range keys {
		wanted[string(key)] = true
	}
	for p := 0; p < topic.Partitions; p++ {
		found := map[string][]byte{}
		_, err := driver.ReadToEnd(ctx, driverOf(log), driver.Partition{Topic: topic.Name, Index: p}, driver.Position{Offset: driver.Oldest}, true,
			func(polled []batch.Record) error {
				for _, r := range polled {
					if r.Key != nil && wanted[string(r.Key)] {
						found[string(r.Key)] = bytes.Clone(r.Value)
					}
				}
				return nil
			})
		if errors.Is(err, changelog.ErrMissedDeletes) {
			p-- // The compactor overtook this read, so it starts again.
			continue
		}
		if err != nil {
			return nil, err
		}
		for key, value := range found {
			if values[key] == nil {
				values[key] = value
			}
		}
	}
	return values, nil
}
