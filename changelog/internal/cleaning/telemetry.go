package cleaning

import (
	"context"

	"github.com/weir/weir/internal/telemetry"
)

// measure starts the span of a pass. The caller defers end, with its own error.
func (j *job) measure(ctx context.Context, action string) (end func(*error)) {
	started, before := j.clock.Now(), *j.work
	ended := j.telemetry.Pass(ctx, action, j.partition.Name())
	return func(err *error) {
		ended(telemetry.Pass{
			Took: max(0, j.clock.Now().Sub(started)), Read: j.work.read - before.read, Written: j.work.written - before.written,
		}, *err)
	}
}

// Levels describes every partition, for the metrics.
func (c *Cleaner) Levels() (levels []telemetry.Partition) {
	partitions, _ := c.log.Partitions("") // a log that cannot be read has none to tell of
	for _, p := range partitions {
		s, err := c.look(p)
		if err != nil {
			continue // its topic was deleted
		}
		stats := s.stats()
		level := telemetry.Partition{
			Partition: p.Name(), Bytes: stats.Bytes, Failing: stats.Failure != "",
			Compacted: s.Settings.Compact, DirtyRatio: stats.DirtyRatio, LastPass: stats.LastPass, Tombstones: stats.Tombstones,
		}
		if len(stats.Holds) > 0 {
			level.Held = stats.Holds[0].Tombstones // the one furthest behind keeps all that the others do
		}
		levels = append(levels, level)
	}
	return levels
}
