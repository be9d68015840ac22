package stresstest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

type calls map[string]func(context.Context) error

func last[T any](_ T, err error) error            { return err }
func lastOf3[A, B any](_ A, _ B, err error) error { return err }

// endless are the calls that return only when they are told to.
func (p *plant) endless() calls {
	return calls{
		"Log.Read":        func(ctx context.Context) error { return last(drain(p.log.Read(ctx, "events", changelog.Follow()))) },
		"Table.Watch":     func(ctx context.Context) error { return last(drain(p.rows.Watch(ctx))) },
		"Follower.Watch":  func(ctx context.Context) error { return last(drain(p.copy.Watch(ctx))) },
		"View.Watch":      func(ctx context.Context) error { return last(drain(p.app.View(p.counts).Watch(ctx))) },
		"Store.Subscribe": func(ctx context.Context) error { return last(drain(p.accounts.Subscribe(ctx, "reader"))) },
		"Table.Wait":      p.rows.Wait,
		"Follower.Wait":   p.copy.Wait,
		"Store.Wait":      p.accounts.Wait,
		"App.Wait":        p.app.Wait,
	}
}

// brief are the calls that return by themselves.
func (p *plant) brief() calls {
	log, deposit := p.log, func(int64) ([]int64, error) { return []int64{1}, nil }
	return calls{
		"Log.Append": func(ctx context.Context) error {
			return log.Append(ctx, changelog.Record{Topic: "events", Key: []byte("k")})
		},
		"Log.Read":         func(ctx context.Context) error { return last(drain(log.Read(ctx, "events"))) },
		"Log.CreateTopic":  func(ctx context.Context) error { return log.CreateTopic(ctx, "new", changelog.TopicConfig{}) },
		"Log.AlterTopic":   func(ctx context.Context) error { return log.AlterTopic(ctx, "events", changelog.TopicConfig{}) },
		"Log.DeleteTopic":  func(ctx context.Context) error { return log.DeleteTopic(ctx, "new") },
		"Log.Topic":        func(ctx context.Context) error { return last(log.Topic(ctx, "events")) },
		"Log.Topics":       func(ctx context.Context) error { return last(log.Topics(ctx)) },
		"Log.Cursors":      func(ctx context.Context) error { return last(log.Cursors(ctx, "")) },
		"Log.DeleteCursor": func(ctx context.Context) error { return log.DeleteCursor(ctx, "reader") },
		"Log.Compact":      func(ctx context.Context) error { return last(log.Compact(ctx, "latest")) },
		"Log.Explain":      func(ctx context.Context) error { return last(log.Explain(ctx, "latest")) },
		"Log.Stats":        func(ctx context.Context) error { return last(log.Stats(ctx, "latest")) },
		"Log.Verify":       func(ctx context.Context) error { return last(log.Verify(ctx, "latest")) },
		"Log.Salvage":      func(ctx context.Context) error { return last(log.Salvage(ctx, "latest")) },
		"Log.Erase":        func(ctx context.Context) error { return log.Erase(ctx, "latest", []byte("k")) },
		"table.Open":       func(ctx context.Context) error { return last(table.Open(ctx, log, "other", text, text)) },
		"table.Follow":     func(ctx context.Context) error { return last(table.Follow(ctx, log, "rows", text, text)) },
		"Table.Put":        func(ctx context.Context) error { return p.rows.Put(ctx, "k", "v") },
		"Table.Delete":     func(ctx context.Context) error { return p.rows.Delete(ctx, "k") },
		"Table.Erase":      func(ctx context.Context) error { return p.rows.Erase(ctx, "k") },
		"Table.Get":        func(ctx context.Context) error { return lastOf3(p.rows.Get(ctx, "k")) },
		"Table.All":        func(ctx context.Context) error { return last(drain(p.rows.All(ctx))) },
		"Follower.Get":     func(ctx context.Context) error { return lastOf3(p.copy.Get(ctx, "k")) },
		"Follower.CatchUp": p.copy.CatchUp,
		"App.CatchUp":      p.app.CatchUp,
		"View.Get":         func(ctx context.Context) error { return lastOf3(p.app.View(p.counts).Get(ctx, "1")) },
		"Store.CatchUp":    p.accounts.CatchUp,
		"Store.Execute":    func(ctx context.Context) error { return last(p.accounts.Execute(ctx, "a", deposit)) },
		"Store.Append": func(ctx context.Context) error {
			return last(p.accounts.Append(ctx, "a", eventsource.AnyVersion, []int64{1}))
		},
		"Store.Load":    func(ctx context.Context) error { return lastOf3(p.accounts.Load(ctx, "a")) },
		"Store.History": func(ctx context.Context) error { return last(drain(p.accounts.History(ctx, "a"))) },
		"Store.Erase":   func(ctx context.Context) error { return p.accounts.Erase(ctx, "b") },
		"Builder.Start": func(ctx context.Context) error {
			b := stream.NewBuilder("other")
			b.Stream("events", text, text).GroupByKey().Count("n")
			return last(b.Start(ctx, log))
		},
	}
}

// start makes each call, and returns the wait for all of them.
func (c calls) start(ctx context.Context, judge func(name string, err error)) (wait func()) {
	var all sync.WaitGroup
	for name, call := range c {
		all.Go(func() { judge(name, call(ctx)) })
	}
	return all.Wait
}

