package cleaning

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/telemetry"
	"github.com/weir/weir/internal/vfs"
)

// A rig is a log in memory with its cleaner, which works on one partition
// unless told otherwise.
type rig struct {
	*testing.T
	mem     *vfs.Mem
	hook    atomic.Pointer[func(vfs.Op) error]
	clock   *clock.Manual
	options core.Options
	log     *embedded.Log
	cleaner *Cleaner
	name    driver.Partition
}

type noState struct{}

func (noState) Erase(context.Context, driver.Topic) error { return nil }
func (noState) Nudge()                                    {}

// oneKey is a memory cap under which the map takes a single key.
const oneKey = 32

// newRig makes a compacted topic, with settings written as name=value.
func newRig(t *testing.T, o core.Options, config ...string) *rig {
	r := openRig(t, vfs.NewMem(), o)
	r.create(config...)
	return r
}

func openRig(t *testing.T, mem *vfs.Mem, o core.Options) *rig {
	t.Helper()
	r := &rig{T: t, mem: mem, options: o, name: driver.Partition{Topic: "t"}}
	if o.Clock == nil {
		r.options.Clock = clock.NewManual(time.UnixMilli(1_800_000_000_000))
	}
	r.clock, _ = r.options.Clock.(*clock.Manual)
	o = r.options
	o.Logger = slog.New(slog.DiscardHandler)
	o.FS = vfs.WithHook(mem, func(op vfs.Op) error {
		if hook := r.hook.Load(); hook != nil {
			return (*hook)(op)
		}
		return nil
	})
	r.check(o.Fill())
	var err error
	r.log, err = embedded.Open("log", embedded.Options{FS: o.FS, Clock: o.Clock, Logger: o.Logger, ReadOnly: o.ReadOnly})
	r.check(err)
	unwatched, _ := telemetry.New(nil, nil, driver.Traits{})
	r.cleaner, err = New(r.log, noState{}, unwatched, o)
	r.check(err)
	t.Cleanup(r.close)
	return r
}

func (r *rig) close() {
	_ = r.cleaner.Close()
	_ = r.log.Close() // some tests have broken its disk
}

// reopened returns a rig on what a power loss would leave.
func (r *rig) reopened() *rig { return openRig(r.T, r.mem.Crash(0), r.options) }

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// once runs f before the first write of a pass's output.
func (r *rig) once(f func()) {
	var done atomic.Bool
	r.hook.Store(new(func(op vfs.Op) error {
		if op.Kind == vfs.OpWrite && strings.HasSuffix(op.Path, ".cleaned") && !done.Swap(true) {
			f()
		}
		return nil
	}))
	r.Cleanup(func() {
		if !done.Load() {
			r.Error("no pass wrote anything")
		}
	})
}

func pairs(config []string) map[string]string {
	m := map[string]string{}
	for _, pair := range config {
		name, value, _ := strings.Cut(pair, "=")
		m[name] = value
	}
	return m
}

func (r *rig) create(config ...string) {
	r.Helper()
	_, err := r.log.CreateTopic(r.Context(), r.name.Topic, 1, driver.Plain, pairs(append([]string{"cleanup.policy=compact"}, config...)))
	r.check(err)
}

func (r *rig) alter(config ...string) {
	r.Helper()
	r.check(r.log.AlterTopic(r.Context(), r.name.Topic, pairs(config)))
}

func (r *rig) commit(c driver.Commit) {
	r.Helper()
	w, err := r.log.Writer(r.Context(), "")
	r.check(err)
	defer w.Close()
	_, err = w.Commit(r.Context(), c)
	r.check(err)
}

// run encodes words: a=1 is a value, a is a tombstone, and =1 has no key.
func run(millis int64, words string) batch.Run {
	var b batch.Builder
	for word := range strings.FieldsSeq(words) {
		var key, value []byte
		k, v, ok := strings.Cut(word, "=")
		if k != "" {
			key = []byte(k)
		}
		if ok {
			value = append([]byte{}, v...)
		}
		b.Add(millis, key, value, nil)
	}
	return b.Take(nil)
}

func (r *rig) putAt(millis int64, words string) {
	r.Helper()
	r.commit(driver.Commit{Appends: []driver.Append{{Partition: r.name, Run: run(millis, words)}}})
}

// put appends a batch for each argument.
func (r *rig) put(batches ...string) {
	r.Helper()
	for _, words := range batches {
		r.putAt(r.options.Clock.Now().UnixMilli(), words)
	}
}

// segments appends a closed segment for each argument.
func (r *rig) segments(batches ...string) {
	r.Helper()
	for _, words := range batches {
		r.put(words)
		r.check(r.partition().Roll(r.Context()))
	}
}

