package table_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

func seeds() []uint64 {
	if seed, err := strconv.ParseUint(os.Getenv("WEIR_SEED"), 10, 64); err == nil {
		return []uint64{seed}
	}
	all := make([]uint64, 4)
	if os.Getenv("WEIR_LONG") == "1" {
		all = make([]uint64, 200)
	}
	for i := range all {
		all[i] = uint64(i + 1)
	}
	return all
}

func TestTableIsAMapThroughFaults(t *testing.T) {
	for _, seed := range seeds() {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			small := changelog.MemoryBudget(1 << 20)
			h := &history{rig: newRig(t, small), random: rand.New(rand.NewPCG(seed, 0)), model: map[string]string{}, budget: small}
			h.rows = h.open(table.Partitions(3), table.TopicSettings(map[string]string{"segment.bytes": "32KiB"}))
			for range 120 {
				h.step()
			}
			h.check(h.rows.View, h.model)
		})
	}
}

// A history is a table, and the map that it must equal.
type history struct {
	*rig
	random *rand.Rand
	budget changelog.Option
	rows   *texts
	model  map[string]string
}

func (h *history) key() string { return strconv.Itoa(h.random.IntN(400)) }

func (h *history) step() {
	switch n := h.random.IntN(100); {
	case n < 60:
		h.write()
	case n < 70:
		_, err := h.log.Compact(h.ctx, "rows")
		h.must(err)
	case n < 80:
		h.clock.Advance(time.Duration(h.random.IntN(5000)) * time.Millisecond)
	case n < 85:
		h.dropTombstones()
	case n < 94:
		h.losePower()
		h.restart()
	default:
		h.must(h.log.Close())
		h.must(h.disk.RemoveAll("data/state"))
		h.interruptRestore()
		h.restart()
	}
	key := h.key()
	value, ok, err := h.rows.Get(h.ctx, key)
	if want, exists := h.model[key]; err != nil || ok != exists || value != want {
		h.Fatalf("Get(%q) = %.20q, %v, %v; want %.20q, %v", key, value, ok, err, want, exists)
	}
}

func (h *history) write() {
	h.must(h.rows.Batch(h.ctx, func(b *table.Batch[string, string]) (err error) {
		for range 1 + h.random.IntN(1<<h.random.IntN(8)) {
			if key := h.key(); h.random.IntN(3) == 0 {
				delete(h.model, key)
				err = errors.Join(err, b.Delete(key))
			} else {
				h.model[key] = strings.Repeat(h.key(), h.random.IntN(400))
				err = errors.Join(err, b.Put(key, h.model[key]))
			}
		}
		return err
	}))
}

func (h *history) losePower() {
	crashed := h.disk.Crash(h.random.Uint64())
	h.must(h.log.Close())
	h.disk = crashed
}

// interruptRestore loses power some way into a restore. Before the next one,
// another process deletes keys, and their tombstones may go.
func (h *history) interruptRestore() {
	h.log = h.openLog(h.budget)
	ctx, cancel := context.WithCancel(h.ctx)
	defer cancel()
	share := h.random.Float64()
	_, err := table.Open(ctx, h.log, "rows", serde.String(), serde.String(), table.OnRestore(func(p table.Progress) {
		if float64(p.Done) >= share*float64(p.Total) {
			cancel()
		}
	}))
	if !errors.Is(err, context.Canceled) {
		h.Fatalf("the restore ended with %v", err)
	}
	if h.random.IntN(2) == 0 {
		h.losePower()
	} else {
		h.must(h.log.Close())
	}
	h.log = h.openLog(h.budget, changelog.StateDir("other state"))
	h.rows = h.open()
	h.check(h.rows.View, h.model)
	h.write()
	h.dropTombstones()
	h.must(h.log.Close())
}

func (h *history) restart() {
	h.log = h.openLog(h.budget)
	h.rows = h.open()
	h.check(h.rows.View, h.model)
}

func TestWarmStartReplaysOnlyTheTail(t *testing.T) {
	r := newRig(t)
	var replayed int64
	progress := table.OnRestore(func(p table.Progress) { replayed = p.Done })
	r.putAll(r.open(table.Partitions(2)), numbered(1000, "old"))
	r.must(r.log.Close())

	r.log = r.openLog()
	r.putAll(r.open(progress), numbered(10, "new"))
	if replayed != 0 {
		t.Errorf("after Close, %d records were replayed", replayed)
	}
	r.disk = r.disk.Crash(1)
	r.log = r.openLog()
	if r.open(progress); replayed != 10 {
		t.Errorf("after a power loss, %d records were replayed, want 10", replayed)
	}
}
