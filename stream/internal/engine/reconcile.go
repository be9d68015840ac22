package engine

import (
	"fmt"

	"github.com/weir/weir/internal/driver"
)

// reconcile makes up for tombstones that were compacted away before the input
// read them. It copies the topic's live keys to a scratch shard, has each table
// delete the rows that are not among them, and reads on from where it was:
// updates that it missed are still in the topic.
//
// The cursor keeps its old floor until all is done, so a crash starts it again.
func (in *input) reconcile(at driver.Position, cause error) error {
	t := in.task
	for _, h := range in.handlers {
		if h.Reconcile == nil && !h.SkipsNull {
			return fmt.Errorf("%w, and a stream of changes cannot make up for them: read the topic as a table, or reset the app", cause)
		}
	}
	t.app.logger.Warn("an input table has missed deletes, and is compared with its topic", "topic", in.partition.Topic, "partition", in.partition.Index)
	live, err := t.app.store.Scratch(t.ctx, t.app.topic(in.partition.Topic), in.partition.Index)
	if err != nil {
		return err
	}
	defer live.Release()
	if err := live.Restore(t.ctx, nil); err != nil {
		return err
	}
	if err := t.flush(); err != nil {
		return err
	}
	var buffer []byte
	has := func(key []byte) (bool, error) {
		row, ok, err := live.Get(key, buffer)
		buffer = row.Value
		return ok, err
	}
	pause := func() error {
		if err := t.ctx.Err(); err != nil {
			return err
		}
		return t.relieve()
	}
	for _, h := range in.handlers {
		if h.Reconcile != nil {
			t.Time, t.Headers = max(in.time, 0), nil
			if err := Guard(func() error { return h.Reconcile(has, pause) }); err != nil {
				return fmt.Errorf("topic %q, partition %d: deleting the rows that it no longer has: %w", in.partition.Topic, in.partition.Index, err)
			}
		}
	}
	return in.seek(driver.Position{Offset: at.Offset, Floor: live.Position().Floor})
}
