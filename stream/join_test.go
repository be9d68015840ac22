package stream_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

// A joinScript pipes records as pipeTo does, and checks a topic of text.
type joinScript struct {
	*testing.T
	*streamtest.Driver
	outputs map[string]streamtest.Output[string, string]
}

func newJoinScript(t *testing.T, b *stream.Builder, opts ...streamtest.Option) joinScript {
	return joinScript{t, streamtest.New(t, b, opts...), map[string]streamtest.Output[string, string]{}}
}

func (s joinScript) pipe(records string) { pipeTo(s.Driver, strings.Fields(records)...) }

// gives checks what has come out of a topic since the last look, as "a=1@5 b=∅@6".
func (s joinScript) gives(topic, want string) {
	s.Helper()
	if _, ok := s.outputs[topic]; !ok {
		s.outputs[topic] = s.Output(topic, text, text)
	}
	var got []string
	for _, r := range s.outputs[topic].Read() {
		got = append(got, fmt.Sprint(r, "@", r.Time.UnixMilli()))
	}
	if strings.Join(got, " ") != want {
		s.Fatalf("%s has %v, want [%s]", topic, got, want)
	}
}

// leaves checks how many rows some stores have.
func (s joinScript) leaves(want int, stores ...string) {
	s.Helper()
	for _, store := range stores {
		if got := liveRows(s.T, s.Driver, store); got != want {
			s.Fatalf("%s has %d rows, want %d", store, got, want)
		}
	}
}

func byValue(_, v string) string { return v }

func TestARowMovesBetweenGroups(t *testing.T) {
	b := stream.NewBuilder("app")
	b.Table("in", text, text).GroupBy(byValue).Count("n").MapValues(itoa).To("out", text, text)
	s := newJoinScript(t, b)
	s.pipe("in:A=green@10 in:B=green@9 in:A=blue@12 in:C=yellow@15 in:D=green@11")
	s.gives("out", "green=1@10 green=2@10 green=1@12 blue=1@12 yellow=1@15 green=2@12")
}

func TestARowThatStaysInItsGroupGivesOneUpdate(t *testing.T) {
	b := stream.NewBuilder("app")
	b.Table("in", text, text).GroupBy(func(k, _ string) string { return k }).
		Aggregate("calls", func(all, v string) string { return all + "+" + v }, func(all, v string) string { return all + "-" + v }).
		To("out", text, text)
	s := newJoinScript(t, b)
	s.pipe("in:B=2@15 in:B=4@18 in:B=7@15")
	s.gives("out", "B=+2@15 B=+2-2+4@18 B=+2-2+4-4+7@18")
}

func TestTableJoinsOnOneKey(t *testing.T) {
	b := stream.NewBuilder("app")
	left, right := b.Table("L", text, text), b.Table("R", text, text)
	left.Join("inner", right, both).To("inner", text, text)
	left.LeftJoin("left", right, orNone).To("left", text, text)
	left.OuterJoin("outer", right, eitherOrNone).To("outer", text, text)
	s := newJoinScript(t, b)
	s.pipe("L:k=∅@1 R:k=∅@2 L:k=A@3 R:k=a@4 L:k=B@5 R:k=b@6 L:k=∅@7 R:k=∅@8 L:k=C@9 R:k=c@10 R:k=∅@11 L:k=∅@12")
	s.gives("inner", "k=A+a@4 k=B+a@5 k=B+b@6 k=∅@7 k=C+c@10 k=∅@11")
	s.gives("left", "k=A+none@3 k=A+a@4 k=B+a@5 k=B+b@6 k=∅@7 k=C+none@9 k=C+c@10 k=C+none@11 k=∅@12")
	s.gives("outer", "k=A+none@3 k=A+a@4 k=B+a@5 k=B+b@6 k=none+b@7 k=∅@8 k=C+none@9 k=C+c@10 k=C+none@11 k=∅@12")
}

