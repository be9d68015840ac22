package rows

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/serde"
)

// A bench is a cache over a real shard, with the steps of a commit apart.
type bench struct {
	*testing.T
	*Of[int64]
	log    *core.Log
	ledger Ledger
	sealed *batch.Run
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newBench(t *testing.T) *bench {
	b := &bench{T: t, log: (*core.Log)(must(changelog.OpenMemory())), ledger: Ledger{Open: 1}}
	t.Cleanup(func() { b.log.Close() })
	shard := must(must(b.log.Store()).Shard(t.Context(), must(b.log.Ensure(t.Context(), "t", 1, driver.Changelog, nil)), 0))
	t.Cleanup(shard.Release)
	if err := shard.Restore(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	b.Of = New("t", shard, &b.ledger, true, serde.Int64())
	return b
}

func (b *bench) seal() int {
	var builder batch.Builder
	if err := b.Seal(&builder); err != nil {
		b.Fatal(err)
	}
	run := builder.Take(nil)
	b.sealed = &run
	b.ledger.Open++
	return run.Records
}

func (b *bench) apply() {
	if p := (driver.Partition{Topic: "t"}); b.sealed.Records > 0 {
		receipt := must(b.log.Commit(b.Context(), driver.Commit{Appends: []driver.Append{{Partition: p, Run: *b.sealed}}}))
		if err := must(b.log.Store()).Apply(store.Update{Shard: b.shard, Run: *b.sealed, End: receipt.Ends[p]}); err != nil {
			b.Fatal(err)
		}
	}
	b.sealed, b.ledger.Applied = nil, b.ledger.Open-1
	b.Settle()
}

func TestACacheEqualsAMapThroughCommitsAndTrims(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			b, rng, model := newBench(t), rand.New(rand.NewPCG(seed, 0)), map[string]int64{}
			key := func() string { return fmt.Sprintf("%03d", rng.IntN(150)) }
			for step := range int64(3000) {
				switch k, op := key(), rng.IntN(100); {
				case op < 40:
					b.Put(b.Find([]byte(k)), step, step)
					model[k] = step
				case op < 60:
					b.Delete(b.Find([]byte(k)), step)
					delete(model, k)
				case op < 85:
					want, wantOK := model[k]
					if got, ok, err := b.Get(b.Find([]byte(k))); got != want || ok != wantOK || err != nil {
						t.Fatalf("step %d: %s is %d, %v, %v; want %d, %v", step, k, got, ok, err, want, wantOK)
					}
				case op < 92:
					checkScan(b, model, store.Range{From: []byte(k), To: []byte(max(k, key()) + "!"), Reverse: op%2 == 0})
				case op < 95:
					b.Trim(rng.Int64N(b.Bytes() + 1))
				case b.sealed == nil:
					b.seal()
				default:
					b.apply()
				}
			}
		})
	}
}

func checkScan(b *bench, model map[string]int64, r store.Range) {
	var got, want []string
	for _, k := range slices.Sorted(maps.Keys(model)) {
		if k >= string(r.From) && k < string(r.To) {
			want = append(want, fmt.Sprint(k, "=", model[k]))
		}
	}
	if r.Reverse {
		slices.Reverse(want)
	}
	err := b.Scan(r, func(s Slot) (bool, error) {
		v, _, err := b.Get(s)
		got = append(got, fmt.Sprint(string(b.Key(s)), "=", v))
		return true, err
	})
	if err != nil || !slices.Equal(got, want) {
		b.Fatalf("scan from %s to %s: %v\n got %v\nwant %v", r.From, r.To, err, got, want)
	}
}

func TestARowNeedsATombstoneOnlyIfACommitHoldsIt(t *testing.T) {
	b := newBench(t)
	come := func(key string) Slot {
		s := b.Find([]byte(key))
		must(b.Has(s))
		b.Put(s, 1, 0)
		return s
	}
	b.Delete(come("brief"), 0)
	come("syncing")
	if n := b.seal(); n != 1 {
		t.Fatalf("the first commit has %d records, want the one row", n)
	}
	b.Delete(b.Find([]byte("syncing")), 0)
	b.apply()
	if n := b.seal(); n != 1 {
		t.Fatalf("the second commit has %d records, want the one tombstone", n)
	}
}

func TestAScheduleDrainsInOrderAndOnce(t *testing.T) {
	b := newBench(t)
	q := NewSchedule(&b.Cache)
	for _, due := range []int64{30, -5, 10, 20} {
		b.Put(q.At(due, []byte("x")), 0, 0)
	}
	b.seal()
	b.apply()
	var got []int64
	for _, now := range []int64{-6, 20, 20, 29} {
		err := q.Drain(now, func(due int64, _ []byte, _ Slot) error {
			if got = append(got, due); due == 10 {
				b.Put(q.At(15, nil), 0, 0)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if want := []int64{-5, 10, 15, 20}; !slices.Equal(got, want) || q.Next() != 30 {
		t.Fatalf("drained %v and next is %d, want %v and 30", got, q.Next(), want)
	}
}

func TestKeysThatComeOnceDoNotPushOutThoseThatKeepComing(t *testing.T) {
	b := newBench(t)
	use := func(key string) (cached bool) {
		s := b.Find([]byte(key))
		cached = b.entries[s].flags&known != 0
		n, _, err := b.Get(s)
		b.Put(s, must(n, err)+1, 0)
		return cached
	}
	for round := range 40 {
		// Each of 40 keys comes in every fourth round, which is the head start of a stored row.
		for i := range 10 {
			if key := fmt.Sprintf("often-%02d", round%4*10+i); !use(key) && round >= 8 {
				t.Fatalf("round %d: %s was evicted", round, key)
			}
		}
		for i := range 100 {
			use(fmt.Sprintf("once%02d%02d", round, i))
		}
		b.seal()
		b.apply()
		target := 60 * b.bytesOf(&b.entries[0])
		if b.Trim(target); b.Bytes() != target {
			t.Fatalf("round %d: trimmed to %d bytes, want %d", round, b.Bytes(), target)
		}
	}
}
