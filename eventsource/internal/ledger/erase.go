package ledger

import (
	"context"
	"maps"
	"slices"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/eventsource/internal/replica"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/commit"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
)

func erasingKey(id string) []byte { return []byte("erasing/" + id) }

// Erase removes the events and state of aggregates from every file, and of any
// whose erasure was cut short. One commit ends them and marks them, and is the
// point from which the rest will follow. A marked one takes no events.
func (l *Ledger) Erase(ctx context.Context, t *replica.Term, ids ...string) error {
	select {
	case l.erasing <- struct{}{}:
		defer func() { <-l.erasing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	err := t.Writer.Do(ctx, func(t *commit.Tx) error {
		tx := Tx{t}
		for _, id := range ids {
			if head, alive := tx.get(states, Heads, []byte(id)); alive {
				tx.settle(id, head, true, Folded{})
			}
			tx.setFact(erasingKey(id), "")
		}
		return nil
	})
	if err != nil {
		return err
	}
	marked := map[string]bool{}
	for row, err := range t.Sources[facts].Scan(ctx, store.Prefix(erasingKey(""))) {
		if err != nil {
			return err
		}
		marked[string(row.Key[len(erasingKey("")):])] = true
	}
	if len(marked) == 0 {
		return nil
	}
	if err := l.scrub(ctx, marked); err != nil {
		return err
	}
	return t.Writer.Do(ctx, func(tx *commit.Tx) error {
		for id := range marked {
			Tx{tx}.delete(facts, erasingKey(id))
		}
		return nil
	})
}

// scrub finds the events in the topic, not in the table, since the files still
// hold those that were dropped and have not been compacted away.
func (l *Ledger) scrub(ctx context.Context, ids map[string]bool) error {
	var stateKeys, eventKeys [][]byte
	partitions := map[int]bool{}
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		// No event has version zero. It makes the log clean its other files in any case.
		key := eventKey(id, 0)
		stateKeys, eventKeys = append(stateKeys, []byte(id)), append(eventKeys, key)
		partitions[l.tables[events].View.Place(key)] = true
	}
	for index := range partitions {
		p := driver.Partition{Topic: l.Events().Name, Index: index}
		_, err := driver.ReadToEnd(ctx, l.log.Driver(), p, driver.Position{Offset: driver.Oldest}, false, func(records []batch.Record) error {
			for _, r := range records {
				if r.Value != nil && ids[string(IDOf(r.Key))] {
					eventKeys = append(eventKeys, slices.Clone(r.Key))
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	log := (*changelog.Log)(l.log)
	if err := log.Erase(ctx, l.Events().Name, eventKeys...); err != nil {
		return err
	}
	return log.Erase(ctx, l.States().Name, stateKeys...)
}