// openFiles returns what this process has open, where the system tells.
func openFiles() (paths []string) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if path, err := os.Readlink(link); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// leavesNothing returns a folder, and checks at the test's end that no goroutine
// has been left running, and no file in that folder left open.
func leavesNothing(t *testing.T) (dir string) {
	dir, before := t.TempDir(), goleak.IgnoreCurrent()
	t.Cleanup(func() {
		var err error
		defer func() { check(t, err) }()
		until(t, "every goroutine has ended", func() bool { err = goleak.Find(before); return err == nil })
		for _, path := range openFiles() {
			if strings.HasPrefix(path, dir) {
				t.Error("still open:", path)
			}
		}
	})
	return dir
}

// onBothLogs runs a test on a plant that has done some work.
func onBothLogs(t *testing.T, test func(*testing.T, *plant)) {
	for _, kind := range []string{"embedded", "kafka"} {
		t.Run(kind, func(t *testing.T) {
			dir, ctx := leavesNothing(t), patient(t)
			var log *changelog.Log
			if kind == "embedded" {
				log = openFolder(t, dir)
			} else {
				var err error
				log, err = kafka.Open(ctx, kafka.Config{Brokers: kafkatest.Fake(t).Brokers, StateDir: dir}, quiet)
				check(t, err)
				t.Cleanup(func() { check(t, log.Close()) })
			}
			p, err := openPlant(ctx, log)
			check(t, err)
			check(t, p.work(ctx, 0, "a"))
			check(t, last(p.counted(ctx)))
			test(t, p)
		})
	}
}

func TestCallsObeyTheirContext(t *testing.T) {
	onBothLogs(t, func(t *testing.T, p *plant) {
		ctx, cancel := context.WithCancel(t.Context())
		wait := p.endless().start(ctx, func(name string, err error) {
			if !errors.Is(err, context.Canceled) {
				t.Errorf("%s ended with %v", name, err)
			}
		})
		check(t, p.work(patient(t), 1, "a"))
		cancel()
		wait()

		// A call that need not wait may succeed. None harms the plant.
		for name, call := range p.brief() {
			err := call(ctx)
			if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, errors.ErrUnsupported) && name != "Log.DeleteTopic" {
				t.Errorf("%s failed with %v", name, err)
			}
		}
		check(t, p.work(patient(t), 2, "a"))
		check(t, last(p.counted(patient(t))))
	})
}

func TestCloseEndsEveryCall(t *testing.T) {
	onBothLogs(t, func(t *testing.T, p *plant) {
		ctx := patient(t)
		wait := p.endless().start(ctx, func(name string, err error) {
			if !errors.Is(err, changelog.ErrClosed) && (err != nil || !strings.HasSuffix(name, ".Wait")) {
				t.Errorf("%s ended with %v", name, err)
			}
		})
		check(t, p.work(ctx, 1, "a"))
		racing := p.brief().start(ctx, func(name string, err error) {
			if errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s outlived Close", name)
			}
		})
		check(t, p.log.Close())
		wait()
		racing()

		for name, call := range p.brief() {
			if err := call(ctx); !errors.Is(err, changelog.ErrClosed) && !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("after Close, %s gave %v", name, err)
			}
		}
		check(t, errors.Join(p.app.Close(), p.accounts.Close(), p.copy.Close(), p.rows.Close(), p.log.Close()))
	})
}

func TestCloseDuringAPass(t *testing.T) {
	dir := leavesNothing(t)
	synctest.Test(t, func(t *testing.T) {
		ctx, log := t.Context(), openFolder(t, dir, changelog.ManualCompaction(), changelog.CompactionRate(1000))
		check(t, log.CreateTopic(ctx, "rows", changelog.TopicConfig{Policy: changelog.Compact}))
		record := changelog.Record{Topic: "rows", Key: []byte("k"), Value: make([]byte, 1000)}
		check(t, log.Append(ctx, record, record))
		ended := make(chan error, 1)
		go func() { ended <- last(log.Compact(ctx, "rows")) }()
		synctest.Wait() // the pass now waits for its throttle
		check(t, log.Close())
		if err := <-ended; !errors.Is(err, changelog.ErrClosed) {
			t.Fatal("the pass ended with", err)
		}
		if n, err := drain(openFolder(t, dir, changelog.ManualCompaction()).Read(ctx, "rows")); err != nil || n != 2 {
			t.Fatalf("%d records are left: %v", n, err)
		}
	})
}

func TestCloseDuringAnAppsRestore(t *testing.T) {
	dir, ctx := leavesNothing(t), patient(t)
	log := openFolder(t, dir)
	p, err := openPlant(ctx, log)
	check(t, err)
	check(t, p.work(ctx, 0, "a"))
	check(t, last(p.counted(ctx)))
	for range 10 { // Start returns before the restore ends
		check(t, log.Close())
		check(t, os.RemoveAll(filepath.Join(dir, "state")))
		log = openFolder(t, dir)
		p, err = openPlant(ctx, log)
		check(t, err)
	}
	if n, err := p.counted(ctx); err != nil || n != eventsPerRound {
		t.Fatalf("%d events were counted: %v", n, err)
	}
}
