package changelog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/changelog/internal/cleaning"
	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
)

// ManualCompaction switches background cleaning off. Nothing is then compacted,
// and no retention is applied, but by [Log.Compact].
func ManualCompaction() Option { return func(o *core.Options) { o.ManualCleaning = true } }

// Cleaners sets how many partitions are cleaned at a time, from 1, the default,
// to 64. The cleaners share one memory cap and one rate.
func Cleaners(n int) Option { return func(o *core.Options) { o.Cleaners = n } }

// CleanerMemory caps the bytes that all cleaners use together. The default is a
// quarter of the [MemoryBudget]. A key takes its length and about 20 bytes, and
// with more keys than fit, a partition takes more passes.
func CleanerMemory(bytes int64) Option { return func(o *core.Options) { o.CleanerMemory = bytes } }

// CleanerRate caps the bytes a second that all cleaners read and write together.
// By default there is no cap.
func CleanerRate(bytesPerSecond int64) Option {
	return func(o *core.Options) { o.CleanerRate = bytesPerSecond }
}

// TombstoneHold caps how long past delete.retention.ms a tombstone waits for a
// cursor or a guarded reader, which then gets [ErrMissedDeletes]. The default
// is 24 hours.
func TombstoneHold(d time.Duration) Option {
	if d == 0 {
		d = time.Nanosecond // zero stands for the default
	}
	return func(o *core.Options) { o.TombstoneHold = d }
}

// Compact cleans each of a topic's partitions now, the active segment too,
// whatever the dirty ratio. It honours the lag, retention and tombstone
// settings. A partition that fails does not stop the others, whose results come
// with the error.
//
// This and the other methods that work on the log's files fail on Kafka with
// [errors.ErrUnsupported].
func (l *Log) Compact(ctx context.Context, topic string) ([]compactor.Result, error) {
	c, err := l.cleaner("Compact", "the brokers compact, so lower max.compaction.lag.ms to hurry them")
	if err != nil {
		return nil, err
	}
	// The store's cursor holds back the tombstones that it has not flushed.
	if st := l.core().OpenedStore(); st != nil && !l.core().Options().ReadOnly {
		if err := st.Flush(ctx); err != nil {
			return nil, err
		}
	}
	return c.Compact(ctx, topic)
}

// Explain says what the compactor would do next to each of a topic's
// partitions, and why.
func (l *Log) Explain(ctx context.Context, topic string) ([]compactor.Decision, error) {
	c, err := l.cleaner("Explain", "the brokers decide when to compact, so see their cleaner's metrics")
	if err != nil {
		return nil, err
	}
	return c.Explain(ctx, topic)
}

// Stats describes each of a topic's partitions. It reads no segment.
func (l *Log) Stats(ctx context.Context, topic string) ([]compactor.Stats, error) {
	c, err := l.cleaner("Stats", "the brokers compact, so see their cleaner's metrics")
	if err != nil {
		return nil, err
	}
	return c.Stats(ctx, topic)
}

// Erase deletes keys from a topic. When it returns, no earlier value of them is
// left in the segments, the journal or the local store. The keys themselves stay
// in their tombstones, which go like any other.
//
// It reads the whole topic, however few the keys, so erase many at a time. Once
// the tombstones are committed, a crash only delays the rest until the next open.
func (l *Log) Erase(ctx context.Context, topic string, keys ...[]byte) error {
	c, err := l.cleaner("Erase", "only the brokers can rewrite their files, so delete the key and set max.compaction.lag.ms")
	if err != nil {
		return err
	}
	return c.Erase(ctx, topic, keys)
}

// Verify reads all of a topic, and checks every checksum, length and offset. It
// returns the damage that it finds; the error is for failing to look.
func (l *Log) Verify(ctx context.Context, topic string) ([]compactor.Damage, error) {
	c, err := l.cleaner("Verify", "only the brokers can read their files")
	if err != nil {
		return nil, err
	}
	return c.Verify(ctx, topic)
}

// Salvage makes a damaged topic readable again. It drops for good what
// [Log.Verify] reports, keeps every other record at its offset, and returns
// what it dropped. A key whose last record is lost goes back to an earlier one,
// if compaction has left any.
func (l *Log) Salvage(ctx context.Context, topic string) ([]compactor.Damage, error) {
	c, err := l.cleaner("Salvage", "only the brokers can rewrite their files")
	if err != nil {
		return nil, err
	}
	return c.Salvage(ctx, topic)
}

func (l *Log) cleaner(method, onKafka string) (*cleaning.Cleaner, error) {
	d, ok := core.As[*cleaned](l.core())
	if !ok {
		return nil, fmt.Errorf("%w: %s needs an embedded log: on Kafka %s", errors.ErrUnsupported, method, onKafka)
	}
	return d.cleaner, nil
}

// cleaned is an embedded log with its cleaner.
type cleaned struct {
	driver.Driver
	cleaner *cleaning.Cleaner
}

func (c *cleaned) Unwrap() driver.Driver { return c.Driver }

// Outlines serves the console's picture of a topic.
func (c *cleaned) Outlines(ctx context.Context, topic string) ([][]segment.Outline, error) {
	return c.cleaner.Outlines(ctx, topic)
}

// startCleaning makes a Log of an open driver, which it closes on failure.
func startCleaning(d *embedded.Log, o core.Options) (*Log, error) {
	wrapper := &cleaned{Driver: d}
	log := core.New(wrapper, o)
	c, err := cleaning.New(d, localState{log}, log.Telemetry(), o)
	if err == nil {
		wrapper.cleaner = c
		_, err = log.Attach("the cleaner", c.Close)
	}
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	log.Observe("the compactor's metrics", func() (func() error, error) { return log.Telemetry().ObserveCompactor(o.Clock, c.Levels) })
	if o.ReadOnly {
		return (*Log)(log), nil
	}
	// The log must open all the same, or the damage that stops an erasure could
	// never be salvaged.
	if err := c.FinishErasures(context.Background()); err != nil {
		o.Logger.Error("an erasure is unfinished, and erased values may be on the disk: mend the cause, and erase again", "error", err)
	}
	if !o.ManualCleaning {
		c.Background()
	}
	return (*Log)(log), nil
}

// localState gives the cleaner the log's store.
type localState struct{ log *core.Log }

func (s localState) Erase(ctx context.Context, topic driver.Topic) error {
	st, err := s.log.Store()
	if err != nil {
		return err
	}
	return st.Erase(ctx, topic)
}

func (s localState) Nudge() {
	if st := s.log.OpenedStore(); st != nil {
		st.Nudge()
	}
}
