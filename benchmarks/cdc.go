package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/cdc/postgres"
	"github.com/weir/weir/changelog"
)

var cdcSteps = steps{"copy": cdcCopyStep}

// A cdcSource is a database of one workload's own, with a table like pgbench's accounts.
type cdcSource struct {
	*pgx.Conn
	name, dsn string
}

const cdcTable = "public.accounts"

func withCDCSource(ctx context.Context, use func(*cdcSource) ([]result, error)) (_ []result, err error) {
	address, err := url.Parse(os.Getenv("WEIR_POSTGRES_DSN"))
	if err != nil || address.Scheme == "" {
		return nil, fmt.Errorf("%w: it needs PostgreSQL: run it under scripts/postgres with", errLeftOut)
	}
	admin, err := pgx.Connect(ctx, address.String())
	if err != nil {
		return nil, err
	}
	defer admin.Close(ctx)
	s := &cdcSource{name: "weir_benchmark_" + strings.ToLower(rand.Text()[:10])}
	if _, err := admin.Exec(ctx, "CREATE DATABASE "+s.name+" TEMPLATE template0"); err != nil {
		return nil, err
	}
	defer func() {
		failure := cdcAwaitSlots(ctx, admin, s.name)
		if failure == nil {
			_, failure = admin.Exec(ctx, "DROP DATABASE "+s.name+" WITH (FORCE)")
		}
		err = errors.Join(err, failure)
	}()
	address.Path = "/" + s.name
	s.dsn = address.String()
	if s.Conn, err = pgx.Connect(ctx, s.dsn); err != nil {
		return nil, err
	}
	defer s.Close(ctx)
	if err := s.do(ctx, "CREATE TABLE accounts (id int PRIMARY KEY, branch int, balance int, filler char(84))"); err != nil {
		return nil, err
	}
	return use(s)
}

// cdcAwaitSlots waits until the server has noticed that a database's slots have no readers.
func cdcAwaitSlots(ctx context.Context, conn *pgx.Conn, database string) error {
	for ; ; time.Sleep(20 * time.Millisecond) {
		var active bool
		err := conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE database = $1 AND active)", database).Scan(&active)
		if err != nil || !active {
			return err
		}
	}
}

func (s *cdcSource) do(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := s.Exec(ctx, sql); err != nil {
			return fmt.Errorf("%s: %w", sql, err)
		}
	}
	return nil
}

func cdcInsert(rows int) string {
	return fmt.Sprintf("INSERT INTO accounts SELECT i, i / 100000, i %% 9973, '' FROM generate_series(1, %d) i", rows)
}

// copy catches the log of a round up, in a process of its own.
func (s *cdcSource) copy(ctx context.Context, e env, round int) (sample, error) {
	if err := cdcAwaitSlots(ctx, s.Conn, s.name); err != nil {
		return sample{}, err
	}
	return e.child(ctx, "copy", s.dsn, s.slot(round))
}

func (s *cdcSource) slot(round int) string { return fmt.Sprint(s.name, "_", round) }

func cdcCopyStep(ctx context.Context, e env) (s sample, err error) {
	log, err := changelog.Open(e.Dir + "/" + e.Args[1])
	if err != nil {
		return s, err
	}
	s, err = timed(func() error {
		copier, err := postgres.Start(ctx, log, postgres.Config{DSN: e.Args[0], Slot: e.Args[1], Tables: []string{cdcTable}, StopIfStale: true})
		if err != nil {
			return err
		}
		return copier.CatchUp(ctx)
	})
	return s, errors.Join(err, log.Close())
}

// check compares the first round's copy with the table.
func (s *cdcSource) check(ctx context.Context, e env, rows int) error {
	log, err := changelog.Open(e.Dir+"/"+s.slot(0), changelog.ManualCompaction())
	if err != nil {
		return err
	}
	reports, err := postgres.Verify(ctx, log, postgres.Config{DSN: s.dsn, Slot: s.slot(0)}, nil)
	if err == nil && (reports[0].Rows != int64(rows) || reports[0].Different != 0) {
		err = fmt.Errorf("the copy is wrong: %+v, of %d rows", reports[0], rows)
	}
	return errors.Join(err, log.Close())
}

