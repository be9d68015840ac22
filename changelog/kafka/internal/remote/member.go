package remote

import (
	"context"
	"slices"

	"github.com/weir/weir/changelog/kafka/internal/group"
	"github.com/weir/weir/internal/driver"
)

// Join joins the consumer group of the same name.
func (d *Driver) Join(_ context.Context, g driver.Group, worker driver.Worker) (driver.Member, error) {
	if err := d.writable(); err != nil {
		return nil, err
	}
	m, err := group.Join(d.cluster, g, worker, d.options.SessionTimeout, d.options.Logger)
	if err != nil {
		return nil, err
	}
	return &member{m, d, g}, nil
}

type member struct {
	*group.Member
	driver *Driver
	group  driver.Group
}

// Writer takes over the task's transactional ID. That, and not the group, is
// what keeps two owners apart: whoever opens it last reads back all that the
// other committed. The group only keeps a former owner from taking it back.
func (m *member) Writer(ctx context.Context, id string) (driver.Writer, error) {
	if err := m.Confirm(ctx, id); err != nil {
		return nil, err
	}
	w, err := m.driver.openWriter(ctx, "weir/task/"+m.group.Name+"/"+id)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(m.group.Tasks, func(t driver.Task) bool { return t.ID == id })
	w.task = &task{m.group.Tasks[i], m}
	return w, nil
}

// A task is a member's task, as its writer sees it.
type task struct {
	driver.Task
	member *member
}

func (t *task) identity() (id string, generation int32, err error) { return t.member.Identity(t.ID) }

// offsets picks the cursors that Kafka's tools show as the group's offsets.
func (t *task) offsets(cursors []driver.Cursor) map[driver.Partition]int64 {
	offsets := map[driver.Partition]int64{}
	for _, c := range cursors {
		if c.Name == t.member.group.Name && c.Offset >= 0 && slices.Contains(t.Inputs, c.Partition) {
			offsets[c.Partition] = c.Offset
		}
	}
	return offsets
}
