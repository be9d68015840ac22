package embedded_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/vfs"
)

func ofKeyA(r row) bool { return strings.HasPrefix(r.text, "a") }

func TestTheGuard(t *testing.T) {
	l := open(t, vfs.NewMem())
	name := topic(t, l, "t", 1)
	p := partition(t, l, name)
	ok(t, put(l, name, "a=1", "b=1", "a", "c=1"))
	at := driver.Position{Offset: 1}
	ok(t, commit(l, driver.Commit{Cursors: []driver.Cursor{
		{Name: "slow", Partition: name, Position: driver.Position{Offset: 2}},
		{Name: "data alone", Partition: name, Position: oldest},
	}}))
	guarded, err := l.Reader(ctx, name, at, driver.ReadOptions{Guarded: true})
	ok(t, err)
	plain, err := l.Reader(ctx, name, at, driver.ReadOptions{})
	ok(t, err)
	if got := fmt.Sprint(p.Holds()); got != "[{an open reader 1 false} {slow 2 true}]" {
		t.Fatalf("the holds are %s", got)
	}

	swap := plan(t, l, name, ofKeyA)
	swap.Held = func(embedded.Hold) bool { return true }
	is(t, p.Swap(ctx, swap), embedded.ErrChanged)
	want(t, l, name, "0:a=1", "1:b=1", "2:a", "3:c=1")

	ok(t, p.Swap(ctx, plan(t, l, name, ofKeyA)))
	_, err = guarded.Poll()
	is(t, err, driver.ErrMissedDeletes)
	if records, err := plain.Poll(); err != nil || len(records) != 2 {
		t.Fatalf("an unguarded reader got %v, %v", records, err)
	}
	want(t, l, name, "1:b=1", "3:c=1")
	for from, missed := range map[driver.Position]bool{{Offset: 2}: true, {Offset: 3}: false, {Offset: 1, Floor: 3}: false} {
		if _, err := read(l, name, from); errors.Is(err, driver.ErrMissedDeletes) != missed {
			t.Errorf("from %+v: %v", from, err)
		}
	}
}

func TestAStaleSwapIsRefused(t *testing.T) {
	l := open(t, vfs.NewMem())
	name := topic(t, l, "t", 1, "cleanup.policy", "compact")
	p := partition(t, l, name)
	ok(t, put(l, name, "a=1", "b=1"))
	swap := plan(t, l, name, ofKeyA)
	ok(t, l.AlterTopic(ctx, "t", map[string]string{"cleanup.policy": "delete"}))
	is(t, p.Swap(ctx, swap), embedded.ErrChanged)
	want(t, l, name, "0:a=1", "1:b=1")

	swap = plan(t, l, name, ofKeyA)
	ok(t, l.DeleteTopic(ctx, "t"))
	ok(t, put(l, topic(t, l, "t", 1), "a=2"))
	is(t, p.Swap(ctx, swap), driver.ErrNoTopic)
	want(t, l, name, "0:a=2")
}

func TestASeekReadsLittle(t *testing.T) {
	var bytesRead atomic.Int64
	l := open(t, meteredFS{vfs.NewMem(), &bytesRead})
	p := topic(t, l, "t", 1)
	var c driver.Commit
	const records = 10_000
	for i := 0; i < records; i += 2 {
		c.Appends = append(c.Appends, rows(p, fmt.Sprint(i, "=", large[:50]), fmt.Sprint(i+1, "=")))
	}
	ok(t, errors.Join(commit(l, c), l.Close()))
	l = open(t, l.FS())
	random := rand.New(rand.NewPCG(1, 1))
	for n, offset := 0, int64(records-1); n < 200; n, offset = n+1, random.Int64N(records) {
		bytesRead.Store(0)
		r, err := l.Reader(ctx, p, driver.Position{Offset: offset}, driver.ReadOptions{})
		ok(t, err)
		got, err := r.Poll()
		ok(t, err)
		if got[0].Offset != offset || string(got[0].Key) != fmt.Sprint(offset) {
			t.Fatalf("offset %d gave %v", offset, rowOf(got[0]))
		}
		if r.Close(); n > 0 && bytesRead.Load() > 32<<10 { // the first builds the index
			t.Fatalf("offset %d took %d bytes", offset, bytesRead.Load())
		}
	}
}

// meteredFS counts the bytes that are read from the files that a writer opens again.
type meteredFS struct {
	vfs.FS
	bytes *atomic.Int64
}

type meteredFile struct {
	vfs.File
	bytes *atomic.Int64
}

func (m meteredFS) OpenReadWrite(name string) (vfs.File, error) {
	f, err := m.FS.OpenReadWrite(name)
	if err != nil {
		return nil, err
	}
	return meteredFile{f, m.bytes}, nil
}

func (f meteredFile) ReadAt(b []byte, at int64) (int, error) {
	f.bytes.Add(int64(len(b)))
	return f.File.ReadAt(b, at)
}