func foreignScript(t *testing.T) joinScript {
	b := stream.NewBuilder("app")
	left, right := b.Table("L", text, text), b.Table("R", text, text)
	left.JoinForeign("inner", right, refersTo, both).To("inner", text, text)
	left.LeftJoinForeign("left", right, refersTo, orNone).To("left", text, text)
	return newJoinScript(t, b)
}

func TestAForeignKeyJoinToAnEmptyTable(t *testing.T) {
	s := foreignScript(t)
	s.pipe("L:k=x/1@1 L:k=∅@2 L:k=∅@3")
	s.gives("inner", "k=∅@2")
	s.gives("left", "k=x/1+none@1 k=∅@2")
}

func TestAForeignKeyChangesAndGoes(t *testing.T) {
	s := foreignScript(t)
	s.pipe("R:x=X@5 R:y=@1 L:k=x/1@2 L:k=y/2@6 R:x=X2@7")
	s.RestartCold()
	s.pipe("R:y=Y@8 L:k=/3@9 R:y=Y2@10 L:k=z/4@11 R:z=Z@12 R:z=∅@13 L:k=∅@14")
	s.gives("inner", "k=x/1+X@5 k=y/2+@6 k=y/2+Y@8 k=∅@9 k=z/4+Z@12 k=∅@13 k=∅@14")
	s.gives("left", "k=x/1+X@5 k=y/2+@6 k=y/2+Y@8 k=/3+none@9 k=z/4+none@11 k=z/4+Z@12 k=z/4+none@13 k=∅@14")
	s.leaves(0, "inner", "inner-subscriptions", "left", "left-subscriptions")
}

func TestAJoinWithGraceHoldsRecords(t *testing.T) {
	b := stream.NewBuilder("app")
	rows := b.Table("T", text, text, stream.Versioned(time.Second))
	joined := b.Stream("S", text, text).JoinTable(rows, both, stream.JoinGrace(2*time.Millisecond))
	joined.To("out", text, text)
	joined.To("headers", text, text)
	s := newJoinScript(t, b)
	s.pipe("T:0=Y0@0 T:1=Y1@0 T:2=Y2@0 T:3=Y3@0 S:0=X0@0 S:1=X1@1 S:2=X2@2 S:3=X3@3")
	s.gives("out", "0=X0+Y0@0 1=X1+Y1@1")
	s.pipe("S:0=X0@0")
	s.gives("out", "0=X0+Y0@0")

	s.RestartCold()
	header := []changelog.Header{{Name: "trace", Value: []byte{0, 1}}}
	s.Input("S", text, text).Send(streamtest.Record[string, string]{Key: "0", Value: "again", Time: time.UnixMilli(3), Headers: header})
	s.pipe("S:9=none@100")
	s.gives("out", "2=X2+Y2@2 0=again+Y0@3 3=X3+Y3@3")
	if all := s.Output("headers", text, text).Read(); fmt.Sprint(all[4].Headers) != fmt.Sprint(header) {
		t.Fatalf("a held record came out with the headers %v", all[4].Headers)
	}
}

func TestAVersionedTableTakesChangesOutOfOrder(t *testing.T) {
	b := stream.NewBuilder("app")
	rows := b.Table("T", text, text, stream.Versioned(100*time.Millisecond))
	upper := rows.MapValues(func(_, v string) string { return strings.ToUpper(v) })
	b.Stream("S", text, text).LeftJoinTable(upper, orNone).To("out", text, text)
	upper.Materialize("copy").To("current", text, text)
	s := newJoinScript(t, b)
	s.pipe("T:k=d@140 T:k=a@110 T:k=∅@130 T:k=b@120 T:k=late@39")
	s.RestartCold()
	s.pipe("S:k=@109 S:k=@110 S:k=@125 S:k=@130 S:k=@140")
	s.gives("out", "k=+none@109 k=+A@110 k=+B@125 k=+none@130 k=+D@140")
	s.gives("current", "k=D@140")

	s.pipe("T:k=∅@150 T:k=e@145 T:other=x@225 S:k=@124 S:k=@125 S:k=@147 S:k=@150 T:k=late@124")
	s.gives("out", "k=+none@124 k=+B@125 k=+E@147 k=+none@150")
	if late := s.App().Stats().Late; late != 1 {
		t.Fatalf("%d changes were late, want 1", late)
	}
	s.pipe("T:other=x@225 T:last=x@250")
	s.leaves(0, "T-versions", "T-times")
}

