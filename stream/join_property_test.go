package stream_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver/drivertest"
	"github.com/weir/weir/internal/vfs"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

// A joinWorld is a topology with every join and regrouping, and a model of its
// input. Each value is a reference and a score, as in "k3/17", or "/17" for one
// that refers to nothing.
type joinWorld struct {
	b       *stream.Builder
	texts   map[string]stream.Table[string, string]
	numbers map[string]stream.Table[string, int64]
	byTeam  table.Index[string, string, string]

	rng    *rand.Rand
	now    int64
	tables map[string]map[string]string // by topic
	// The stream joins are modelled as the input is made.
	trails map[string]map[string]int64
}

var joinTopics = []string{"left", "right", "far", "quoted", "prices", "events"}

func refersTo(_, v string) (string, bool) { return teamOf("", v), v[0] != '/' }
func both(l, r string) string             { return l + "+" + r }
func orNone(l string, r stream.Maybe[string]) string {
	return both(l, r.Or("none"))
}
func eitherOrNone(l, r stream.Maybe[string]) string { return orNone(l.Or("none"), r) }
func lengthOf(v string) int64                       { return int64(len(v)) }
func isEven(_, v string) bool                       { return scoreOf(v)%2 == 0 }

// trail folds values into a number that depends on their order.
func trail(sum int64, v string) (int64, bool) {
	for _, c := range v {
		sum = sum*31 + int64(c)
	}
	return sum, true
}

func newJoinWorld(seed uint64) *joinWorld {
	b := stream.NewBuilder("app")
	left, right, far := b.Table("left", text, text), b.Table("right", text, text), b.Table("far", text, text)
	quoted := b.Table("quoted", serde.JSON[string](), text)
	prices := b.Table("prices", text, text, stream.Versioned(time.Hour))
	teams, events := left.GroupBy(teamOf), b.Stream("events", text, text)
	moved := events.SelectKey(teamOf)

	w := &joinWorld{b: b, rng: rand.New(rand.NewPCG(seed, 1)), tables: map[string]map[string]string{}}
	w.byTeam = left.Index("by-team", refersTo)
	w.texts = map[string]stream.Table[string, string]{
		"left":         left,
		"inner":        left.Join("inner", right, both),
		"left-join":    left.LeftJoin("left-join", right, orNone),
		"outer":        left.OuterJoin("outer", right, eitherOrNone),
		"moved":        left.Join("moved", quoted, both),
		"diamond":      left.Filter(isEven).Join("diamond", left.MapValues(teamOf), both),
		"foreign":      left.JoinForeign("foreign", far, refersTo, both),
		"left-foreign": left.LeftJoinForeign("left-foreign", far.Filter(isEven), refersTo, orNone),
		"own-foreign":  right.JoinForeign("own-foreign", right, refersTo, both),
		"collect": teams.Collect("squads").
			MapValues(func(_ string, rows []stream.Pair[string, string]) string { return fmt.Sprint(rows) }).Materialize("collect"),
	}
	counts := teams.Count("count")
	w.numbers = map[string]stream.Table[string, int64]{
		"count": counts, "sum": teams.Sum("sum", scoreOf), "min": teams.Min("min", scoreOf), "max": teams.Max("max", scoreOf),
		"lengths": teams.Aggregate("lengths",
			func(n int64, v string) int64 { return n + lengthOf(v) }, func(n int64, v string) int64 { return n - lengthOf(v) }),
		"of-diamond": w.texts["diamond"].GroupBy(teamOf).Sum("of-diamond", lengthOf),
		"of-foreign": w.texts["foreign"].Coalesce().GroupBy(teamOf).Sum("of-foreign", lengthOf),
		"stream":     moved.LeftJoinTable(left, orNone).GroupByKey().Aggregate("stream", trail),
		"of-count": moved.JoinTable(counts, func(v string, n int64) string { return both(v, itoa("", n)) }).
			GroupByKey().Aggregate("of-count", trail),
		"as-of": moved.JoinTable(prices, both, stream.JoinGrace(graceOfWorld*time.Millisecond)).GroupByKey().Aggregate("as-of", trail),
		"cogroup": events.GroupByKey().Cogroup(trail).
			With(events.SelectKey(func(k, _ string) string { return k }).Repartition("again").GroupByKey(), func(sum int64, _ string) (int64, bool) { return sum, true }).
			Aggregate("cogroup"),
	}
	w.trails = map[string]map[string]int64{"stream": {}, "of-count": {}, "as-of": {}, "cogroup": {}}
	for _, topic := range joinTopics {
		w.tables[topic] = map[string]string{}
	}
	return w
}

const graceOfWorld = 20

// create makes the inputs. One has another partition count than the rest.
func (w *joinWorld) create(t *testing.T, log *changelog.Log, partitions int, config map[string]string) {
	for _, topic := range joinTopics {
		c := changelog.TopicConfig{Partitions: partitions, Settings: config}
		switch topic {
		case "far":
			c.Partitions = partitions%3 + 1
		case "events":
			c.Settings = nil
		}
		check(log.CreateTopic(t.Context(), topic, c))
	}
}

