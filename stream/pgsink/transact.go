package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir/stream"
)

// A commit must be durable, since the app then lets go of the changes. A wait for
// a lock must end, or those who wait for a paused writer could fill the pool, and
// keep out the one who would evict it.
const begin = `
	BEGIN ISOLATION LEVEL READ COMMITTED;
	SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
	SELECT set_config('lock_timeout', '5s', true) WHERE current_setting('lock_timeout') = '0'`

// transact runs f in a transaction, and marks an error that is worth another try.
func transact(ctx context.Context, pool *pgxpool.Pool, f func(pgx.Tx) error) error {
	conn, err := pool.Acquire(ctx)
	broken := errors.As(err, new(*pgconn.ConnectError))
	if err == nil {
		defer conn.Release()
		err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, f)
		broken = conn.Conn().IsClosed()
	}
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case refused && passing(refusal.Code), !refused && broken:
		return fmt.Errorf("%w: %w", stream.ErrUnavailable, err)
	case refused && refusal.Detail != "":
		return fmt.Errorf("%w: %.500s", err, refusal.Detail)
	}
	return err
}

// passing reports whether a SQLSTATE is of a trouble that goes away by itself.
func passing(code string) bool {
	return slices.ContainsFunc([]string{
		"08",    // connection exception
		"25006", // read-only, as during a failover
		"25P03", // idle in a transaction for too long
		"25P04", // in a transaction for too long
		"40",    // deadlock, or serialization failure
		"53",    // out of disk, memory or connections
		"55P03", // lock timeout
		"57",    // cancelled, shutting down or starting up
	}, func(prefix string) bool { return strings.HasPrefix(code, prefix) })
}
