package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/eventsource"
)

// A commandLoad is commands that each read a wallet, and add one event to it.
// Each has an ID, and they go round the wallets.
type commandLoad struct {
	callers, commands, wallets int
}

func runAggregateCommands(ctx context.Context, e env) ([]result, error) {
	return withCDCSource(ctx, func(db *cdcSource) (results []result, err error) {
		var durable bool
		err = db.QueryRow(ctx, "SELECT current_setting('fsync') = 'on' AND current_setting('synchronous_commit') = 'on'").Scan(&durable)
		if err != nil || !durable {
			return nil, errors.Join(err, errors.New("PostgreSQL must run with fsync and synchronous_commit on"))
		}
		for _, target := range []struct {
			commandLoad
			times float64
		}{
			{commandLoad{64, e.scaled(100_000), e.scaled(10_000)}, 5},
			{commandLoad{1, e.scaled(10_000), e.scaled(1000)}, 1},
		} {
			runs, err := e.interleave(3,
				func() (sample, error) { return target.onWeir(ctx, e) },
				func() (sample, error) { return target.onPostgres(ctx, db) })
			if err != nil {
				return results, err
			}
			ours, theirs := float64(target.commands)/runs[0].median().Took.Seconds(), float64(target.commands)/runs[1].median().Took.Seconds()
			results = append(results, atLeast(fmt.Sprint("aggregate-commands-", target.callers), ours/theirs, target.times,
				"times PostgreSQL: %.0f commands a second, against %.0f", ours, theirs))
		}
		return results, nil
	})
}

func (l commandLoad) check(side string, cents int64) error {
	if cents != int64(l.commands) {
		return fmt.Errorf("%s has %d cents after %d commands", side, cents, l.commands)
	}
	return nil
}

func (l commandLoad) onWeir(ctx context.Context, e env) (sample, error) {
	return withWallets(ctx, e, func(_ *changelog.Log, s *wallets) (sample, error) {
		run, err := timed(func() error {
			return byCallers(ctx, l.callers, l.commands, func(ctx context.Context, _, n int) error {
				_, err := s.Execute(ctx, walletID(n%l.wallets), decidePayment(1), eventsource.CommandID(strconv.Itoa(n)))
				return err
			})
		})
		var cents int64
		for n := 0; n < l.wallets && err == nil; n++ {
			var w wallet
			w, _, err = s.Load(ctx, walletID(n))
			cents += w.Cents
		}
		return run, errors.Join(err, l.check("weir", cents))
	})
}

func (l commandLoad) onPostgres(ctx context.Context, db *cdcSource) (sample, error) {
	err := db.do(ctx, "DROP TABLE IF EXISTS events, states",
		"CREATE TABLE states (id text PRIMARY KEY, version bigint NOT NULL, state bytea NOT NULL)",
		`CREATE TABLE events (id text, version bigint, time timestamptz NOT NULL DEFAULT now(), command text NOT NULL, event bytea NOT NULL,
			PRIMARY KEY (id, version), UNIQUE (id, command))`,
		"CHECKPOINT")
	if err != nil {
		return sample{}, err
	}
	conns := make([]*pgx.Conn, l.callers)
	for i := range conns {
		if conns[i], err = pgx.Connect(ctx, db.dsn); err != nil {
			return sample{}, err
		}
		defer conns[i].Close(ctx)
	}
	run, err := timed(func() error {
		return byCallers(ctx, l.callers, l.commands, func(ctx context.Context, caller, n int) error {
			return executeOnPostgres(ctx, conns[caller], walletID(n%l.wallets), strconv.Itoa(n), decidePayment(1))
		})
	})
	if err != nil {
		return run, err
	}
	var cents int64
	err = db.QueryRow(ctx, "SELECT sum((convert_from(state, 'UTF8')::json->>'Cents')::bigint) FROM states").Scan(&cents)
	return run, errors.Join(err, l.check("PostgreSQL", cents))
}

// executeOnPostgres is a command at PostgreSQL's best: prepared statements, no
// lock held, and two round trips. The second is the transaction, in which the
// events' key refuses a version that another caller has taken.
func executeOnPostgres(ctx context.Context, conn *pgx.Conn, id, command string, decide func(wallet) ([]payment, error)) error {
	for {
		var w wallet
		var version int64
		var state []byte
		err := conn.QueryRow(ctx, "SELECT version, state FROM states WHERE id = $1", id).Scan(&version, &state)
		if err == nil {
			err = json.Unmarshal(state, &w)
		}
		if err != nil && !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		events, err := decide(w)
		if err != nil {
			return err
		}
		var writes pgx.Batch
		for _, event := range events {
			data, _ := json.Marshal(event) // these types always can be
			version++
			writes.Queue("INSERT INTO events (id, version, command, event) VALUES ($1, $2, $3, $4)", id, version, command, data)
			w, _ = pay(w, event)
		}
		state, _ = json.Marshal(w)
		writes.Queue("INSERT INTO states VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET version = $2, state = $3", id, version, state)
		const uniqueViolation = "23505"
		var refusal interface{ SQLState() string }
		if err := conn.SendBatch(ctx, &writes).Close(); !errors.As(err, &refusal) || refusal.SQLState() != uniqueViolation {
			return err
		}
	}
}
