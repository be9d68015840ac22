package postgres

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/weir/weir/cdc/internal/catalog"
	"github.com/weir/weir/cdc/internal/copies"
	"github.com/weir/weir/cdc/internal/pgoutput"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/status"
)

const (
	// Whole transactions gather into a commit until the stream runs dry, or
	// for this long, or up to a size that still fits in memory.
	commitInterval = 100 * time.Millisecond
	commitBytes    = copies.SpillBytes / 2
	// quietInterval spaces the commits that only move the position, unless
	// somebody waits for it.
	quietInterval = time.Second
	// pingInterval is the longest that the server goes without a status.
	pingInterval = time.Second
	// minSilence is the least that a server may stay silent before it is taken for gone.
	minSilence = 2 * time.Minute
	// catalogInterval bounds how long DDL that sends nothing goes unnoticed.
	catalogInterval = 5 * time.Second
)

// A follower applies a session's stream to the copies.
type follower struct {
	*session
	applier

	reached   LSN // the end of the last whole transaction, or a keepalive past it
	holdUntil LSN // the moment of a snapshot that waits in the writer
	committed time.Time

	mu     sync.Mutex
	prints map[catalog.Name]catalog.Print // harmless changes in the catalog, to be stored
}

// stream follows the slot until something fails. The stale tables have just
// been read as of at.
func (s *session) stream(ctx context.Context, stale []int, at LSN) error {
	if err := s.link.start(ctx, s.Slot, s.Publication, s.position, max(minSilence, 2*s.server.senderTimeout)); err != nil {
		return s.explain(err)
	}
	// Only now that the slot is held can nobody else move it.
	if slot, err := s.readSlot(ctx, s.conn); err != nil {
		return err
	} else if gap := slot.gap(s.position); gap != "" {
		return &doubt{s.job.tables, gap}
	}
	f := &follower{session: s, reached: s.position, holdUntil: at, prints: map[catalog.Name]catalog.Print{}}
	f.init(s, stale, at)
	if s.position >= at {
		f.announce()
	}

	ctx, stop := context.WithCancelCause(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() { stop(f.ping(ctx)) })
	helpers.Go(func() { stop(f.watch(ctx)) })
	helpers.Go(func() {
		<-ctx.Done()
		_ = s.link.socket.Close() // which is what interrupts a read
	})
	stop(f.follow(ctx))
	helpers.Wait()
	return s.explain(context.Cause(ctx))
}

// explain turns the server's refusal to decode into a reason for a new snapshot.
func (s *session) explain(err error) error {
	if c := code(err); c == codeUndefined || c == codeNotReady {
		return &doubt{s.job.tables, "the replication slot cannot be read: " + err.Error()}
	}
	return err
}

func (f *follower) follow(ctx context.Context) error {
	for {
		message, err := f.link.receive()
		if err != nil {
			return err
		}
		const header = 1 + 3*8 // the type, two positions and the time
		switch {
		case message[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
			err = f.keepalive(ctx, message[1:])
		case message[0] != pglogrepl.XLogDataByteID || len(message) <= header:
			err = pgoutput.ErrMalformed
		default:
			var end LSN
			if end, err = f.apply(ctx, message[header:]); end != 0 {
				f.reached = max(f.reached, end)
				err = f.settle(ctx, false)
			}
		}
		if err != nil {
			return err
		}
	}
}

// keepalive moves the position while the tables are quiet, or else the slot
// would hold the WAL of all other tables.
func (f *follower) keepalive(ctx context.Context, message []byte) error {
	k, err := pglogrepl.ParsePrimaryKeepaliveMessage(message)
	if err != nil {
		return fmt.Errorf("%w: %w", pgoutput.ErrMalformed, err)
	}
	if !f.inTransaction {
		f.reached = max(f.reached, LSN(k.ServerWALEnd))
		// A server that is shutting down waits until all it has sent is confirmed.
		if err := f.settle(ctx, k.ReplyRequested); err != nil {
			return err
		}
	}
	if k.ReplyRequested {
		return f.link.confirm(0, false)
	}
	return nil
}

// settle commits if that is due. It is called between transactions.
func (f *follower) settle(ctx context.Context, urgent bool) error {
	if f.reached == f.position || f.reached < f.holdUntil {
		return nil
	}
	due := urgent || f.position < f.holdUntil || f.writer.Size() >= commitBytes
	if !due {
		since := f.log.Clock().Now().Sub(f.committed)
		if f.writer.Changed() || f.waiters.Load() > 0 {
			due = f.link.idle() || since >= commitInterval
		} else {
			due = since >= quietInterval
		}
	}
	if !due {
		return nil
	}
	f.mu.Lock()
	for name, p := range f.prints {
		f.remember(name, p)
	}
	clear(f.prints)
	f.mu.Unlock()
	if err := f.commit(ctx, f.reached); err != nil {
		return err
	}
	f.committed = f.log.Clock().Now()
	err := f.link.confirm(f.position, false)
	f.announce()
	return err
}

// announce tells waiters that every copy is at the committed position.
func (f *follower) announce() {
	f.failures = 0
	clear(f.doubts)
	f.lag.enter(status.Running)
	f.update(func(s *standing) { s.position, s.tables = f.position, f.tables })
}

// ping keeps the server from giving up while the follower is busy, with a large
// commit for one, and asks where the WAL ends.
func (f *follower) ping(ctx context.Context) error {
	interval := pingInterval
	if timeout := f.server.senderTimeout; timeout > 0 {
		interval = min(interval, timeout/4)
	}
	for {
		if err := f.link.confirm(0, true); err != nil {
			return err
		}
		if err := f.pause(ctx, interval, f.wakePinger); err != nil {
			return err
		}
	}
}

// watch compares the catalog with the copies' prints, from time to time and
// whenever somebody wants to catch up.
func (f *follower) watch(ctx context.Context) error {
	prints := make([]catalog.Print, len(f.tables))
	for i, t := range f.tables {
		prints[i] = t.Print()
	}
	stored := false // whether prints have been handed on since the session read them
	for {
		var target LSN
		asked, answered := f.requests()
		if asked > answered {
			var err error
			if target, err = present(ctx, f.conn); err != nil {
				return err
			}
		}
		if err := f.sight(ctx, f.conn); err != nil {
			return err
		}
		tables, err := f.readTables(ctx, f.conn)
		if err != nil && tables != nil {
			return fmt.Errorf("%w: %w", errAgain, err) // the next session withdraws it, and stops
		} else if err != nil {
			return err
		}
		for i, t := range tables {
			name, now := t.Root().Name, t.Print()
			if reason := t.Since(prints[i]); reason != "" {
				return doubtOf(name, "%s", reason)
			}
			if now != prints[i] || !stored {
				f.mu.Lock()
				prints[i], f.prints[name] = now, now
				f.mu.Unlock()
			}
		}
		stored = true
		if asked > answered {
			f.update(func(s *standing) { s.answered, s.target = asked, target })
			driver.Signal(f.wakePinger)
		}
		if err := f.pause(ctx, catalogInterval, f.wakeWatcher); err != nil {
			return err
		}
	}
}

// pause waits for a time, or until it is woken.
func (j *job) pause(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	due, stop := clock.After(j.log.Clock(), d)
	defer stop()
	select {
	case <-due:
	case <-wake:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