// put returns the next record, which is a delete if value is empty.
func (w *joinWorld) put(topic, key, value string) changelog.Record {
	w.now++
	r := changelog.Record{Topic: topic, Key: []byte(key), Value: []byte(value), Tombstone: value == "", Time: time.UnixMilli(w.now)}
	if topic == "quoted" {
		r.Key = []byte(strconv.Quote(key))
	}
	if w.tables[topic][key] = value; value == "" {
		r.Value = nil
		delete(w.tables[topic], key)
	}
	if topic != "events" {
		return r
	}
	follow := func(name, key, v string) { w.trails[name][key], _ = trail(w.trails[name][key], v) }
	team := teamOf("", value)
	follow("cogroup", key, value)
	follow("stream", team, orNone(value, w.row("left", team)))
	if n := len(grouped(w.tables["left"])[team]); n > 0 {
		follow("of-count", team, both(value, strconv.Itoa(n)))
	}
	if price := w.row("prices", team); price.OK {
		follow("as-of", team, both(value, price.Value))
	}
	return r
}

func (w *joinWorld) row(topic, key string) stream.Maybe[string] {
	v, ok := w.tables[topic][key]
	return stream.Maybe[string]{Value: v, OK: ok}
}

// input returns n random records, in time order.
func (w *joinWorld) input(n int) (records []changelog.Record) {
	key := func(keys int) string { return fmt.Sprint("k", w.rng.IntN(keys)) }
	for range n {
		topic, value := joinTopics[max(w.rng.IntN(len(joinTopics)+2)-2, 0)], fmt.Sprint(key(6), "/", w.rng.IntN(40)-20)
		if w.rng.IntN(8) == 0 {
			value = value[strings.Index(value, "/"):]
		}
		if topic != "events" && w.rng.IntN(4) == 0 {
			value = ""
		}
		records = append(records, w.put(topic, key(map[bool]int{true: 24, false: 10}[topic == "left"]), value))
	}
	return records
}

// last returns a record that ends the grace of all before it, and joins no price.
func (w *joinWorld) last() changelog.Record {
	w.now += graceOfWorld
	return w.put("events", "end", "end/0")
}

// grouped returns each team's rows, in key order.
func grouped(rows map[string]string) map[string][]stream.Pair[string, string] {
	teams := map[string][]stream.Pair[string, string]{}
	for _, k := range slices.Sorted(maps.Keys(rows)) {
		team := teamOf(k, rows[k])
		teams[team] = append(teams[team], stream.Pair[string, string]{Key: k, Value: rows[k]})
	}
	return teams
}

// recompute works out every table from the final input.
func (w *joinWorld) recompute() (texts map[string]map[string]string, numbers map[string]map[string]int64) {
	texts, numbers = map[string]map[string]string{}, maps.Clone(w.trails)
	set := func(name, key, value string, present bool) {
		if texts[name] == nil {
			texts[name] = map[string]string{}
		}
		if present {
			texts[name][key] = value
		}
	}
	for k, v := range w.tables["left"] {
		right, quoted, far := w.row("right", k), w.row("quoted", k), w.row("far", teamOf(k, v))
		set("left", k, v, true)
		set("inner", k, both(v, right.Value), right.OK)
		set("left-join", k, orNone(v, right), true)
		set("outer", k, orNone(v, right), true)
		set("moved", k, both(v, quoted.Value), quoted.OK)
		set("diamond", k, both(v, teamOf(k, v)), isEven(k, v))
		set("foreign", k, both(v, far.Value), far.OK)
		far.OK = far.OK && isEven("", far.Value)
		set("left-foreign", k, orNone(v, far), true)
	}
	for k, v := range w.tables["right"] {
		own := w.row("right", teamOf(k, v))
		set("outer", k, both("none", v), !w.row("left", k).OK)
		set("own-foreign", k, both(v, own.Value), own.OK)
	}
	for team, rows := range grouped(w.tables["left"]) {
		set("collect", team, fmt.Sprint(rows), true)
	}
	fold := func(name string, rows map[string]string, part func(string) int64, f func(a, b int64) int64) {
		numbers[name] = map[string]int64{}
		for team, rows := range grouped(rows) {
			numbers[name][team] = part(rows[0].Value)
			for _, row := range rows[1:] {
				numbers[name][team] = f(numbers[name][team], part(row.Value))
			}
		}
	}
	plus := func(a, b int64) int64 { return a + b }
	fold("count", w.tables["left"], func(string) int64 { return 1 }, plus)
	fold("sum", w.tables["left"], scoreOf, plus)
	fold("min", w.tables["left"], scoreOf, func(a, b int64) int64 { return min(a, b) })
	fold("max", w.tables["left"], scoreOf, func(a, b int64) int64 { return max(a, b) })
	fold("lengths", w.tables["left"], lengthOf, plus)
	fold("of-diamond", texts["diamond"], lengthOf, plus)
	fold("of-foreign", texts["foreign"], lengthOf, plus)
	return texts, numbers
}

