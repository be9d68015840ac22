package pgsink

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/internal/formats"
	"github.com/weir/weir/stream"
)

// A lease is one writer's hold on a row of weir_sinks.
type lease struct {
	table     string // weir_sinks, as SQL spells it; %s in the statements
	sink      string
	partition int
	writer    int64
	at        stream.Position // as last committed
}

// The lock is for partitions that start together, since IF NOT EXISTS alone races.
const createPositions = `
	SELECT pg_advisory_xact_lock(hashtext('weir_sinks'));
	CREATE TABLE IF NOT EXISTS %s (
		sink      text,
		partition integer,
		format    integer NOT NULL,
		writer    bigint NOT NULL,
		epoch     bigint NOT NULL DEFAULT 0,
		count     bigint NOT NULL DEFAULT 0,
		PRIMARY KEY (sink, partition)
	)`

// Every format has these two columns.
const newestFormat = `SELECT coalesce(max(format), 0) FROM %s WHERE sink = $1`

// A paused writer would hold its locks for ever. A row's xmax is the transaction
// that is changing it.
const evictWriter = `
	SELECT pg_terminate_backend(a.pid)
	FROM %s s JOIN pg_stat_activity a ON a.backend_xid = s.xmax
	WHERE s.sink = $1 AND s.partition = $2 AND a.usename = session_user AND a.datname = current_database()`

const claimRow = `
	INSERT INTO %s (sink, partition, writer, format) VALUES ($1, $2, $3, $4)
	ON CONFLICT (sink, partition) DO UPDATE SET writer = excluded.writer
	RETURNING format, epoch, count`

// The count is compared too, since a server that has failed over may have lost some.
const moveRow = `
	UPDATE %s SET epoch = $5, count = $6
	WHERE sink = $1 AND partition = $2 AND writer = $3 AND count = $4`

func (l *lease) sql(statement string) string { return fmt.Sprintf(statement, l.table) }

func (l *lease) check(format int) error {
	return formats.Check(fmt.Sprintf("sink %q", l.sink), format, formats.Sink)
}

func (l *lease) take(ctx context.Context, tx pgx.Tx) error {
	var missing bool // asked first, so that a role that may create nothing can be given the table
	err := tx.QueryRow(ctx, "SELECT to_regclass($1) IS NULL", l.table).Scan(&missing)
	if err == nil && missing {
		_, err = tx.Exec(ctx, l.sql(createPositions))
	}
	var format int
	if err == nil {
		err = tx.QueryRow(ctx, l.sql(newestFormat), l.sink).Scan(&format)
	}
	if err == nil { // before a newer writer could be evicted
		err = l.check(format)
	}
	if err == nil {
		_, err = tx.Exec(ctx, l.sql(evictWriter), l.sink, l.partition)
	}
	if err == nil {
		err = tx.QueryRow(ctx, l.sql(claimRow), l.sink, l.partition, l.writer, formats.Sink).Scan(&format, &l.at.Epoch, &l.at.Count)
	}
	if err == nil { // again, now that the row is locked
		err = l.check(format)
	}
	if err != nil {
		return fmt.Errorf("taking its position from weir_sinks: %w", err)
	}
	return nil
}

// move comes first in a transaction, so that whoever holds any lock holds the row.
func (l *lease) move(ctx context.Context, tx pgx.Tx, to stream.Position) error {
	if l.at.Count > 0 && to.Epoch != l.at.Epoch {
		// To go on would leave old rows behind, and add to old totals.
		return fmt.Errorf("the database has what another app, or this one before a reset, wrote as %q: "+
			"empty what it wrote, delete the rows of weir_sinks with that sink, and then reset the app", l.sink)
	}
	moved, err := tx.Exec(ctx, l.sql(moveRow), l.sink, l.partition, l.writer, l.at.Count, to.Epoch, to.Count)
	if err == nil && moved.RowsAffected() == 0 {
		// The task starts again, if it is still this instance's.
		err = fmt.Errorf("%w: this writer has been replaced", stream.ErrUnavailable)
	}
	return err
}
