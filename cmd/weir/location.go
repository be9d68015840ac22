package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/cmd/weir/internal/cluster"
	"github.com/weir/weir/cmd/weir/internal/through"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/settings"
	"github.com/weir/weir/internal/wire"
)

// A location is the flags that say where a log is.
type location struct {
	prefix  string // of the flags' names
	dir     string
	url     string
	cluster cluster.Flags
}

func (l *location) addFlags(flags *pflag.FlagSet, prefix string) {
	l.prefix = prefix
	flags.StringVar(&l.dir, prefix+"dir", "", "the `FOLDER` of an embedded log")
	_ = cobra.MarkFlagDirname(flags, prefix+"dir") // The flag exists.
	l.cluster.Add(flags, prefix)
}

// where returns the location that the flags, or else the environment, name.
func (l location) where() location {
	if l.dir+l.cluster.Brokers+l.url == "" {
		l.dir, l.cluster.Brokers = os.Getenv(cluster.Variable(l.prefix+"dir")), os.Getenv(cluster.Variable(l.prefix+"brokers"))
		if l.prefix == "" {
			l.url = os.Getenv("WEIR_URL")
		}
	}
	return l
}

// access is what a subcommand does to a log.
type access int

const (
	reading    access = iota // works beside a running writer
	writing                  // to a log that exists
	creating                 // makes the log if need be
	compacting               // as creating, and compacts in the background
)

// open opens the log that the flags, or else the environment, name.
func (c *cli) open(ctx context.Context, at location, mode access) (*changelog.Log, error) {
	options := []changelog.Option{changelog.Logger(slog.New(slog.NewTextHandler(c.stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))}
	if c.memory != "" {
		budget, err := settings.ParseBytes(c.memory)
		if err != nil {
			return nil, usagef("--memory: %w", err)
		}
		options = append(options, changelog.MemoryBudget(budget), changelog.CompactionMemory(budget))
	}
	if mode != compacting {
		options = append(options, changelog.ManualCompaction())
	}
	if mode == reading {
		options = append(options, changelog.ReadOnly())
	}
	options, at = append(options, c.logOptions...), at.where()
	if at.url != "" {
		base, err := wire.ParseBase(at.url)
		switch {
		case err != nil:
			return nil, usagef("--url: %w", err)
		case at.dir+at.cluster.Brokers != "":
			return nil, usagef("give one of --dir, --brokers and --url")
		case !c.takesURL:
			return nil, usagef("this command does not work through a console: give --dir or --brokers in place of --url")
		}
		return through.Open(ctx, base, c.secret(), options...)
	}
	if (at.dir == "") == (at.cluster.Brokers == "") {
		return nil, usagef("say where the log is, with either --%sdir FOLDER or --%[1]sbrokers HOST:PORT", at.prefix)
	}
	if at.dir == "" {
		config, err := at.cluster.Config()
		if err != nil {
			return nil, usageError{err}
		}
		return kafka.Open(ctx, config, options...)
	}
	if _, err := os.Stat(at.dir); errors.Is(err, os.ErrNotExist) && mode < creating {
		return nil, fmt.Errorf("there is no log in %q: check --%sdir, or start one with 'weir produce' or 'weir topic create'", at.dir, at.prefix)
	}
	log, err := changelog.Open(at.dir, options...)
	if errors.Is(err, changelog.ErrLocked) && c.takesURL {
		err = fmt.Errorf("%w; or go through that writer's console, with --url", err)
	}
	return log, err
}

// withLog makes a subcommand's body from a function of an open log.
func (c *cli) withLog(mode access, body func(ctx context.Context, log *changelog.Log, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		log, err := c.open(cmd.Context(), c.location, mode)
		if err != nil {
			return err
		}
		if err = body(cmd.Context(), log, args); err != nil {
			_ = log.Close() // The first error is the cause.
			return err
		}
		return log.Close()
	}
}

func driverOf(log *changelog.Log) driver.Driver { return (*core.Log)(log).Driver() }

// internalTopic reports whether a topic holds weir's or Kafka's own bookkeeping.
func internalTopic(name string) bool {
	return strings.HasPrefix(name, "_weir_") || strings.HasPrefix(name, "__")
}

// namedOrAll returns the topic named in args, or else every topic.
func namedOrAll(ctx context.Context, log *changelog.Log, args []string) ([]driver.Topic, error) {
	if len(args) == 0 {
		return driverOf(log).Topics(ctx)
	}
	topic, err := driverOf(log).Topic(ctx, args[0])
	return []driver.Topic{topic}, err
}

// completeTopic completes a first argument that is a topic.
func (c *cli) completeTopic(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	// A log that cannot be read just has no topics to offer.
	_ = c.withLog(reading, func(ctx context.Context, log *changelog.Log, _ []string) error {
		topics, err := driverOf(log).Topics(ctx)
		for _, topic := range topics {
			if !internalTopic(topic.Name) {
				names = append(names, topic.Name)
			}
		}
		return err
	})(cmd, nil)
	return names, cobra.ShellCompDirectiveNoFileComp
}