func TestAnOlderVersionDoesNotUndoADelete(t *testing.T) {
	b := stream.NewBuilder("app")
	rows := b.Table("T", text, text, stream.Versioned(time.Second))
	s := newJoinScript(t, b)
	s.pipe("T:a=new@98 T:a=∅@98 T:a=old@90 T:b=∅@98 T:b=old@90")
	sameRows(t, s.Map(rows), map[string]string{})
}

func TestAnEmptiedGroupLeavesNothing(t *testing.T) {
	b := stream.NewBuilder("app")
	teams := b.Table("in", text, text).GroupBy(teamOf)
	teams.Count("count")
	teams.Sum("sum", scoreOf)
	teams.Max("max", scoreOf)
	teams.Collect("collect")
	s := newJoinScript(t, b, streamtest.Partitions(2))
	s.pipe("in:a=red/1 in:b=red/1 in:c=blue/0 in:b=blue/2")
	s.leaves(2, "count", "sum", "sum-sizes", "max", "collect")
	s.leaves(3, "max-values")
	s.pipe("in:a=∅ in:b=∅ in:c=∅ in:d=∅")
	s.leaves(0, "count", "sum", "sum-sizes", "max", "max-values", "collect")
}

func TestAFloatSumForgetsWhatHasLeft(t *testing.T) {
	b := stream.NewBuilder("app")
	values := []float64{0.1, 0.2, 1e20, -0.3, math.MaxFloat64, math.MaxFloat64, math.Inf(-1), math.NaN(), 5e-324}
	sums := b.Table("in", text, text).GroupBy(func(string, string) string { return "all" }).
		Sum("sum", func(v string) float64 { return values[atoi(v)] })
	s := newJoinScript(t, b)
	is := func(want float64) {
		t.Helper()
		if got, _ := s.Get(sums, "all"); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("the sum is %v, want %v", got, want)
		}
	}
	for i := range values {
		s.pipe(fmt.Sprintf("in:%d=%[1]d", i))
	}
	s.RestartCold()
	for i, want := range []float64{math.NaN(), math.Inf(-1), math.Inf(1), math.MaxFloat64, 1e20, 1e20, values[0] + values[1], 0.1} {
		is(want)
		s.pipe(fmt.Sprintf("in:%d=∅", 7-i))
	}
	is(5e-324)
}

func TestRowsExpireOnce(t *testing.T) {
	b := stream.NewBuilder("app")
	rows := b.Table("T", text, text, stream.TTL(100*time.Millisecond))
	byTeam := rows.Index("by-team", refersTo)
	rows.To("out", text, text)
	counts := rows.GroupBy(teamOf).Count("counts")
	b.Stream("S", text, text).LeftJoinTable(rows, orNone).To("joined", text, text)
	s := newJoinScript(t, b, streamtest.StartAt(time.UnixMilli(1000)))
	s.pipe("T:a=red/1 T:b=red/2 T:c=red/3 T:c=∅")
	s.Advance(60 * time.Millisecond)
	s.pipe("T:b=red/4")
	s.gives("out", "a=red/1@1000 b=red/2@1000 c=red/3@1000 c=∅@1000 b=red/4@1060")
	s.RestartCold()
	s.Advance(39 * time.Millisecond)
	s.gives("out", "")
	s.Advance(time.Millisecond)
	s.pipe("S:a=x S:b=x")
	s.Restart()
	s.gives("out", "a=∅@1100")
	s.gives("joined", "a=x+none@1100 b=x+red/4@1100")
	sameRows(t, s.Map(counts), map[string]int64{"red": 1})
	for row, err := range s.App().View(rows).Lookup(t.Context(), byTeam, "red") {
		if err != nil || row.Key != "b" {
			t.Fatalf("the index has %v, %v", row, err)
		}
	}
	s.Advance(time.Hour)
	s.gives("out", "b=∅@1160")
	s.leaves(0, "T", "T-times", "by-team", "counts")
}

