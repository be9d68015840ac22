package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/pgsink/internal/upsert"
)

// A Table is a sink that keeps a SQL table equal to a weir table. The SQL table
// exists already, with a primary key or a unique index on just the key's columns.
// Columns that are not named get their defaults, and are then left alone.
//
// Of a key's changes in one batch, only the last is written.
type Table[K, V any] struct {
	pool         *pgxpool.Pool
	name         string
	config       config
	keys, values []string
	ofKey        []func(K) any
	ofValue      []func(V) any
}

// NewTable returns a sink with no columns yet. The names of the table and of its
// columns are quoted, so case matters, and a dot is part of a name: see [Schema].
func NewTable[K, V any](pool *pgxpool.Pool, name string, options ...Option) Table[K, V] {
	return Table[K, V]{pool: pool, name: name, config: configure(options)}
}

// Key returns t with another of the columns that identify a row. Together they
// must tell any two keys apart.
func (t Table[K, V]) Key[T any](column string, of func(K) T) Table[K, V] {
	t.keys = append(slices.Clip(t.keys), column)
	t.ofKey = append(slices.Clip(t.ofKey), func(k K) any { return of(k) })
	return t
}

// Column returns t with another column. T is any type that pgx can write to it,
// such as a struct for jsonb, or a pointer, whose nil is NULL.
func (t Table[K, V]) Column[T any](column string, of func(V) T) Table[K, V] {
	t.values = append(slices.Clip(t.values), column)
	t.ofValue = append(slices.Clip(t.ofValue), func(v V) any { return of(v) })
	return t
}

// Open checks the SQL table, and implements [stream.Sink].
func (t Table[K, V]) Open(ctx context.Context, partition int) (stream.SinkWriter[K, V], stream.Position, error) {
	if t.pool == nil || t.name == "" || len(t.keys) == 0 {
		return nil, stream.Position{}, errors.New("a pgsink.Table needs a pool, a name and at least one Key")
	}
	name := t.config.qualify(t.name)
	var target *upsert.Target
	err := transact(ctx, t.pool, func(tx pgx.Tx) (err error) {
		target, err = upsert.Describe(ctx, tx, name, t.keys, t.values)
		return err
	})
	if err != nil {
		return nil, stream.Position{}, fmt.Errorf("table %s: %w", name.Sanitize(), err)
	}
	return funcSink[K, V]{t.pool, target.Name, t.config, func(ctx context.Context, tx pgx.Tx, changes []stream.Pair[K, stream.Change[V]]) error {
		if err := t.write(ctx, target.NewBatch(tx, len(changes)), changes); err != nil {
			return fmt.Errorf("table %s: %w", target.Name, err)
		}
		return nil
	}}.Open(ctx, partition)
}

func (t Table[K, V]) write(ctx context.Context, batch *upsert.Batch, changes []stream.Pair[K, stream.Change[V]]) error {
	var key, value []any
	for _, c := range changes {
		key, value = key[:0], value[:0]
		for _, of := range t.ofKey {
			key = append(key, of(c.Key))
		}
		for i := 0; i < len(t.ofValue) && !c.Value.Deleted; i++ {
			value = append(value, t.ofValue[i](c.Value.Value))
		}
		if err := batch.Add(key, value, c.Value.Deleted); err != nil {
			return fmt.Errorf("key %.100s: %w", fmt.Sprint(c.Key), err)
		}
	}
	return batch.Send(ctx)
}
