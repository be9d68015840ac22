package embedded

import (
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/driver"
)

// A member is the only one of its group, since one process writes.
type member struct {
	log      *Log
	group    driver.Group
	tasks    []string
	assigned chan struct{} // closed when Assign has returned
}

// Join implements [driver.Driver]. The member gets every task at once.
func (l *Log) Join(ctx context.Context, group driver.Group, worker driver.Worker) (driver.Member, error) {
	m := &member{log: l, group: group, assigned: make(chan struct{})}
	for _, t := range group.Tasks {
		m.tasks = append(m.tasks, t.ID)
	}
	err := l.view(ctx, func() error {
		if err := l.writable(); err != nil {
			return err
		}
		if l.members[group.Name] != nil {
			return fmt.Errorf("group %q has a member already, and an embedded log takes only one: close that one first", group.Name)
		}
		l.members[group.Name] = m
		l.busy.Go(func() {
			defer close(m.assigned)
			worker.Assign(driver.Assignment{Active: slices.Clone(m.tasks)})
		})
		return nil
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (m *member) has(ctx context.Context, task string) error {
	return m.log.view(ctx, func() error {
		if m.log.members[m.group.Name] != m || !slices.Contains(m.tasks, task) {
			return fmt.Errorf("group %q does not give this member task %q: %w", m.group.Name, task, driver.ErrFenced)
		}
		return nil
	})
}

func (m *member) Writer(ctx context.Context, task string) (driver.Writer, error) {
	if err := m.has(ctx, task); err != nil {
		return nil, err
	}
	return m.log.Writer(ctx, m.group.Name+"/"+task)
}

func (m *member) Owner(ctx context.Context, task string) (string, error) {
	return m.group.Address, m.has(ctx, task)
}

func (m *member) Close() error {
	<-m.assigned
	m.log.mu.Lock()
	defer m.log.mu.Unlock()
	if m.log.members[m.group.Name] == m {
		delete(m.log.members, m.group.Name)
	}
	return nil
}
