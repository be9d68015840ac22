package table_test

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/vfs"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

type (
	texts    = table.Table[string, string]
	textView = table.View[string, string]
)

// A rig is a log on a disk and a clock that the test controls.
type rig struct {
	*testing.T
	ctx   context.Context
	disk  *vfs.Mem
	clock *clock.Manual
	log   *changelog.Log
}

func newRig(t *testing.T, options ...changelog.Option) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, disk: vfs.NewMem(), clock: clock.NewManual(time.UnixMilli(1e12))}
	r.log = r.openLog(options...)
	return r
}

func (r *rig) openLog(options ...changelog.Option) *changelog.Log {
	r.Helper()
	seams := func(o *core.Options) {
		o.FS, o.Clock, o.ManualCleaning, o.Logger = r.disk, r.clock, true, slog.New(slog.DiscardHandler)
	}
	log, err := changelog.Open("data", append([]changelog.Option{seams}, options...)...)
	r.must(err)
	r.Cleanup(func() { r.must(log.Close()) })
	return log
}

// openReadOnly opens the log as another process would. It polls, so it has the real clock.
func (r *rig) openReadOnly(options ...changelog.Option) *changelog.Log {
	return r.openLog(append(options, changelog.ReadOnly(), func(o *core.Options) { o.Clock = clock.System{} })...)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) open(options ...table.Option) *texts {
	r.Helper()
	t, err := table.Open(r.ctx, r.log, "rows", serde.String(), serde.String(), options...)
	r.must(err)
	return t
}

func (r *rig) putAll(t *texts, rows map[string]string) {
	r.Helper()
	r.must(t.Batch(r.ctx, func(b *table.Batch[string, string]) error {
		for _, key := range slices.Sorted(maps.Keys(rows)) {
			if err := b.Put(key, rows[key]); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (r *rig) keys(rows iter.Seq2[table.Row[string, string], error]) (keys []string) {
	r.Helper()
	for row, err := range rows {
		r.must(err)
		keys = append(keys, row.Key)
	}
	return keys
}

// check compares all of a view with a map.
func (r *rig) check(v *textView, want map[string]string) {
	r.Helper()
	var keys []string
	for row, err := range v.All(r.ctx) {
		r.must(err)
		if value, ok := want[row.Key]; !ok || value != row.Value {
			r.Fatalf("%q is %.40q; want %.40q, %v", row.Key, row.Value, value, ok)
		}
		keys = append(keys, row.Key)
	}
	if !slices.Equal(keys, slices.Sorted(maps.Keys(want))) {
		r.Fatalf("got %d keys, want %d, in order", len(keys), len(want))
	}
}

// records returns the topic's records as "key=value" or "key deleted".
func (r *rig) records() (records []string) {
	r.Helper()
	for record, err := range r.log.Read(r.ctx, "rows") {
		r.must(err)
		records = append(records, line(string(record.Key), string(record.Value), record.Value == nil))
	}
	return records
}

func line(key, value string, deleted bool) string {
	if deleted {
		return key + " deleted"
	}
	return key + "=" + value
}

// watch returns a function that gives the view's next change.
func (r *rig) watch(v *textView) func() string {
	next, stop := iter.Pull2(v.Watch(r.ctx))
	r.Cleanup(stop)
	return func() string {
		r.Helper()
		c, err, _ := next()
		r.must(err)
		return line(c.Key, c.Value, c.Deleted)
	}
}

func (r *rig) expect(next func() string, want ...string) {
	r.Helper()
	for _, change := range want {
		if got := next(); got != change {
			r.Fatalf("the watcher saw %q, want %q", got, change)
		}
	}
}

// dropTombstones compacts, lets the tombstones' time pass, and compacts again.
func (r *rig) dropTombstones() {
	r.Helper()
	for range 2 {
		_, err := r.log.Compact(r.ctx, "rows")
		r.must(err)
		r.clock.Advance(10 * time.Second)
	}
}

func numbered(n int, value string) map[string]string {
	rows := map[string]string{}
	for i := range n {
		rows[fmt.Sprintf("key-%05d", i)] = value
	}
	return rows
}
