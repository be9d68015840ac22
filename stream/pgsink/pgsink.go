// Package pgsink writes a stream or a table to PostgreSQL, exactly once.
//
// A [Table] keeps a SQL table equal to a weir table. [Func] runs your own SQL.
// Each batch of changes is one transaction, which also moves the partition's row
// in the table weir_sinks. That table is created on first use: see [Schema].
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
func Func[K, V any](pool *pgxpool.Pool, name string, apply func(ctx context.Context, tx pgx.Tx, changes []stream.Pair[K, stream.Change[V]]) error, options ...Option) stream.Sink[K, V] {
	return funcSink[K, V]{pool, name, configure(options), apply}
}

type funcSink[K, V any] struct {
	pool   *pgxpool.Pool
	name   string
	config config
	apply  func(context.Context, pgx.Tx, []stream.Pair[K, stream.Change[V]]) error
}

func (s funcSink[K, V]) Open(ctx context.Context, partition int) (stream.SinkWriter[K, V], stream.Position, error) {
	if s.pool == nil || s.name == "" || s.apply == nil {
		return nil, stream.Position{}, errors.New("pgsink.Func needs a pool, a name and a function")
	}
	l := &lease{table: s.config.qualify("weir_sinks").Sanitize(), sink: s.name, partition: partition, writer: rand.Int64()}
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
