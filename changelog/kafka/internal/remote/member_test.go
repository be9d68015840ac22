package remote_test

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/changelog/kafka/internal/remote"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/driver/drivertest"
	"github.com/weir/weir/internal/kafkatest"
)

func (r *rig) group(tasks int) driver.Group {
	g, p := driver.Group{Name: r.cluster.Name("app"), Standbys: 1}, r.topic("in", tasks, driver.Plain, nil)
	for p.Index = range tasks {
		g.Tasks = append(g.Tasks, driver.Task{ID: fmt.Sprint("count-", p.Index), Inputs: []driver.Partition{p}, Stateful: true})
	}
	return g
}

func (r *rig) join(g driver.Group, address string, worker driver.Worker) driver.Member {
	r.t.Helper()
	g.Address = address
	member, err := r.Join(r.ctx, g, worker)
	ok(r.t, err)
	r.t.Cleanup(func() { ok(r.t, member.Close()) })
	return member
}

// A watchedWorker calls a function with each assignment, before it takes it on.
type watchedWorker struct {
	drivertest.Worker
	watch func(driver.Assignment)
}

func (w *watchedWorker) Assign(a driver.Assignment) {
	w.watch(a)
	w.Worker.Assign(a)
}

func TestMembersHandTasksOver(t *testing.T) {
	t.Parallel()
	c := kafkatest.New(t)
	r, other := open(t, c), open(t, c)
	g := r.group(4)

	// The first member commits for each task as it gives it up.
	var mu sync.Mutex
	writers := map[string]driver.Writer{}
	first := &watchedWorker{watch: func(a driver.Assignment) {
		mu.Lock()
		defer mu.Unlock()
		for _, task := range g.Tasks {
			if w := writers[task.ID]; w != nil && !slices.Contains(a.Active, task.ID) {
				_, err := w.Commit(r.ctx, driver.Commit{Cursors: []driver.Cursor{{Name: g.Name, Partition: task.Inputs[0], Position: driver.Position{Offset: 7}}}})
				if delete(writers, task.ID); err != nil {
					t.Error(err)
				}
			}
		}
	}}
	one := r.join(g, "one", first)
	first.Await(r.ctx, t, 4)
	for _, task := range g.Tasks {
		w, err := one.Writer(r.ctx, task.ID)
		ok(t, err)
		defer w.Close()
		mu.Lock()
		writers[task.ID] = w
		mu.Unlock()
	}

	second := &drivertest.Worker{Held: map[string]int64{"count-0": 5, "count-2": 5}}
	two := other.join(g, "two", second)
	if a := second.Await(r.ctx, t, 2); !slices.Equal(a.Active, []string{"count-0", "count-2"}) || !slices.Equal(a.Standby, []string{"count-1", "count-3"}) {
		t.Fatalf("the second member has %+v", a)
	}
	for task, want := range map[string]string{"count-0": "two", "count-1": "one"} {
		if got, err := one.Owner(r.ctx, task); got != want || err != nil {
			t.Errorf("%s is at %q, %v, want %q", task, got, err, want)
		}
	}
	r.until("the group shows both members, and the offsets of the tasks that moved", func() bool {
		offsets, members, err := r.GroupOffsets(r.ctx, g.Name)
		ok(t, err)
		return members == 2 && maps.Equal(offsets, map[driver.Partition]int64{g.Tasks[0].Inputs[0]: 7, g.Tasks[2].Inputs[0]: 7})
	})

	moved, err := two.Writer(r.ctx, "count-0")
	ok(t, err)
	defer moved.Close()
	_, err = one.Writer(r.ctx, "count-0")
	is(t, err, driver.ErrFenced)
	r.commit(moved, rows(g.Tasks[0].Inputs[0], "not-fenced=1"))
	mu.Lock()
	stayed := writers["count-1"]
	mu.Unlock()
	r.commit(stayed, driver.Commit{Cursors: []driver.Cursor{{Name: g.Name, Partition: g.Tasks[1].Inputs[0]}}})

	ok(t, one.Close())
	second.Await(r.ctx, t, 4)
}

func TestDroppedMemberCommitsNothing(t *testing.T) {
	t.Parallel()
	c := kafkatest.New(t)
	r, other := open(t, c), open(t, c)
	g, out := r.group(1), r.topic("out", 1, driver.Plain, nil)

	// The member stays in its second Assign, as a paused process would stay anywhere.
	var calls atomic.Int64
	resume := make(chan struct{})
	defer close(resume)
	paused := &watchedWorker{watch: func(driver.Assignment) {
		if calls.Add(1) > 1 {
			<-resume
		}
	}}
	member := r.join(g, "paused", paused)
	paused.Await(r.ctx, t, 1)
	w, err := member.Writer(r.ctx, "count-0")
	ok(t, err)
	defer w.Close()
	commit := rows(out, "zombie=1")
	commit.Cursors = []driver.Cursor{{Name: g.Name, Partition: g.Tasks[0].Inputs[0]}}
	finish := r.hold(w, commit)

	client := c.Client(t)
	described, err := (&kmsg.DescribeGroupsRequest{Groups: []string{g.Name}}).RequestWith(r.ctx, client)
	ok(t, err)
	_, err = (&kmsg.LeaveGroupRequest{Group: g.Name, Members: []kmsg.LeaveGroupRequestMember{{MemberID: described.Groups[0].Members[0].MemberID}}}).RequestWith(r.ctx, client)
	ok(t, err)
	var successor drivertest.Worker
	other.join(g, "successor", &successor)
	successor.Await(r.ctx, t, 1)

	// The successor has opened no writer yet, so only the group stands in the way.
	is(t, finish(nil), driver.ErrFenced)
	w.Close()
	_, err = member.Writer(r.ctx, "count-0")
	is(t, err, driver.ErrFenced)
	r.want(out, oldest)
}

func TestMemberWithOtherTasksIsRefused(t *testing.T) {
	t.Parallel()
	c := kafkatest.New(t)
	r, other := open(t, c), open(t, c, func(o *remote.Options) { o.SessionTimeout = time.Second })
	g := r.group(2)
	var first, second drivertest.Worker
	r.join(g, "", &first)
	first.Await(r.ctx, t, 2)

	g.Tasks = g.Tasks[:1]
	other.join(g, "", &second)
	var err error
	r.until("the second member fails", func() bool { _, err = second.State(); return err != nil })
	says(t, err, g.Name, "other tasks", "stop them")
	first.Await(r.ctx, t, 2)
}

func TestOffsetsOfAGroupThatNeverWas(t *testing.T) {
	t.Parallel()
	r := open(t, kafkatest.New(t))
	if offsets, members, err := r.GroupOffsets(r.ctx, r.cluster.Name("nobody")); len(offsets) != 0 || members != 0 || err != nil {
		t.Fatalf("got %v, %d, %v", offsets, members, err)
	}
}
