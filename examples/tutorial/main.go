// Tutorial is the program of docs/tutorial.md. It totals a shop's sales by city
// and hour, in the folder "data" or on Kafka.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
)

func main() {
	brokers := flag.String("brokers", "", "Kafka's addresses, in place of a folder")
	flag.Parse()
	if err := run(context.Background(), "data", *brokers); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func open(ctx context.Context, dir, brokers string) (*changelog.Log, error) {
	if brokers == "" {
		return changelog.Open(dir)
	}
	return kafka.Open(ctx, kafka.Config{Brokers: strings.Split(brokers, ","), StateDir: dir + "-kafka"})
}

func run(ctx context.Context, dir, brokers string) error {
	log, err := open(ctx, dir, brokers)
	if err != nil {
		return err
	}
	defer log.Close()
	if err := feed(ctx, log); err != nil {
		return err
	}
	return report(ctx, log)
}

var morning = time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)

func feed(ctx context.Context, log *changelog.Log) error {
	cities, err := changelog.OpenTopic(ctx, log, "cities", text, text)
	if err != nil {
		return err
	}
	orders, err := changelog.OpenTopic(ctx, log, "orders", text, cents)
	if err != nil {
		return err
	}
	type city = changelog.Message[string, string]
	type order = changelog.Message[string, int64]
	return errors.Join(
		cities.Append(ctx, city{Key: "ada", Value: "Oslo", Time: morning}),
		orders.Append(ctx,
			order{Key: "ada", Value: 450, Time: morning.Add(10 * time.Minute)},
			order{Key: "bob", Value: 900, Time: morning.Add(20 * time.Minute)},
			order{Key: "ada", Value: 300, Time: morning.Add(70 * time.Minute)},
		),
	)
}

func report(ctx context.Context, log *changelog.Log) error {
	shop := newShop()
	app, err := shop.Builder.Start(ctx, log)
	if err != nil {
		return err
	}
	if err := app.CatchUp(ctx); err != nil {
		return err
	}

	city, _, err := app.View(shop.Cities).Get(ctx, "ada")
	if err != nil {
		return err
	}
	for row, err := range app.Windows(ctx, shop.Hourly, city, morning, morning.Add(24*time.Hour)) {
		if err != nil {
			return err
		}
		fmt.Println(row.Key.Key, row.Key.Start.Format("15:04"), row.Value)
	}
	return app.Close()
}
