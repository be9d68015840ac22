package embedded_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/driver/drivertest"
	"github.com/weir/weir/internal/vfs"
)

// A gate counts syncs, and holds them up while it is shut.
type gate struct {
	syncs  atomic.Int64
	shut   atomic.Bool
	opened chan struct{}
}

func newGate(disk vfs.FS) (*gate, vfs.FS) {
	g := &gate{opened: make(chan struct{})}
	return g, vfs.WithHook(disk, func(op vfs.Op) error {
		if op.Kind == vfs.OpSync || op.Kind == vfs.OpSyncDir {
			if g.syncs.Add(1); g.shut.Load() {
				<-g.opened
			}
		}
		return nil
	})
}

func TestSmallCommitsCostOneSyncAndShareIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, disk := newGate(vfs.NewMem())
		l := open(t, disk)
		p := topic(t, l, "t", 8)
		var wide driver.Commit
		for i := range 8 {
			wide.Appends = append(wide.Appends, rows(driver.Partition{Topic: "t", Index: i}, "a=1"))
		}
		g.syncs.Store(0)
		ok(t, commit(l, wide))
		if n := g.syncs.Swap(0); n != 1 {
			t.Fatalf("a commit to 8 partitions took %d syncs", n)
		}

		g.shut.Store(true)
		var group sync.WaitGroup
		for range 20 {
			group.Go(func() {
				if err := put(l, p, "b=2"); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		want(t, l, p, "0:a=1") // nothing shows before it is durable
		close(g.opened)
		group.Wait()
		if n := g.syncs.Load(); n != 2 {
			t.Fatalf("one commit, and 19 that came during its sync, took %d syncs", n)
		}
	})
}

func TestFencingWaitsForTheCommitUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, disk := newGate(vfs.NewMem())
		l := open(t, disk)
		p := topic(t, l, "t", 1)
		old, err := l.Writer(ctx, "w")
		ok(t, err)
		g.shut.Store(true)
		go old.Commit(ctx, driver.Commit{Appends: []driver.Append{rows(p, "a=1")}}) //nolint:errcheck // seen below
		synctest.Wait()
		time.AfterFunc(time.Second, func() { close(g.opened) })
		_, err = l.Writer(ctx, "w")
		ok(t, err)
		want(t, l, p, "0:a=1")
	})
}

func TestAStreamedCommitIsAtomicAndBlocksNobody(t *testing.T) {
	disk := vfs.NewMem()
	l := open(t, disk)
	p := topic(t, l, "t", 1, "segment.bytes", "1MiB")
	const appends = 80 // more than is kept in memory
	stream := func(last error) driver.Commit {
		return driver.Commit{More: func(yield func(driver.Append, error) bool) {
			for i := range appends {
				a := rows(p, fmt.Sprint(i, "=", large))
				if !yield(a, nil) {
					return
				}
				clear(a.Run.Data)
			}
			ok(t, put(l, p, "meanwhile=1"))
			if last != nil {
				yield(driver.Append{}, last)
			}
		}}
	}
	is(t, commit(l, stream(errDisk)), errDisk)
	want(t, l, p, "0:meanwhile=1")
	ok(t, commit(l, stream(nil)))

	expected := []string{"0:meanwhile=1", "1:meanwhile=1"}
	for i := range appends {
		expected = append(expected, fmt.Sprint(i+2, ":", i, "=", large))
	}
	want(t, open(t, disk.Crash(0)), p, expected...)
	if names, _ := disk.List("log"); strings.Join(names, " ") != "journal lock t-0 weir.json" {
		t.Errorf("the folder holds %v", names)
	}
}

func TestTheJournalStaysBounded(t *testing.T) {
	disk := vfs.NewMem()
	l := open(t, disk)
	p := topic(t, l, "t", 1)
	const commits = 170
	for range commits {
		ok(t, put(l, p, "k="+large[:60<<10]))
	}
	stat, err := disk.Stat("log/journal")
	ok(t, err)
	got, err := read(open(t, disk.Crash(0)), p, oldest)
	ok(t, err)
	if stat.Size() > 9<<20 || len(got) != commits {
		t.Fatalf("the journal has %d bytes, and %d records survive", stat.Size(), len(got))
	}
	ok(t, l.Scrub(ctx))
	if data, _ := vfs.ReadFile(disk.Crash(0), "log/journal"); bytes.Contains(data, []byte("xxxxxxxx")) {
		t.Error("the scrubbed journal holds a value")
	}
}

