package stream_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

// pipeTo sends records such as "orders:a=1", "orders:a=∅" for a delete, or
// "orders:a=1@5" with a time in milliseconds.
func pipeTo(d *streamtest.Driver, records ...string) {
	for _, r := range records {
		topic, r, _ := strings.Cut(r, ":")
		r, millis, timed := strings.Cut(r, "@")
		key, value, _ := strings.Cut(r, "=")
		record := streamtest.Record[string, string]{Key: key, Value: value, Tombstone: value == "∅"}
		if timed {
			record.Time = time.UnixMilli(atoi(millis))
		}
		d.Input(topic, text, text).Send(record)
	}
}

// showFrom is show for a topology with several inputs.
func showFrom(b *stream.Builder, records ...string) {
	d := streamtest.New(example{}, b)
	defer d.Log().Close()
	pipeTo(d, records...)
	fmt.Println(d.Output("out", text, text).Read())
}

func atoi(s string) int64 { return must(strconv.ParseInt(s, 10, 64)) }

func itoa(_ string, n int64) string { return strconv.FormatInt(n, 10) }

func ExampleStream_JoinTable() {
	b := stream.NewBuilder("app")
	cities := b.Table("cities", text, text)
	b.Stream("orders", text, text).
		JoinTable(cities, func(item, city string) string { return item + " to " + city }).
		To("out", text, text)
	showFrom(b, "cities:ann=Oslo", "orders:ann=tea", "orders:bob=jam", "cities:ann=Rome", "orders:ann=figs")
	// Output: [ann=tea to Oslo ann=figs to Rome]
}

func ExampleStream_LeftJoinTable() {
	b := stream.NewBuilder("app")
	cities := b.Table("cities", text, text)
	b.Stream("orders", text, text).
		LeftJoinTable(cities, func(item string, city stream.Maybe[string]) string { return item + " to " + city.Or("nowhere") }).
		To("out", text, text)
	showFrom(b, "cities:ann=Oslo", "orders:ann=tea", "orders:bob=jam")
	// Output: [ann=tea to Oslo bob=jam to nowhere]
}

func ExampleTable_Join() {
	b := stream.NewBuilder("app")
	names, cities := b.Table("names", text, text), b.Table("cities", text, text)
	names.Join("profiles", cities, func(name, city string) string { return name + " of " + city }).To("out", text, text)
	showFrom(b, "names:1=Ann", "cities:1=Oslo", "cities:1=Rome", "names:1=∅")
	// Output: [1=Ann of Oslo 1=Ann of Rome 1=∅]
}

func ExampleTable_LeftJoin() {
	b := stream.NewBuilder("app")
	names, cities := b.Table("names", text, text), b.Table("cities", text, text)
	names.LeftJoin("profiles", cities, func(name string, city stream.Maybe[string]) string {
		return name + " of " + city.Or("nowhere")
	}).To("out", text, text)
	showFrom(b, "names:1=Ann", "cities:1=Oslo", "cities:2=Rome")
	// Output: [1=Ann of nowhere 1=Ann of Oslo]
}

func ExampleTable_OuterJoin() {
	b := stream.NewBuilder("app")
	names, cities := b.Table("names", text, text), b.Table("cities", text, text)
	names.OuterJoin("profiles", cities, func(name, city stream.Maybe[string]) string {
		return name.Or("nobody") + " of " + city.Or("nowhere")
	}).To("out", text, text)
	showFrom(b, "cities:1=Oslo", "names:1=Ann", "cities:1=∅", "names:1=∅")
	// Output: [1=nobody of Oslo 1=Ann of Oslo 1=Ann of nowhere 1=∅]
}

func ExampleTable_JoinForeign() {
	b := stream.NewBuilder("app")
	orders, customers := b.Table("orders", text, text), b.Table("customers", text, text)
	orders.JoinForeign("deliveries", customers,
		func(_, customer string) (string, bool) { return customer, customer != "" },
		func(customer, city string) string { return customer + " in " + city },
	).To("out", text, text)
	showFrom(b, "customers:ann=Oslo", "orders:1=ann", "orders:2=ann", "customers:ann=Rome", "orders:1=")
	// Output: [1=ann in Oslo 2=ann in Oslo 1=ann in Rome 2=ann in Rome 1=∅]
}

