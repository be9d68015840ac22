package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/cdc/debezium"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/cmd/weir/internal/records"
)

func cdcDebeziumCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "debezium TOPIC [FILE]",
		Short: "Apply Debezium's change events to a compacted topic",
		Long: `Apply one table's change events, from a file or standard input, to a compacted
topic. A missing topic is created.

A line is an event, or a key, a tab and an event. A key alone is a tombstone.
Events that were applied before change nothing, so after a bad line it is safe
to mend the file and run again.`,
		Example: `  weir --dir data cdc debezium orders orders.jsonl --key id
  kcat -C -b k1:9092 -t shop.public.orders -u -K '\t' | weir --dir data cdc debezium orders`,
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: c.completeTopic,
	}
	var config debezium.Config
	flags := cmd.Flags()
	flags.StringSliceVar(&config.Key, "key", nil, "the key's `COLUMNS`, with commas between, for lines that have no key")
	flags.BoolVar(&config.Raw, "raw", false, "leave logical types, such as decimals and dates, undecoded")
	flags.BoolVar(&config.Flattened, "flattened", false, "read bare rows, from ExtractNewRecordState")
	flags.StringVar(&config.Placeholder, "placeholder", "", "the `TEXT` of the connector's unavailable.value.placeholder")
	tables := flags.StringSlice("table", nil, "take only the events of the table `NAME` or SCHEMA.NAME; may be repeated")
	encoding := flags.String("encoding", "", encodingHelp)
	options := records.Options{Format: records.Messages}
	var in *input
	apply := c.withConsole(cmd, "", creating, func(ctx context.Context, log *changelog.Log, args []string) error {
		w, err := debezium.OpenWriter(ctx, log, args[0], config, *tables...)
		if err != nil {
			return err
		}
		defer w.Close()
		if err := c.applyEvents(ctx, w, in, options); err != nil {
			return err
		}
		n := w.Stats()
		return c.donef(n, "Applied %s to %q, and passed over %d replayed and %d others.", count(n.Applied, "event"), args[0], n.Replayed, n.Ignored)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if options.Encoding, err = encodingNamed(*encoding); err != nil {
			return err
		}
		for i, column := range config.Key {
			config.Key[i] = strings.TrimSpace(column)
		}
		if internalTopic(args[0]) {
			return fmt.Errorf("the topic name %q is reserved for bookkeeping", args[0])
		}
		if in, err = c.openInput(append(args, "")[1]); err != nil {
			return err
		}
		defer in.close()
		return apply(cmd, args)
	}
	return cmd
}

// pipeQuiet is how long an input must pause before what it has sent is committed.
const pipeQuiet = 50 * time.Millisecond

// applyEvents applies and commits the input, as far as it is good.
func (c *cli) applyEvents(ctx context.Context, w *debezium.Writer, in *input, options records.Options) error {
	var mu sync.Mutex // guards w, busy and over
	var busy, over bool
	// A read of a pipe cannot be interrupted, so nothing waits for this goroutine after a failure.
	ended := make(chan error, 1)
	go func() {
		ended <- c.read(in, "Applying", func(r io.Reader) error {
			return records.Read(r, options, func(message records.Record) error {
				mu.Lock()
				defer mu.Unlock()
				if busy = true; over {
					return context.Canceled
				}
				return withFlagHint(w.Apply(context.WithoutCancel(ctx), message.Key, message.Value))
			})
		})
	}()
	pauses := time.NewTicker(pipeQuiet)
	defer pauses.Stop()
	for {
		var failure, err error
		last := true
		select {
		case failure = <-ended:
		case <-ctx.Done():
			if in.file != nil { // An interrupt is how a pipe is meant to end.
				failure = context.Cause(ctx)
			}
		case <-pauses.C:
			last = false
		}
		mu.Lock()
		if last || !busy && in.file == nil {
			err = w.Commit(context.WithoutCancel(ctx))
		}
		busy, over = false, last || err != nil
		applied := w.Stats().Applied
		mu.Unlock()
		switch {
		case err != nil:
			return err
		case failure != nil:
			return fmt.Errorf("%s: %w (%s went in before that)", in.name, failure, count(applied, "event"))
		case last:
			return nil
		}
	}
}

// withFlagHint names the flag that mends an error.
func withFlagHint(err error) error {
	switch {
	case errors.Is(err, debezium.ErrNoKey):
		return fmt.Errorf("%w: add --key COLUMN", err)
	case errors.Is(err, debezium.ErrNotEvent):
		return fmt.Errorf("%w: for bare rows add --flattened, and for a key alone --key", err)
	case errors.Is(err, debezium.ErrSeveralTables):
		return fmt.Errorf("%w: choose with --table", err)
	}
	return err
}
