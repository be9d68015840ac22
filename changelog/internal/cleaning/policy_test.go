package cleaning

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
)

const day = 24 * time.Hour

func TestATombstonesLifeCountsFromThePassThatKeepsIt(t *testing.T) { // KAFKA-4529, 4545, 8522
	r := newRig(t, core.Options{})
	r.putAt(1<<50, "a=1")
	r.putAt(0, "a")
	r.clock.Advance(10 * day)
	r.compact()
	r.clock.Advance(day / 2)
	r.put("b=1 b")
	r.compact() // which merges the first tombstone into a new file
	r = r.reopened()
	r.after(day/2 - time.Millisecond)
	r.want("1:a 3:b")
	r.wantPlan(compactor.Wait, "delete.retention.ms", "1ms")
	r.after(time.Millisecond)
	r.want("3:b")
	equal(t, "mark", r.survey().Mark, 2)
	r.alter(noTombstones)
	r.round()
	r.want("")
}

func TestManyPassesKeepFewCohorts(t *testing.T) {
	r := newRig(t, core.Options{})
	const passes = maxCohorts + 10
	for i := range passes {
		r.put(fmt.Sprint("k", i))
		r.compact()
		r.clock.Advance(time.Minute)
	}
	equal(t, "cohorts", len(r.survey().Cohorts), maxCohorts)
	r.after(day - (passes+1)*time.Minute)
	for young := int64(passes - 1); young >= 0; young-- {
		if r.after(time.Minute); r.survey().stats().Tombstones < young {
			t.Fatalf("%d tombstones are too young to go, but the log holds %s", young, r.dump())
		}
	}
	r.want("")
}

func TestCursorsHoldTombstonesUpToTheCap(t *testing.T) {
	r := newRig(t, core.Options{}, noTombstones)
	r.put("a=1 b=1 c=1", "a b c")
	r.cursor("billing", 4)
	r.cursor("data only", driver.Oldest)
	r.compact()
	r.want("4:b 5:c")
	r.wantPlan(compactor.Wait, `"billing"`, "offset 4")
	equal(t, "holds", fmt.Sprint(r.survey().stats().Holds), "[{billing 4 2}]")
	r.cursor("billing", 5)
	r.after(day - time.Millisecond)
	r.want("5:c")
	r.after(time.Millisecond)
	r.want("")
	err := r.read(driver.Position{Offset: 5}, true, func(batch.Record) {})
	equal(t, "the laggard is told", errors.Is(err, driver.ErrMissedDeletes), true)
}

func TestAReaderThatOpensDuringAPassHoldsTombstones(t *testing.T) {
	r := newRig(t, core.Options{}, noTombstones)
	r.put("a=1 b=1 a")
	var reader driver.Reader
	r.once(func() {
		var err error
		reader, err = r.log.Reader(t.Context(), r.name, oldest, driver.ReadOptions{Guarded: true})
		r.check(err)
	})
	r.compact()
	r.want("1:b=1 2:a")
	reader.Close()
	r.round()
	r.want("1:b=1")
}

func TestTheMinimumLagLeavesYoungSegmentsAlone(t *testing.T) {
	r := newRig(t, core.Options{}, "min.compaction.lag.ms=1h")
	r.segments("a=1 a=2")
	r.clock.Advance(time.Hour)
	r.putAt(0, "a=3 a=4") // old by its event time, which does not count
	young := r.survey().active().Size
	if stats := r.survey().stats(); stats.UncleanableBytes != young || stats.DirtyBytes != young || stats.DirtyRatio != 1 {
		t.Errorf("%+v", stats)
	}
	r.compact()
	r.want("1:a=2 2:a=3 3:a=4")
	r.wantPlan(compactor.Wait, "min.compaction.lag.ms")
	r.after(time.Hour)
	r.want("3:a=4")
}

// ballast is a record that keeps the dirty ratio low.
var ballast = "big=" + strings.Repeat("x", 50_000)

func TestTheMaximumLagIsADeadlineUnderSteadyWrites(t *testing.T) {
	for _, lag := range []string{"0", "20s"} {
		r := newRig(t, core.Options{}, "min.cleanable.dirty.ratio=1", "max.compaction.lag.ms=60s", "min.compaction.lag.ms="+lag)
		r.put("a=1 a=2")
		for range 59 {
			r.put("other=1")
			r.after(time.Second)
		}
		equal(t, "compacted", strings.HasPrefix(r.dump(), "1:a=2 "), true)
	}
}

