// Package pgsink writes a stream or a table to PostgreSQL, exactly once.
//
// A [Table] keeps a SQL table equal to a weir table. [Func] runs your own SQL.
// Each batch of changes is one transaction, which also moves the partition's row
// in the table weir_sinks. That table is created on first use, in the first
// schema of the search path.
//
// The row names the partition's writer. A new writer puts its own name there, so
// the one before can write nothing more, and ends that one's session if it was
// left in a transaction. For that, all instances connect as one role.
//
// An outage, a deadlock or a long wait for a lock is tried again for as long as
// it takes. Any other error stops the app.
package pgsink

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir/stream"
)

// Func returns a sink that calls apply with each batch of changes, in order. What
// it does through tx takes effect exactly once, though it may be called again for
// a transaction that failed. It is called for several partitions at once.
//
// The positions are stored under name, which no other sink in the database has.
func Func[K, V any](pool *pgxpool.Pool, name string, apply func(ctx context.Context, tx pgx.Tx, changes []stream.Pair[K, stream.Change[V]]) error) stream.Sink[K, V] {
	return funcSink[K, V]{pool, name, apply}
}

type funcSink[K, V any] struct {
	pool  *pgxpool.Pool
	name  string
	apply func(context.Context, pgx.Tx, []stream.Pair[K, stream.Change[V]]) error
}

func (s funcSink[K, V]) Open(ctx context.Context, partition int) (stream.SinkWriter[K, V], stream.Position, error) {
	if s.pool == nil || s.name == "" || s.apply == nil {
		return nil, stream.Position{}, errors.New("pgsink.Func needs a pool, a name and a function")
	}
	l := &lease{sink: s.name, partition: partition, writer: rand.Int64()}
	if err := transact(ctx, s.pool, func(tx pgx.Tx) error { return l.take(ctx, tx) }); err != nil {
		return nil, stream.Position{}, err
	}
	return func(ctx context.Context, changes []stream.Pair[K, stream.Change[V]], after stream.Position) error {
		err := transact(ctx, s.pool, func(tx pgx.Tx) error {
			if err := l.move(ctx, tx, after); err != nil {
				return err
			}
			return s.apply(ctx, tx, changes)
		})
		if err == nil {
			l.at = after
		}
		return err
	}, l.at, nil
}

// A lease is one writer's hold on a row of weir_sinks.
type lease struct {
	sink      string
	partition int
	writer    int64
	at        stream.Position // as last committed
}

// The lock is for partitions that start together, since IF NOT EXISTS alone races.
const createPositions = `
	SELECT pg_advisory_xact_lock(hashtext('weir_sinks'));
	CREATE TABLE IF NOT EXISTS weir_sinks (
		sink      text,
		partition integer,
		writer    bigint NOT NULL,
		epoch     bigint NOT NULL DEFAULT 0,
		count     bigint NOT NULL DEFAULT 0,
		PRIMARY KEY (sink, partition)
	)`

// A paused writer would hold its locks for ever. A row's xmax is the transaction
// that is changing it.
const evictWriter = `
	SELECT pg_terminate_backend(a.pid)
	FROM weir_sinks s JOIN pg_stat_activity a ON a.backend_xid = s.xmax
	WHERE s.sink = $1 AND s.partition = $2 AND a.usename = session_user AND a.datname = current_database()`

const claimRow = `
	INSERT INTO weir_sinks (sink, partition, writer) VALUES ($1, $2, $3)
	ON CONFLICT (sink, partition) DO UPDATE SET writer = excluded.writer
	RETURNING epoch, count`

// The count is compared too, since a server that has failed over may have lost some.
const moveRow = `
	UPDATE weir_sinks SET epoch = $5, count = $6
	WHERE sink = $1 AND partition = $2 AND writer = $3 AND count = $4`

func (l *lease) take(ctx context.Context, tx pgx.Tx) error {
	var missing bool // asked first, so that a role that may create nothing can be given the table
	err := tx.QueryRow(ctx, "SELECT to_regclass('weir_sinks') IS NULL").Scan(&missing)
	if err == nil && missing {
		_, err = tx.Exec(ctx, createPositions)
	}
	if err == nil {
		_, err = tx.Exec(ctx, evictWriter, l.sink, l.partition)
	}
	if err == nil {
		err = tx.QueryRow(ctx, claimRow, l.sink, l.partition, l.writer).Scan(&l.at.Epoch, &l.at.Count)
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
	moved, err := tx.Exec(ctx, moveRow, l.sink, l.partition, l.writer, l.at.Count, to.Epoch, to.Count)
	if err == nil && moved.RowsAffected() == 0 {
		// The task starts again, if it is still this instance's.
		err = fmt.Errorf("%w: this writer has been replaced", stream.ErrUnavailable)
	}
	return err
}
