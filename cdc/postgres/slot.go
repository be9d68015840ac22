package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// WaitForSlot is [Copier.WaitFor] for a slot that another program reads.
// Debezium confirms a position once Kafka has every event before it, so this
// waits until lsn has passed through the stages that read those events.
//
// Debezium confirms only the positions of commits that it has been sent, and the
// last of those only with a heartbeat: set its heartbeat.interval.ms and
// heartbeat.action.query.
func WaitForSlot(ctx context.Context, dsn, slot string, lsn LSN, stages ...Stage) error {
	conn, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	const query = "SELECT coalesce(confirmed_flush_lsn >= $2::text::pg_lsn, false) FROM pg_replication_slots WHERE slot_name = $1"
	for {
		var passed bool
		if err := conn.QueryRow(ctx, query, slot, lsn.String()).Scan(&passed); err != nil {
			return fmt.Errorf("looking for the slot %q: %w", slot, err)
		}
		if passed {
			break
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	for i := 0; i < len(stages) && err == nil; i++ {
		err = stages[i].CatchUp(ctx)
	}
	return err
}
