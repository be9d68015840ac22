// Sensors keeps the latest reading of each sensor, and notices when one falls silent.
//
// Readings go into a table with a TTL. A follower, which could as well be in
// another process, watches it. One sensor stops reporting, so its row expires,
// and the follower sees the tombstone.
//
//	go run ./examples/sensors
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

// A Reading is one measurement.
type Reading struct {
	Celsius float64 `json:"celsius"`
}

const (
	reportEvery = 250 * time.Millisecond
	silentAfter = 2 * time.Second
)

func main() {
	log, err := changelog.OpenMemory()
	if err == nil {
		err = errors.Join(run(context.Background(), log, os.Stdout), log.Close())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sensors:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, log *changelog.Log, out io.Writer) error {
	// A key is "room/sensor", and each room's sensors share a partition.
	latest, err := table.Open(ctx, log, "readings", serde.String(), serde.JSON[Reading](),
		table.Partitions(4), table.PartitionBySeparator('/'), table.TTL(silentAfter))
	if err != nil {
		return err
	}
	defer latest.Close()
	monitor, err := table.Follow(ctx, log, "readings", serde.String(), serde.JSON[Reading]())
	if err != nil {
		return err
	}
	defer monitor.Close()

	ctx, stop := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		stop(report(ctx, latest))
	}()
	defer func() {
		stop(nil)
		<-stopped
	}()

	silent, err := firstSilent(ctx, monitor.View)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s has been silent for %v\n", silent, silentAfter)
	for row, err := range monitor.Prefix(ctx, "cellar/") {
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s reads %.0f °C\n", row.Key, row.Value.Celsius)
	}
	return nil
}

// report plays the sensors until ctx ends. The one at the door fails after its third reading.
func report(ctx context.Context, latest *table.Table[string, Reading]) error {
	for round := 0; ; round++ {
		err := latest.Batch(ctx, func(b *table.Batch[string, Reading]) error {
			drift := float64(round%4) / 10
			err := errors.Join(b.Put("attic/beam", Reading{24 + drift}), b.Put("cellar/rack", Reading{12 + drift}))
			if round < 3 {
				err = errors.Join(err, b.Put("cellar/door", Reading{14 + drift}))
			}
			return err
		})
		if err != nil {
			return err
		}
		select {
		case <-time.After(reportEvery):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func firstSilent(ctx context.Context, readings *table.View[string, Reading]) (sensor string, err error) {
	for change, err := range readings.Watch(ctx) {
		if err != nil || change.Deleted {
			return change.Key, err
		}
	}
	return "", ctx.Err()
}