func runCDCSnapshot(ctx context.Context, e env) ([]result, error) {
	return withCDCSource(ctx, func(s *cdcSource) ([]result, error) {
		rows, round := e.scaled(5_000_000), -1
		if err := s.do(ctx, cdcInsert(rows), "VACUUM ANALYZE accounts", "CHECKPOINT"); err != nil {
			return nil, err
		}
		sides, err := e.interleave(3, func() (sample, error) {
			return timed(func() error {
				_, err := s.PgConn().CopyTo(ctx, io.Discard, "COPY accounts TO STDOUT")
				return err
			})
		}, func() (sample, error) {
			round++
			return s.copy(ctx, e, round)
		})
		if err != nil {
			return nil, err
		}
		bare, weir := sides[0].best(), sides[1].best()
		return []result{atLeast("cdc-snapshot", bare.Took.Seconds()/weir.Took.Seconds(), 0.4,
			"of the rate of COPY to nowhere: %d rows in %.2f s and %.0f MB, against %.2f s", rows, weir.Took.Seconds(), weir.peakMB(), bare.Took.Seconds()),
		}, s.check(ctx, e, rows)
	})
}

// cdcBacklog is changes in transactions of ten: five inserts, and an update of each.
func cdcBacklog(changes int) (statements []string, rows int) {
	transactions := max(1, changes/10)
	return []string{"SET synchronous_commit = off", fmt.Sprintf(`DO $$ BEGIN FOR t IN 0..%d LOOP
		INSERT INTO accounts SELECT i, t, 0, '' FROM generate_series(5 * t, 5 * t + 4) i;
		UPDATE accounts SET balance = t WHERE id BETWEEN 5 * t AND 5 * t + 4;
		COMMIT; END LOOP; END $$`, transactions-1), "CHECKPOINT"}, 5 * transactions
}

func runCDCDrain(ctx context.Context, e env) ([]result, error) {
	const rounds = 3
	return withCDCSource(ctx, func(s *cdcSource) ([]result, error) {
		program, err := exec.LookPath("pg_recvlogical")
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errLeftOut, err)
		}
		// Each run of each side has a slot from before the backlog.
		for round := range rounds {
			if _, err := s.copy(ctx, e, round); err != nil {
				return nil, err
			}
			if _, err := s.Exec(ctx, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", s.slot(rounds+round)); err != nil {
				return nil, err
			}
		}
		if _, err := s.Exec(ctx, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", s.slot(2*rounds)); err != nil {
			return nil, err
		}
		backlog, rows := cdcBacklog(e.scaled(1_000_000))
		var end string
		if err := errors.Join(s.do(ctx, backlog...), s.QueryRow(ctx, "SELECT pg_current_wal_flush_lsn()::text").Scan(&end)); err != nil {
			return nil, err
		}
		round := -1
		sides, err := e.interleave(rounds, func() (sample, error) {
			round++
			cmd := exec.CommandContext(ctx, program, "--dbname", s.dsn, "--slot", s.slot(rounds+round), "--start", "--endpos", end, "--no-loop",
				"--file", os.DevNull, "--fsync-interval", "0", "--option", "proto_version=1", "--option", "publication_names="+s.slot(0))
			cmd.Stderr = os.Stderr
			return timed(cmd.Run)
		}, func() (sample, error) { return s.copy(ctx, e, round) })
		if err != nil {
			return nil, err
		}
		bare, weir := sides[0].best().Took.Seconds(), sides[1].best().Took.Seconds()
		results := []result{atLeast("cdc-drain", bare/weir, 0.6,
			"of the rate of pg_recvlogical to nowhere: %d changes in %.2f s, against %.2f s", 2*rows, weir, bare)}
		if err := s.check(ctx, e, rows); err != nil {
			return nil, err
		}
		peer, err := s.debezium(ctx, e, s.slot(2*rounds), 2*rows)
		if err != nil {
			return results, err
		}
		return append(results, atLeast("cdc-drain-debezium", peer.Seconds()/weir, 3,
			"times Debezium's rate: %.2f s into an embedded log, against %.2f s into Kafka, without its start", weir, peer.Seconds())), nil
	})
}

func runCDCTransaction(ctx context.Context, e env) ([]result, error) {
	return withCDCSource(ctx, func(s *cdcSource) ([]result, error) {
		rows := e.scaled(5_000_000)
		if err := s.do(ctx, "ALTER DATABASE "+s.name+" SET wal_sender_timeout = '5s'"); err != nil {
			return nil, err
		}
		if _, err := s.copy(ctx, e, 0); err != nil {
			return nil, err
		}
		if err := s.do(ctx, cdcInsert(rows)); err != nil {
			return nil, err
		}
		weir, err := s.copy(ctx, e, 0)
		if err != nil {
			return nil, err
		}
		return []result{atMost("cdc-transaction", weir.peakMB(), 300,
			"MB, for one transaction of %d rows in %.1f s, with wal_sender_timeout=5s", rows, weir.Took.Seconds()),
		}, s.check(ctx, e, rows)
	})
}
