package changelog

import (
	"log/slog"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir/internal/core"
)

// An Option configures a log, and all that runs on it.
type Option func(*core.Options)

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
