package main

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/weir/weir/cdc/postgres"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/table"
)

// sourceFlags say what to copy from PostgreSQL.
type sourceFlags struct {
	postgres.Config
	settings []string
}

func (f *sourceFlags) add(cmd *cobra.Command, tables string) *cobra.Command {
	flags := cmd.Flags()
	flags.StringVar(&f.DSN, "dsn", "", "the connection string, as a `URL` or as keywords (default $WEIR_POSTGRES_DSN); PGPASSWORD and the like are read too")
	flags.StringVar(&f.Slot, "slot", "", "the `NAME` of the replication slot (default weir_ and a hash of the log's identity)")
	if tables != "" {
		flags.StringArrayVar(&f.Tables, "table", nil, tables)
	}
	cmd.PreRunE = f.check
	return cmd
}

// check also takes the names that follow one --table, and lists with commas.
func (f *sourceFlags) check(_ *cobra.Command, args []string) error {
	if f.DSN = cmp.Or(f.DSN, os.Getenv("WEIR_POSTGRES_DSN")); f.DSN == "" {
		return usagef("say where the database is, with --dsn postgres://USER@HOST/DATABASE")
	}
	var tables []string
	for _, list := range append(f.Tables, args...) {
		quoted := false
		tables = append(tables, strings.FieldsFunc(list, func(r rune) bool {
			quoted = quoted != (r == '"')
			return r == ',' && !quoted
		})...)
	}
	f.Tables, f.TopicSettings = nil, map[string]string{}
	for _, table := range tables {
		table = strings.TrimSpace(table)
		if _, err := postgres.Topic(table); err != nil {
			return usageError{err}
		}
		f.Tables = append(f.Tables, table)
	}
	for _, setting := range f.settings {
		name, value, ok := strings.Cut(setting, "=")
		if !ok {
			return usagef("--config takes KEY=VALUE, not %q", setting)
		}
		f.TopicSettings[name] = value
	}
	return nil
}

func cdcPostgresCommand(c *cli) *cobra.Command {
	var f sourceFlags
	var once bool
	cmd := f.add(&cobra.Command{
		Use:   "postgres --dsn DSN --table SCHEMA.NAME...",
		Short: "Keep a compacted topic, named SCHEMA.NAME, equal to each table",
		Long: `Take a snapshot of each table, and then stream its changes until interrupted.
The next run goes on where this one stopped. Between runs the server keeps its
WAL for the replication slot: when you are done, run 'weir cdc remove'.`,
		Example: `  weir --dir data cdc postgres --dsn postgres://app@db/shop --table public.orders --table public.customers
  weir --dir data table get public.orders '{"id":7}'`,
	}, "a table to copy, as `SCHEMA.NAME` with quotes as in SQL; may be repeated")
	cmd.RunE = c.withConsole(cmd, "", compacting, func(ctx context.Context, log *changelog.Log, _ []string) error {
		f.OnSnapshot = c.snapshotProgress()
		err := c.copyTables(ctx, log, f.Config, once)
		if errors.Is(err, postgres.ErrStale) {
			err = fmt.Errorf("%w, with --resnapshot", err)
		}
		return err
	})
	flags := cmd.Flags()
	flags.BoolVar(&once, "until-caught-up", false, "stop once the copies have all that was committed at the start")
	flags.StringVar(&f.Publication, "publication", "", "read the existing publication `NAME`, in place of one that weir keeps")
	flags.BoolVar(&f.Resnapshot, "resnapshot", false, "replace every copy with a new snapshot")
	flags.BoolVar(&f.StopIfStale, "stop-if-stale", false, "fail on a lost slot or a schema change, in place of warning and taking a new snapshot")
	flags.IntVar(&f.Partitions, "partitions", 0, "the `NUMBER` of partitions of each topic (default 1)")
	flags.StringArrayVar(&f.settings, "config", nil, "a setting for new topics, as `KEY=VALUE`")
	_ = cmd.MarkFlagRequired("table") // The flag exists.
	return cmd
}

