// Package group shares tasks among processes, through a Kafka consumer group.
//
// Rebalances are cooperative: a member keeps running its tasks while it joins,
// and a task that moves takes two rounds, one to stop it and one to start it.
package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/changelog/kafka/internal/cluster"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
)

const (
	// heartbeatEvery is also how long a member takes to learn of a rebalance.
	heartbeatEvery = 200 * time.Millisecond
	// rebalanceTimeout is how long a member may take to stop tasks and join again.
	rebalanceTimeout = time.Minute
	// leavePatience bounds the farewell. Without it, the session times out.
	leavePatience = 5 * time.Second
)

// A Member is this process in one group. It is safe for concurrent use.
type Member struct {
	group   driver.Group
	worker  driver.Worker
	session time.Duration
	logger  *slog.Logger
	line    *cluster.Line
	who     cluster.Coordinator
	cancel  context.CancelFunc
	done    chan struct{} // closed once the member has left

	mu         sync.Mutex
	id         string
	generation int32
	running    []string // the tasks that it may commit for
	given      int32    // the generation that gave it them
	owners     map[string]string
	changed    chan struct{} // closed and replaced when owners is
}

// Join starts a membership.
func Join(c *cluster.Cluster, g driver.Group, worker driver.Worker, session time.Duration, logger *slog.Logger) (*Member, error) {
	line, err := c.NewLine()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(c.Life())
	m := &Member{
		group: g, worker: worker, session: session, logger: logger.With("group", g.Name), line: line,
		who: cluster.Coordinator{Key: g.Name}, cancel: cancel, done: make(chan struct{}), changed: make(chan struct{}),
	}
	go func() {
		defer close(m.done)
		defer line.Close()
		err := m.run(ctx)
		m.leave()
		if ctx.Err() == nil {
			worker.Fail(err)
		}
	}()
	return m, nil
}

// Close leaves the group.
func (m *Member) Close() error {
	m.cancel()
	<-m.done
	return nil
}

// run takes part in one generation after another, until ctx ends or it cannot.
func (m *Member) run(ctx context.Context) error {
	// A member with other tasks may be dead, and then its session soon ends.
	tolerance := cluster.Wall.Now().Add(m.session * 3 / 2)
	for {
		s, err := m.join(ctx)
		if err == nil {
			err = m.serve(ctx, s)
			tolerance = cluster.Wall.Now().Add(m.session * 3 / 2)
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil, cluster.Is(err, kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.MemberIDRequired):
		case errors.Is(err, kerr.UnknownMemberID):
			m.logger.Warn("the group dropped this member, which now stops its tasks and joins again", "session_timeout", m.session)
			m.drop()
			m.worker.Assign(driver.Assignment{})
		case errors.Is(err, kerr.InconsistentGroupProtocol):
			if cluster.Wall.Now().After(tolerance) {
				return fmt.Errorf("group %q has members with other tasks, which run another topology or are no weir app: stop them all first, or choose another name", m.group.Name)
			}
			_ = clock.Sleep(ctx, cluster.Wall, heartbeatEvery)
		case errors.Is(err, kerr.InvalidSessionTimeout):
			return fmt.Errorf("set kafka.Config.SessionTimeout within the brokers' limits: %w", err)
		case cluster.IsTransient(err):
			m.logger.Warn("cannot reach the group's coordinator, and still trying", "error", err)
		default:
			return err
		}
	}
}

// join goes through one rebalance.
func (m *Member) join(ctx context.Context) (s share, err error) {
	err = m.line.Ask(ctx, m.who, func(coordinator kmsg.Requestor) error {
		holds := m.worker.Holds()
		m.mu.Lock()
		request := kmsg.JoinGroupRequest{
			Group: m.group.Name, MemberID: m.id, ProtocolType: protocolType,
			SessionTimeoutMillis: int32(m.session.Milliseconds()), RebalanceTimeoutMillis: int32(max(rebalanceTimeout, m.session).Milliseconds()),
			Protocols: []kmsg.JoinGroupRequestProtocol{{
				Name: protocolName(m.group.Tasks), Metadata: encodeClaim(m.group.Tasks, claim{m.group.Address, m.running, m.given, holds}),
			}},
		}
		m.mu.Unlock()
		joined, err := request.RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		if err = m.who.Error(joined.ErrorCode); err == nil || errors.Is(err, kerr.MemberIDRequired) {
			m.mu.Lock()
			m.id, m.generation = joined.MemberID, joined.Generation
			m.mu.Unlock()
		}
		if err == nil {
			s, err = m.sync(ctx, coordinator, joined)
		}
		return err
	})
	return s, err
}

func (m *Member) sync(ctx context.Context, coordinator kmsg.Requestor, joined *kmsg.JoinGroupResponse) (s share, err error) {
	request := kmsg.SyncGroupRequest{
		Group: m.group.Name, Generation: joined.Generation, MemberID: joined.MemberID,
		ProtocolType: joined.ProtocolType, Protocol: joined.Protocol,
	}
	if request.GroupAssignment, err = lead(m.group, joined.Members); err != nil { // only the leader is sent any
		return s, err
	}
	response, err := request.RequestWith(ctx, coordinator)
	if err != nil {
		return s, err
	}
	if err := m.who.Error(response.ErrorCode); err != nil {
		return s, err
	}
	return decodeShare(response.MemberAssignment)
}