// All of this input has expired by the wall clock before the app starts.
func TestAReplayExpiresRowsAsALiveRunDid(t *testing.T) {
	log := newLog(t, 1, []string{"in", "lookups", "sums", "found"})
	var records []changelog.Record
	var want []int64
	for i := range int64(20_000) {
		records, want = append(records, record("in", "k", 1, i+i/5000*100)), append(want, i%5000+1)
	}
	check(log.Append(t.Context(), append(records, record("lookups", "k", 0, 5098), record("lookups", "k", 0, 5099))...))
	b := stream.NewBuilder("app")
	sums := b.Stream("in", text, number).Repartition("moved").GroupByKey().Aggregate("sum", add, stream.TTL(100*time.Millisecond))
	sums.ToStream().To("sums", text, number)
	b.Stream("lookups", text, number).JoinTable(sums, func(_, sum int64) int64 { return sum }).To("found", text, number)
	sameRows(t, rowsOf(t, caughtUp(t, b, log), sums), map[string]int64{})
	if !slices.Equal(numbersOf(t, log, "sums")["k"], want) {
		t.Fatal("the sums did not start afresh at the gaps, and only there")
	}
	if found := numbersOf(t, log, "found")["k"]; !slices.Equal(found, []int64{5000}) {
		t.Fatalf("the lookups found %v, want the first to find 5000", found)
	}
}

func TestManyRowsExpireAtOnce(t *testing.T) {
	b := stream.NewBuilder("app")
	counts := b.Table("T", text, text, stream.TTL(time.Minute)).GroupBy(byValue).Count("counts")
	s := newJoinScript(t, b)
	records := make([]streamtest.Record[string, string], 9000) // more than one sweep takes
	for i := range records {
		records[i].Key = fmt.Sprint(i)
	}
	s.Input("T", text, text).Send(records...)
	sameRows(t, s.Map(counts), map[string]int64{"": 9000})
	s.Advance(time.Minute)
	sameRows(t, s.Map(counts), map[string]int64{})
}

func TestCoalesceHoldsEventTimeBack(t *testing.T) {
	log := newLog(t, 1, []string{"in"})
	rng, want := rand.New(rand.NewPCG(1, 0)), map[string]int64{}
	var records []changelog.Record
	for i := range int64(2000) {
		key := fmt.Sprint(rng.IntN(500))
		records, want[key] = append(records, record("in", key, i, i*1000)), i
	}
	check(log.Append(t.Context(), records...))
	b := stream.NewBuilder("app")
	// A record that the clock had passed would be too late for this table.
	latest := b.Table("in", text, number).Coalesce().Coalesce().ToStream().Repartition("moved").ToTable("latest", stream.Versioned(time.Millisecond))
	sameRows(t, rowsOf(t, caughtUp(t, b, log), latest), want)
}

func TestCoalesceDropsARowThatCameAndWent(t *testing.T) {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).FlatMapValues(func(_, v string) []string { return strings.Split(v, ",") }).GroupByKey().
		Aggregate("open", func(_, v string) (string, bool) { return v, v != "end" }).Coalesce().To("out", text, text)
	s := newJoinScript(t, b)
	s.pipe("in:a=1,end@1 in:a=1,2@2 in:a=end,3@3 in:a=4,end@4")
	s.gives("out", "a=2@2 a=3@3 a=∅@4")
}

func TestAnIndexFollowsARowThatChangesInPlace(t *testing.T) {
	b := stream.NewBuilder("app")
	lists := b.Table("in", text, text).GroupBy(teamOf).Collect("squads")
	bySize := lists.Index("by-size", func(_ string, rows []stream.Pair[string, string]) (int64, bool) { return int64(len(rows)), true })
	s := newJoinScript(t, b, streamtest.Partitions(3))
	s.pipe("in:a=red/1 in:b=red/2 in:c=red/3 in:d=blue/4 in:e=green/5 in:b=green/2 in:a=red/9 in:f=red/6 in:g=grey/7 in:g=∅")
	s.RestartCold()
	var got []string
	for row, err := range s.App().View(lists).LookupRange(t.Context(), bySize, -1, 3) {
		check(err)
		got = append(got, fmt.Sprint(row.Key, row.Value))
	}
	if want := []string{"blue[{d blue/4}]", "green[{b green/2} {e green/5}]"}; !slices.Equal(got, want) {
		t.Fatalf("the index has %v, want %v", got, want)
	}
	s.leaves(3, "by-size")
}

