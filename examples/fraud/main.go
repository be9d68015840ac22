// Command fraud scores made-up card payments, and prints an alert for each that
// looks wrong. Stop it with Ctrl-C or SIGTERM, and it goes on where it was.
//
//	go run ./examples/fraud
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
	"syscall"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// A Payment is keyed by its merchant's ID.
type Payment struct {
	ID, Card string
	Cents    int64
}

// A Merchant takes payments.
type Merchant struct {
	Name  string
	Risky bool
}

// A Case is all that is known of a payment.
type Case struct {
	Payment  Payment
	Merchant Merchant
	Recent   int64 // the card's payments in the last minute, with this one
	Score    int   // from 0 to 100
}

const alertScore = 70

func detector(service scorer) *stream.Builder {
	b := stream.NewBuilder("fraud")
	merchants := b.Table("merchants", serde.String(), serde.JSON[Merchant]())
	cases := b.Stream("payments", serde.String(), serde.JSON[Payment]()).
		LeftJoinTable(merchants, func(p Payment, m stream.Maybe[Merchant]) Case {
			return Case{Payment: p, Merchant: m.Or(Merchant{Name: "an unknown merchant", Risky: true})}
		}).
		SelectKey(func(_ string, c Case) string { return c.Payment.Card }).
		Rolling("recent", time.Minute,
			func(n int64, _ Case) int64 { return n + 1 },
			func(n int64, _ Case) int64 { return n - 1 }).
		MapValues(func(_ string, r stream.Rolled[Case, int64]) Case {
			r.Value.Recent = r.Aggregate
			return r.Value
		})

	alerts := cases.
		Call("score", service.score, stream.Concurrency(32), stream.Timeout(5*time.Second)).
		Filter(func(_ string, c Case) bool { return c.Score >= alertScore })
	alerts.To("alerts", serde.String(), serde.JSON[Case]())
	alerts.ForEach("print", func(_ context.Context, card string, c Case) error {
		_, err := fmt.Printf("%s scores %d: %d cents at %s, payment %d of the minute\n", card, c.Score, c.Payment.Cents, c.Merchant.Name, c.Recent)
		return err
	})
	return b
}

func main() {
	dir := flag.String("dir", "data", "the log's folder")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, *dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir string) (err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(serveScore), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // calls fail if it ends early
	defer server.Close()

	log, err := changelog.Open(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	starting := context.WithoutCancel(ctx) // which is brief, so a signal can wait for it
	till, err := openTill(starting, log)
	if err != nil {
		return err
	}
	app, err := detector(newScorer("http://"+listener.Addr().String())).Start(starting, log, stream.DeadLetters("fraud-dead-letters"))
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	ringing := make(chan error)
	go func() {
		err := till.ring(ctx)
		stop()
		ringing <- err
	}()
	_ = app.Wait(ctx) // until a signal or a failure, which Close returns
	err = app.Close() // ends the calls under way, and commits what is finished
	stop()
	return errors.Join(err, <-ringing)
}
