package stream_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

const milli = time.Millisecond

type (
	windowKey    = stream.Windowed[string]
	windowCounts = stream.Table[windowKey, int64]
)

func windowInput(b *stream.Builder) stream.Grouped[string, string] {
	return b.Stream("in", text, text).GroupByKey()
}

// pipeTimes sends records such as "a@5" to the topic "in".
func pipeTimes(d *streamtest.Driver, records string) {
	for r := range strings.FieldsSeq(records) {
		pipeTo(d, "in:"+strings.Replace(r, "@", "=x@", 1))
	}
}

// emitsAt is emits with each record's time, as "a=1@5".
func emitsAt(t *testing.T, out streamtest.Output[string, string], want string) {
	t.Helper()
	var got []string
	for _, r := range out.Read() {
		got = append(got, fmt.Sprint(r, "@", r.Time.UnixMilli()))
	}
	if got := strings.Join(got, " "); got != want {
		t.Fatalf("output:\n got %s\nwant %s", got, want)
	}
}

// windowsOf returns what a query for a key finds, as "[0,2]=1".
func windowsOf(t *testing.T, d *streamtest.Driver, counts windowCounts, key string, from, to int64) string {
	var found []string
	for row, err := range d.App().Windows(patient(t), counts, key, time.UnixMilli(from), time.UnixMilli(to)) {
		if check(err); row.Key.Key != key {
			t.Fatalf("a query for %q found %v", key, row)
		}
		found = append(found, fmt.Sprintf("[%d,%d]=%d", row.Key.Start.UnixMilli(), row.Key.End.UnixMilli(), row.Value))
	}
	return strings.Join(found, " ")
}

// The expected outputs are Kafka Streams' for the same input.
func TestWindowsGiveTheKnownOutputsThroughRestarts(t *testing.T) {
	for name, c := range map[string]struct {
		count                 func(stream.Grouped[string, string]) windowCounts
		input, updates, final string
		late                  int64
	}{
		"tumbling": {
			func(g stream.Grouped[string, string]) windowCounts {
				return g.Window(stream.Tumbling(2 * milli).Grace(milli)).Count("n")
			},
			"k@0 k@1 k@2 k@1 k@0 k@5 k@0",
			"k[0,2]=1@0 k[0,2]=2@1 k[2,4]=1@2 k[0,2]=3@1 k[0,2]=4@1 k[4,6]=1@5",
			"k[0,2]=4@1 k[2,4]=1@2", 1,
		},
		"hopping": {
			func(g stream.Grouped[string, string]) windowCounts {
				return g.Window(stream.Hopping(5*milli, 2*milli)).Count("n")
			},
			"k@1 k@5 k@3 k@9 k@5",
			"k[0,5]=1@1 k[2,7]=1@5 k[4,9]=1@5 k[2,7]=2@5 k[6,11]=1@9 k[8,13]=1@9",
			"k[0,5]=1@1 k[2,7]=2@5 k[4,9]=1@5", 1,
		},
		"session": {
			func(g stream.Grouped[string, string]) windowCounts {
				return g.Sessions(stream.Session(5 * milli)).Count("n")
			},
			"k1@0 k1@5 k1@1 k2@11 k1@5 k1@30",
			"k1[0,0]=1@0 k1[0,0]=∅@0 k1[0,5]=2@5 k1[0,5]=∅@5 k1[0,5]=3@5 k2[11,11]=1@11 k1[30,30]=1@30",
			"k1[0,5]=3@5 k2[11,11]=1@11", 1,
		},
		"sliding": {
			func(g stream.Grouped[string, string]) windowCounts {
				return g.Window(stream.Sliding(5 * milli).Grace(15 * milli)).Count("n")
			},
			"k@10 k@11 k@10 k@13 k@10 k@24 k@5 k@7 k@90",
			"",
			"k[5,10]=5@10 k[6,11]=5@11 k[8,13]=5@13 k[11,16]=2@13 k[12,17]=1@13 k[19,24]=1@24", 0,
		},
	} {
		for between, restart := range map[string]func(*streamtest.Driver){
			"running": func(*streamtest.Driver) {}, "restarted": (*streamtest.Driver).Restart, "restored": (*streamtest.Driver).RestartCold,
		} {
			t.Run(name+" "+between, func(t *testing.T) {
				b := stream.NewBuilder("app")
				counts := c.count(windowInput(b)).MapValues(func(_ windowKey, n int64) string { return fmt.Sprint(n) })
				counts.To("updates", spans{}, text)
				counts.Final().To("final", spans{}, text)
				d := streamtest.New(t, b)
				var late int64
				for r := range strings.FieldsSeq(c.input) {
					before := d.App().Stats().Late
					pipeTimes(d, r)
					late += d.App().Stats().Late - before
					restart(d)
				}
				if c.updates != "" {
					emitsAt(t, d.Output("updates", text, text), c.updates)
				}
				if emitsAt(t, d.Output("final", text, text), c.final); late != c.late {
					t.Fatalf("%d records were late, want %d", late, c.late)
				}
			})
		}
	}
}

