package cleaning

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/vfs"
)

var errDisk = errors.New("the disk failed")

// churned returns a rig whose next pass takes several swaps, and drops
// tombstones from both its sections.
func churned(t *testing.T) *rig {
	r := newRig(t, core.Options{}, "segment.bytes=250")
	r.segments("a=1 b=secret c=1", "d=1 d", "e=1 f=1")
	r.compact()
	r.segments("a g=1", "b=secret h=1", "i=1 e=2", "j=1 g")
	r.put("k=1 h")
	r.alter(noTombstones)
	return r
}

// atEveryOperation runs work on a churned rig. It passes verify the logs that
// are left by a crash before each file operation, by a failure of each, and by
// a disk that fails from each onwards.
func atEveryOperation(t *testing.T, work func(*rig) error, verify func(*rig)) {
	r := churned(t)
	var mu sync.Mutex
	var images []*vfs.Mem
	crash := func(op vfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Mutates() {
			images = append(images, r.mem.Kill(), r.mem.Crash(0), r.mem.Crash(uint64(len(images)+1)))
		}
		return nil
	}
	r.hook.Store(&crash)
	r.check(work(r))
	r.hook.Store(nil)
	r.check(crash(vfs.Op{Kind: vfs.OpSync}))
	open := func(mem *vfs.Mem) {
		reopened := openRig(t, mem, r.options)
		verify(reopened)
		reopened.close()
	}
	for _, image := range images {
		open(image)
	}
	for n, hit := int64(1), true; hit; n++ {
		for _, lasting := range []bool{false, true} {
			r := churned(t)
			var count atomic.Int64
			r.hook.Store(new(func(vfs.Op) error {
				if at := count.Add(1); at == n || lasting && at > n {
					return errDisk
				}
				return nil
			}))
			err := work(r)
			if hit = count.Load() >= n; err != nil && !errors.Is(err, errDisk) {
				t.Fatalf("operation %d failed, and the error hides why: %v", n, err)
			}
			r.close()
			open(r.mem.Crash(uint64(n)))
		}
	}
}

func TestAPassSurvivesAFaultAtEveryOperation(t *testing.T) {
	whole := churned(t)
	want, end := whole.latest(), whole.survey().End
	whole.compact()
	atEveryOperation(t, func(r *rig) error {
		_, err := r.cleaner.Compact(t.Context(), "t")
		return err
	}, func(r *rig) {
		r.wantLatest(want, end)
		// A reader that had seen a=1 learns of its delete, or that it cannot.
		seen := model{"a": "1"}
		if err := r.read(driver.Position{Offset: 1}, true, seen.apply); seen["a"] != "" && !errors.Is(err, driver.ErrMissedDeletes) {
			t.Fatalf("a delete was missed: %v", err)
		}
		r.compact()
		r.want(whole.dump())
		r.wantTidy()
	})
}

func TestAnErasureSurvivesAFaultAtEveryOperation(t *testing.T) {
	whole := churned(t)
	before, end := whole.latest(), whole.survey().End
	after := maps.Clone(before)
	delete(after, "b")
	delete(after, "c")
	atEveryOperation(t, func(r *rig) error {
		return r.cleaner.Erase(t.Context(), "t", [][]byte{[]byte("b"), []byte("c")})
	}, func(r *rig) {
		r.check(r.cleaner.FinishErasures(t.Context()))
		if r.survey().End == end { // it was never recorded
			r.wantLatest(before, end)
			return
		}
		r.wantLatest(after, end+2)
		equal(t, "holds", len(r.survey().holds), 0)
		for path, data := range r.files("log") {
			equal(t, path+" holds the value", strings.Contains(data, "secret"), false)
		}
	})
}

func TestAnUnfinishedErasureSparesLaterValues(t *testing.T) {
	r := newRig(t, core.Options{}, "min.compaction.lag.ms=1h")
	r.put("a=secret b=1 b")
	topic, err := r.log.Topic(t.Context(), "t")
	r.check(err)
	r.check(r.cleaner.recordErasure(t.Context(), topic, [][]byte{[]byte("a")}))
	r.put("a=new b")
	r = r.reopened()
	r.check(r.cleaner.FinishErasures(t.Context()))
	r.want("1:b=1 2:b 3:a 4:a=new 5:b")
}

