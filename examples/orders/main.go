// Orders shows weir's main job from end to end. It makes up order events, keeps
// two views of them, compacts a changelog, deletes its local state, restores it,
// and compares. With --console it then keeps running, to be watched in a browser.
//
//	go run ./examples/orders [--events N] [--brokers HOST:PORT] [--console [--port N]]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

func main() {
	d := demo{out: os.Stdout, progress: io.Discard}
	flag.IntVar(&d.events, "events", 3_000_000, "how many events to make up")
	flag.StringVar(&d.brokers, "brokers", "", "run on this Kafka cluster, in place of an embedded log")
	flag.BoolVar(&d.console, "console", false, "then keep running, and serve the console")
	flag.IntVar(&d.port, "port", 8080, "the console's port, on 127.0.0.1")
	flag.Parse()
	if info, err := os.Stderr.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		d.progress = os.Stderr
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := d.run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

type demo struct {
	events        int
	brokers       string
	console       bool
	port          int
	out, progress io.Writer

	name, dir string
	shop      shop
	log       *changelog.Log
	before    views
	customers *customers
	listener  net.Listener
}

func (d *demo) run(ctx context.Context) (err error) {
	if d.events < 1 {
		return errors.New("--events must be at least 1")
	}
	if d.console {
		if err := d.listen(); err != nil {
			return err
		}
		defer d.listener.Close()
	}
	if d.dir, err = os.MkdirTemp("", "weir-orders"); err != nil {
		return err
	}
	defer os.RemoveAll(d.dir)
	if d.name = "shop"; d.brokers != "" {
		d.name = filepath.Base(d.dir) // a cluster may have seen earlier runs
	}
	d.shop = newShop(d.name)
	if err := d.open(ctx, changelog.ManualCompaction()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.close()) }()
	for _, step := range []func(context.Context) error{d.generate, d.process, d.compact, d.restore} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if d.console {
		return d.serve(ctx)
	}
	return nil
}

// open is all that differs between a laptop and a cluster. Compaction is manual
// at first only to show a before and an after.
func (d *demo) open(ctx context.Context, embedded ...changelog.Option) (err error) {
	state := filepath.Join(d.dir, "state")
	if d.brokers != "" {
		d.log, err = kafka.Open(ctx, kafka.Config{Brokers: strings.Split(d.brokers, ","), StateDir: state})
	} else {
		d.log, err = changelog.Open(filepath.Join(d.dir, "log"), append(embedded, changelog.StateDir(state))...)
	}
	return err
}

// close deletes the demo's topics, which a cluster would keep.
func (d *demo) close() error {
	if d.log == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	topics, err := d.log.Topics(ctx)
	for _, topic := range topics {
		if strings.HasPrefix(topic, d.name+"-") {
			err = errors.Join(err, d.log.DeleteTopic(ctx, topic))
		}
	}
	return errors.Join(err, d.log.Close())
}

func (d *demo) say(format string, args ...any) {
	d.status("")
	fmt.Fprintf(d.out, format+"\n", args...)
}

// status rewrites the progress line.
func (d *demo) status(format string, args ...any) {
	fmt.Fprintf(d.progress, "\r\033[K"+format, args...)
}

func (d *demo) generate(ctx context.Context) error {
	if err := d.log.CreateTopic(ctx, d.name+"-events", changelog.TopicConfig{Partitions: 4}); err != nil {
		return err
	}
	topic, err := changelog.OpenTopic(ctx, d.log, d.name+"-events", serde.String(), serde.MsgPack[Event]())
	if err != nil {
		return err
	}
	d.customers = newCustomers(d.events/60 + 1)
	started, source := time.Now(), d.customers
	var messages []changelog.Message[string, Event]
	for n := 1; n <= d.events; n++ {
		if messages = append(messages, source.next()); len(messages) == 50_000 || n == d.events {
			if err := topic.Append(ctx, messages...); err != nil {
				return err
			}
			messages = messages[:0]
			d.status("writing events: %d%%", 100*n/d.events)
		}
	}
	d.say("Wrote %d events of %d orders in %.1f s.", d.events, source.orders, time.Since(started).Seconds())
	return nil
}

func (d *demo) process(ctx context.Context) error {
	started := time.Now()
	app, err := d.shop.Start(ctx, d.log)
	if err != nil {
		return err
	}
	defer app.Close()
	if err := d.watch(ctx, app); err != nil {
		return err
	}
	took := time.Since(started).Seconds()
	d.say("Processed them exactly once in %.1f s: %.0f events a second.", took, float64(d.events)/took)
	if d.before, err = d.read(ctx, app); err != nil {
		return err
	}
	d.say("  open orders: %d live rows", len(d.before.open))
	for _, country := range countries {
		d.say("  revenue in %s: %14.2f", country, float64(d.before.revenue[country])/100)
	}
	return app.Close()
}

// watch shows a live view until the app has caught up.
func (d *demo) watch(ctx context.Context, app *stream.App) error {
	done := make(chan error, 1)
	go func() { done <- app.CatchUp(ctx) }()
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case err := <-done:
			return err
		case <-tick:
			if cents, _, err := app.View(d.shop.revenue).Get(ctx, "JP"); err == nil {
				d.status("processing: %d records, revenue in JP %.2f", app.Stats().Processed, float64(cents)/100)
			}
		}
	}
}

type views struct {
	open    map[string]Order
	revenue map[string]int64
}

func (d *demo) read(ctx context.Context, app *stream.App) (v views, err error) {
	if v.open, err = collect(ctx, app, d.shop.open); err == nil {
		v.revenue, err = collect(ctx, app, d.shop.revenue)
	}
	return v, err
}

func collect[V any](ctx context.Context, app *stream.App, t stream.Table[string, V]) (map[string]V, error) {
	rows := map[string]V{}
	for row, err := range app.View(t).All(ctx) {
		if err != nil {
			return nil, err
		}
		rows[row.Key] = row.Value
	}
	return rows, nil
}

func (d *demo) compact(ctx context.Context) error {
	if d.brokers != "" {
		d.say("The brokers compact the changelog in their own time.")
		return nil
	}
	d.status("compacting")
	topic := d.name + "-open-orders-changelog"
	// Tombstones would go a few seconds later anyway.
	if err := d.log.AlterTopic(ctx, topic, changelog.TopicConfig{Settings: map[string]string{"delete.retention.ms": "0"}}); err != nil {
		return err
	}
	results, err := d.log.Compact(ctx, topic)
	if err != nil {
		return err
	}
	var before, after int64
	for _, r := range results {
		before, after = before+r.RecordsBefore, after+r.RecordsAfter
	}
	d.say("Compacted the changelog of open orders from %d records to %d.", before, after)
	return nil
}

func (d *demo) restore(ctx context.Context) error {
	if err := errors.Join(d.log.Close(), os.RemoveAll(filepath.Join(d.dir, "state")), d.open(ctx)); err != nil {
		return err
	}
	d.status("restoring")
	started := time.Now()
	app, err := d.shop.Start(ctx, d.log)
	if err != nil {
		return err
	}
	defer app.Close()
	after, err := d.read(ctx, app) // reads wait for the restore
	if err != nil {
		return err
	}
	d.say("Deleted the local state, and restored it from the changelogs in %d ms.", time.Since(started).Milliseconds())
	if !maps.Equal(after.open, d.before.open) || !maps.Equal(after.revenue, d.before.revenue) {
		return errors.New("the restored views differ")
	}
	d.say("Both views are the same, row for row, and %d events were read again.", app.Stats().Processed)
	return app.Close()
}
