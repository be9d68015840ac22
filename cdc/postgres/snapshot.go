package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/cdc/internal/catalog"
	"github.com/weir/weir/cdc/internal/copies"
	"github.com/weir/weir/cdc/internal/pgtext"
	"github.com/weir/weir/table"
)

// progressRows is how many rows lie between two reports of progress.
const progressRows = 1 << 14

// snapshot replaces some copies with their tables as of the position that it
// returns.
//
// If that is all of them, the slot is made afresh at that position, and the
// rows are committed. Otherwise the position is a temporary slot's, and the
// rows wait in the writer until the stream has brought the other copies there
// too. Either way no commit shows the copies at different moments, and a crash
// before the commit leaves only a snapshot to take again.
func (s *session) snapshot(ctx context.Context, stale []int) (LSN, error) {
	all := len(stale) == len(s.tables)
	conn, err := s.dial(ctx)
	if err != nil {
		return 0, err
	}
	defer hangUp(conn)
	at, err := s.begin(ctx, conn, all)
	if err != nil {
		return 0, err
	}
	if err := s.hold(ctx, conn, stale); err != nil {
		return 0, err
	}
	for _, i := range stale {
		t := s.tables[i]
		if err := s.writer.Table(i).Replace(ctx, s.rowsOf(ctx, conn, t), s.log.Clock().Now().UnixMilli()); err != nil {
			return 0, fmt.Errorf("the snapshot of table %s: %w", t.Root().Name, err)
		}
		s.remember(t.Root().Name, t.Print())
	}
	hangUp(conn) // its locks hold up DDL
	if all {
		err = s.commit(ctx, at)
	}
	return at, err
}

// begin starts a transaction that sees the database as of a new slot's position.
func (s *session) begin(ctx context.Context, conn *pgx.Conn, all bool) (at LSN, err error) {
	link, name := s.link, s.Slot
	if all {
		err = s.dropSlot(ctx)
	} else if link, err = s.openLink(ctx); err == nil {
		defer hangUp(link.conn)
		name = "weir_snapshot_" + strings.ToLower(rand.Text())
	}
	if err != nil {
		return 0, err
	}
	s.logger.Info("taking a snapshot, once the transactions that are writing have ended")
	at, snapshot, err := link.createSlot(ctx, name, !all)
	if err != nil {
		return 0, err
	}
	_, err = conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT '"+strings.ReplaceAll(snapshot, "'", "''")+"'")
	return at, err
}

// dropSlot clears the way for a new slot. It first notes in the log that the
// name is this log's, and that the copies have no position.
func (s *session) dropSlot(ctx context.Context) error {
	if err := s.writer.Commit(ctx, s.placeAt(s.server.origin, 0)); err != nil {
		return err
	}
	s.resnapshot = false
	_, err := s.conn.Exec(ctx, "SELECT pg_drop_replication_slot($1)", s.Slot)
	if code(err) == codeUndefined {
		return nil
	}
	return err
}

// hold locks the tables against DDL, and checks that none has slipped in since
// they were read. A table that is rewritten after the snapshot's moment would
// read as empty.
func (s *session) hold(ctx context.Context, conn *pgx.Conn, stale []int) error {
	for _, i := range stale {
		before := s.tables[i]
		name := before.Root().Name
		// Unlike LOCK TABLE, this needs no more than a grant on some columns.
		_, locking := conn.Exec(ctx, "SELECT FROM "+name.SQL()+" LIMIT 0")
		now, err := catalog.Read(ctx, s.conn, name, s.Publication)
		switch {
		case err != nil:
			return err
		case now.Print() != before.Print():
			return fmt.Errorf("table %s was altered as its snapshot began: %w", name, errAgain)
		case locking != nil:
			return locking
		}
	}
	return nil
}

// rowsOf reads a table with COPY.
func (j *job) rowsOf(ctx context.Context, conn *pgx.Conn, t *catalog.Table) copies.Snapshot {
	return func(put func(key, row []byte) error) error {
		w := &rowWriter{encoder: t.Encoder(), cells: make([]pgtext.Cell, len(t.Columns)), put: put, report: j.OnSnapshot}
		w.progress = table.Progress{Table: t.Root().Name.String(), Partition: -1, Total: t.Estimate()}
		w.report(w.progress)
		if _, err := conn.PgConn().CopyTo(ctx, w, t.CopySQL()); err != nil {
			return err
		}
		w.progress.Finished = true
		w.report(w.progress)
		return nil
	}
}

// A rowWriter takes COPY's output, which comes one row to a write.
type rowWriter struct {
	encoder  *pgtext.Encoder
	cells    []pgtext.Cell
	line     []byte
	key, row []byte
	put      func(key, row []byte) error
	progress table.Progress
	report   func(table.Progress)
}

func (w *rowWriter) Write(line []byte) (int, error) {
	w.line = append(w.line[:0], line...)
	if err := pgtext.SplitCopy(w.cells, w.line); err != nil {
		return 0, err
	}
	w.key, _ = w.encoder.AppendKey(w.key[:0], w.cells) // a key's columns are NOT NULL
	w.row = w.encoder.AppendRow(w.row[:0], w.cells)
	if w.progress.Done++; w.progress.Done%progressRows == 0 {
		w.report(w.progress)
	}
	return len(line), w.put(w.key, w.row)
}