func TestSegmentsRollBySizeAndAge(t *testing.T) {
	o, now := options(vfs.NewMem()), clock.NewManual(time.UnixMilli(1000))
	o.Clock = now
	l := openAt(t, "log", o)
	p := topic(t, l, "t", 1, "segment.bytes", "150", "segment.ms", "1h")
	for _, wait := range []time.Duration{0, time.Minute, 0, time.Hour} { // each batch takes 70 bytes
		now.Advance(wait)
		ok(t, put(l, p, "k=v"))
	}
	s, err := partition(t, l, p).Snapshot()
	ok(t, err)
	var got []string
	for _, info := range s.Segments {
		got = append(got, fmt.Sprint(info.Base, info.Next, info.FirstWritten, info.LastWritten))
	}
	if got := strings.Join(got, ", "); got != "0 2 1000 61000, 2 3 61000 61000, 3 4 3661000 3661000" {
		t.Fatalf("the segments are %s", got)
	}
}

func TestCompressionIsAppliedOnAppend(t *testing.T) {
	l := open(t, vfs.NewMem())
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		p := topic(t, l, codec, 1, "compression.type", codec)
		ok(t, put(l, p, "a="+large, "b=2"))
		want(t, l, p, "0:a="+large, "1:b=2")
		if sizes, _ := l.Sizes(ctx, codec); sizes[0] > int64(len(large))/10 {
			t.Errorf("%s left %d bytes", codec, sizes[0])
		}
	}
}

// countingFS counts its open files.
type countingFS struct {
	vfs.FS
	open *atomic.Int64
}

type countedFile struct {
	vfs.File
	open *atomic.Int64
}

func (c countingFS) count(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	if c.open.Add(1) > 200 {
		return nil, errors.New("too many open files")
	}
	return countedFile{f, c.open}, nil
}

func (c countingFS) Create(name string) (vfs.File, error) { return c.count(c.FS.Create(name)) }
func (c countingFS) Open(name string) (vfs.File, error)   { return c.count(c.FS.Open(name)) }
func (c countingFS) OpenReadWrite(name string) (vfs.File, error) {
	return c.count(c.FS.OpenReadWrite(name))
}

func (f countedFile) Close() error {
	f.open.Add(-1)
	return f.File.Close()
}

func TestOpenFilesAreBounded(t *testing.T) {
	disk := countingFS{vfs.NewMem(), new(atomic.Int64)}
	l := open(t, disk)
	var c driver.Commit
	for n := range 20 {
		for p := topic(t, l, fmt.Sprint("t", n), 64); p.Index < 64; p.Index++ {
			c.Appends = append(c.Appends, rows(p, "k="+p.String()))
		}
	}
	ok(t, commit(l, c))
	for _, a := range c.Appends {
		r, err := l.Reader(ctx, a.Partition, oldest, driver.ReadOptions{})
		ok(t, err)
		defer r.Close()
		if records, err := r.Poll(); err != nil || len(records) != 1 || string(records[0].Value) != a.Partition.String() {
			t.Fatalf("%s gave %v, %v", a.Partition, records, err)
		}
	}
	ok(t, l.Close())
	if n := disk.open.Load(); n != 0 {
		t.Errorf("%d files are still open", n)
	}
}

func TestAGroupTakesOneMember(t *testing.T) {
	l := open(t, vfs.NewMem())
	group := driver.Group{Name: "app", Tasks: []driver.Task{{ID: "task"}}}
	member, err := l.Join(ctx, group, new(drivertest.Worker))
	ok(t, err)
	if _, err := l.Join(ctx, group, new(drivertest.Worker)); err == nil {
		t.Error("a second member joined")
	}
	ok(t, member.Close())
	_, err = member.Writer(ctx, "task")
	is(t, err, driver.ErrFenced)
}

func BenchmarkSmallCommit(b *testing.B) {
	l := openAt(b, b.TempDir(), options(vfs.OS))
	c := driver.Commit{Appends: []driver.Append{rows(topic(b, l, "t", 1), "key="+large[:100])}}
	w, err := l.Writer(ctx, "")
	ok(b, err)
	for b.Loop() {
		_, err := w.Commit(ctx, c)
		ok(b, err)
	}
}
