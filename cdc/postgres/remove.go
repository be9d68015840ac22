package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/cdc/internal/catalog"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
)

// releaseWait is how long the server is given to notice that a copier has gone.
const releaseWait = 10 * time.Second

// Removed names what [Remove] dropped. A name is empty if there was none to drop.
type Removed struct {
	Slot        string `json:"slot"`
	Publication string `json:"publication"`
}

// Remove drops a copier's replication slot, so that the server can let its WAL
// go, and the publication if weir made it. It needs config's DSN and Slot alone,
// and fails if the copier is running.
//
// The topics stay. A later start takes a new snapshot, which replaces their rows.
func Remove(ctx context.Context, log *changelog.Log, config Config) (removed Removed, err error) {
	j, err := newJob((*core.Log)(log), Config{DSN: config.DSN, Slot: config.Slot})
	if err != nil {
		return removed, err
	}
	detach, err := j.log.Attach(j.attachment(), func() error { return nil })
	if err != nil {
		return removed, err
	}
	defer detach()
	conn, err := j.dial(ctx)
	if err != nil {
		return removed, err
	}
	defer hangUp(conn)
	known, _ := j.readState(ctx) // cursors that cannot be read are deleted too
	switch dropped, err := j.removeSlot(ctx, conn); {
	case err != nil:
		return removed, err
	case dropped:
		removed.Slot = j.Slot
	case known.place != nil:
		j.log.Logger().Warn("this server has no such slot: if the copies came from another, remove it there", "slot", j.Slot)
	case config.Slot == "" && len(known.others) > 0:
		return removed, fmt.Errorf("this log copies through the slots %q, and not the default: name the one to remove", known.otherSlots())
	}
	p, err := j.readPublication(ctx, conn)
	if err != nil {
		return removed, err
	}
	if p != nil && p.own {
		if _, err := conn.Exec(ctx, "DROP PUBLICATION "+catalog.Quote(j.Publication)); err != nil {
			return removed, err
		}
		removed.Publication = j.Publication
	}
	return removed, j.log.Driver().DeleteCursors(ctx, j.cursorName())
}

func (j *job) removeSlot(ctx context.Context, conn *pgx.Conn) (dropped bool, err error) {
	for waited := time.Duration(0); ; waited += slotPoll {
		slot, err := j.readSlot(ctx, conn)
		if err != nil || slot == nil {
			return false, err
		}
		if !slot.fits {
			return false, fmt.Errorf("replication slot %q is for another database or plugin: connect to its database", j.Slot)
		}
		if !slot.active {
			if _, err = conn.Exec(ctx, "SELECT pg_drop_replication_slot($1)", j.Slot); code(err) != codeInUse {
				return err == nil, err
			}
		}
		if waited >= releaseWait {
			return false, fmt.Errorf("replication slot %q is being read: stop its copier first", j.Slot)
		}
		if err := j.pause(ctx, slotPoll, nil); err != nil {
			return false, err
		}
	}
}
