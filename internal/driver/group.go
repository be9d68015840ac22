package driver

import "context"

// A Group is the processes that share some tasks.
type Group struct {
	Name     string
	Tasks    []Task // the same in every member
	Standbys int    // how many other members keep a copy of each task's state
	Address  string // how others reach this member, if they can
}

// A Task is what a group gives to one member at a time.
type Task struct {
	ID       string
	Inputs   []Partition
	Stateful bool
}

// A Worker carries out a member's assignment.
type Worker interface {
	// Assign gives the whole new assignment. It returns once the tasks that
	// are no longer active have committed and stopped, without waiting for new
	// ones to restore. Calls come one at a time, never from within Join, and
	// not after the member's Close has returned.
	Assign(a Assignment)
	// Holds returns the tasks whose state this process has, each with the sum
	// of its changelog offsets: the higher, the fresher.
	Holds() map[string]int64
	// Fail reports that the membership has ended for good.
	Fail(err error)
}

// An Assignment is a member's share of the tasks, by ID.
type Assignment struct {
	Active, Standby []string
}

// A Member is one process in a group. It is safe for concurrent use.
type Member interface {
	// Writer opens the writer of an active task, and fences its earlier ones.
	// It fails with ErrFenced, and fences nobody, if the group no longer gives
	// this member the task. Cursors named after the group, on the task's
	// inputs, are also shown as the group's offsets.
	Writer(ctx context.Context, task string) (Writer, error)
	// Owner returns the address of the member that has a task.
	Owner(ctx context.Context, task string) (address string, err error)
	// Close leaves the group. The caller has stopped its tasks first.
	Close() error
}

// GroupOffsets is implemented by drivers whose logs have consumer groups.
type GroupOffsets interface {
	// GroupOffsets returns a consumer group's committed offsets, and how many
	// members it has now.
	GroupOffsets(ctx context.Context, group string) (offsets map[Partition]int64, members int, err error)
}
