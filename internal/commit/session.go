package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/driver"
)

// sessionCursor holds the name of the writer's session and the number of its last commit.
const sessionCursor = "_weir_writer"

// An interrupted commit is tried again at once at first, and then with a pause.
// A log that is not shared has no network to wait for, so there the writer fails instead.
const (
	eagerAttempts = 64
	retryPause    = time.Second
)

// A session is one opening of a Writer.
type session struct {
	name    string // random
	commits int64
	writer  driver.Writer
}

func (s *session) mark() string { return s.name + " " + strconv.FormatInt(s.commits, 10) }

func (s *session) close() {
	if s.writer != nil {
		s.writer.Close()
		s.writer = nil
	}
}

func (w *Writer) home() driver.Partition { return driver.Partition{Topic: w.tables[0].Topic.Name} }

func (w *Writer) cursor() driver.Cursor {
	return driver.Cursor{Name: sessionCursor, Partition: w.home(), Position: driver.Position{Offset: driver.Oldest}, Data: []byte(w.session.mark())}
}

// reopen fences every earlier writer of the ID, the session's own included.
func (w *Writer) reopen(ctx context.Context) error {
	w.session.close()
	writer, err := w.connect(ctx)
	if err == nil {
		w.session.writer = writer
	}
	return err
}

// claim takes over from any earlier session.
func (w *Writer) claim(ctx context.Context) (err error) {
	for range eagerAttempts {
		if err = w.reopen(ctx); err == nil {
			_, err = w.session.writer.Commit(ctx, driver.Commit{Cursors: []driver.Cursor{w.cursor()}})
		}
		if !driver.Interrupted(err) {
			break
		}
	}
	return err
}

// commit commits a group, and shows it to readers. It returns either why the
// log refused it, or why the writer cannot go on.
func (w *Writer) commit(ctx context.Context, g *group) (refusal, failure error) {
	w.session.commits++
	c := g.seal()
	c.Cursors = append(c.Cursors, w.cursor())
	for attempt := 1; ; attempt++ {
		receipt, err := w.session.writer.Commit(ctx, c)
		switch {
		case err == nil:
			return nil, committed(g.show(c, receipt))
		case ctx.Err() != nil:
			return nil, fmt.Errorf("%w, and %w", context.Cause(ctx), driver.ErrUnknown)
		case !driver.Interrupted(err):
			return err, nil
		}
		happened, failure := w.resolve(ctx, &attempt, err)
		if failure != nil {
			return nil, failure
		}
		if happened {
			return nil, committed(w.restore(ctx, nil))
		}
	}
}

// committed marks an error that came after the commit point. Without ErrUnknown
// a caller would take the write for refused, and might make it twice.
func committed(err error) error {
	if err != nil {
		return fmt.Errorf("%w: the last commit is in the log, but cannot be read here: %w", driver.ErrUnknown, err)
	}
	return nil
}

// errTakenOver is a fencing that a later session has confirmed.
var errTakenOver = fmt.Errorf("%w: open it again to take it back", driver.ErrFenced)

// resolve opens a new writer after an interrupted commit, and reports whether
// the commit happened.
func (w *Writer) resolve(ctx context.Context, attempt *int, cause error) (happened bool, err error) {
	shared := w.log.Driver().Traits().Shared
	for ; ; *attempt++ {
		if *attempt >= eagerAttempts {
			if !shared {
				return false, cause
			}
			w.log.Logger().Warn("commits keep being interrupted", "writer", w.id, "error", cause, "last", err)
			if err := w.pause(ctx, retryPause); err != nil {
				return false, fmt.Errorf("%w: %w", err, cause)
			}
		}
		// The first reading keeps this session from fencing its own successor.
		// The second is the one that counts, since the commit is settled by then.
		if _, err = w.readBack(ctx); err == nil {
			if err = w.reopen(ctx); err == nil {
				happened, err = w.readBack(ctx)
			}
		}
		switch {
		case err == nil:
			return happened, nil
		case errors.Is(err, errTakenOver) && !errors.Is(cause, driver.ErrUnknown):
			return false, err
		case errors.Is(err, errTakenOver), errors.Is(err, driver.ErrClosed), ctx.Err() != nil:
			return false, fmt.Errorf("%w: %w", cause, err)
		}
	}
}

// readBack reports whether the session's latest commit is in the log.
func (w *Writer) readBack(ctx context.Context) (bool, error) {
	cursors, err := w.log.Driver().Cursors(ctx, sessionCursor)
	i := slices.IndexFunc(cursors, func(c driver.Cursor) bool { return c.Partition == w.home() })
	if err != nil || i < 0 {
		return false, err
	}
	mark := string(cursors[i].Data)
	if !strings.HasPrefix(mark, w.session.name+" ") {
		return false, errTakenOver
	}
	return mark == w.session.mark(), nil
}