// verify compares a caught-up app with the model.
func (w *joinWorld) verify(t *testing.T, app *stream.App) {
	t.Helper()
	texts, numbers := w.recompute()
	for name, table := range w.texts {
		if got := rowsOf(t, app, table); !maps.Equal(got, texts[name]) {
			t.Errorf("%s:\n got %v\nwant %v", name, got, texts[name])
		}
	}
	for name, table := range w.numbers {
		if got := rowsOf(t, app, table); !maps.Equal(got, numbers[name]) {
			t.Errorf("%s:\n got %v\nwant %v", name, got, numbers[name])
		}
	}
	indexed, want := map[string][]stream.Pair[string, string]{}, grouped(w.tables["left"])
	delete(want, "")
	for row, err := range app.View(w.texts["left"]).LookupRange(patient(t), w.byTeam, "", "z") {
		check(err)
		team := teamOf("", row.Value)
		indexed[team] = append(indexed[team], stream.Pair[string, string]{Key: row.Key, Value: row.Value})
	}
	if !maps.EqualFunc(indexed, want, slices.Equal) {
		t.Errorf("index:\n got %v\nwant %v", indexed, want)
	}
}

func joinSeeds() (seeds []uint64) {
	if seed, err := strconv.ParseUint(os.Getenv("WEIR_SEED"), 10, 64); err == nil {
		return []uint64{seed}
	}
	for seed := range map[bool]uint64{false: 4, true: 120}[os.Getenv("WEIR_LONG") == "1"] {
		seeds = append(seeds, seed)
	}
	return seeds
}

func TestJoinsAndRegroupingEqualARecomputation(t *testing.T) {
	for _, seed := range joinSeeds() {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, disk := newJoinWorld(seed), vfs.NewMem()
			faults := drivertest.NewFaults(seed, drivertest.Rates{Abort: 0.02, Unknown: 0.02, Fence: 0.01, Revoke: 0.01})
			var log *changelog.Log
			open := func(state string) {
				budget := []int64{core.MinMemoryBudget, 64 << 20}[w.rng.IntN(2)]
				log = must(changelog.Open("log", quiet, changelog.MemoryBudget(budget), func(o *core.Options) {
					o.FS, o.Wrap, o.StateDir = disk, faults.Wrap, state
				}))
			}
			start := func() *stream.App {
				interval := []time.Duration{0, time.Millisecond, 100 * time.Millisecond}[w.rng.IntN(3)]
				return must(w.b.Start(patient(t), log, stream.CommitInterval(interval), stream.Workers(1+w.rng.IntN(3))))
			}
			open("state")
			t.Cleanup(func() { log.Close() })
			w.create(t, log, int(seed%4)+1, nil)
			check(log.Append(t.Context(), w.input(150)...))
			app := start()
			for round := range 3 {
				check(log.Append(t.Context(), w.input(50)...))
				check(app.CatchUp(patient(t)))
				for range 3 {
					check(log.Append(t.Context(), w.input(20)...))
				}
				// The power fails while the app is at work. The last time, its
				// local state is lost too.
				after := disk.Crash(w.rng.Uint64())
				_ = log.Close() // what it still does is lost
				disk = after
				open([]string{"state", "state", "fresh"}[round])
				app = start()
			}
			faults.Calm()
			check(log.Append(t.Context(), w.last()))
			check(app.CatchUp(patient(t)))
			w.verify(t, app)
		})
	}
}

func TestJoinsAndRegroupingRecoverFromDeletesThatWereMissed(t *testing.T) {
	log := newLog(t, 0, nil, changelog.ManualCompaction(), changelog.TombstoneHold(time.Nanosecond))
	w := newJoinWorld(1)
	w.create(t, log, 2, map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "0"})
	check(log.Append(t.Context(), append(w.input(300), w.last())...))
	check(caughtUp(t, w.b, log).Close())

	for _, topic := range joinTopics[:5] {
		for i, key := range slices.Sorted(maps.Keys(w.tables[topic])) {
			if value := []string{"", "k1/2", ""}[i%3]; i%4 != 3 {
				check(log.Append(t.Context(), w.put(topic, key, value)))
			}
		}
		for ctx, left := patient(t), -1; left != len(w.tables[topic]); {
			must(log.Compact(ctx, topic))
			left = 0
			for _, err := range log.Read(ctx, topic) {
				check(err)
				left++
			}
		}
	}
	app := caughtUp(t, w.b, log)
	for team := range 6 { // the streams must no longer meet the rows either
		check(log.Append(t.Context(), w.put("events", "e", fmt.Sprint("k", team, "/0"))))
	}
	check(log.Append(t.Context(), w.last()))
	check(app.CatchUp(patient(t)))
	w.verify(t, app)
}
