package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/pgsink"
)

// Every key comes once, so the sink gains nothing by writing only a key's last change.
func runPostgresSink(ctx context.Context, e env) ([]result, error) {
	return withCDCSource(ctx, func(db *cdcSource) ([]result, error) {
		pool, err := pgxpool.New(ctx, db.dsn)
		if err != nil {
			return nil, err
		}
		defer pool.Close()
		input := events{count: e.scaled(1_000_000)}
		keys, values, number := make([]string, input.count), make([]int64, input.count), serde.Int64()
		for i := range keys {
			keys[i], values[i] = fmt.Sprintf("key-%x", scramble(uint64(i))), input.value(i)
		}
		var toSQL topology = func(_ env, b *stream.Builder) func(context.Context, *stream.App) error {
			rows := b.Table(eventsTopic, serde.String(), number)
			rows.Sink("sql", pgsink.NewTable[string, int64](pool, "rows").
				Key("id", func(id string) string { return id }).
				Column("n", func(n int64) int64 { return n }))
			return addsUpTo(rows, input.total)
		}
		// checked gives one side an empty table, and checks what it leaves there.
		checked := func(side func() (sample, error)) func() (sample, error) {
			return func() (s sample, err error) {
				var rows, total int64
				err = db.do(ctx, "DROP TABLE IF EXISTS rows, weir_sinks", "CREATE TABLE rows (id text PRIMARY KEY, n bigint)", "CHECKPOINT")
				if err == nil {
					s, err = side()
				}
				if err == nil {
					err = db.QueryRow(ctx, "SELECT count(*), sum(n) FROM rows").Scan(&rows, &total)
				}
				if err == nil && (rows != int64(input.count) || total != input.total()) {
					err = fmt.Errorf("the SQL table has %d rows that add up to %d, not %d and %d", rows, total, input.count, input.total())
				}
				return s, err
			}
		}
		var runs []samples
		_, err = withLog(e, func(log *changelog.Log) (_ sample, err error) {
			err = fillTopic(ctx, log, eventsTopic, input.count, func(i int, r *batch.Record) {
				r.Key, r.Time = append(r.Key[:0], keys[i]...), input.time(i)
				r.Value, _ = number.Append(r.Value[:0], values[i]) // it cannot fail
			})
			if err == nil {
				runs, err = e.interleave(3,
					checked(func() (sample, error) { return timed(func() error { return upsertAll(ctx, pool, keys, values) }) }),
					checked(func() (sample, error) { return toSQL.run(ctx, e, log) }))
			}
			return sample{}, err
		})
		if err != nil {
			return nil, err
		}
		alone, sink := runs[0].median(), runs[1].median()
		return []result{atLeast("postgres-sink", 100*alone.Took.Seconds()/sink.Took.Seconds(), 70, "%% of pgx alone: %.0f against %.0f thousand rows a second",
			1000*millionsPerSecond(input.count, sink), 1000*millionsPerSecond(input.count, alone))}, nil
	})
}

// upsertAll is the baseline, and the quickest form of a batched upsert: rows that
// are in memory already, as arrays, on as many connections as the sink has.
func upsertAll(ctx context.Context, pool *pgxpool.Pool, keys []string, values []int64) error {
	const perBatch = 5000
	var writers sync.WaitGroup
	errs := make([]error, eventsPartitions)
	for w := range errs {
		writers.Go(func() {
			for from := w * perBatch; from < len(keys) && errs[w] == nil; from += len(errs) * perBatch {
				to := min(from+perBatch, len(keys))
				_, errs[w] = pool.Exec(ctx, "INSERT INTO rows SELECT unnest($1::text[]), unnest($2::bigint[]) ON CONFLICT (id) DO UPDATE SET n = excluded.n",
					keys[from:to], values[from:to])
			}
		})
	}
	writers.Wait()
	return errors.Join(errs...)
}
