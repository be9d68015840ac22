package differential

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/stream"
)

// tableInput returns records for some topics, out of order by up to late. A value
// is a reference to a key and a number, as in "c/17", or "/17" for one that refers
// to nothing. A fifth of the records are deletes.
func tableInput(random *rand.Rand, keys, late int64, topics ...string) (input []record) {
	key := func() string { return string(rune('a' + random.Int64N(keys))) }
	for _, time := range disordered(random, leastRecords+40, between(random, 1, 4), late) {
		r := record{topic: topics[random.IntN(len(topics))], key: key(), time: time, deleted: random.IntN(5) == 0}
		if r.value = fmt.Sprint("/", between(random, -20, 20)); random.IntN(8) > 0 {
			r.value = key() + r.value
		}
		if r.deleted {
			r.value = ""
		}
		input = append(input, r)
	}
	return input
}

func reference(_, v string) string { return v[:strings.Index(v, "/")] }

func refers(k, v string) (string, bool) { return reference(k, v), reference(k, v) != "" }

func amount(v string) int64 {
	n, _ := strconv.ParseInt(v[strings.Index(v, "/")+1:], 10, 64)
	return n
}

func inner(l, r string) string                          { return l + "+" + r }
func leftOuter(l string, r stream.Maybe[string]) string { return inner(l, r.Or("null")) }
func fullOuter(l, r stream.Maybe[string]) string        { return leftOuter(l.Or("null"), r) }

// history reads a topic as a table, which is versioned unless millis is zero.
func history(b *stream.Builder, topic string, millis int64) stream.Table[string, string] {
	if millis == 0 {
		return b.Table(topic, text, text)
	}
	return b.Table(topic, text, text, stream.Versioned(ms(millis)))
}

// versionedInput is tableInput with no delete at the very time of a put of its key.
// Kafka Streams' versioned store forgets such a delete, so that an older put brings
// the row back. In weir deleted stays deleted.
func versionedInput(random *rand.Rand, keys, history int64, topics ...string) []record {
	input, put := tableInput(random, keys, 3*history/2, topics...), map[record]string{}
	for i, r := range input {
		moment := record{topic: r.topic, key: r.key, time: r.time}
		if value, ok := put[moment]; ok && r.deleted {
			input[i].value, input[i].deleted = value, false
		} else if !r.deleted {
			put[moment] = r.value
		}
	}
	return input
}

// plainAndVersioned compares a scenario whose first parameter is the history of its
// tables. Some changes are too late for that.
func plainAndVersioned(t *testing.T, s scenario, keys int64) {
	s.generate = func(random *rand.Rand) run {
		return run{[]int64{0, 0}, tableInput(random, between(random, 2, keys), 20, s.inputs...)}
	}
	t.Run("plain", s.compare)
	s.generate = func(random *rand.Rand) run {
		span := between(random, 5, 30)
		return run{[]int64{span, 0}, versionedInput(random, between(random, 2, keys), span, s.inputs...)}
	}
	t.Run("versioned", s.compare)
}

func TestStreamTableJoins(t *testing.T) {
	s := scenario{
		peer: "Tables.streamJoins", inputs: []string{"table", "stream"}, outputs: []string{"inner", "left-join"},
		build: func(b *stream.Builder, p []int64) {
			table, events, grace := history(b, "table", p[0]), b.Stream("stream", text, text), stream.JoinGrace(ms(p[1]))
			events.JoinTable(table, inner, grace).To("inner", text, text)
			events.LeftJoinTable(table, leftOuter, grace, stream.Name("second")).To("left-join", text, text)
		},
	}
	plainAndVersioned(t, s, 5)
	s.generate = func(random *rand.Rand) run {
		span := between(random, 5, 30)
		return run{[]int64{span, between(random, 1, span)}, versionedInput(random, between(random, 2, 5), span, s.inputs...)}
	}
	t.Run("grace", s.compare)
}

// A global table has no order with the stream, so all its records come first.
func TestGlobalJoins(t *testing.T) {
	scenario{
		peer: "Tables.globalJoins", inputs: []string{"global", "stream"}, outputs: []string{"inner", "left-join"},
		generate: func(random *rand.Rand) run {
			input := tableInput(random, between(random, 2, 20), 20, "global", "stream")
			for i := range input {
				if input[i].topic == "global" {
					input[i].time = 0
				}
			}
			return run{nil, input}
		},
		build: func(b *stream.Builder, _ []int64) {
			table, events := b.GlobalTable("global", text, text), b.Stream("stream", text, text)
			events.JoinGlobal(table, refers, inner).To("inner", text, text)
			events.LeftJoinGlobal(table, refers, leftOuter).To("left-join", text, text)
		},
	}.compare(t)
}