func TestDamageIsReportedAndSalvaged(t *testing.T) { // KAFKA-7215
	r := newRig(t, core.Options{})
	r.name.Topic = "sound"
	r.create()
	r.put("a=1 a=2")
	r.name.Topic = "t"
	r.put("a=1", "b=spoilt c=1")
	r.segments("a=2", "d=1 e=1")
	r.put("f=1")
	r.check(r.log.Scrub(t.Context()))
	missing := r.partition().Path(r.survey().Segments[1])
	r.check(r.mem.Remove(missing))
	spoilt := r.spoil("spoilt")
	r = openRig(t, r.mem.Kill(), r.options)

	r.after(patience)
	r.reopened().wantPlan(compactor.Wait, "failed", spoilt)
	_, err := r.cleaner.Compact(t.Context(), "t")
	equal(t, "damaged", errors.Is(err, batch.ErrDamaged), true)
	r.name.Topic = "sound"
	r.want("1:a=2")
	r.name.Topic = "t"

	found, err := r.cleaner.Verify(t.Context(), "t")
	r.check(err)
	if len(found) != 2 || found[0].File != spoilt || found[0].From != 1 || found[0].To != 3 ||
		found[1].File != missing || found[1].From != 4 || found[1].To != 6 {
		t.Fatalf("found %v", found)
	}
	lost, err := r.cleaner.Salvage(t.Context(), "t")
	r.check(err)
	equal(t, "what was found is what is lost", slices.Equal(lost, found), true)
	r.want("0:a=1 3:a=2 6:f=1")
	r.round()
	r.want("3:a=2 6:f=1")
	r.wantTidy()
}

func TestAFailureThatCannotBeRecordedIsStillReported(t *testing.T) {
	r := newRig(t, core.Options{})
	r.segments("a=1 a=2")
	r.hook.Store(new(func(vfs.Op) error { return errDisk }))
	r.after(patience)
	r.wantPlan(compactor.Wait, errDisk.Error())
}

func seeds() []uint64 {
	if seed, err := strconv.ParseUint(os.Getenv("WEIR_SEED"), 10, 64); err == nil {
		return []uint64{seed}
	}
	return []uint64{1, 2, 3, 4, 5, 6}
}

// churn returns a few random puts and deletes, and applies them to m.
func churn(rng *rand.Rand, m model) string {
	var words []string
	for range 1 + rng.IntN(8) {
		key := fmt.Sprint("k", rng.IntN(30))
		if delete(m, key); rng.IntN(3) > 0 {
			m[key] = fmt.Sprint(rng.Int32())
			key += "=" + m[key]
		}
		words = append(words, key)
	}
	return strings.Join(words, " ")
}

func TestRandomHistoriesKeepTheLatestValues(t *testing.T) {
	for _, seed := range seeds() {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			r := newRig(t, core.Options{CleanerMemory: 200 << (seed % 4)}, "segment.bytes=500", "delete.retention.ms=2m")
			want := model{}
			for range 200 {
				switch rng.IntN(12) {
				case 0:
					r.compact()
					s, tombstones := r.survey(), int64(0)
					r.check(r.read(oldest, false, func(record batch.Record) {
						if record.Value == nil && record.Offset < s.Clean {
							tombstones++
							equal(t, "a tombstone is above the mark", record.Offset >= s.Mark, true)
						}
					}))
					equal(t, "tombstones", s.stats().Tombstones, tombstones)
				case 1, 2:
					r.after(time.Duration(rng.IntN(100)) * time.Second)
				case 3:
					r.cursor("reader", rng.Int64N(r.survey().End+1))
				case 4:
					r.alter(fmt.Sprint("min.compaction.lag.ms=", rng.IntN(2)*60_000), "compression.type="+[]string{"snappy", "producer"}[rng.IntN(2)])
				case 5:
					r.close()
					r = r.reopened()
				default:
					r.put(churn(rng, want))
				}
				r.wantLatest(want, r.survey().End)
			}
			r.after(time.Hour)
			r.after(2 * day)
			r.after(2 * day)
			equal(t, "records in the end", int(r.survey().stats().Records), len(want))
			r.wantTidy()
		})
	}
}

// A follower stands for a table: it applies what it reads, and starts again when
// it has missed deletes. One is in the writer's process, and one is not.
func TestReadersAndWritersGoOnDuringPasses(t *testing.T) {
	r := newRig(t, core.Options{CleanerMemory: 2000}, "segment.bytes=500", noTombstones)
	other := openRig(t, r.mem, core.Options{ReadOnly: true})
	rng, want := rand.New(rand.NewPCG(1, 0)), model{}
	var written atomic.Bool
	var group sync.WaitGroup
	group.Go(func() {
		for !written.Load() {
			if _, err := r.cleaner.Compact(t.Context(), "t"); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for _, follower := range []*rig{r, other} {
		group.Go(func() {
			got, at := model{}, oldest
			for last := false; !last; {
				last = written.Load()
				var err error
				at, err = driver.ReadToEnd(t.Context(), follower.log, r.name, at, true, func(records []batch.Record) error {
					for _, record := range records {
						got.apply(record)
					}
					return nil
				})
				if errors.Is(err, driver.ErrMissedDeletes) {
					got, at, last = model{}, oldest, false
					continue
				}
				if damage, verifyErr := follower.cleaner.Verify(t.Context(), "t"); err != nil || verifyErr != nil || len(damage) > 0 {
					t.Error(err, verifyErr, damage)
					return
				}
			}
			if !maps.Equal(got, want) {
				t.Errorf("a follower has %v\nwant %v", got, want)
			}
		})
	}
	defer group.Wait()
	defer written.Store(true)
	for range 300 {
		r.put(churn(rng, want))
	}
}
