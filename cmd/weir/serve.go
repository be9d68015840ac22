package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/cmd/weir/internal/exporting"
	"github.com/weir/weir/console"
)

const (
	defaultListen = "127.0.0.1:8080"
	// How long a client may take over its headers, may stay idle, and may hold up an exit.
	headerPatience, idlePatience, exitPatience = 10 * time.Second, 2 * time.Minute, 5 * time.Second
)

type logBody = func(ctx context.Context, log *changelog.Log, args []string) error

func serveCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve a log's console: a web page, queries, probes and metrics",
		Long: `Serve the console for a log until interrupted: the page at /, and /healthz, /readyz,
/metrics and /openapi.json. Any compacted topic can be read as a table.

It only reads, and so works beside a running writer. With --allow-writes it is
the log's writer, and compacts in the background. The standard OTEL_* variables
push metrics and traces to a collector.`,
		Example: `  weir --dir data serve
  WEIR_TOKEN=$(openssl rand -hex 16) weir --dir data serve --allow-writes`,
		Args: cobra.NoArgs,
	}
	cmd.RunE = c.withConsole(cmd, defaultListen, reading, func(ctx context.Context, _ *changelog.Log, _ []string) error {
		<-ctx.Done()
		return nil // An interrupt is how serving ends.
	})
	return cmd
}

// serveFlags say how to serve a console.
type serveFlags struct {
	listen string
	hosts  []string
	writes bool
}

// withConsole is withLog for a command that can serve the console while it runs.
// It adds the flags for that. With no address to listen on, nothing is served.
func (c *cli) withConsole(cmd *cobra.Command, listen string, mode access, body logBody) func(*cobra.Command, []string) error {
	var f serveFlags
	cmd.Flags().StringVar(&f.listen, "listen", listen, "serve the console at `HOST:PORT`; any but a loopback address needs --token")
	cmd.Flags().StringSliceVar(&f.hosts, "host", nil, "a `NAME` by which the console is reached, beside IP addresses and localhost")
	cmd.Flags().BoolVar(&f.writes, "allow-writes", false, "let holders of --token produce, compact and erase through the console")
	return func(cmd *cobra.Command, args []string) error {
		if f.listen == "" && listen == "" && !f.writes && f.hosts == nil {
			return c.withLog(mode, body)(cmd, args)
		}
		if c.where().url != "" {
			return usagef("a console serves the log itself: give --dir or --brokers")
		}
		address, options, err := f.check(c.secret())
		if err != nil {
			return usageError{err}
		}
		exporters, err := exporting.Start(cmd.Context(), version())
		if err != nil {
			return err
		}
		defer func() {
			if err := exporters.Stop(); err != nil {
				c.sayf("weir: the last telemetry was not exported: %v", err)
			}
		}()
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return fmt.Errorf("%w: choose another address with --listen", err)
		}
		defer listener.Close()
		access := mode
		if c.logOptions = exporters.Options; f.writes {
			access = compacting
		}
		return c.withLog(access, func(ctx context.Context, log *changelog.Log, args []string) error {
			handler, err := console.New(log, append(options, console.Metrics(exporters.Metrics))...)
			if err != nil {
				return usageError{err}
			}
			return c.serve(ctx, listener, handler, func(ctx context.Context) error { return body(ctx, log, args) })
		})(cmd, args)
	}
}

// check returns the address to bind, and the console's options.
func (f *serveFlags) check(token string) (address string, options []console.Option, err error) {
	host, port, err := net.SplitHostPort(f.listen)
	if err != nil {
		return "", nil, fmt.Errorf("--listen takes HOST:PORT, such as %s, not %q", defaultListen, f.listen)
	}
	if strings.EqualFold(host, "localhost") { // whatever a resolver would make of it
		host = "127.0.0.1"
	}
	options = []console.Option{console.BrowseTopics(), console.Hosts(f.hosts...)}
	ip, err := netip.ParseAddr(host)
	if err != nil && host != "" {
		options = append(options, console.Hosts(host))
	}
	switch {
	case token != "":
		options = append(options, console.Token(token))
	case !ip.IsLoopback():
		return "", nil, fmt.Errorf("--listen %s would let other machines read the whole log: set WEIR_TOKEN or --token, or listen on 127.0.0.1:%s", f.listen, port)
	case f.writes:
		return "", nil, errors.New("--allow-writes needs a token: set WEIR_TOKEN or --token")
	}
	if f.writes {
		options = append(options, console.AllowWrites())
	}
	return net.JoinHostPort(host, port), options, nil
}

// serve answers requests for as long as work runs, and stops that if it cannot.
func (c *cli) serve(ctx context.Context, listener net.Listener, handler *console.Console, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	server := &http.Server{Handler: handler, ReadHeaderTimeout: headerPatience, IdleTimeout: idlePatience}
	served := make(chan error, 1)
	go func() {
		defer cancel()
		served <- server.Serve(listener)
	}()
	c.sayf("The console is at http://%s/", listener.Addr())
	err := work(ctx)
	grace, stop := context.WithTimeout(context.WithoutCancel(ctx), exitPatience)
	defer stop()
	if err = errors.Join(err, handler.Close()); server.Shutdown(grace) != nil {
		_ = server.Close() // Only slow clients are left.
	}
	if failure := <-served; !errors.Is(failure, http.ErrServerClosed) {
		return errors.Join(err, failure)
	}
	return err
}