func TestAGlobalTableIsWholeInEveryTask(t *testing.T) {
	log := newLog(t, 3, []string{"S", "plain"})
	check(log.CreateTopic(t.Context(), "G", changelog.TopicConfig{Partitions: 2, Policy: changelog.Compact}))
	build := func(topic string) (*stream.Builder, stream.GlobalTable[string, int64], stream.Table[string, int64]) {
		b := stream.NewBuilder("app")
		rates := b.GlobalTable(topic, text, number)
		return b, rates, b.Stream("S", text, number).
			JoinGlobal(rates, func(string, int64) (string, bool) { return "rate", true }, func(v, rate int64) int64 { return v * rate }).
			GroupByKey().Aggregate("totals", add)
	}
	b, _, _ := build("plain")
	_, err := b.Start(t.Context(), log)
	mentions(t, err, "join_test.go", `"plain"`, "cleanup.policy=compact")

	b, rates, totals := build("G")
	want := map[string]int64{}
	for _, rate := range []int64{2, 10} { // the second time, after a restart
		records := []changelog.Record{record("G", "rate", rate, 1)}
		for i := range int64(9) {
			records = append(records, record("S", fmt.Sprint(i), i, 1))
			want[fmt.Sprint(i)] += i * rate
		}
		check(log.Append(t.Context(), records...))
		app := caughtUp(t, b, log)
		sameRows(t, rowsOf(t, app, totals), want)
		if got, _, err := app.GlobalView(rates).Get(t.Context(), "rate"); got != rate || err != nil {
			t.Fatalf("the view has %v, %v", got, err)
		}
		check(app.Close())
	}
	mentions(t, fmt.Errorf("%v", must(b.Describe())), "JoinGlobal: after 1, looks at all of G")
}

func TestAJoinEncodesKeysAsTheTableDoes(t *testing.T) {
	b := stream.NewBuilder("app")
	rows := b.Table("T", serde.JSON[string](), text, stream.SaramaPartitioning())
	joined := b.Stream("S", text, text).JoinTable(rows, both).ToTable("joined")
	s := newJoinScript(t, b, streamtest.Partitions(5))
	want := map[string]string{}
	for i := range 12 {
		key := fmt.Sprint(i)
		s.Input("T", serde.JSON[string](), text).Pipe(key, "row")
		s.pipe("S:" + key + "=event")
		want[key] = "event+row"
	}
	sameRows(t, s.Map(joined), want)
}

func TestMistakesInJoinsAreReported(t *testing.T) {
	for want, build := range map[string]func(stream.Stream[string, string], stream.Table[string, string]){
		"Versioned for at least": func(s stream.Stream[string, string], t stream.Table[string, string]) {
			s.JoinTable(t, both, stream.JoinGrace(time.Second))
		},
		"stream.Name": func(s stream.Stream[string, string], t stream.Table[string, string]) {
			s.SelectKey(byValue).JoinTable(t, both)
			s.SelectKey(teamOf).JoinTable(t, both)
		},
		"not both": func(s stream.Stream[string, string], _ stream.Table[string, string]) {
			s.ToTable("x", stream.TTL(time.Second), stream.Versioned(time.Second))
		},
		"at least a millisecond": func(s stream.Stream[string, string], _ stream.Table[string, string]) { s.ToTable("x", stream.TTL(0)) },
		"no use for TTL": func(_ stream.Stream[string, string], t stream.Table[string, string]) {
			t.GroupBy(byValue).Count("x", stream.TTL(time.Second))
		},
		"call Materialize": func(_ stream.Stream[string, string], t stream.Table[string, string]) {
			t.Filter(isEven).Index("x", refersTo)
		},
		"a function is nil": func(_ stream.Stream[string, string], t stream.Table[string, string]) {
			t.JoinForeign("x", t, nil, both)
		},
		"another builder": func(_ stream.Stream[string, string], t stream.Table[string, string]) {
			t.JoinForeign("x", stream.NewBuilder("other").Table("T", text, text), refersTo, both)
		},
	} {
		b := stream.NewBuilder("app")
		build(b.Stream("S", text, text), b.Table("T", text, text))
		_, err := b.Describe()
		mentions(t, err, "join_test.go", want)
	}
}

