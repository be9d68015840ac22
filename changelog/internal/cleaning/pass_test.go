package cleaning

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
)

// Numbers such as KAFKA-3894 name faults that Kafka's cleaner has had.

const noTombstones = "delete.retention.ms=0"

func TestExactlyTheSupersededRecordsGo(t *testing.T) {
	r := newRig(t, core.Options{})
	r.segments("a=1 b=1 c=1", "a=2 d=", "b")
	r.put("e=1 a=3")
	result := r.compact()
	r.want("2:c=1 4:d= 5:b 6:e=1 7:a=3")
	r.wantTidy()
	stats := r.survey().stats()
	if result.RecordsBefore != 8 || result.RecordsAfter != 5 || result.Passes != 1 || result.BytesRead != 2*result.BytesBefore ||
		result.BytesWritten != result.BytesAfter || stats.BytesRead != result.BytesRead || stats.BytesWritten != stats.Bytes ||
		stats.Tombstones != 1 || stats.CleanBytes != stats.Bytes || !stats.LastPass.Equal(r.clock.Now()) {
		t.Errorf("%+v\n%+v", result, stats)
	}
	r.put("c=2")
	r.compact()
	r.reopened().want("4:d= 5:b 6:e=1 7:a=3 8:c=2")
}

func TestWhatLosesNothingIsNotRewritten(t *testing.T) {
	r := newRig(t, core.Options{}, "segment.bytes=200")
	r.segments("a="+strings.Repeat("1", 99), "b="+strings.Repeat("1", 99))
	equal(t, "bytes written", r.compact().BytesWritten, 0)

	r.alter("segment.bytes=300")
	r.put("c=1", "d=1 e=1", "f=1 f=2")
	path := r.partition().Path(r.survey().active())
	untouched := r.files("log")[path][:len(run(0, "c=1").Data)+len(run(0, "d=1 e=1").Data)]
	r.compact()
	equal(t, "the first two batches were copied", strings.HasPrefix(r.files("log")[path], untouched), true)
}

func TestAMapOfOneKeyConverges(t *testing.T) { // KAFKA-3894, 8764, 9826
	r := newRig(t, core.Options{CleanerMemory: oneKey})
	r.cleaner.fills = 1
	r.put("x=0 y=1 x=2 y=3 x=4")
	for _, want := range []string{"0:x=0 1:y=1 2:x=2 3:y=3 4:x=4", "0:x=0 1:y=1 2:x=2 3:y=3 4:x=4", "1:y=1 2:x=2 3:y=3 4:x=4", "2:x=2 3:y=3 4:x=4", "3:y=3 4:x=4"} {
		clean := r.survey().Clean
		r.check(r.cleaner.withJob(t.Context(), r.partition(), func(j *job) error { return j.compact(t.Context(), 5) }))
		r.want(want)
		if equal(t, "clean offset", r.survey().Clean, clean+1); clean < 4 {
			r.wantPlan(compactor.Compact, "memory")
		}
	}
	r.wantPlan(compactor.Wait, "nothing was written")

	long := strings.Repeat("k", 1000)
	r.put(long+"=5 x=6", long+"=7")
	equal(t, "passes", r.compact().Passes, 3)
	r.want("3:y=3 6:x=6 7:" + long + "=7")
}

func TestKeysThatOverflowTheMapCostOneRewrite(t *testing.T) {
	r := newRig(t, core.Options{CleanerMemory: oneKey}, noTombstones)
	r.put("a=1 b=1 c=1")
	r.compact()
	r.segments("a=2 d=1", "b d=2 e=1")
	r.put("a=3")
	if result := r.compact(); result.Passes != 1 || result.BytesWritten != result.BytesAfter {
		t.Errorf("%+v", result)
	}
	r.reopened().want("2:c=1 6:d=2 7:e=1 8:a=3")
}

// Few keys fit, and soon the clean section outgrows a bitmap, so every way of mapping is used.
func TestAnyMemoryLeavesTheLastRecordOfEachKey(t *testing.T) {
	for _, seed := range seeds() {
		t.Log("seed", seed)
		rng := rand.New(rand.NewPCG(seed, 1))
		r := newRig(t, core.Options{CleanerMemory: oneKey + rng.Int64N(600)}, "segment.bytes=400", noTombstones)
		var all []string
		last := map[string]int{}
		for range 8 {
			for range 1 + rng.IntN(10) {
				from := len(all)
				for range 1 + rng.IntN(8) {
					key := fmt.Sprint("k", rng.IntN(40))
					last[key], all = len(all), append(all, key+[]string{"", "=1", "=2", "=3"}[rng.IntN(4)])
				}
				r.put(strings.Join(all[from:], " "))
			}
			var want []string
			for _, offset := range slices.Sorted(maps.Values(last)) {
				if strings.Contains(all[offset], "=") {
					want = append(want, fmt.Sprint(offset, ":", all[offset]))
				}
			}
			r.compact()
			r.want(strings.Join(want, " "))
		}
	}
}

