package table_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/table"
)

func TestRowsExpireByOneTombstoneEach(t *testing.T) {
	r := newRig(t)
	rows := r.open(table.TTL(time.Hour))
	r.putAll(rows, map[string]string{"deleted": "1", "left": "1", "renewed": "1"})
	next := r.watch(rows.View)
	r.expect(next, "deleted=1", "left=1", "renewed=1")
	r.clock.Advance(time.Hour - time.Millisecond)
	r.must(rows.Delete(r.ctx, "deleted"))
	r.must(rows.Put(r.ctx, "renewed", "2"))
	r.check(rows.View, map[string]string{"left": "1", "renewed": "2"})

	r.clock.Advance(time.Millisecond)
	if _, ok, err := rows.Get(r.ctx, "left"); ok || err != nil {
		t.Errorf("an expired row is returned: %v", err)
	}
	r.check(rows.View, map[string]string{"renewed": "2"})
	r.clock.Advance(time.Second)
	r.expect(next, "deleted deleted", "renewed=2", "left deleted")

	// What expires while the table is closed is deleted at the next Open.
	r.must(rows.Close())
	r.clock.Advance(2 * time.Hour)
	rows = r.open(table.TTL(time.Hour))
	r.check(rows.View, nil)
	want := []string{"deleted=1", "left=1", "renewed=1", "deleted deleted", "renewed=2", "left deleted", "renewed deleted"}
	for len(r.records()) < len(want) {
		time.Sleep(time.Millisecond)
	}
	r.must(rows.Close())
	if got := r.records(); !slices.Equal(got, want) {
		t.Errorf("the changelog has %q", got)
	}
}

func TestUpdateDoesNotSeeAnExpiredRow(t *testing.T) {
	r := newRig(t)
	rows := r.open(table.TTL(time.Minute))
	r.must(rows.Put(r.ctx, "n", "41"))
	r.clock.Advance(time.Minute)
	r.must(rows.Update(r.ctx, "n", increment))
	r.check(rows.View, map[string]string{"n": "1"})
}

func TestExpiryHoldsNoTombstoneBack(t *testing.T) {
	r := newRig(t)
	rows := r.open(table.TTL(time.Hour))
	r.must(rows.Put(r.ctx, "old", "1"))
	next := r.watch(rows.View)
	r.expect(next, "old=1")
	r.clock.Advance(30 * time.Minute)
	r.putAll(rows, map[string]string{"kept": "1", "short": "1"})
	r.must(rows.Delete(r.ctx, "short"))
	r.clock.Advance(31 * time.Minute)
	r.expect(next, "kept=1", "short=1", "short deleted", "old deleted")
	for !slices.Equal(r.records(), []string{"kept=1"}) {
		r.dropTombstones()
		if _, ok, _ := rows.Get(r.ctx, "kept"); !ok {
			t.Fatal("the tombstones stayed for a whole TTL")
		}
	}
}