func TestWhatIsMadeOfWindowsExpiresWithThem(t *testing.T) {
	b := stream.NewBuilder("app")
	count := func(topic string, retention time.Duration) stream.Table[stream.Windowed[string], int64] {
		return b.Stream(topic, text, number).GroupByKey().Window(stream.Tumbling(10 * time.Millisecond).Retention(retention)).Count(topic)
	}
	views, clicks := count("views", 20*time.Millisecond), count("clicks", 40*time.Millisecond)
	plus := func(a, b int64) int64 { return a + b }
	joined := views.Coalesce().Join("joined", clicks, plus)
	joined.Index("by-total", func(_ stream.Windowed[string], n int64) (int64, bool) { return n, true })
	joined.To("out", stream.WindowedKeys(text), number)
	views.Final().Materialize("copy")
	views.JoinForeign("rated", b.Table("rates", text, number), func(w stream.Windowed[string], _ int64) (string, bool) { return w.Key, true }, plus)
	s := newJoinScript(t, b)
	send := func(millis int64, topics ...string) {
		for _, topic := range topics {
			s.Input(topic, text, number).PipeAt("k", 1, time.UnixMilli(millis))
		}
	}
	send(1, "rates", "views", "clicks")
	send(35, "views", "clicks")
	s.leaves(2, "joined", "by-total")
	send(1000, "views", "clicks")
	s.leaves(1, "joined", "by-total", "rated", "rated-subscriptions")
	s.leaves(0, "copy")
	if out := s.Output("out", stream.WindowedKeys(text), number).Read(); len(out) != 3 {
		t.Fatalf("the output is %v, want three windows and no delete", out)
	}
}

func TestJoinsAndIndexesAreAddedFromHistory(t *testing.T) {
	log := newLog(t, 2, []string{"L", "R"})
	put := func(topic, key, value string) {
		check(log.Append(t.Context(), changelog.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}))
	}
	inputs := func(opts ...stream.Option) (*stream.Builder, stream.Table[string, string], stream.Table[string, string]) {
		b := stream.NewBuilder("app")
		return b, b.Table("L", text, text, opts...), b.Table("R", text, text)
	}
	put("L", "a", "red/1")
	put("L", "b", "red/2")
	put("R", "red", "Foxes")
	b, _, _ := inputs()
	check(caughtUp(t, b, log).Close())
	b, _, _ = inputs(stream.TTL(time.Hour))
	_, err := b.Start(t.Context(), log)
	mentions(t, err, `table "L"`, "with a TTL")

	b, left, right := inputs()
	joined, least := left.JoinForeign("joined", right, refersTo, both), left.GroupBy(teamOf).Min("least", scoreOf)
	byTeam := left.Index("by-team", refersTo)
	app := caughtUp(t, b, log, stream.StartFromHistory("joined", "least", "by-team"))
	put("L", "a", "blue/1")
	put("R", "red", "Wolves")
	check(app.CatchUp(patient(t)))
	sameRows(t, rowsOf(t, app, joined), map[string]string{"b": "red/2+Wolves"})
	sameRows(t, rowsOf(t, app, least), map[string]int64{"red": 2, "blue": 1})
	var keys []string
	for row, err := range app.View(left).Lookup(t.Context(), byTeam, "red") {
		check(err)
		keys = append(keys, row.Key)
	}
	if !slices.Equal(keys, []string{"b"}) {
		t.Fatalf("the index has %v, want [b]", keys)
	}
}