// serve carries out a share, and returns when it is time to join again.
func (m *Member) serve(ctx context.Context, s share) error {
	m.mu.Lock()
	stopping := slices.DeleteFunc(slices.Clone(m.running), func(task string) bool { return slices.Contains(s.Active, task) })
	m.running, m.given, m.owners = slices.Concat(s.Active, stopping), m.generation, s.Owners
	close(m.changed)
	m.changed = make(chan struct{})
	m.mu.Unlock()

	assigned, ended := make(chan struct{}), make(chan error, 1)
	go func() { ended <- m.beat(ctx, assigned, len(stopping) > 0) }()
	m.logger.Info("assigned", "active", s.Active, "standby", s.Standby)
	m.worker.Assign(driver.Assignment{Active: slices.Clone(s.Active), Standby: s.Standby})
	m.mu.Lock()
	if m.id != "" {
		m.running = s.Active
	}
	m.mu.Unlock()
	close(assigned)
	return <-ended
}

// beat keeps the session alive until the worker has its assignment and a
// rebalance is due.
func (m *Member) beat(ctx context.Context, assigned <-chan struct{}, rebalance bool) error {
	for {
		var rejoin <-chan struct{}
		if rebalance {
			rejoin = assigned
		}
		due, stop := clock.After(cluster.Wall, heartbeatEvery)
		select {
		case <-due:
		case <-rejoin:
			stop()
			return nil
		case <-ctx.Done():
			stop()
			return context.Cause(ctx)
		}
		err := m.line.Ask(ctx, m.who, func(coordinator kmsg.Requestor) error { return m.heartbeat(ctx, coordinator) })
		switch {
		case errors.Is(err, kerr.RebalanceInProgress):
			rebalance = true
		case errors.Is(err, kerr.UnknownMemberID):
			m.drop() // at once, so that the commits that Assign waits for fail
			return err
		case err != nil:
			return err
		}
	}
}

func (m *Member) heartbeat(ctx context.Context, coordinator kmsg.Requestor) error {
	m.mu.Lock()
	request := kmsg.HeartbeatRequest{Group: m.group.Name, MemberID: m.id, Generation: m.generation}
	m.mu.Unlock()
	response, err := request.RequestWith(ctx, coordinator)
	if err != nil {
		return err
	}
	return m.who.Error(response.ErrorCode)
}

// drop forgets the membership, and returns the ID that it had.
func (m *Member) drop() (id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	id, m.id, m.running, m.owners = m.id, "", nil, nil
	return id
}

func (m *Member) leave() {
	id := m.drop()
	if id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), leavePatience)
	defer cancel()
	_ = m.line.Ask(ctx, m.who, func(coordinator kmsg.Requestor) error {
		request := kmsg.LeaveGroupRequest{Group: m.group.Name, MemberID: id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: id}}}
		response, err := request.RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		return m.who.Error(response.ErrorCode)
	})
}

// Identity returns who this member is to the coordinator, or driver.ErrFenced
// if it knows that it no longer has the task.
func (m *Member) Identity(task string) (id string, generation int32, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Contains(m.running, task) {
		return "", 0, m.taken(task)
	}
	return m.id, m.generation, nil
}

func (m *Member) taken(task string) error {
	return fmt.Errorf("group %q, task %q: %w", m.group.Name, task, driver.ErrFenced)
}

// Confirm asks the coordinator whether this member still has a task: a process
// that was paused believes so for a moment after it wakes.
func (m *Member) Confirm(ctx context.Context, task string) error {
	if _, _, err := m.Identity(task); err != nil {
		return err
	}
	err := m.line.Ask(ctx, m.who, func(coordinator kmsg.Requestor) error {
		err := m.heartbeat(ctx, coordinator)
		if errors.Is(err, kerr.IllegalGeneration) {
			return cluster.Transient(err) // the answer to its join is on the way
		}
		return err
	})
	if _, _, lost := m.Identity(task); lost != nil || errors.Is(err, kerr.UnknownMemberID) {
		return m.taken(task)
	}
	if errors.Is(err, kerr.RebalanceInProgress) {
		return nil
	}
	return err
}

// Owner returns the address of the member that has a task, once one does.
func (m *Member) Owner(ctx context.Context, task string) (string, error) {
	if !slices.ContainsFunc(m.group.Tasks, func(t driver.Task) bool { return t.ID == task }) {
		return "", fmt.Errorf("group %q has no task %q", m.group.Name, task)
	}
	for {
		m.mu.Lock()
		address, ok := m.owners[task]
		changed := m.changed
		m.mu.Unlock()
		if ok {
			return address, nil
		}
		select {
		case <-changed:
		case <-m.done:
			return "", driver.ErrClosed
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
}
