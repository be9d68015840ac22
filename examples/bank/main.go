// Bank is an HTTP service of event-sourced accounts, with a saga that carries
// transfers between them, and a projection of those transfers.
//
//	go run ./examples/bank [--listen HOST:PORT] [--data DIR] [--brokers HOST:PORT]
//
//	curl -LX PUT localhost:8080/accounts/ann -d '{"email":"ann@example.com"}'
//	curl -LX PUT localhost:8080/accounts/bob -d '{"email":"bob@example.com"}'
//	curl -LX PUT localhost:8080/accounts/ann/deposits/d1 -d '{"cents":500}'
//	curl -LX PUT localhost:8080/accounts/ann/transfers/t1 -d '{"to":"bob","cents":200}'
//	curl localhost:8080/accounts/ann/transfers/t1
//	curl localhost:8080/accounts/bob/history
//
// A deposit or a transfer that is sent again under its key, within a day, happens
// once. On Kafka, run several, each with its own address and folder: one writes,
// and the others redirect to it. It authenticates nobody.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

func main() {
	b := &bank{}
	address := flag.String("listen", "127.0.0.1:8080", "the address to serve on, at which other replicas reach this one")
	flag.StringVar(&b.dir, "data", "bank-data", "the folder of the log or, on Kafka, of the local state")
	flag.StringVar(&b.brokers, "brokers", "", "run on this Kafka cluster, in place of an embedded log")
	flag.StringVar(&b.name, "name", "bank", "what the names of its topics begin with")
	flag.DurationVar(&b.failover, "failover", 10*time.Second, "on Kafka, how long a silent replica keeps its work")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	listener, err := net.Listen("tcp", *address)
	if err == nil {
		fmt.Println("listening on", listener.Addr())
		err = b.run(ctx, listener)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bank:", err)
		os.Exit(1)
	}
}

type bank struct {
	dir, brokers, name string
	failover           time.Duration

	accounts  *eventsource.Store[Account, Event]
	projector *stream.App
	transfers *table.Follower[string, Transfer]
}

func (b *bank) openLog(ctx context.Context) (*changelog.Log, error) {
	if b.brokers == "" {
		return changelog.Open(b.dir)
	}
	return kafka.Open(ctx, kafka.Config{Brokers: strings.Split(b.brokers, ","), StateDir: b.dir, SessionTimeout: b.failover})
}

// run serves until ctx ends, or any part fails.
func (b *bank) run(ctx context.Context, listener net.Listener) (err error) {
	defer listener.Close()
	log, err := b.openLog(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }() // which closes all that runs on it

	b.accounts, err = eventsource.Open(ctx, log, b.name+"-accounts", eventTypes, evolve,
		eventsource.Unique("email", func(a Account) string { return a.Email }),
		eventsource.Partitions(2),
		eventsource.Advertise(listener.Addr().String()))
	if err != nil {
		return err
	}
	saga, err := b.saga().Start(ctx, log)
	if err != nil {
		return err
	}
	if b.projector, err = b.projection().Start(ctx, log); err != nil {
		return err
	}
	if b.transfers, err = table.Follow(ctx, log, b.name+"-transfers", serde.String(), serde.JSON[Transfer]()); err != nil {
		return err
	}

	server := &http.Server{Handler: b.handler(), ReadTimeout: requestTimeout}
	defer server.Close()
	parts := []func(context.Context) error{
		b.accounts.Wait, saga.Wait, b.projector.Wait, b.transfers.Wait,
		func(context.Context) error { return server.Serve(listener) },
	}
	ended := make(chan error, len(parts))
	for _, wait := range parts {
		go func() { ended <- wait(ctx) }()
	}
	if err := <-ended; ctx.Err() == nil {
		return err
	}
	return nil
}
