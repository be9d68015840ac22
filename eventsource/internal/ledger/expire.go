package ledger

import (
	"context"
	"math"
	"strings"
	"sync"

	"github.com/weir/weir/eventsource/internal/replica"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/commit"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/expiry"
	"github.com/weir/weir/internal/store"
)

// ownCursors begins the name of each cursor that is weir's, and no projection's.
const ownCursors = "_weir_"

// expire forgets command IDs, and drops the events of ended lives, until ctx ends.
func (l *Ledger) expire(ctx context.Context, t *replica.Term) {
	var dropping sync.WaitGroup
	defer dropping.Wait()
	if l.DropAfter > 0 {
		dropping.Go(func() {
			expiry.Sweep{Log: l.log, Writer: t.Writer, Topic: l.Events(), Age: l.DropAfter, Check: l.dropLife, Limit: l.readByAll}.Run(ctx)
		})
	}
	expiry.Sweep{Log: l.log, Writer: t.Writer, Topic: l.tables[commands].Topic, Age: l.CommandTTL, Check: expiry.Rows(commands)}.Run(ctx)
}

// readByAll returns how far every reader has got in a partition of the events.
func (l *Ledger) readByAll(ctx context.Context, p driver.Partition) (int64, error) {
	cursors, err := l.log.Driver().Cursors(ctx, "")
	offsets := map[string]int64{}
	for _, name := range l.Readers {
		offsets[name] = 0
	}
	for _, c := range cursors {
		if c.Partition.Topic != p.Topic || strings.HasPrefix(c.Name, ownCursors) {
			continue
		}
		if c.Partition == p {
			offsets[c.Name] = c.Offset
		} else if _, known := offsets[c.Name]; !known {
			offsets[c.Name] = 0
		}
	}
	limit := int64(math.MaxInt64)
	for _, offset := range offsets {
		limit = min(limit, offset)
	}
	return limit, err
}

// dropLife deletes a life's events, all at once, if r is the last of one that has ended.
func (l *Ledger) dropLife(t *commit.Tx, r *batch.Record, _ int64) error {
	e, _, err := decode(Entries, store.Row{Key: r.Key, Value: r.Value}, true, nil)
	if err != nil || !e.Ends && e.Fold == l.Setup.Fold {
		return err
	}
	// A later fold may have moved the end, so the tables have the last word.
	tx := Tx{t}
	if head, _ := tx.get(states, Heads, []byte(e.ID)); head.First == e.First {
		return tx.err()
	}
	if next, _ := tx.get(events, Entries, eventKey(e.ID, e.Version+1)); next.First == e.First {
		return tx.err()
	}
	for version := e.First; version <= e.Version && tx.err() == nil; version++ {
		tx.delete(events, eventKey(e.ID, version))
	}
	if _, noted := tx.fact(droppedKey); !noted {
		tx.setFact(droppedKey, "")
	}
	return tx.err()
}
