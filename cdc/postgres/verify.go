package postgres

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir/weir/cdc"
	"github.com/weir/weir/cdc/internal/catalog"
	"github.com/weir/weir/cdc/internal/copies"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
)

// slotPoll is how often a slot is looked at while another process moves or holds it.
const slotPoll = 50 * time.Millisecond

// A Difference is a key whose row in a copy is not that in the source.
type Difference struct {
	Table  string
	Key    cdc.Key
	Source json.RawMessage // nil if the source has no such row
	Copy   json.RawMessage // nil if the copy has none
}

// A Report sums up the comparison of one table.
type Report struct {
	Table     string `json:"table"`
	Rows      int64  `json:"rows"`      // in the source
	Different int64  `json:"different"` // missing, extra or unequal
	// Changing counts the rows that could not be compared, since the copy
	// changed them during the comparison.
	Changing int64 `json:"changing"`
	// Live says whether a copier was running. If none was, the differences
	// include all that has changed in the source since it stopped.
	Live bool `json:"live"`
}

// Verify compares copies with their tables, and passes each difference to
// visit, which may be nil. With no tables in config, it takes all that the slot
// copies. It stays within the log's memory budget, and works on a read-only log.
//
// It can run beside a copier, while the source is written: it waits for the
// copier to pass the moment at which a table was read, so that lag is not
// taken for a difference.
func Verify(ctx context.Context, log *changelog.Log, config Config, visit func(Difference) error) ([]Report, error) {
	j, err := newJob((*core.Log)(log), config)
	if err != nil {
		return nil, err
	}
	state, err := j.readState(ctx)
	if err != nil {
		return nil, err
	}
	if len(j.tables) == 0 {
		for _, topic := range slices.Sorted(maps.Keys(state.copies)) {
			j.tables = append(j.tables, state.copies[topic].Name)
		}
	}
	if len(j.tables) == 0 && len(state.others) > 0 {
		return nil, fmt.Errorf("the log has no copies through the slot %q: name one of its slots, %q", j.Slot, state.otherSlots())
	} else if len(j.tables) == 0 {
		return nil, fmt.Errorf("the log has no copies through the slot %q: name the tables, or their slot", j.Slot)
	}
	if !j.borrowed && state.place != nil {
		j.Publication = state.place.Publication
	}
	conn, err := j.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)
	var reports []Report
	for _, name := range j.tables {
		report, err := j.verify(ctx, conn, name, visit)
		if err != nil {
			return reports, err
		}
		reports = append(reports, report)
	}
	return reports, nil
}

func (j *job) verify(ctx context.Context, conn *pgx.Conn, name catalog.Name, visit func(Difference) error) (Report, error) {
	report := Report{Table: name.String()}
	t, err := catalog.Read(ctx, conn, name, j.Publication)
	if err == nil {
		err = t.Check(j.connect.User)
	}
	if err != nil {
		return report, err
	}
	topic, err := j.log.Driver().Topic(ctx, name.Topic())
	if err != nil {
		return report, fmt.Errorf("table %s has no copy in this log: %w", name, err)
	}
	// The copy is read first. Whatever the source has beyond it then shows up
	// as a change to the copy, once the copier has come that far.
	comparison, err := copies.Compare(ctx, j.log, topic)
	if err != nil {
		return report, err
	}
	defer comparison.Close()
	err = comparison.Load(ctx, func(put func(key, row []byte) error) error {
		return j.rowsOf(ctx, conn, t)(func(key, row []byte) error {
			report.Rows++
			return put(key, row)
		})
	})
	if err == nil {
		report.Live, err = j.awaitCopier(ctx, conn)
	}
	if err != nil {
		return report, fmt.Errorf("reading table %s: %w", name, err)
	}
	err = comparison.Differences(ctx, func(key, copied, source []byte, changing bool) error {
		if changing {
			report.Changing++
			return nil
		}
		if report.Different++; visit == nil {
			return nil
		}
		return visit(Difference{report.Table, cdc.Key(key), bytes.Clone(source), bytes.Clone(copied)})
	})
	return report, err
}

// awaitCopier waits until the slot is confirmed up to the present, and so the
// log has all that too. It reports false if nobody is reading the slot.
func (j *job) awaitCopier(ctx context.Context, conn *pgx.Conn) (live bool, err error) {
	for target := LSN(0); err == nil; err = j.pause(ctx, slotPoll, nil) {
		slot, err := j.readSlot(ctx, conn)
		if err != nil || slot == nil || !slot.active || !slot.fits {
			return false, err
		}
		if target == 0 {
			if target, err = present(ctx, conn); err != nil {
				return false, err
			}
		}
		if slot.confirmed >= target {
			return true, nil
		}
	}
	return false, err
}
