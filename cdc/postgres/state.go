package postgres

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/cdc/internal/catalog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/formats"
)

// A copier's state is in cursors named after its slot. One, on the log's
// catalog, holds its place and moves with every commit. One on each copy's
// topic holds the table's print, and goes if the topic is deleted.
const cursorPrefix = "_weir_postgres_"

// A place is how far the copies have come: they hold every transaction whose
// commit record begins below LSN. It is zero from when the slot's name is
// claimed until the first snapshot commits.
type place struct {
	Version int `json:"format"` // of all the copier's cursors
	origin
	Publication string `json:"publication"`
	LSN         LSN    `json:"lsn"`
}

// A copyState says that a topic is a table's copy, as of the place.
type copyState struct {
	Name  catalog.Name  `json:"name"`
	Print catalog.Print `json:"print"`
}

type state struct {
	place  *place               // nil if the log has never used the slot
	copies map[string]copyState // by topic
	others map[string]string    // the slots that other topics are copied through
}

// otherSlots returns the other slots that the log copies through.
func (s state) otherSlots() []string { return slices.Compact(slices.Sorted(maps.Values(s.others))) }

func (j *job) cursorName() string { return cursorPrefix + j.Slot }

func (j *job) attachment() string { return fmt.Sprintf("the copier of slot %q", j.Slot) }

// cursor returns the cursor that stores v on a topic. Nil stores nothing.
func (j *job) cursor(topic string, v any) driver.Cursor {
	c := driver.Cursor{Name: j.cursorName(), Partition: driver.Partition{Topic: topic}, Position: driver.Position{Offset: driver.Oldest}}
	if v != nil {
		c.Data, _ = json.Marshal(v) // numbers and names that the server has sent as JSON
	}
	return c
}

// placeAt returns the cursor that stores the place.
func (j *job) placeAt(o origin, lsn LSN) driver.Cursor {
	return j.cursor(core.CatalogTopic, place{formats.Postgres, o, j.Publication, lsn})
}

func (j *job) readState(ctx context.Context) (state, error) {
	s := state{copies: map[string]copyState{}, others: map[string]string{}}
	cursors, err := j.log.Driver().Cursors(ctx, "")
	if err != nil {
		return s, err
	}
	for _, c := range cursors {
		if c.Name == j.cursorName() {
			if err := formats.CheckJSON(fmt.Sprintf("cursor %q", c.Name), c.Data, formats.Postgres); err != nil {
				return s, err
			}
		}
	}
	for _, c := range cursors {
		slot, ok := strings.CutPrefix(c.Name, cursorPrefix)
		switch topic := c.Partition.Topic; {
		case !ok || len(c.Data) == 0:
		case slot != j.Slot:
			s.others[topic] = slot
		case topic == core.CatalogTopic:
			err = json.Unmarshal(c.Data, &s.place)
		default:
			var copied copyState
			err = json.Unmarshal(c.Data, &copied)
			s.copies[topic] = copied
		}
		if err != nil {
			return s, fmt.Errorf("cursor %q on topic %q: %w: delete it to take a new snapshot", c.Name, c.Partition.Topic, err)
		}
	}
	return s, nil
}