func ExampleTable_LeftJoinForeign() {
	b := stream.NewBuilder("app")
	staff := b.Table("staff", text, text)
	staff.LeftJoinForeign("bosses-of-bosses", staff,
		func(_, boss string) (string, bool) { return boss, boss != "" },
		func(_ string, next stream.Maybe[string]) string { return next.Or("unknown") },
	).To("out", text, text)
	showFrom(b, "staff:ann=bob", "staff:bob=eve")
	// Output: [ann=unknown ann=eve bob=unknown]
}

// A value in these examples is a team and a score, as in "red/3".
func teamOf(_, v string) string { return v[:strings.Index(v, "/")] }
func scoreOf(v string) int64    { return atoi(v[strings.Index(v, "/")+1:]) }

func ExampleGroupedTable_Count() {
	b := stream.NewBuilder("app")
	b.Table("in", text, text).GroupBy(teamOf).Count("players").MapValues(itoa).To("out", text, text)
	show(b, "ann=red/3", "bob=red/5", "ann=blue/3", "bob=∅")
	// Output: [red=1 red=2 red=1 blue=1 red=∅]
}

func ExampleGroupedTable_Sum() {
	b := stream.NewBuilder("app")
	b.Table("in", text, text).GroupBy(teamOf).Sum("totals", scoreOf).MapValues(itoa).To("out", text, text)
	show(b, "ann=red/3", "bob=red/-3", "ann=red/4", "bob=∅", "ann=∅")
	// Output: [red=3 red=0 red=1 red=4 red=∅]
}

func ExampleGroupedTable_Min() {
	b := stream.NewBuilder("app")
	b.Table("in", text, text).GroupBy(teamOf).Min("worst", scoreOf).MapValues(itoa).To("out", text, text)
	show(b, "ann=red/3", "bob=red/5", "ann=∅")
	// Output: [red=3 red=3 red=5]
}

func ExampleGroupedTable_Max() {
	b := stream.NewBuilder("app")
	b.Table("in", text, text).GroupBy(teamOf).Max("best", scoreOf).MapValues(itoa).To("out", text, text)
	show(b, "ann=red/3", "bob=red/5", "bob=red/1")
	// Output: [red=3 red=5 red=3]
}

func ExampleGroupedTable_Collect() {
	b := stream.NewBuilder("app")
	players := b.Table("players", text, text).GroupBy(teamOf).Collect("squads")
	b.Table("teams", text, text).
		Join("rosters", players, func(name string, squad []stream.Pair[string, string]) string { return fmt.Sprint(name, squad) }).
		To("out", text, text)
	showFrom(b, "players:bob=red/5", "players:ann=red/3", "teams:red=Foxes", "players:bob=∅")
	// Output: [red=Foxes[{ann red/3} {bob red/5}] red=Foxes[{ann red/3}]]
}

func ExampleGroupedTable_Aggregate() {
	b := stream.NewBuilder("app")
	b.Table("in", text, text).GroupBy(teamOf).
		Aggregate("squares",
			func(sum int64, v string) int64 { return sum + scoreOf(v)*scoreOf(v) },
			func(sum int64, v string) int64 { return sum - scoreOf(v)*scoreOf(v) }).
		MapValues(itoa).To("out", text, text)
	show(b, "ann=red/3", "bob=red/4", "ann=red/1")
	// Output: [red=9 red=25 red=17]
}

func ExampleVersioned() {
	b := stream.NewBuilder("app")
	prices := b.Table("prices", text, text, stream.Versioned(time.Hour))
	b.Stream("orders", text, text).
		JoinTable(prices, func(order, price string) string { return order + " at " + price }).
		To("out", text, text)
	showFrom(b, "prices:tea=$2@10", "prices:tea=$3@20", "orders:tea=early@15", "orders:tea=late@25")
	// Output: [tea=early at $2 tea=late at $3]
}

