package changelog

import (
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir/internal/core"
)

// An Option configures a log, and all that runs on it.
type Option func(*config)

type config = core.Options

// MemoryBudget sets the bytes that all tables and apps on the log share for
// their caches and buffers. The default is 256 MiB. With less, they commit
// sooner and read the disk more.
func MemoryBudget(bytes int64) Option { return func(o *core.Options) { o.MemoryBudget = bytes } }

// Logger sets where weir logs. By default only warnings and errors are logged,
// to [slog.Default].
func Logger(logger *slog.Logger) Option { return func(o *core.Options) { o.Logger = logger } }

// MeterProvider sets where OpenTelemetry metrics go. By default there are none.
// They cost nothing for each record. Give each log a provider of its own.
func MeterProvider(p metric.MeterProvider) Option { return func(o *core.Options) { o.Meters = p } }

// TracerProvider sets where OpenTelemetry spans go, for commits, restores,
// compaction passes and commands. By default there are none.
func TracerProvider(p trace.TracerProvider) Option { return func(o *core.Options) { o.Tracers = p } }

// StateDir sets the folder of the local store, which can be deleted whenever
// the log is closed. An embedded log's default is "state" in its own folder.
func StateDir(dir string) Option { return func(o *core.Options) { o.StateDir = dir } }

// ReadOnly opens a log without changing it, even beside a running writer. It
// sees what that has made durable. Writes fail with [ErrReadOnly], and local
// state goes to a temporary folder.
func ReadOnly() Option { return func(o *core.Options) { o.ReadOnly = true } }

// ManualCompaction switches background compaction off. Nothing is then compacted,
// and no retention is applied, but by [Log.Compact].
func ManualCompaction() Option { return func(o *core.Options) { o.ManualCleaning = true } }

// CompactionWorkers sets how many partitions are cleaned at a time, from 1, the
// default, to 64. The workers share one memory cap and one rate.
func CompactionWorkers(n int) Option { return func(o *core.Options) { o.Cleaners = n } }

// CompactionMemory caps the bytes that compaction uses. The default is a quarter
// of the [MemoryBudget]. A key takes its length and about 20 bytes, and with
// more keys than fit, a partition is read more often.
func CompactionMemory(bytes int64) Option { return func(o *core.Options) { o.CleanerMemory = bytes } }

// CompactionRate caps the bytes a second that compaction reads and writes.
// By default there is no cap.
func CompactionRate(bytesPerSecond int64) Option {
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
