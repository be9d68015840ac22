package embedded_test

import (
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/vfs"
)

// A model is what a log should hold, by partition.
type model map[driver.Partition]*shelf

type shelf struct {
	bounds driver.Bounds
	rows   []row
	cursor int64
}

func (m model) partitions() []driver.Partition {
	return slices.SortedFunc(maps.Keys(m), func(a, b driver.Partition) int { return strings.Compare(a.String(), b.String()) })
}

func (m model) String() string {
	var out strings.Builder
	for _, p := range m.partitions() {
		fmt.Fprintf(&out, "%s %+v cursor %d:", p, m[p].bounds, m[p].cursor)
		for _, r := range m[p].rows {
			fmt.Fprintf(&out, " %d:%.12s/%x", r.offset, r.text, crc32.ChecksumIEEE([]byte(r.text)))
		}
		out.WriteString("\n")
	}
	return out.String()
}

func observe(t *testing.T, l *embedded.Log) string {
	t.Helper()
	m := model{}
	topics, err := l.Topics(ctx)
	ok(t, err)
	for _, topic := range topics {
		bounds, err := l.Bounds(ctx, topic.Name)
		ok(t, err)
		for i, b := range bounds {
			p := driver.Partition{Topic: topic.Name, Index: i}
			rows, err := read(l, p, oldest)
			ok(t, err)
			m[p] = &shelf{bounds: b, rows: rows}
		}
	}
	cursors, err := l.Cursors(ctx, "c")
	ok(t, err)
	for _, c := range cursors {
		m[c.Partition].cursor = c.Offset
	}
	return m.String()
}

// A workload makes random atomic changes to both a log and its model.
type workload struct {
	t      *testing.T
	random *rand.Rand
	fs     vfs.FS
	log    *embedded.Log
	model  model
}

func (w *workload) step() {
	t, partitions := w.t, w.model.partitions()
	name := []string{"a", "b"}[w.random.IntN(2)]
	if w.model[driver.Partition{Topic: name}] == nil {
		topic(t, w.log, name, 2, "segment.bytes", map[string]string{"a": "300", "b": "1MiB"}[name])
		w.model[driver.Partition{Topic: name}], w.model[driver.Partition{Topic: name, Index: 1}] = &shelf{}, &shelf{}
		return
	}
	p := partitions[w.random.IntN(len(partitions))]
	s := w.model[p]
	switch n := w.random.IntN(20); {
	case n < 11:
		w.commit(partitions)
	case n < 15:
		drop := func(r row) bool { return r.offset%3 == int64(n%3) || n == 14 }
		swap := plan(t, w.log, p, drop)
		ok(t, partition(t, w.log, p).Swap(ctx, swap))
		s.rows, s.bounds.Floor = slices.DeleteFunc(s.rows, drop), swap.Cleaning.Mark
	case n == 15:
		s.bounds.Start = (s.bounds.Start + s.bounds.End) / 2
		ok(t, w.log.Purge(ctx, p, s.bounds.Start))
		s.rows = slices.DeleteFunc(s.rows, func(r row) bool { return r.offset < s.bounds.Start })
	case n == 16:
		ok(t, w.log.DeleteTopic(ctx, name))
		maps.DeleteFunc(w.model, func(p driver.Partition, _ *shelf) bool { return p.Topic == name })
	case n == 17:
		ok(t, w.log.Scrub(ctx))
	default:
		ok(t, w.log.Close())
		w.log = open(t, w.fs)
	}
}

func (w *workload) commit(partitions []driver.Partition) {
	var c driver.Commit
	for range 1 + w.random.IntN(4) {
		p := partitions[w.random.IntN(len(partitions))]
		s := w.model[p]
		var texts []string
		for range 1 + w.random.IntN(3) {
			text := fmt.Sprint("k", w.random.Uint32())
			if n := w.random.IntN(24); n == 0 {
				text += "=" + large
			} else if n > 4 {
				text += "=" + large[:n*n]
			}
			texts, s.rows = append(texts, text), append(s.rows, row{s.bounds.End, text})
			s.bounds.End++
		}
		s.cursor = s.bounds.End
		c.Appends = append(c.Appends, rows(p, texts...))
		c.Cursors = append(c.Cursors, driver.Cursor{Name: "c", Partition: p, Position: driver.Position{Offset: s.cursor}})
	}
	ok(w.t, commit(w.log, c))
}