func ExampleJoinGrace() {
	b := stream.NewBuilder("app")
	prices := b.Table("prices", text, text, stream.Versioned(time.Hour))
	b.Stream("orders", text, text).
		JoinTable(prices, func(order, price string) string { return order + " at " + price }, stream.JoinGrace(time.Second)).
		To("out", text, text)
	showFrom(b, "orders:tea=first@500", "prices:tea=$2@400", "orders:tea=second@1500")
	// Output: [tea=first at $2]
}

func ExampleStream_JoinGlobal() {
	b := stream.NewBuilder("app")
	prices := b.GlobalTable("prices", text, text)
	b.Stream("orders", text, text).
		JoinGlobal(prices,
			func(_, item string) (string, bool) { return item, true },
			func(item, price string) string { return item + " at " + price }).
		To("out", text, text)
	showFrom(b, "prices:tea=$2", "orders:ann=tea", "orders:bob=jam")
	// Output: [ann=tea at $2]
}

func ExampleStream_LeftJoinGlobal() {
	b := stream.NewBuilder("app")
	prices := b.GlobalTable("prices", text, text)
	b.Stream("orders", text, text).
		LeftJoinGlobal(prices,
			func(_, item string) (string, bool) { return item, true },
			func(item string, price stream.Maybe[string]) string { return item + " at " + price.Or("no charge") }).
		To("out", text, text)
	showFrom(b, "prices:tea=$2", "orders:ann=tea", "prices:tea=∅", "orders:bob=tea")
	// Output: [ann=tea at $2 bob=tea at no charge]
}

func ExampleTTL() {
	b := stream.NewBuilder("app")
	b.Table("sessions", text, text, stream.TTL(time.Hour)).To("out", text, text)
	d := streamtest.New(example{}, b)
	defer d.Log().Close()
	pipeTo(d, "sessions:ann=in", "sessions:bob=in")
	d.Advance(45 * time.Minute)
	pipeTo(d, "sessions:ann=busy")
	d.Advance(45 * time.Minute)
	fmt.Println(d.Output("out", text, text).Read())
	// Output: [ann=in bob=in ann=busy bob=∅]
}

func ExampleTable_Coalesce() {
	b := stream.NewBuilder("app")
	b.Stream("in", text, text).
		FlatMapValues(func(_, line string) []string { return strings.Fields(line) }).
		ToTable("last-words").Coalesce().To("out", text, text)
	show(b, "ann=one two three") // all that a record leads to is in one commit
	// Output: [ann=three]
}

func ExampleTable_Index() {
	b := stream.NewBuilder("app")
	people := b.Table("people", text, text)
	byCity := people.Index("by-city", func(_, city string) (string, bool) { return city, true })
	d := streamtest.New(example{}, b, streamtest.Partitions(3))
	defer d.Log().Close()
	pipeTo(d, "people:eve=Oslo", "people:ann=Oslo", "people:bob=Oslo", "people:bob=Rome")

	ctx, app := context.Background(), d.App()
	for row, err := range app.View(people).Lookup(ctx, byCity, "Oslo") {
		fmt.Println(row.Key, err)
	}
	// Output:
	// ann <nil>
	// eve <nil>
}

func ExampleGrouped_Cogroup() {
	b := stream.NewBuilder("app")
	deposits, withdrawals := b.Stream("deposits", text, text), b.Stream("withdrawals", text, text)
	deposits.GroupByKey().
		Cogroup(func(balance int64, sum string) (int64, bool) { return balance + atoi(sum), true }).
		With(withdrawals.GroupByKey(), func(balance int64, sum string) (int64, bool) { return balance - atoi(sum), true }).
		Aggregate("balances").
		MapValues(itoa).To("out", text, text)
	showFrom(b, "deposits:ann=10", "withdrawals:ann=3", "deposits:ann=1")
	// Output: [ann=10 ann=7 ann=8]
}
