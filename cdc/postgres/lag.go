package postgres

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/status"
)

// maxSightings bounds what a copier that is stuck remembers.
const maxSightings = 1024

// A sighting is where the source's WAL ended at some time.
type sighting struct {
	end LSN
	at  time.Time
}

// A lag tells how far the copies are behind, from sightings.
type lag struct {
	mu     sync.Mutex
	ahead  []sighting // those that the copies had not reached when last asked, oldest first
	latest sighting   // at first, the copier's start
	state  status.State
}

func (l *lag) enter(state status.State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = state
}

// see adds a sighting, with the copies at position.
func (l *lag) see(s sighting, position LSN) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pass(position)
	if l.latest = s; len(l.ahead) < maxSightings {
		l.ahead = append(l.ahead, s)
	}
}

func (l *lag) pass(position LSN) {
	l.ahead = slices.DeleteFunc(l.ahead, func(s sighting) bool { return s.end <= position })
}

// behind returns the state, and the lag of copies at position. A source that
// has not been seen lately may have moved on ever since.
func (l *lag) behind(position LSN, now time.Time) (state status.State, bytes int64, since time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pass(position)
	if position != 0 && l.latest.end > position {
		bytes = int64(l.latest.end - position)
	}
	if len(l.ahead) > 0 {
		since = now.Sub(l.ahead[0].at)
	} else if unseen := now.Sub(l.latest.at); unseen > 2*catalogInterval || position == 0 {
		since = unseen
	}
	return l.state, bytes, max(since, 0)
}

// sight notes where the WAL that can be sent ends. Unlike present, it writes nothing.
func (c *copier) sight(ctx context.Context, conn *pgx.Conn) error {
	s := sighting{at: c.log.Clock().Now()}
	if err := conn.QueryRow(ctx, `SELECT pg_current_wal_flush_lsn() - '0/0'`).Scan((*uint64)(&s.end)); err != nil {
		return err
	}
	now, _ := c.current()
	c.lag.see(s, now.position)
	return nil
}

// report adds the copier to a snapshot.
func (c *copier) report(s *status.Snapshot) {
	now, _ := c.current()
	state, bytes, since := c.lag.behind(now.position, c.log.Clock().Now())
	own := status.Copy{Name: c.Slot, Health: status.Health{State: state}, LagBytes: bytes, Lag: since}
	select {
	case <-c.done:
		own.Health = status.HealthOf(state, c.failure())
	default:
	}
	if now.position != 0 {
		own.Position = now.position.String()
	}
	for _, name := range c.tables {
		own.Topics = append(own.Topics, name.Topic())
	}
	s.Copies = append(s.Copies, own)
}
