package commit

import (
	"errors"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/internal/store"
)

// report adds the tables to a snapshot.
func (w *Writer) report(s *status.Snapshot) {
	health := status.Health{State: status.Restoring}
	if w.opened.Load() {
		health.State = status.Running
	}
	if err := w.Err(); !errors.Is(err, driver.ErrClosed) {
		health = status.HealthOf(health.State, err)
	}
	for i, t := range w.tables {
		table := status.Table{Name: t.Source.Config().Name, Topic: t.Topic.Name, Kind: status.Written, Health: health}
		s.Tables = append(s.Tables, store.Describe(table, w.shards[i]))
	}
}
