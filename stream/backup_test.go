package stream_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/stream"
)

// Each append of the load gives every key one record, so a backup must hold the
// same number of each. A key's sums must come out as 1, 2, 3, … with none
// missing or repeated, whatever the app had in flight.
func TestABackupUnderLoadIsALogThatTheAppGoesOnFrom(t *testing.T) {
	const keys, backups = 16, 6
	round := make([]changelog.Record, keys)
	for k := range round {
		round[k] = record("in", fmt.Sprint(k), 1, 1)
	}
	b := stream.NewBuilder("shop")
	sums := b.Stream("in", text, number).SelectKey(func(k string, _ int64) string { return "key " + k }).GroupByKey().Aggregate("sums", add)
	sums.To("out", text, number)

	ctx, dir := patient(t), t.TempDir()
	live := must(changelog.Open(filepath.Join(dir, "live"), quiet))
	defer live.Close()
	check(live.CreateTopic(ctx, "in", changelog.TopicConfig{Partitions: 2, SegmentBytes: 4 << 10}))
	check(live.CreateTopic(ctx, "out", changelog.TopicConfig{Partitions: 2}))
	app := must(b.Start(ctx, live))
	beside := must(changelog.Open(filepath.Join(dir, "live"), quiet, changelog.ReadOnly()))
	defer beside.Close()

	var load sync.WaitGroup
	loading, stop := context.WithCancel(ctx)
	defer load.Wait()
	defer stop()
	compacted := make(chan struct{})
	repeat := func(f func() error) {
		load.Go(func() {
			for loading.Err() == nil {
				if err := f(); err != nil && loading.Err() == nil {
					t.Error(err)
					stop()
				}
			}
		})
	}
	repeat(func() error { return live.Append(loading, round...) })
	repeat(func() error {
		err := app.CatchUp(loading)
		for _, topic := range []string{"shop-sums-changelog", "shop-sums-repartition"} {
			if err == nil {
				_, err = live.Compact(loading, topic)
			}
		}
		select {
		case compacted <- struct{}{}:
		default:
		}
		return err
	})
	for i := range backups {
		select {
		case <-compacted:
		case <-loading.Done():
			t.FailNow()
		}
		must([]*changelog.Log{beside, live}[i%2].Backup(ctx, filepath.Join(dir, fmt.Sprint(i))))
	}
	stop()
	load.Wait()

	for i := range backups {
		// The last one meets the original's local state, which is ahead of it.
		options := []changelog.Option{quiet}
		if i == backups-1 {
			check(live.Close())
			options = append(options, changelog.StateDir(filepath.Join(dir, "live", "state")))
		}
		log := must(changelog.Open(filepath.Join(dir, fmt.Sprint(i)), options...))
		t.Cleanup(func() { log.Close() })
		for _, topic := range []string{"in", "out", "shop-sums-changelog", "shop-sums-repartition"} {
			if damage := must(log.Verify(ctx, topic)); len(damage) > 0 {
				t.Fatalf("backup %d: %v", i, damage)
			}
		}
		check(log.Append(ctx, round...))
		rows, in, out := rowsOf(t, caughtUp(t, b, log), sums), numbersOf(t, log, "in"), numbersOf(t, log, "out")
		var want []int64
		for range in["0"] {
			want = append(want, int64(len(want)+1))
		}
		for k := range keys {
			if key := fmt.Sprint("key ", k); len(in[fmt.Sprint(k)]) != len(want) || rows[key] != int64(len(want)) || !slices.Equal(out[key], want) {
				t.Fatalf("backup %d, of %d rounds: %s has %d inputs, the sum %d, and the output %v", i, len(want), key, len(in[fmt.Sprint(k)]), rows[key], out[key])
			}
		}
		check(log.Close())
	}
}
