package core

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/trace"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/internal/telemetry"
)

// Status returns the registry of all that runs on the log.
func (l *Log) Status() *status.Registry { return &l.status }

// Telemetry returns the log's instruments.
func (l *Log) Telemetry() *telemetry.Telemetry { return l.telemetry }

// Tracer returns the log's tracer, which does nothing if it has no provider.
func (l *Log) Tracer() trace.Tracer { return l.telemetry.Tracer() }

// Observe starts an observer of metrics on a new log, and stops it with the log.
func (l *Log) Observe(name string, start func() (stop func() error, err error)) {
	stop, err := start()
	if _, refusal := l.Attach(name, stop); err != nil || refusal != nil {
		l.Logger().Warn("some metrics will be missing", "cause", errors.Join(err, refusal))
	}
}

// Snapshot is that of Status, brought up to date. Rows are counted, and each
// input has its present end, so that the lag of a task that is stuck grows. Where
// the log does not answer before ctx ends, the end stays as the task last saw it.
func (l *Log) Snapshot(ctx context.Context) status.Snapshot {
	if st := l.OpenedStore(); st != nil {
		st.Count(ctx)
	}
	s := l.status.Snapshot()
	topics := map[string][]driver.Bounds{}
	for _, app := range s.Apps {
		for _, task := range app.Tasks {
			for i, in := range task.Inputs {
				bounds, asked := topics[in.Topic]
				if !asked {
					bounds, _ = l.driver.Bounds(ctx, in.Topic)
					topics[in.Topic] = bounds
				}
				if in.Partition < len(bounds) {
					task.Inputs[i].Reach(bounds[in.Partition].End)
				}
			}
		}
	}
	return s
}