func TestAPartialPassStartsNoClockPastItsEnd(t *testing.T) {
	r := newRig(t, core.Options{CleanerMemory: oneKey})
	r.cleaner.fills = 1
	r.put("a=1 b=1 b")
	r.check(r.cleaner.withJob(t.Context(), r.partition(), func(j *job) error { return j.compact(t.Context(), 3) }))
	r.clock.Advance(48 * time.Hour)
	r.compact()
	r.want("0:a=1 2:b")
}

func TestARecreatedTopicStartsDirty(t *testing.T) { // KAFKA-1819, 3330
	r := newRig(t, core.Options{})
	r.put("a=1 b=1 c=1 d=1")
	r.compact()
	r.check(r.log.DeleteTopic(t.Context(), "t"))
	r.create()
	r.put("a=2 a=3")
	r.compact()
	r.want("1:a=3")
}

func TestOutputRollsAtSegmentBytes(t *testing.T) { // KAFKA-5316, 6834, 20036
	r := newRig(t, core.Options{}, "compression.type=gzip")
	big := strings.Repeat("v", 600_000)
	r.put("a="+big, "b=1 b=2 c="+big[:5000], "d=1 d=2")
	r.alter("compression.type=uncompressed")
	r.put("e="+big, "f=1 f=2")
	r.alter("segment.bytes=100", "max.message.bytes=100")
	r.compact()
	r.want("0:a=" + big + " 2:b=2 3:c=" + big[:5000] + " 5:d=2 6:e=" + big + " 8:f=2")
	equal(t, "segments", len(r.survey().Segments), 6)
	r.wantTidy()
}

func TestEveryCodecIsKept(t *testing.T) {
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		r := newRig(t, core.Options{}, "compression.type="+codec)
		value := strings.Repeat("v", 5000)
		r.put("a=" + value + " b=" + value + " a=1")
		if result := r.compact(); result.BytesAfter > 1000 {
			t.Errorf("%s: %+v", codec, result)
		}
		r.want("1:b=" + value + " 2:a=1")
	}
}

func TestSegmentsMergeWithinTheirLimit(t *testing.T) { // KAFKA-6854, 7385, 12889
	r := newRig(t, core.Options{}, "segment.bytes=400")
	for i := range 20 {
		r.segments(fmt.Sprintf("k%d=1", i), "same=1")
	}
	r.compact()
	s := r.survey()
	for _, g := range s.Segments[:len(s.Segments)-1] {
		if g.Size == 0 || g.Size > 400 || len(s.Segments) > 8 {
			t.Fatalf("%+v", s.Segments)
		}
	}
	equal(t, "records", s.stats().Records, 21)
	r.wantTidy()
}

func TestSparseOffsetsSplitASegment(t *testing.T) { // KAFKA-5413, 6264
	r := newRig(t, core.Options{})
	r.put("a=1")
	r.check(r.cleaner.withJob(t.Context(), r.partition(), func(j *job) error {
		out := output{job: j}
		defer out.discard()
		for _, base := range []int64{0, segment.MaxSpan, segment.MaxSpan + 1, 1 << 40} {
			b := batch.Batch(run(0, "a=1").Data)
			b.SetBase(base)
			r.check(out.add(t.Context(), segment.Empty(0), b))
		}
		if len(out.files) != 3 || out.files[0].Records != 2 {
			t.Errorf("%+v", out.files)
		}
		return nil
	}))
}

func TestAPassCrossesGapsInTheDirtySection(t *testing.T) { // KAFKA-8764
	r := newRig(t, core.Options{CleanerMemory: oneKey})
	r.segments(strings.Repeat("gone=1 ", 500), "a=1 gone=2 a=2", "gone=3")
	r.check(r.cleaner.Erase(t.Context(), "t", [][]byte{[]byte("gone")}))
	r.compact()
	r.want("502:a=2 504:gone")
	equal(t, "clean offset", r.survey().Clean, 505)
}

func TestDeletingEveryKeyKeepsTheNextOffset(t *testing.T) { // KAFKA-17076
	r := newRig(t, core.Options{}, noTombstones)
	r.segments("a=1 b=1", "a b")
	equal(t, "bytes", r.compact().BytesAfter, 0)
	r.wantTidy()
	r = r.reopened()
	r.put("c=1")
	r.want("4:c=1")
}

func TestKeysThatLookLikeMarkersAreKeys(t *testing.T) { // KAFKA-14055
	r := newRig(t, core.Options{})
	r.put("\x00\x00\x00\x00=1 \x00\x00\x00\x01=1 \x00\x00\x00\x00=2")
	r.compact()
	r.want("1:\x00\x00\x00\x01=1 2:\x00\x00\x00\x00=2")
}

