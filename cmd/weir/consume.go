package main

import (
	"context"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/cmd/weir/internal/records"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/schema"
)

func consumeCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records as JSON Lines",
		Long: `Print a topic's records, from the start to the current end, in offset order
within each partition. weir's own tables are shown decoded. The output is valid
input to produce. No cursor is stored.`,
		Example: `  weir --dir data consume orders --follow
  weir --dir data consume orders | weir --dir other produce orders`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: c.completeTopic,
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "wait for more records, until interrupted")
	only := cmd.Flags().IntP("partition", "p", -1, "read this partition alone")
	raw := cmd.Flags().Bool("raw", false, "do not decode weir's own tables")
	cmd.RunE = c.withLog(reading, func(ctx context.Context, log *changelog.Log, args []string) error {
		topic, formats, err := lookUp(ctx, log, args[0])
		if err != nil {
			return err
		}
		if *only >= topic.Partitions {
			return usagef("topic %q has partitions 0 to %d", topic.Name, topic.Partitions-1)
		}
		if *raw {
			formats = schema.Topic{}
		}
		bounds, err := driverOf(log).Bounds(ctx, topic.Name)
		if err != nil {
			return err
		}
		var spans []span
		for p, b := range bounds {
			if *only < 0 || *only == p {
				spans = append(spans, span{driver.Partition{Topic: topic.Name, Index: p}, b.End})
			}
		}
		if *follow {
			return c.follow(ctx, log, formats, spans)
		}
		for _, s := range spans {
			if err := c.print(ctx, log, formats, []span{s}); err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}

// A span is a partition from its start up to, and not including, end.
type span struct {
	partition driver.Partition
	end       int64
}

func (c *cli) follow(ctx context.Context, log *changelog.Log, formats schema.Topic, spans []span) error {
	for i := range spans {
		spans[i].end = math.MaxInt64
	}
	if err := c.print(ctx, log, formats, spans); ctx.Err() == nil {
		return err
	}
	return nil // An interrupt is how following ends.
}

// print prints the records of the spans, as they come.
func (c *cli) print(ctx context.Context, log *changelog.Log, formats schema.Topic, spans []span) error {
	wake := make(chan struct{}, 1)
	readers := make([]driver.Reader, len(spans))
	for i, s := range spans {
		r, err := driverOf(log).Reader(ctx, s.partition, driver.Position{Offset: driver.Oldest}, driver.ReadOptions{Wake: wake})
		if err != nil {
			return err
		}
		defer r.Close()
		readers[i] = r
	}
	for ctx.Err() == nil {
		done, idle := true, true
		for i, r := range readers {
			polled, err := r.Poll()
			if err == nil {
				err = c.printRecords(formats, spans[i], polled)
			}
			if err != nil {
				return err
			}
			done, idle = done && r.Position().Offset >= spans[i].end, idle && len(polled) == 0
		}
		if done {
			return nil
		}
		if idle {
			if err := c.stdout.Flush(); err != nil {
				return err
			}
			select {
			case <-wake:
			case <-ctx.Done():
			}
		}
	}
	return context.Cause(ctx)
}

func (c *cli) printRecords(formats schema.Topic, s span, polled []batch.Record) error {
	for _, r := range polled {
		if r.Offset >= s.end {
			break
		}
		shown := records.Record{Key: r.Key, Value: r.Value, Time: time.UnixMilli(r.Time)}
		for name, value := range r.Headers.All() {
			shown.Headers = append(shown.Headers, records.Header{Name: name, Value: value})
		}
		if _, err := c.stdout.Write(records.AppendRecord(c.stdout.AvailableBuffer(), formats, shown, s.partition.Index, r.Offset)); err != nil {
			return err
		}
	}
	return nil
}
