package view_test

import (
	"context"
	"errors"
	"iter"
	"testing"
	"testing/synctest"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/view"
)

func TestReadsFollowThePartitionsState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		log, err := changelog.OpenMemory()
		must(err)
		defer log.Close()
		topic, err := (*core.Log)(log).Ensure(ctx, "rows", 1, driver.Changelog, nil)
		must(err)
		local, err := (*core.Log)(log).Store()
		must(err)
		sh, err := local.Shard(ctx, topic, 0)
		must(err)
		restore := func(key string) {
			must(log.Append(ctx, changelog.Record{Topic: "rows", Key: []byte(key), Value: []byte(key)}))
			must(sh.Restore(ctx, nil))
		}
		s := view.NewSource(view.Config{Name: "rows", Partitions: 1, Visible: func(r store.Row) bool { return string(r.Key) != "hidden" }})

		found := make(chan bool, 1)
		go func() {
			_, ok, _ := s.Get(ctx, []byte("a"), nil)
			found <- ok
		}()
		synctest.Wait()
		restore("a")
		s.Serve(0, sh)
		if !<-found {
			t.Error("a read did not wait for the restore")
		}

		next, stop := iter.Pull2(s.Watch(ctx))
		defer stop()
		first, _, _ := next()
		if string(first.Key) != "a" {
			t.Errorf("the watch began with %q", first.Key)
		}
		s.Pending(0)
		ended, cancel := context.WithCancel(ctx)
		cancel()
		if _, _, err := s.Get(ended, []byte("a"), nil); !errors.Is(err, context.Canceled) {
			t.Errorf("a read of a pending partition: %v", err)
		}
		restore("hidden")
		restore("b")
		s.Serve(0, sh)
		if c, err, _ := next(); string(c.Key) != "b" {
			t.Errorf("after a restore the watcher saw %q, %v", c.Key, err)
		}

		s.Elsewhere(0)
		_, watchErr, _ := next()
		if _, _, err := s.Get(ctx, []byte("a"), nil); !errors.Is(err, view.ErrElsewhere) || !errors.Is(watchErr, view.ErrElsewhere) {
			t.Errorf("elsewhere: %v and %v", err, watchErr)
		}
	})
}