// A recorder keeps what a kill before each change to the disk would have left.
type recorder struct {
	*vfs.Mem
	mu    sync.Mutex
	kills []*vfs.Mem
}

func (r *recorder) fs() vfs.FS {
	return vfs.WithHook(r.Mem, func(op vfs.Op) error {
		if op.Mutates() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.kills = append(r.kills, r.Kill())
		}
		return nil
	})
}

func (r *recorder) take() []*vfs.Mem {
	kills := r.kills
	r.kills = nil
	return kills
}

func seeds(t *testing.T) []uint64 {
	if text := os.Getenv("WEIR_SEED"); text != "" {
		seed, err := strconv.ParseUint(text, 10, 64)
		ok(t, err)
		return []uint64{seed}
	}
	list := []uint64{1, 2}
	for os.Getenv("WEIR_LONG") == "1" && len(list) < 60 {
		list = append(list, uint64(len(list)+1))
	}
	return list
}

func TestPowerLossOrAKillAtEveryOperation(t *testing.T) {
	for _, seed := range seeds(t) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			disk := &recorder{Mem: vfs.NewMem()}
			w := &workload{t: t, random: rand.New(rand.NewPCG(seed, 0)), fs: disk.fs(), model: model{}}
			w.log = open(t, w.fs)
			random := rand.New(rand.NewPCG(seed, 1))
			for _, killed := range disk.take() {
				recovers(t, killed.Crash(random.Uint64()), "")
				recovers(t, killed, "")
			}
			for range 30 {
				before := w.model.String()
				w.step()
				after := w.model.String()
				for _, killed := range disk.take() {
					crashed := killed.Crash(random.Uint64())
					if random.IntN(2) == 0 {
						crashed = killed
					}
					survives(t, crashed, random, before, after)
				}
				recovers(t, disk.Crash(0), after) // what has returned is durable
			}
		})
	}
}

// survives checks that a disk holds one of two states, and that the first look
// at it settles which: neither recovery nor a power loss within it changes that.
func survives(t *testing.T, left *vfs.Mem, random *rand.Rand, before, after string) {
	t.Helper()
	reader := openReadOnly(t, left)
	seen := observe(t, reader)
	ok(t, reader.Close())
	if seen != before && seen != after {
		t.Fatalf("the log holds\n%s\nwhich is neither\n%s\nnor\n%s", seen, before, after)
	}
	if random.IntN(8) > 0 {
		recovers(t, left, seen)
		return
	}
	again := &recorder{Mem: left}
	ok(t, open(t, again.fs()).Close())
	for _, killed := range again.take() {
		recovers(t, killed.Crash(random.Uint64()), seen)
	}
}

// recovers opens a log, and checks what it holds and that nothing else is left.
func recovers(t *testing.T, fsys vfs.FS, want string) {
	t.Helper()
	l, err := embedded.Open("log", options(fsys))
	ok(t, err)
	defer func() { ok(t, l.Close()) }()
	if got := observe(t, l); got != want {
		t.Fatalf("the recovered log holds\n%s\nwant\n%s", got, want)
	}
	partitions, err := l.Partitions("")
	ok(t, err)
	known := []string{"weir.json", "lock", "journal"}
	for _, p := range partitions {
		known = append(known, p.Name().String())
		s, err := p.Snapshot()
		ok(t, err)
		names, _ := fsys.List(p.Dir())
		for _, name := range names {
			stat, err := fsys.Stat(p.Dir() + "/" + name)
			ok(t, err)
			if !slices.ContainsFunc(s.Segments, func(i segment.Info) bool {
				return segment.Name(i.Base, segment.Log) == name && i.Size == stat.Size()
			}) {
				t.Fatalf("%s/%s, of %d bytes, is not in the manifest %+v", p.Dir(), name, stat.Size(), s.Segments)
			}
		}
	}
	names, err := fsys.List("log")
	ok(t, err)
	for _, name := range names {
		if !slices.Contains(known, name) {
			t.Fatalf("recovery left %s", name)
		}
	}
}
