package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/console"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// serve keeps the shop open, with its console, until ctx ends.
func (d *demo) serve(ctx context.Context) error {
	app, err := d.shop.Start(ctx, d.log, stream.DeadLetters(d.name+"-dead-letters"))
	if err != nil {
		return err
	}
	defer app.Close()
	handler, err := console.New(d.log)
	if err != nil {
		return err
	}
	server := http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	trading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(server.Serve(d.listener)) }()
	go func() { stop(app.Wait(trading)) }()
	d.say("Orders keep coming. The console is at http://%s/, until you press Ctrl-C.", d.listener.Addr())
	if err := d.trade(trading); ctx.Err() == nil {
		return errors.Join(err, context.Cause(trading))
	}
	return nil
}

// trade makes up events at a pace that can be watched, and now and then a bad one.
func (d *demo) trade(ctx context.Context) error {
	topic, err := changelog.OpenTopic(ctx, d.log, d.name+"-events", serde.String(), serde.MsgPack[Event]())
	for n, tick := 0, time.Tick(100*time.Millisecond); err == nil; n++ {
		messages := make([]changelog.Message[string, Event], 500)
		for i := range messages {
			messages[i] = d.customers.next()
		}
		if err = topic.Append(ctx, messages...); err == nil && n%300 == 0 {
			err = d.log.Append(ctx, changelog.Record{Topic: d.name + "-events", Key: []byte("order-0"), Value: []byte("not an event")})
		}
		<-tick
	}
	return err
}

// listen takes the port before the work starts, so that a busy one is known at once.
func (d *demo) listen() (err error) {
	if d.listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", d.port)); err != nil {
		return fmt.Errorf("%w: choose another with --port", err)
	}
	return nil
}
