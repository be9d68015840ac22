package changelog

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/changelog/internal/cleaning"
	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/core"
)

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