func (c *cli) copyTables(ctx context.Context, log *changelog.Log, config postgres.Config, once bool) error {
	copier, err := postgres.Start(ctx, log, config)
	if err != nil {
		return err
	}
	if err = copier.CatchUp(ctx); err == nil {
		slot, at := copier.Slot(), copier.Position()
		err = errors.Join(c.donef(map[string]any{"slot": slot, "lsn": at}, "Caught up at %s, through the slot %s.", at, slot), c.stdout.Flush())
	}
	if err == nil && !once {
		err = copier.Wait(ctx)
	}
	if failure := copier.Close(); failure != nil || ctx.Err() != nil && !once {
		return failure // An interrupt is how streaming is meant to end.
	}
	return err
}

func (c *cli) snapshotProgress() func(table.Progress) {
	var bar *progressbar.ProgressBar
	return func(p table.Progress) {
		switch {
		case p.Finished:
			_ = bar.Close() // A bar that cannot be drawn stops nothing.
			c.sayf("Read %s of %s.", count(p.Done, "row"), p.Table)
		case p.Done == 0:
			bar = c.progress("Reading "+p.Table, cmp.Or(p.Total, -1))
		case p.Total == 0 || p.Done < p.Total:
			_ = bar.Set64(p.Done)
		}
	}
}

func cdcVerifyCommand(c *cli) *cobra.Command {
	var f sourceFlags
	return f.add(&cobra.Command{
		Use:   "verify --dsn DSN [--table SCHEMA.NAME...]",
		Short: "Compare copies with their tables, and list the rows that differ",
		Long: `Compare copies with their tables, and list the rows that differ. It works beside
a running 'weir cdc postgres', and does not take its lag for a difference.
With --json, each line has table, key, source and copy, with null for no row.`,
		Example: "  weir --dir data cdc verify --dsn postgres://app@db/shop",
		RunE: c.withLog(reading, func(ctx context.Context, log *changelog.Log, _ []string) error {
			reports, err := postgres.Verify(ctx, log, f.Config, c.printDifference)
			var different int64
			remedy := "no copier is running, so first run 'weir cdc postgres --until-caught-up'"
			for _, r := range reports {
				c.sayf("%s: %s, %d different, %d changing meanwhile.", r.Table, count(r.Rows, "row"), r.Different, r.Changing)
				if different += r.Different; r.Live {
					remedy = "run 'weir cdc postgres --resnapshot' to replace them"
				}
			}
			if err == nil && different > 0 {
				err = fmt.Errorf("the copies differ from their source in %s: %s", count(different, "row"), remedy)
			}
			return err
		}),
	}, "a table to compare, as `SCHEMA.NAME`; may be repeated (default all that are copied)")
}

func (c *cli) printDifference(d postgres.Difference) (err error) {
	source, copied := string(d.Source), string(d.Copy)
	if c.json {
		_, err = fmt.Fprintf(c.stdout, `{"table":%s,"key":%s,"source":%s,"copy":%s}`+"\n", jsonString(d.Table), d.Key, cmp.Or(source, "null"), cmp.Or(copied, "null"))
	} else {
		_, err = fmt.Fprintf(c.stdout, "%s %s\n  source: %s\n  copy:   %s\n", d.Table, d.Key, cmp.Or(source, "no row"), cmp.Or(copied, "no row"))
	}
	return err
}

func jsonString(text string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, text) // It replaces what is not UTF-8.
	return quoted
}

func cdcRemoveCommand(c *cli) *cobra.Command {
	var f sourceFlags
	return f.add(&cobra.Command{
		Use:   "remove --dsn DSN",
		Short: "Drop the replication slot and publication, so that the server can let its WAL go",
		Long: `Drop the replication slot, and the publication if weir made it. The topics stay.
If the log itself is gone, name the slot with --slot, and give no log.`,
		Example: "  weir --dir data cdc remove --dsn postgres://app@db/shop",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			remove := func(ctx context.Context, log *changelog.Log, _ []string) error {
				removed, err := postgres.Remove(ctx, log, f.Config)
				if err != nil {
					return err
				}
				return c.donef(removed, "Dropped the slot: %s. Dropped the publication: %s.", cmp.Or(removed.Slot, "none"), cmp.Or(removed.Publication, "none"))
			}
			if f.Slot == "" || c.dir+c.cluster.Brokers+os.Getenv("WEIR_DIR")+os.Getenv("WEIR_BROKERS") != "" {
				return c.withLog(writing, remove)(cmd, args)
			}
			log, err := changelog.OpenMemory()
			if err != nil {
				return err
			}
			return errors.Join(remove(cmd.Context(), log, args), log.Close())
		},
	}, "")
}
