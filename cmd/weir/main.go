// Command weir works with the topics and tables of an embedded log or a Kafka
// cluster. Run "weir help", or see docs/cli.md.
//
// Data goes to standard output, and messages to standard error. The exit status
// is 0 for success, 1 for a failure and 2 for a wrong call.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir/weir/changelog"
)

// commands holds every subcommand, in the order of the help.
var commands = []func(*cli) *cobra.Command{
	topicCommand,
	produceCommand,
	consumeCommand,
	tableCommand,
	compactCommand,
	explainCommand,
	eraseCommand,
	verifyCommand,
	salvageCommand,
	cursorCommand,
	appCommand,
	copyCommand,
	backupCommand,
	cdcCommand,
	serveCommand,
}

func main() {
	cobra.EnableCommandSorting = false
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	// Dying of a closed pipe, as in "weir table dump | head", would leave temporary rows behind.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// A cli is one run of the command: its streams, and the flags that all subcommands share.
type cli struct {
	stdin  io.Reader
	stdout *bufio.Writer // flushed when the subcommand returns
	stderr io.Writer

	location
	memory  string
	token   string
	json    bool
	started bool // whether the call was well formed enough to run

	takesURL   bool               // whether the subcommand works through a console
	logOptions []changelog.Option // for its log, beside those of the flags
}

// A usageError is a wrong call.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (status int) {
	c := &cli{stdin: stdin, stdout: bufio.NewWriterSize(stdout, 64<<10), stderr: stderr}
	root := c.root()
	root.SetArgs(args)
	root.SetOut(c.stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	flushed := c.stdout.Flush()
	if err == nil && flushed != nil {
		c.started, err = true, flushed
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(flushed, syscall.EPIPE) && errors.Is(err, syscall.EPIPE):
		return 1 // Whoever was reading has seen enough, and needs no message.
	case !c.started || errors.As(err, new(usageError)):
		c.sayf("weir: %v\nUsage: %s\nRun '%s --help' for more.", err, cmd.UseLine(), cmd.CommandPath())
		return 2
	}
	c.sayf("weir: %v", err)
	return 1
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "weir",
		Short: "Work with the topics and tables of an embedded log or a Kafka cluster",
		Example: `  weir --dir data produce profiles profiles.jsonl --compact
  weir --dir data table get profiles user_123
  weir --brokers localhost:9092 consume orders --follow`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			c.started, c.takesURL = err == nil, slices.Contains(throughConsole, strings.TrimPrefix(cmd.CommandPath(), "weir "))
			return err
		},
	}
	flags := root.PersistentFlags()
	c.addFlags(flags, "")
	flags.StringVar(&c.url, "url", "", "the `URL` of a running app's console")
	flags.StringVar(&c.token, "token", "", "the `SECRET` of the console that is served or called; better set in WEIR_TOKEN")
	flags.StringVar(&c.memory, "memory", "", "the memory budget for tables and for compaction, as a `SIZE` such as 64MiB")
	flags.BoolVar(&c.json, "json", false, "report in JSON")
	for _, command := range commands {
		root.AddCommand(command(c))
	}
	return root
}

// group returns a command that only holds others.
func group(name, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name + " COMMAND", Short: short, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return usagef("unknown command %q: did you mean %q?", args[0], near[0])
			}
			return usagef("unknown command %q", args[0])
		},
	}
	cmd.AddCommand(members...)
	return cmd
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