// windowKinds count in windows of 10 ms, which are kept for 100.
var windowKinds = map[string]func(g stream.Grouped[string, string], grace, idle time.Duration) windowCounts{
	"tumbling": func(g stream.Grouped[string, string], grace, idle time.Duration) windowCounts {
		return g.Window(stream.Tumbling(10 * milli).Grace(grace).Retention(100 * milli).IdleTimeout(idle)).Count("n")
	},
	"sliding": func(g stream.Grouped[string, string], grace, idle time.Duration) windowCounts {
		return g.Window(stream.Sliding(10 * milli).Grace(grace).Retention(100 * milli).IdleTimeout(idle)).Count("n")
	},
	"session": func(g stream.Grouped[string, string], grace, idle time.Duration) windowCounts {
		return g.Sessions(stream.Session(10 * milli).Grace(grace).Retention(100 * milli).IdleTimeout(idle)).Count("n")
	},
}

func TestWindowsAreQueriedUntilTheyExpire(t *testing.T) {
	for kind, want := range map[string][]string{
		"tumbling": {"[20,30]=1", "[50,60]=1", "[80,90]=1"},
		"sliding":  {"[10,20]=1", "[40,50]=1", "[70,80]=1"},
		"session":  {"[20,20]=1", "[50,50]=1", "[80,80]=1"},
	} {
		t.Run(kind, func(t *testing.T) {
			b := stream.NewBuilder("app")
			counts := windowKinds[kind](windowInput(b), 0, 0)
			writeCounts(counts)
			d := streamtest.New(t, b)
			pipeTimes(d, "a@20 b@20 c@20 a@35 b@50 bb@50 c@65 b@80")
			for _, q := range []struct {
				from, to int64
				want     []string
			}{{-1e15, 1e15, want}, {21, 70, want[1:2]}, {0, 10, nil}, {81, 1000, nil}, {70, 20, nil}} {
				if got := windowsOf(t, d, counts, "b", q.from, q.to); got != strings.Join(q.want, " ") {
					t.Errorf("from %d to %d: found %q, want %q", q.from, q.to, got, q.want)
				}
			}
			d.RestartCold()
			pipeTimes(d, "z@130")
			if got := windowsOf(t, d, counts, "b", 0, 1000); got != strings.Join(want[1:], " ") {
				t.Errorf("after the first expired: found %q", got)
			}
			pipeTimes(d, "z@1000")
			// The timers are how far windows have closed, and two at most for the last.
			if rows, timers := liveRows(t, d, "n"), liveRows(t, d, "n-timers"); rows != 1 || timers > 3 {
				t.Errorf("the changelogs keep %d windows and %d timers, want those of the last record", rows, timers)
			}
			if out := d.Output("out", text, text).Read(); slices.ContainsFunc(out, func(r streamtest.Record[string, string]) bool { return r.Tombstone }) {
				t.Errorf("expiry was passed on: %v", out)
			}
		})
	}
}

func TestAnIdleTimeoutClosesTheLastWindowForGood(t *testing.T) {
	for kind, want := range map[string]string{"tumbling": "a[20,30]=1", "sliding": "a[10,20]=1", "session": "a[20,20]=1"} {
		t.Run(kind, func(t *testing.T) {
			b := stream.NewBuilder("app")
			rekeyed := b.Stream("in", text, text).GroupBy(func(k, _ string) string { return k })
			writeCounts(windowKinds[kind](rekeyed, 0, time.Minute).Final())
			d := streamtest.New(t, b, streamtest.Partitions(3))
			out := d.Output("out", text, text)
			pipeTimes(d, "a@20")
			d.Advance(time.Minute - milli)
			emits(t, out, "")
			d.Advance(milli)
			emits(t, out, want)

			d.RestartCold()
			pipeTimes(d, "a@20")
			d.Advance(time.Hour)
			if emits(t, out, ""); d.App().Stats().Late != 1 {
				t.Fatal("a record for the closed window was not late")
			}
			pipeTimes(d, "a@40")
			d.Advance(time.Minute)
			if got := out.Read(); len(got) != 1 {
				t.Fatalf("the next window gave %v", got)
			}
		})
	}
}

