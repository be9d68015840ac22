package core

import (
	"context"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/status"
)

// Status returns the registry of all that runs on the log.
func (l *Log) Status() *status.Registry { return &l.status }

// Snapshot is that of Status, with the present end of each input, so that the
// lag of a task that is stuck grows. Where the log does not answer before ctx
// ends, the end stays as the task last saw it.
func (l *Log) Snapshot(ctx context.Context) status.Snapshot {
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