func TestTheRatioDecides(t *testing.T) {
	r := newRig(t, core.Options{})
	r.put(ballast)
	r.wantPlan(compactor.Wait, "1.0 MiB")
	r.after(patience)
	r.put("a=1 a=2")
	r.after(time.Hour)
	r.wantPlan(compactor.Wait, "min.cleanable.dirty.ratio")
	r.put(ballast)
	r.wantPlan(compactor.Compact, "min.cleanable.dirty.ratio")
}

func TestTheMostWorthwhilePartitionGoesFirst(t *testing.T) {
	r := newRig(t, core.Options{})
	r.put(ballast)
	r.compact()
	r.put(ballast, ballast)
	r.name.Topic = "u"
	r.create()
	r.put("a=1")
	r.name.Topic = "v"
	r.create("max.compaction.lag.ms=1s")
	r.put("a=1")
	r.clock.Advance(patience)
	order := ""
	for _, p := range r.cleaner.due() {
		order += p.Name().Topic
	}
	equal(t, "order", order, "vut")
}

func TestRetentionByTime(t *testing.T) {
	r := newRig(t, core.Options{}, "cleanup.policy=delete", "retention.ms=1h", "segment.ms=10m")
	r.put("a=1")
	r.after(10 * time.Minute)
	r.put("a=2")
	r.after(50 * time.Minute)
	r.want("0:a=1 1:a=2")
	r.after(time.Millisecond)
	r.want("1:a=2")
	lost, ok := errors.AsType[*driver.RangeError](r.read(driver.Position{}, false, func(batch.Record) {}))
	if !ok || lost.Offset != 0 || lost.Start != 1 {
		t.Errorf("a reader at offset 0 got %v", lost)
	}
	r.putAt(0, "a=3")
	r.after(time.Hour)
	r.want("")
	r.wantTidy()
}

func TestRetentionBySize(t *testing.T) {
	r := newRig(t, core.Options{}, "cleanup.policy=delete", fmt.Sprint("retention.bytes=", 2*len(run(0, "a=1").Data)))
	r.segments("a=1", "a=2", "a=3", "a=4")
	r.wantPlan(compactor.Delete, "retention.bytes")
	r.round()
	r.want("2:a=3 3:a=4")
}

func TestMergingDoesNotDelayRetention(t *testing.T) {
	r := newRig(t, core.Options{}, "cleanup.policy=compact,delete", "retention.ms=1h")
	r.put("old=1")
	r.after(40 * time.Minute)
	r.put("new=1 new=2")
	r.compact()
	r.after(21 * time.Minute)
	r.want("2:new=2")
}

func TestPurgedRecordsLeaveTheDisk(t *testing.T) {
	r := newRig(t, core.Options{}, "cleanup.policy=delete")
	r.segments("a=1")
	r.put("b=1 c=1")
	r.check(r.log.Purge(t.Context(), r.name, 2))
	r.round()
	equal(t, "records", r.survey().stats().Records, 2)
	r.after(patience)
	equal(t, "records", r.survey().stats().Records, 1)
	r.want("2:c=1")
	r.wantTidy()
}

func TestAnIdleTopicShrinksByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, core.Options{Clock: clock.System{}, Cleaners: 2}, "delete.retention.ms=1h")
		r.cleaner.Background()
		r.put(ballast, "a=1")
		time.Sleep(time.Hour)
		r.put("big") // far below the dirty ratio
		time.Sleep(2*time.Hour + 5*time.Minute)
		r.want("1:a=1")

		r.alter("max.compaction.lag.ms=10m", "min.cleanable.dirty.ratio=1")
		r.put("a=2")
		time.Sleep(10 * time.Minute)
		r.want("3:a=2")
	})
}

func TestTheThrottlePacesAPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, core.Options{Clock: clock.System{}, CleanerRate: 10_000})
		r.put(ballast, ballast)
		result := r.compact()
		want := time.Duration(result.BytesRead+result.BytesWritten) * time.Second / 10_000
		if (result.Duration - want).Abs() > 2*burst {
			t.Errorf("took %v by the bubble's clock, want %v", result.Duration, want)
		}

		r.put(ballast)
		ended := make(chan error)
		go func() {
			_, err := r.cleaner.Compact(t.Context(), "t")
			ended <- err
		}()
		synctest.Wait()
		r.check(r.cleaner.Close())
		equal(t, "Close ends the pass", errors.Is(<-ended, driver.ErrClosed), true)
	})
}