func TestAnIdleTimeoutWaitsForTheWindowToEndOnTheWallClock(t *testing.T) {
	b := stream.NewBuilder("app")
	writeCounts(windowInput(b).Window(stream.Tumbling(time.Minute).Grace(time.Second).IdleTimeout(time.Second)).Count("n").Final())
	d := streamtest.New(t, b, streamtest.StartAt(time.UnixMilli(60_000)))
	in, out := d.Input("in", text, text), d.Output("out", text, text)
	for range 2 {
		in.Pipe("a", "x")
		d.Advance(30 * time.Second)
	}
	emits(t, out, "")
	d.Advance(time.Second)
	emits(t, out, "a[60000,120000]=2")
}

func TestALongerGraceOpensNoWindowAgain(t *testing.T) {
	version := func(grace time.Duration) *stream.Builder {
		b := stream.NewBuilder("app")
		writeCounts(windowKinds["tumbling"](windowInput(b), grace, 0).Final())
		return b
	}
	d := streamtest.New(t, version(0))
	pipeTimes(d, "a@5 a@15")
	d.Upgrade(version(50 * milli))
	pipeTimes(d, "a@6 a@45 a@16")
	d.Upgrade(version(0))
	emits(t, d.Output("out", text, text), "a[0,10]=1 a[10,20]=2")
}

func TestAClosedSessionIsNotMergedAgain(t *testing.T) {
	b := stream.NewBuilder("app")
	writeCounts(windowKinds["session"](windowInput(b), 0, 0).Final())
	d := streamtest.New(t, b)
	pipeTimes(d, "a@0 b@15 a@10 b@500")
	emits(t, d.Output("out", text, text), "a[0,0]=1 a[10,10]=1 b[15,15]=1")
}

func TestAFarFutureRecordMakesNoOtherLate(t *testing.T) {
	for name, group := range map[string]func(stream.Stream[string, string]) stream.Grouped[string, string]{
		"direct": stream.Stream[string, string].GroupByKey,
		"repartitioned": func(s stream.Stream[string, string]) stream.Grouped[string, string] {
			return s.GroupBy(func(k, _ string) string { return k })
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := stream.NewBuilder("app")
			writeCounts(group(b.Stream("in", text, text)).Window(stream.Tumbling(10 * milli)).Count("n").Final())
			d := streamtest.New(t, b, streamtest.StartAt(time.UnixMilli(1)), streamtest.AppOptions(stream.MaxClockSkew(time.Second)))
			pipeTimes(d, "a@1 b@1002 a@2 a@1001")
			emits(t, d.Output("out", text, text), "a[0,10]=2")

			err := d.Input("in", text, text).Try(streamtest.Record[string, string]{Key: "a", Time: time.UnixMilli(1<<63 - 1)})
			mentions(t, err, "offset", "9999")
		})
	}
}

func TestReturningFalseDeletesAWindow(t *testing.T) {
	until := func(all, v string) (string, bool) { return all + v, v != "!" }
	input := []string{"in:a=x@100", "in:a=!@102", "in:a=y@104", "in:b=!@104", "in:c=x@104", "in:c=!@104", "in:z=z@1000"}
	for _, c := range []struct {
		aggregate func(stream.Grouped[string, string]) stream.Table[windowKey, string]
		want      string
	}{
		{func(g stream.Grouped[string, string]) stream.Table[windowKey, string] {
			return g.Window(stream.Tumbling(10*milli)).Aggregate("n", until)
		}, "a[100,110]=y"},
		{func(g stream.Grouped[string, string]) stream.Table[windowKey, string] {
			return g.Window(stream.Sliding(10*milli)).Aggregate("n", until)
		}, "a[90,100]=x a[94,104]=y a[101,111]=y a[103,113]=y"},
		{func(g stream.Grouped[string, string]) stream.Table[windowKey, string] {
			return g.Sessions(stream.Session(10*milli)).Aggregate("n", until, concatenate)
		}, "a[104,104]=y"},
	} {
		b := stream.NewBuilder("app")
		c.aggregate(windowInput(b)).Final().To("out", spans{}, text)
		d := streamtest.New(t, b)
		for _, r := range input {
			pipeTo(d, r)
			d.RestartCold()
		}
		emits(t, d.Output("out", text, text), c.want)
		if timers := liveRows(t, d, "n-timers"); timers > 3 {
			t.Fatalf("%d timers are left", timers)
		}
	}
}

