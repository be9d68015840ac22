package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/cmd/weir/internal/through"
	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/wire"
)

// throughConsole lists the subcommands that take --url.
var throughConsole = []string{
	"topic create", "topic list", "topic describe", "produce", "consume", "table dump", "table get",
	"compact", "explain", "erase", cobra.ShellCompRequestCmd,
}

// secret returns the token of the console that is served, or called.
func (c *cli) secret() string { return strings.TrimSpace(cmp.Or(c.token, os.Getenv("WEIR_TOKEN"))) }

// consoleOf returns the console through which a log is reached, if it is.
func consoleOf(log *changelog.Log) (*through.Driver, bool) {
	return core.As[*through.Driver]((*core.Log)(log))
}

// A keeper looks after a log's files.
type keeper interface {
	Compact(ctx context.Context, topic string) ([]compactor.Result, error)
	Explain(ctx context.Context, topic string) ([]compactor.Decision, error)
	Stats(ctx context.Context, topic string) ([]compactor.Stats, error)
	Erase(ctx context.Context, topic string, keys ...[]byte) error
}

func keeperOf(log *changelog.Log) keeper {
	if d, ok := consoleOf(log); ok {
		return d
	}
	return log
}

// lastValue returns a key's value, or nil. A console that has the table open
// spares it the reading of the topic.
func lastValue(ctx context.Context, log *changelog.Log, topic driver.Topic, key []byte) ([]byte, error) {
	if d, ok := consoleOf(log); ok {
		if value, err := d.Row(ctx, topic.Name, key); !errors.Is(err, wire.ErrNoTable) {
			return value, err
		}
	}
	values, err := lastValues(ctx, log, topic, key)
	return values[string(key)], err
}
