package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/serde"
)

// A wallet is the aggregate of these workloads. It ends when it is emptied.
type (
	wallet struct {
		Cents, Payments int64
	}
	payment struct {
		Cents int64
		Note  string
	}
	wallets = eventsource.Store[wallet, payment]
)

func pay(w wallet, p payment) (wallet, bool) {
	return wallet{w.Cents + p.Cents, w.Payments + 1}, w.Cents+p.Cents != 0
}

func decidePayment(cents int64) func(wallet) ([]payment, error) {
	return func(w wallet) ([]payment, error) {
		if w.Cents+cents < 0 {
			return nil, errors.New("the wallet has too little money")
		}
		return []payment{{cents, "a payment of some kind"}}, nil
	}
}

func walletID(n int) string { return "wallet-" + strconv.FormatUint(scramble(uint64(n)), 36) }

func withWallets(ctx context.Context, e env, use func(*changelog.Log, *wallets) (sample, error), options ...eventsource.Option) (sample, error) {
	defer os.RemoveAll(filepath.Join(e.Dir, "log")) // the next run starts afresh
	return withLog(e, func(log *changelog.Log) (sample, error) {
		s, err := eventsource.Open(ctx, log, "wallets", serde.JSON[payment](), pay, options...)
		if err != nil {
			return sample{}, err
		}
		return use(log, s)
	})
}

// byCallers has some callers share the jobs from 0 up to count.
func byCallers(ctx context.Context, callers, count int, job func(ctx context.Context, caller, n int) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var next atomic.Int64
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			for n := int(next.Add(1)) - 1; n < count && ctx.Err() == nil; n = int(next.Add(1)) - 1 {
				if err := job(ctx, caller, n); err != nil {
					cancel(err)
				}
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}

// runAggregateLoad compares the loads of two rows that are both in Pebble.
func runAggregateLoad(ctx context.Context, e env) (results []result, err error) {
	lengths, loads := []int{max(10, e.scaled(100_000)), 10}, e.scaled(500_000)
	_, err = withWallets(ctx, e, func(log *changelog.Log, s *wallets) (sample, error) {
		var sides []func() (sample, error)
		for i, length := range lengths {
			id := walletID(i)
			for events := range slices.Chunk(slices.Repeat([]payment{{Cents: 1}}, length), 1000) {
				if _, err := s.Append(ctx, id, eventsource.AnyVersion, events); err != nil {
					return sample{}, err
				}
			}
			sides = append(sides, func() (sample, error) {
				return timed(func() error {
					for range loads {
						if w, version, err := s.Load(ctx, id); err != nil || w.Cents != int64(length) || version != int64(length) {
							return errors.Join(err, fmt.Errorf("after %d events, loaded %v at version %d", length, w, version))
						}
					}
					return nil
				})
			})
		}
		if _, err := log.Compact(ctx, "wallets-states"); err != nil { // which flushes
			return sample{}, err
		}
		runs, err := e.interleave(5, sides...)
		if err != nil {
			return sample{}, err
		}
		long, short := runs[0].median().Took/time.Duration(loads), runs[1].median().Took/time.Duration(loads)
		results = []result{atMost("aggregate-load", float64(long)/float64(short), 2, "times: %v after %d events, and %v after 10", long, lengths[0], short)}
		return sample{}, nil
	})
	return results, err
}

// runAggregateChurn measures the folder of a store whose aggregates keep
// beginning and ending, each by two commands with IDs.
func runAggregateChurn(ctx context.Context, e env) (results []result, err error) {
	const kept, callers = 2 * time.Second, 256
	count := e.scaled(5_000_000)
	_, err = withWallets(ctx, e, func(_ *changelog.Log, s *wallets) (sample, error) {
		var ended atomic.Int64
		done := make(chan error, 1)
		start := time.Now()
		go func() {
			done <- byCallers(ctx, callers, count, func(ctx context.Context, _, n int) error {
				id := walletID(n)
				if _, err := s.Execute(ctx, id, decidePayment(5), eventsource.CommandID("begin")); err != nil {
					return err
				}
				result, err := s.Execute(ctx, id, decidePayment(-5), eventsource.CommandID("end"))
				if ended.Add(1); err == nil && !result.Ended {
					err = fmt.Errorf("%s did not end", id)
				}
				return err
			})
		}()
		var peaks [3]float64
		for tick := time.Tick(50 * time.Millisecond); ; {
			select {
			case err := <-done:
				done = nil
				if err != nil {
					return sample{}, err
				}
			case <-tick:
			}
			third := min(3*ended.Load()/int64(count), 2)
			if peaks[third] = max(peaks[third], folderMB(e.Dir, func(string) bool { return true })); done == nil {
				break
			}
		}
		results = []result{atMost("aggregate-churn", peaks[2]/max(peaks[1], 1e-6), 1.25,
			"times: a peak of %.0f MB in the last third, and %.0f in the middle third, of %d aggregates in %.0f s", peaks[2], peaks[1], count, time.Since(start).Seconds())}
		return sample{}, nil
	}, eventsource.DropHistory(kept), eventsource.KeepCommandIDs(kept))
	return results, err
}

// folderMB adds up the files in a folder whose paths within it pass a test.
func folderMB(root string, counts func(name string) bool) float64 {
	var bytes int64
	// Files come and go during the walk, so its errors mean nothing.
	_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := d.Info(); err == nil && !d.IsDir() && counts(path[len(root):]) {
			bytes += info.Size()
		}
		return nil
	})
	return float64(bytes) / 1e6
}