func (r *rig) cursor(name string, offset int64) {
	r.Helper()
	r.commit(driver.Commit{Cursors: []driver.Cursor{{Name: name, Partition: r.name, Position: driver.Position{Offset: offset}}}})
}

func (r *rig) partition() *embedded.Partition {
	r.Helper()
	partitions, err := r.log.Partitions(r.name.Topic)
	r.check(err)
	return partitions[0]
}

func (r *rig) survey() survey {
	r.Helper()
	s, err := r.cleaner.look(r.partition())
	r.check(err)
	return s
}

func (r *rig) compact() compactor.Result {
	r.Helper()
	results, err := r.cleaner.Compact(r.Context(), r.name.Topic)
	r.check(err)
	return results[0]
}

// round does what the background would do now.
func (r *rig) round() {
	for _, p := range r.cleaner.due() {
		_ = r.cleaner.withJob(r.Context(), p, func(j *job) error { return j.report(r.Context(), j.follow(r.Context())) })
	}
}

func (r *rig) after(d time.Duration) {
	r.clock.Advance(d)
	r.round()
}

// read passes visit each record from a position.
func (r *rig) read(from driver.Position, guarded bool, visit func(batch.Record)) error {
	_, err := driver.ReadToEnd(r.Context(), r.log, r.name, from, guarded, func(records []batch.Record) error {
		for _, record := range records {
			visit(record)
		}
		return nil
	})
	return err
}

var oldest = driver.Position{Offset: driver.Oldest}

// dump returns the records as words, each after its offset.
func (r *rig) dump() string {
	r.Helper()
	var words []string
	r.check(r.read(oldest, false, func(record batch.Record) {
		word := fmt.Sprintf("%d:%s", record.Offset, record.Key)
		if record.Value != nil {
			word += "=" + string(record.Value)
		}
		words = append(words, word)
	}))
	return strings.Join(words, " ")
}

func (r *rig) want(want string) {
	r.Helper()
	if got := r.dump(); got != want {
		r.Fatalf("the log holds\n%.300s\nand should hold\n%.300s", got, want)
	}
}

// A model is the latest value of each live key.
type model map[string]string

func (m model) apply(record batch.Record) {
	if record.Value == nil {
		delete(m, string(record.Key))
	} else {
		m[string(record.Key)] = string(record.Value)
	}
}

func (r *rig) latest() model {
	r.Helper()
	m := model{}
	r.check(r.read(oldest, false, m.apply))
	return m
}

func (r *rig) wantLatest(want model, end int64) {
	r.Helper()
	if got := r.latest(); !maps.Equal(got, want) || r.survey().End != end {
		r.Fatalf("got %v, ending at %d\nwant %v, ending at %d", got, r.survey().End, want, end)
	}
}

func (r *rig) wantPlan(action compactor.Action, words ...string) {
	r.Helper()
	decisions, err := r.cleaner.Explain(r.Context(), r.name.Topic)
	r.check(err)
	if d := decisions[0]; d.Action != action || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(d.Reason, w) }) {
		r.Fatalf("got %v\nwant %s, mentioning %q", d, action, words)
	}
}

// files returns the contents of every file below a folder.
func (r *rig) files(dir string) map[string]string {
	r.Helper()
	files := map[string]string{}
	names, err := r.mem.List(dir)
	r.check(err)
	for _, name := range names {
		path := filepath.Join(dir, name)
		info, err := r.mem.Stat(path)
		r.check(err)
		if info.IsDir() {
			maps.Copy(files, r.files(path))
			continue
		}
		data, err := vfs.ReadFile(r.mem, path)
		r.check(err)
		files[path] = string(data)
	}
	return files
}

// wantTidy checks that the partition's folder holds what the manifest lists, and no more.
func (r *rig) wantTidy() {
	r.Helper()
	files := r.files(r.partition().Dir())
	for _, g := range r.survey().Segments {
		path := r.partition().Path(g)
		if int64(len(files[path])) != g.Size {
			r.Fatalf("%s has %d bytes, not %d", path, len(files[path]), g.Size)
		}
		delete(files, path)
	}
	if len(files) > 0 {
		r.Fatalf("files are left over: %v", slices.Sorted(maps.Keys(files)))
	}
}

// spoil changes a byte of the first occurrence of text in a segment, and returns the file.
func (r *rig) spoil(text string) string {
	r.Helper()
	for path, data := range r.files(r.partition().Dir()) {
		if at := strings.Index(data, text); at >= 0 {
			f, err := r.mem.OpenReadWrite(path)
			r.check(err)
			_, err = f.WriteAt([]byte{^text[0]}, int64(at))
			r.check(err)
			r.check(f.Close())
			return path
		}
	}
	r.Fatalf("no segment holds %q", text)
	return ""
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