func TestTableJoins(t *testing.T) {
	plainAndVersioned(t, scenario{
		peer: "Tables.tableJoins", inputs: []string{"left", "right"}, outputs: []string{"inner", "left-join", "outer"},
		build: func(b *stream.Builder, p []int64) {
			left, right := history(b, "left", p[0]), history(b, "right", p[0])
			left.Join("inner", right, inner).To("inner", text, text)
			left.LeftJoin("left-join", right, leftOuter).To("left-join", text, text)
			left.OuterJoin("outer", right, fullOuter).To("outer", text, text)
		},
	}, 5)
}

// finalTable is for output whose steps on the way depend on timing.
func finalTable(_ run, output []record) (rows []record) {
	values := map[string]string{}
	for _, r := range output {
		if values[r.key] = r.value; r.deleted {
			delete(values, r.key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		rows = append(rows, record{key: key, value: values[key]})
	}
	return rows
}

func TestForeignKeyJoins(t *testing.T) {
	plainAndVersioned(t, scenario{
		peer: "Tables.foreignJoins", inputs: []string{"left", "right"}, outputs: []string{"inner", "left-join"}, normalize: finalTable,
		build: func(b *stream.Builder, p []int64) {
			left, right := history(b, "left", p[0]), history(b, "right", p[0])
			left.JoinForeign("inner", right, refers, inner).To("inner", text, text)
			left.LeftJoinForeign("left-join", right, refers, leftOuter).To("left-join", text, text)
		},
	}, 26)
}

// Kafka Streams keeps a group that has been emptied, unless its subtractor returns
// null, as the peer's does. Its own count cannot, so there a zero is taken for a
// delete, and the time that such a row carries over is left out.
func TestRegrouping(t *testing.T) {
	show := func(_ string, n int64) string { return strconv.FormatInt(n, 10) }
	plainAndVersioned(t, scenario{
		peer: "Tables.regroup", inputs: []string{"in"}, outputs: []string{"own-count", "count", "sum", "min", "max", "collect", "squares"},
		build: func(b *stream.Builder, p []int64) {
			groups := history(b, "in", p[0]).GroupBy(func(_, v string) string { return fmt.Sprint("g", v[0]%3) })
			counts := groups.Count("count").MapValues(show)
			counts.To("count", text, text)
			counts.To("own-count", text, text)
			groups.Sum("sum", amount).MapValues(show).To("sum", text, text)
			groups.Min("min", amount).MapValues(show).To("min", text, text)
			groups.Max("max", amount).MapValues(show).To("max", text, text)
			groups.Collect("collect").MapValues(func(_ string, rows []stream.Pair[string, string]) (all string) {
				for _, row := range rows {
					all += row.Key + "=" + row.Value + " "
				}
				return strings.TrimSpace(all)
			}).To("collect", text, text)
			groups.Aggregate("squares",
				func(sum int64, v string) int64 { return sum + amount(v)*amount(v) },
				func(sum int64, v string) int64 { return sum - amount(v)*amount(v) },
			).MapValues(show).To("squares", text, text)
		},
		normalize: func(_ run, output []record) []record {
			for i, r := range output {
				if r.topic == "own-count" {
					output[i] = record{key: r.key, value: strings.TrimPrefix(r.value, "0"), deleted: r.deleted || r.value == "0"}
				}
			}
			return output
		},
	}, 10)
}

func TestCogroup(t *testing.T) {
	fold := func(mark string) func(all, v string) (string, bool) {
		return func(all, v string) (string, bool) { return all + mark + v, amount(v)%5 != 0 }
	}
	scenario{
		peer: "Tables.cogroup", inputs: []string{"left", "right"}, outputs: []string{"out"},
		generate: func(random *rand.Rand) run {
			return run{nil, tableInput(random, between(random, 1, 5), 20, "left", "right")}
		},
		build: func(b *stream.Builder, _ []int64) {
			b.Stream("left", text, text).GroupByKey().Cogroup(fold("<")).
				With(b.Stream("right", text, text).GroupByKey(), fold(">")).
				Aggregate("both").To("out", text, text)
		},
	}.compare(t)
}