// The writer appends pairs, of which it keeps compacting the first away. Each
// reader must meet every second one, in order, and no commit in part.
func TestReadersCarryOnBesideAWriter(t *testing.T) {
	for name, disk := range map[string]vfs.FS{"disk": vfs.OS, "memory": vfs.NewMem()} {
		t.Run(name, func(t *testing.T) {
			dir, o := t.TempDir(), options(disk)
			l := openAt(t, dir, o)
			p := topic(t, l, "t", 1, "segment.bytes", "1000")
			o.FS, o.ReadOnly = untouched(t, disk), true
			beside := openAt(t, dir, o)
			is(t, put(beside, p, "a=1"), driver.ErrReadOnly)

			const pairs = 150
			var group sync.WaitGroup
			defer group.Wait()
			for _, reading := range []*embedded.Log{l, beside} {
				group.Go(func() {
					if err := tail(reading, p, pairs); err != nil {
						t.Error(err)
					}
				})
			}
			for i := range pairs {
				ok(t, put(l, p, "a=gone", fmt.Sprint("b=", i)))
				if bounds, err := beside.Bounds(ctx, "t"); err != nil || bounds[0].End != int64(2*i+2) {
					t.Fatalf("after commit %d the bounds are %v, %v", i, bounds, err)
				}
				switch i % 10 {
				case 3, 7:
					ok(t, partition(t, l, p).Swap(ctx, plan(t, l, p, ofKeyA)))
				case 9:
					ok(t, l.Scrub(ctx))
				}
			}
		})
	}
}

func tail(l *embedded.Log, p driver.Partition, pairs int) error {
	wake := make(chan struct{}, 1)
	r, err := l.Reader(ctx, p, oldest, driver.ReadOptions{Guarded: true, Wake: wake})
	if err != nil {
		return err
	}
	defer r.Close()
	for n := 0; n < pairs; {
		records, err := r.Poll()
		if err != nil || r.End()%2 != 0 {
			return fmt.Errorf("the end is %d: %w", r.End(), err)
		}
		for _, record := range records {
			if got := rowOf(record); !ofKeyA(got) {
				if got != (row{int64(2*n + 1), fmt.Sprint("b=", n)}) {
					return fmt.Errorf("pair %d ends in %v", n, got)
				}
				n++
			}
		}
		if len(records) == 0 {
			select {
			case <-wake:
			case <-time.After(time.Minute):
				return fmt.Errorf("never woken after %d pairs", n)
			}
		}
	}
	return nil
}

func TestAReadOnlyReaderGoesOnWhenItsSegmentVanishes(t *testing.T) {
	disk := vfs.NewMem()
	l := open(t, disk)
	p := topic(t, l, "t", 1, "segment.bytes", "61")
	for _, text := range []string{"b=0", "a=1", "b=2"} {
		ok(t, put(l, p, text))
	}
	r, err := openReadOnly(t, disk).Reader(ctx, p, oldest, driver.ReadOptions{})
	ok(t, err)
	defer r.Close()
	for _, next := range []row{{0, "b=0"}, {2, "b=2"}} {
		records, err := r.Poll()
		if err != nil || len(records) != 1 || rowOf(records[0]) != next {
			t.Fatalf("got %v, %v, want %v", records, err, next)
		}
		ok(t, partition(t, l, p).Swap(ctx, plan(t, l, p, ofKeyA)))
	}
}

func BenchmarkRead(b *testing.B) {
	l := openAt(b, b.TempDir(), options(vfs.OS))
	p := topic(b, l, "t", 1)
	const records = 1_000_000
	texts := make([]string, records)
	for i := range texts {
		texts[i] = fmt.Sprint("key", i, "=12345678")
	}
	ok(b, put(l, p, texts...))
	for b.Loop() {
		r, err := l.Reader(ctx, p, oldest, driver.ReadOptions{})
		for err == nil && r.Position().Offset < records {
			_, err = r.Poll()
		}
		ok(b, err)
		r.Close()
	}
	b.ReportMetric(float64(records*b.N)/b.Elapsed().Seconds(), "records/s")
}

func TestAReadToTheEndMeetsAKeyThatWasSupersededMeanwhile(t *testing.T) {
	l := open(t, vfs.NewMem())
	p := topic(t, l, "t", 1, "segment.bytes", "61")
	ok(t, errors.Join(put(l, p, "b=0"), put(l, p, "a=old"), put(l, p, "c=0")))
	var got []string
	_, err := driver.ReadToEnd(ctx, openReadOnly(t, l.FS()), p, oldest, true, func(records []batch.Record) error {
		if got == nil {
			ok(t, put(l, p, "a=new"))
			swap := plan(t, l, p, func(r row) bool { return r.text == "a=old" })
			swap.Old, swap.New = swap.Old[1:2], nil
			ok(t, partition(t, l, p).Swap(ctx, swap))
		}
		for _, r := range records {
			got = append(got, rowOf(r).text)
		}
		return nil
	})
	if err != nil || fmt.Sprint(got) != "[b=0 c=0 a=new]" {
		t.Fatalf("got %v, %v", got, err)
	}
}
