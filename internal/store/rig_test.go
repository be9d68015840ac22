package store_test

import (
	"bytes"
	"context"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/vfs"
)

// A rig is a log with one topic, and a store on a file system of its own.
type rig struct {
	*testing.T
	ctx     context.Context
	clock   *clock.Manual
	log     *changelog.Log
	driver  driver.Driver
	topic   driver.Topic
	options store.Options
	store   *store.Store
	shard   *store.Shard
	model   map[string]string
}

const deleted = "(deleted)"

func newRig(t *testing.T) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, clock: clock.NewManual(time.UnixMilli(1e12)), model: map[string]string{}}
	var err error
	r.log, err = changelog.OpenMemory(changelog.Logger(slog.New(slog.DiscardHandler)), func(o *core.Options) { o.Clock, o.ManualCleaning = r.clock, true })
	r.must(err)
	r.driver = (*core.Log)(r.log).Driver()
	r.topic, err = r.driver.CreateTopic(ctx, "rows", 1, driver.Changelog, nil)
	r.must(err)
	r.options = store.Options{Dir: "state", FS: vfs.NewMem(), Driver: r.driver, Clock: r.clock, Budget: 1 << 20}
	t.Cleanup(func() {
		if r.store != nil {
			_ = r.store.Close()
		}
		r.must(r.log.Close())
	})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// tryOpen opens the store and restores the shard. It returns how many offsets that read.
func (r *rig) tryOpen() (read int64, err error) {
	if r.store, err = store.Open(r.options); err != nil {
		return 0, err
	}
	if r.shard, err = r.store.Shard(r.ctx, r.topic, 0); err != nil {
		return 0, err
	}
	err = r.shard.Restore(r.ctx, func(done, _ int64) { read = done })
	return read, err
}

func (r *rig) open() int64 {
	r.Helper()
	read, err := r.tryOpen()
	r.must(err)
	return read
}

func (r *rig) reopen() int64 {
	r.Helper()
	r.must(r.store.Close())
	return r.open()
}

// commit writes rows to the changelog alone.
func (r *rig) commit(rows map[string]string) store.Update {
	r.Helper()
	var b batch.Builder
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		if rows[key] == deleted {
			b.Add(1, []byte(key), nil, nil)
			delete(r.model, key)
		} else {
			b.Add(1, []byte(key), []byte(rows[key]), nil)
			r.model[key] = rows[key]
		}
	}
	run, p := b.Take(nil), driver.Partition{Topic: r.topic.Name}
	receipt, err := (*core.Log)(r.log).Commit(r.ctx, driver.Commit{Appends: []driver.Append{{Partition: p, Run: run}}})
	r.must(err)
	return store.Update{Shard: r.shard, Run: run, End: receipt.Ends[p]}
}

func (r *rig) write(rows map[string]string) {
	r.Helper()
	r.must(r.store.Apply(r.commit(rows)))
}

// check compares a scan of the range with the model.
func (r *rig) check(span store.Range) {
	r.Helper()
	want := slices.DeleteFunc(slices.Sorted(maps.Keys(r.model)), func(key string) bool {
		return key < string(span.From) || span.To != nil && key >= string(span.To)
	})
	if span.Reverse {
		slices.Reverse(want)
	}
	var got []string
	for row, err := range r.shard.Scan(span) {
		r.must(err)
		if got = append(got, string(row.Key)); string(row.Value) != r.model[string(row.Key)] {
			r.Fatalf("%q is %.40q, want %.40q", row.Key, row.Value, r.model[string(row.Key)])
		}
	}
	if !slices.Equal(got, want) {
		r.Fatalf("scan of %+v: got %d keys, want %d:\n%.300q\n%.300q", span, len(got), len(want), got[:min(len(got), 20)], want[:min(len(want), 20)])
	}
}

func (r *rig) checkKey(key string) {
	r.Helper()
	row, ok, err := r.shard.Get([]byte(key), nil)
	if want, exists := r.model[key]; err != nil || ok != exists || string(row.Value) != want {
		r.Fatalf("Get(%q) = %.40q, %v, %v; want %.40q, %v", key, row.Value, ok, err, want, exists)
	}
}

// eventually moves the clock on until a condition holds.
func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for !holds() {
		if r.ctx.Err() != nil {
			r.Fatalf("never happened: %s", what)
		}
		r.clock.Advance(time.Second)
		time.Sleep(time.Millisecond)
	}
}

// files returns the store's files, but for those that vanish meanwhile.
func (r *rig) files() map[string][]byte {
	files := map[string][]byte{}
	var walk func(string)
	walk = func(dir string) {
		names, _ := r.options.FS.List(dir)
		for _, name := range names {
			path := filepath.Join(dir, name)
			if info, err := r.options.FS.Stat(path); err == nil && info.Mode()&fs.ModeDir != 0 {
				walk(path)
			} else if data, err := vfs.ReadFile(r.options.FS, path); err == nil {
				files[path] = data
			}
		}
	}
	walk(r.options.Dir)
	return files
}

func (r *rig) onDisk(text string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.files())), func(data []byte) bool { return bytes.Contains(data, []byte(text)) })
}

func (r *rig) tableBytes() (n int) {
	for path, data := range r.files() {
		if filepath.Ext(path) == ".sst" {
			n += len(data)
		}
	}
	return n
}