func TestWindowsShareNoMemory(t *testing.T) {
	for _, windows := range []stream.Windows{stream.Hopping(10*milli, 5*milli), stream.Sliding(10 * milli)} {
		b := stream.NewBuilder("app")
		grouped := b.Stream("in", text, text).MapValues(func(string, string) []byte { return []byte{1} }).GroupByKey().Window(windows.Grace(time.Second))
		counts := grouped.Count("counts")
		sums := grouped.Reduce("sums", func(sum, v []byte) []byte {
			sum[0] += v[0]
			return sum
		})
		d := streamtest.New(t, b)
		pipeTimes(d, "a@107 a@112 a@103 a@109 a@116")
		got := map[windowKey]int64{}
		for w, sum := range d.Map(sums) {
			got[w] = int64(sum[0])
		}
		sameRows(t, got, d.Map(counts))
	}
}

func TestWindowedKeysServeLaterSteps(t *testing.T) {
	b := stream.NewBuilder("app")
	windows := windowInput(b).Window(stream.Tumbling(10 * milli).Grace(time.Second))
	counts, keys := windows.Count("n"), stream.WindowedKeys(text)
	sum := func(m, n int64) int64 { return m + n }
	counts.To("counts", keys, number)
	copied := b.Table("counts", keys, number)
	moved := counts.ToStream().SelectKey(func(w windowKey, _ int64) windowKey { return w }).ToTable("moved")
	tripled := counts.Join("doubled", moved, sum).Join("tripled", copied, sum)
	totals := counts.GroupBy(func(w windowKey, _ int64) string { return w.Key }).Sum("totals", func(n int64) int64 { return n })

	log := newLog(t, 4, []string{"in", "counts"})
	want := map[string]int64{}
	for i := range int64(60) {
		key := fmt.Sprint(i % 6)
		check(log.Append(t.Context(), record("in", key, 0, 1+i/2)))
		want[key]++
	}
	app := caughtUp(t, b, log)
	check(app.CatchUp(patient(t))) // what it wrote to "counts"
	sameRows(t, rowsOf(t, app, totals), want)
	for key, n := range want {
		var got int64
		for row, err := range app.Windows(patient(t), tripled, key, time.Time{}, time.Now()) {
			if check(err); !isRow(app.View(counts).Get(patient(t), row.Key)) {
				t.Fatalf("no count has the key %v", row.Key)
			}
			got += row.Value
		}
		if got != 3*n {
			t.Fatalf("the windows of %s add up to %d, want %d", key, got, 3*n)
		}
	}
	description := must(b.Describe()).String()
	if n := strings.Count(description, " Repartition:"); n != 2 {
		t.Fatalf("there are %d repartitions, want one for each change of key:\n%s", n, description)
	}
}

func isRow(_ int64, ok bool, err error) bool { return must(ok, err) }

func TestFinalResultsAreNotLateForTheNextWindow(t *testing.T) {
	for kind, count := range windowKinds {
		t.Run(kind, func(t *testing.T) {
			b := stream.NewBuilder("app")
			finals := count(b.Stream("in", text, text).Repartition("shared-time").GroupByKey(), 5*milli, 0).Final().ToStream()
			finals.GroupBy(func(windowKey, int64) string { return "all" }).Window(stream.Tumbling(milli)).Count("across")
			finals.GroupByKey().Window(stream.Tumbling(milli)).Count("within")
			d := streamtest.New(t, b, streamtest.Partitions(2))
			pipeTimes(d, "a@20 b@21 c@22 a@34 b@35 c@36 a@37 d@50 a@60 b@61 c@300 a@301")
			if stats := d.App().Stats(); stats.Late != 0 || stats.Written == 0 {
				t.Fatalf("%+v, want results and none late", stats)
			}
		})
	}
}

func TestWrongWindowsAreMistakes(t *testing.T) {
	b := stream.NewBuilder("app")
	g, in := windowInput(b), b.Stream("in", text, text)
	for i, w := range []stream.Windows{
		{}, stream.Tumbling(0), stream.Sliding(-milli), stream.Tumbling(time.Microsecond), stream.Hopping(milli, time.Second),
		stream.Hopping(time.Hour, milli), stream.Tumbling(milli).Grace(time.Hour).Retention(time.Second),
	} {
		g.Window(w).Count(fmt.Sprint("n", i))
	}
	g.Sessions(stream.Session(milli)).Aggregate("s", func(a, _ string) (string, bool) { return a, true }, nil)
	g.Count("plain").Final()
	in.Join("j", in, stream.Within(-time.Second), concatenate)
	_, err := b.Describe()
	mentions(t, err, "window_test.go:", "zero value", "at least 1ms", "-1ms", "1µs", "the advance is 1s", "the limit is", "cannot expire",
		"a function is nil", "must follow a windowed aggregate", "-1s")
}