func TestNullKeysAreDroppedAndCounted(t *testing.T) {
	r := newRig(t, core.Options{CleanerMemory: oneKey}, "cleanup.policy=delete")
	r.segments("=1 =2", "a=1 =3 b=1 =4 a=2")
	r.wantPlan(compactor.Wait, "cleanup.policy")
	r.alter("cleanup.policy=compact")
	r.compact()
	r.want("4:b=1 6:a=2")
	equal(t, "null keys", r.reopened().survey().stats().NullKeys, 4)
}

func TestAnUncommittedOverwriteRemovesNothing(t *testing.T) { // KAFKA-13194
	r := newRig(t, core.Options{}, "segment.bytes=100")
	r.segments("a=1 b=1 b=2")
	w, err := r.log.Writer(t.Context(), "")
	r.check(err)
	defer w.Close()
	abandoned := errors.New("abandoned")
	_, err = w.Commit(t.Context(), driver.Commit{More: func(yield func(driver.Append, error) bool) {
		for range 3 {
			yield(driver.Append{Partition: r.name, Run: run(0, "a="+strings.Repeat("x", 600_000))}, nil)
		}
		r.compact()
		yield(driver.Append{}, abandoned)
	}})
	equal(t, "abandoned", errors.Is(err, abandoned), true)
	r.compact()
	r.want("0:a=1 2:b=2")
}

func TestTheStartCanLieAnywhere(t *testing.T) { // KAFKA-7400, 9133
	all := strings.Fields("0:a=1 1:b=1 2:c=1 3:d=1 4:e=1 5:f=1 6:g=1 7:g=2")
	for _, cleanFirst := range []bool{false, true} {
		for start := range len(all) + 1 {
			r := newRig(t, core.Options{})
			r.segments("a=1 b=1", "c=1 d=1")
			if cleanFirst {
				r.compact()
			}
			r.put("e=1 f=1", "g=1 g=2")
			r.check(r.log.Purge(t.Context(), r.name, int64(start)))
			result := r.compact()
			want := strings.TrimSpace(strings.ReplaceAll(strings.Join(all[start:], " "), "6:g=1 ", ""))
			r.want(want)
			equal(t, "records on the disk", int(result.RecordsAfter), len(strings.Fields(want)))
			r.wantTidy()
			r.clock.Advance(time.Hour)
			r.wantPlan(compactor.Wait)
		}
	}
}

func TestChangesDuringAPass(t *testing.T) { // KAFKA-7322
	fill := func(t *testing.T) *rig {
		r := newRig(t, core.Options{})
		r.segments("a=1 b=1", "a=2 c=1")
		return r
	}
	t.Run("policy", func(t *testing.T) {
		r := fill(t)
		r.once(func() { r.alter("cleanup.policy=delete") })
		r.compact()
		r.want("0:a=1 1:b=1 2:a=2 3:c=1")
		r.wantTidy()
	})
	t.Run("purge", func(t *testing.T) {
		r := fill(t)
		r.once(func() { r.check(r.log.Purge(t.Context(), r.name, 3)) })
		r.compact()
		r.want("3:c=1")
	})
	t.Run("append", func(t *testing.T) {
		r := fill(t)
		r.once(func() { r.put("b=2") })
		r.compact()
		r.want("1:b=1 2:a=2 3:c=1 4:b=2")
	})
	t.Run("topic made again", func(t *testing.T) {
		r := fill(t)
		r.once(func() {
			r.check(r.log.DeleteTopic(t.Context(), "t"))
			r.create()
			r.segments("z=1")
		})
		_, err := r.cleaner.Compact(t.Context(), "t")
		equal(t, "no topic", errors.Is(err, driver.ErrNoTopic), true)
		r.want("0:z=1")
		r.wantTidy()
	})
	t.Run("cancelled", func(t *testing.T) {
		r := fill(t)
		ctx, cancel := context.WithCancel(t.Context())
		r.once(cancel)
		_, err := r.cleaner.Compact(ctx, "t")
		equal(t, "cancelled", errors.Is(err, context.Canceled), true)
		equal(t, "failure", r.survey().Failure, "")
		r.want("0:a=1 1:b=1 2:a=2 3:c=1")
		r.wantTidy()
	})
}

func TestSizesPastTwoGiB(t *testing.T) { // KAFKA-6030
	s := newRig(t, core.Options{}).survey()
	s.Snapshot = embedded.Snapshot{Settings: s.Settings, End: 8 << 32, Cleaning: segment.Cleaning{Clean: 2 << 32}}
	for i := range int64(8) {
		s.Segments = append(s.Segments, segment.Info{Base: i << 32, Next: (i + 1) << 32, Size: 1 << 30, FirstWritten: s.now, LastWritten: s.now})
	}
	equal(t, "ratio", s.stats().DirtyRatio, 0.75)
	equal(t, "action", s.plan().action, compactor.Compact)
}
