package remote_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/changelog/kafka/internal/remote"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/kafkatest"
)

// eager returns the settings of a topic that the broker compacts as soon as it can.
func (r *rig) eager(deleteRetention string) map[string]string {
	config := map[string]string{"segment.ms": "1", "delete.retention.ms": deleteRetention}
	if r.cluster.Fake == nil {
		config["min.cleanable.dirty.ratio"] = "0.0001"
	}
	return config
}

// compactTo waits until the broker has left just these records. A broker cleans
// only when a newer segment exists, which aborted records see to.
func (r *rig) compactTo(w driver.Writer, p driver.Partition, want ...string) {
	r.t.Helper()
	r.until("the broker has compacted", func() bool {
		r.abort(w, rows(p, "filler=1"))
		if r.cluster.Fake != nil {
			r.cluster.Fake.Compact()
		} else {
			time.Sleep(100 * time.Millisecond) // each round adds a segment
		}
		got, _, err := r.read(p, oldest)
		ok(r.t, err)
		return slices.Equal(got, want)
	})
}

// stopped returns a clock for floors that stands still, so no reader is ever late.
func stopped() (*clock.Manual, func(*remote.Options)) {
	manual := clock.NewManual(time.Now())
	return manual, func(o *remote.Options) { o.Clock = manual }
}

func TestReadingEndsOnWhateverCompactionLeaves(t *testing.T) {
	t.Parallel()
	_, option := stopped()
	r := open(t, kafkatest.New(t), option)
	p, w := r.topic("t", 1, driver.Changelog, r.eager("100")), r.writer("w")
	inGap := r.commit(w, rows(p, "a=1", "b=1", "c=1")).Ends[p]
	r.commit(w, rows(p, "a=2", "c=2"))
	beforeGap := r.commit(w, rows(p, "b=2")).Ends[p]
	r.commit(w, rows(p, "c"))
	r.compactTo(w, p, "a=2", "b=2")
	r.want(p, inGap, "a=2", "b=2")
	r.want(p, beforeGap)

	r.commit(w, rows(p, "a", "b"))
	r.compactTo(w, p)
	r.want(p, inGap)
}

func TestOldPositionIsNotTrustedAcrossAGap(t *testing.T) {
	t.Parallel()
	manual, option := stopped()
	r := open(t, kafkatest.New(t), option)
	p, w := r.topic("t", 1, driver.Changelog, r.eager("100")), r.writer("w")
	r.commit(w, rows(p, "kept=1", "deleted=1"))
	old := r.want(p, oldest, "kept=1", "deleted=1")
	r.commit(w, rows(p, "deleted"))
	r.compactTo(w, p, "kept=1")

	manual.Advance(time.Second)
	_, _, err := r.read(p, old)
	is(t, err, driver.ErrMissedDeletes)
	_, err = driver.ReadToEnd(r.ctx, r, p, old, false, func([]batch.Record) error { return nil })
	if _, outside := errors.AsType[*driver.RangeError](err); err != nil && !outside {
		t.Fatalf("an unguarded reader got %v", err)
	}
	r.want(p, oldest, "kept=1")
}

func TestOldPositionGoesOnWhereNothingIsGone(t *testing.T) {
	t.Parallel()
	manual, option := stopped()
	r := open(t, kafkatest.New(t), option)
	p, w := r.topic("t", 1, driver.Changelog, nil), r.writer("w")
	old := r.commit(w, rows(p, "a=1")).Ends[p]
	r.commit(w, rows(p, "a"))
	manual.Advance(30 * 24 * time.Hour)
	r.want(p, old, "a")
}

func TestFloorOfACaughtUpReaderRises(t *testing.T) {
	t.Parallel()
	manual, option := stopped()
	r := open(t, kafkatest.New(t), option)
	reader, err := r.Reader(r.ctx, r.topic("t", 1, driver.Changelog, nil), oldest, driver.ReadOptions{Guarded: true})
	ok(t, err)
	defer reader.Close()
	manual.Advance(48 * time.Hour)
	r.until("the floor has risen", func() bool {
		_, err := reader.Poll()
		ok(t, err)
		return reader.Position().Floor == manual.Now().UnixMilli()
	})
}
