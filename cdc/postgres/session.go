package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/cdc/internal/catalog"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/status"
)

// A session is one connection's worth of copying. It trusts nothing but the
// log's cursors and the server's catalog, so any failure is met by a new one.
type session struct {
	*copier
	conn   *pgx.Conn
	link   *link
	server server
	state  state

	tables   []*catalog.Table
	position LSN             // the one that is committed
	cursors  []driver.Cursor // for the next commit, beside the place
}

// connect opens a session, and says what must change on the server or in the
// tables. It changes nothing, but to withdraw a table that breaks writes.
func (c *copier) connect(ctx context.Context) (_ *session, err error) {
	s := &session{copier: c}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if s.conn, err = c.dial(ctx); err != nil {
		return nil, err
	}
	var unfit error
	if s.server, unfit = c.checkServer(ctx, s.conn); unfit != nil && s.server.user == "" {
		return nil, unfit
	}
	publication, err := c.readPublication(ctx, s.conn)
	if err != nil {
		return nil, err
	}
	if s.tables, err = c.readTables(ctx, s.conn); err == nil {
		err = c.checkPublication(publication, s.tables)
	} else if publication != nil && publication.own && !c.borrowed {
		err = errors.Join(err, c.withdraw(ctx, s.conn, s.tables))
	}
	if err = errors.Join(unfit, err); err != nil {
		return nil, err
	}
	if s.link, err = c.openLink(ctx); err != nil {
		return nil, err
	}
	system, err := pglogrepl.IdentifySystem(ctx, s.link.conn)
	if err != nil {
		return nil, err
	}
	s.server.System, s.server.Timeline, s.server.flushed = system.SystemID, system.Timeline, LSN(system.XLogPos)
	if s.state, err = c.readState(ctx); err != nil {
		return nil, err
	}
	return s, s.checkOwnership(ctx)
}

// checkOwnership refuses to take over a topic or a slot that is another's.
func (s *session) checkOwnership(ctx context.Context) error {
	for _, name := range s.job.tables {
		if slot, taken := s.state.others[name.Topic()]; taken {
			return fmt.Errorf("topic %q is a copy through the slot %q: name that slot, or remove it first", name.Topic(), slot)
		}
	}
	slot, err := s.readSlot(ctx, s.conn)
	switch p := s.state.place; {
	case err != nil:
		return err
	case slot != nil && !slot.fits:
		return fmt.Errorf("replication slot %q is for another database or plugin: choose another slot name, or remove it from there first", s.Slot)
	case s.resnapshot:
	case slot != nil && p == nil:
		return fmt.Errorf("replication slot %q exists, and this log has no position in it: choose another slot name, or remove it first", s.Slot)
	case p != nil && p.LSN != 0 && (p.System != s.server.System || p.Database != s.server.Database):
		return fmt.Errorf("%w: the copies are of another server or database: check the connection string, or ask for a new snapshot to replace them", ErrStale)
	}
	return nil
}

func (s *session) close() {
	if s.link != nil {
		hangUp(s.link.conn)
	}
	if s.conn != nil {
		hangUp(s.conn)
	}
}

// run takes the snapshots that are needed, and streams until something fails.
func (s *session) run(ctx context.Context) (err error) {
	if !s.borrowed {
		// The publication comes first: each change is decoded with the
		// publication as it was then.
		publication, err := s.readPublication(ctx, s.conn)
		if err == nil {
			err = s.publish(ctx, s.conn, publication)
		}
		if err == nil {
			s.tables, err = s.readTables(ctx, s.conn)
		}
		if err != nil {
			return err
		}
	}
	stale, err := s.plan(ctx)
	if err != nil {
		return err
	}
	for topic, copied := range s.state.copies {
		if !slices.Contains(s.job.tables, copied.Name) {
			s.logger.Warn("a table is no longer copied, and its topic stays as it is", "table", copied.Name.String(), "topic", topic)
			s.cursors = append(s.cursors, s.cursor(topic, nil))
		}
	}
	var at LSN
	if len(stale) > 0 {
		s.lag.enter(status.Restoring)
		if at, err = s.snapshot(ctx, stale); err != nil {
			return err
		}
	}
	return s.stream(ctx, stale, at)
}

// plan returns the tables that need a snapshot, by index.
func (s *session) plan(ctx context.Context) (stale []int, err error) {
	slot, err := s.readSlot(ctx, s.conn)
	if err != nil {
		return nil, err
	}
	var gap string
	if p := s.state.place; p != nil && !s.resnapshot {
		if s.position = p.LSN; p.LSN != 0 {
			gap = slot.gap(p.LSN)
		}
		if p.LSN != 0 && (p.Timeline != s.server.Timeline || p.LSN > s.server.flushed) {
			gap = "the server has failed over or was restored, and may lack commits that the copy has"
		}
	}
	for i, t := range s.tables {
		name := t.Root().Name
		copied, known := s.state.copies[name.Topic()]
		if !known || s.position == 0 {
			stale = append(stale, i)
			continue
		}
		reason := cmp.Or(gap, t.Since(copied.Print), s.doubts[name])
		if reason == "" {
			continue
		}
		if s.StopIfStale {
			return nil, fmt.Errorf("%w: table %s: %s: ask for a new snapshot", ErrStale, name, reason)
		}
		s.logger.Warn("a copy is stale, and a new snapshot will replace it", "table", name.String(), "reason", reason)
		stale = append(stale, i)
	}
	return stale, nil
}

// commit commits the changes so far, with the position that they lead to.
func (s *session) commit(ctx context.Context, position LSN) error {
	cursors := append(s.cursors, s.placeAt(s.server.origin, position))
	if err := s.writer.Commit(ctx, cursors...); err != nil {
		return err
	}
	s.position, s.cursors = position, nil
	return nil
}

// remember stores a table's print with the next commit.
func (s *session) remember(name catalog.Name, p catalog.Print) {
	s.cursors = slices.DeleteFunc(s.cursors, func(c driver.Cursor) bool { return c.Partition.Topic == name.Topic() })
	s.cursors = append(s.cursors, s.cursor(name.Topic(), copyState{name, p}))
}

// A doubt is a reason, met in the stream or the catalog, to replace some copies.
type doubt struct {
	tables []catalog.Name
	reason string
}

func (d *doubt) Error() string { return d.reason }

func doubtOf(name catalog.Name, format string, args ...any) error {
	return &doubt{[]catalog.Name{name}, fmt.Sprintf(format, args...)}
}
