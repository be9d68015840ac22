package differential

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/stream"
)

func ms(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func between(random *rand.Rand, least, most int64) int64 { return least + random.Int64N(most-least+1) }

// windowInput returns numbered records of a few keys, of which some are late for
// windows that are open for so long.
func windowInput(random *rand.Rand, topic string, open int64) (input []record) {
	keys := between(random, 1, 4)
	for i, time := range disordered(random, leastRecords+20, between(random, 1, 6), 2*open) {
		input = append(input, record{topic: topic, key: string(rune('a' + random.Int64N(keys))), value: fmt.Sprint(i, "."), time: time})
	}
	return input
}

// windowKeys is the name that the peer gives a window.
type windowKeys struct{}

func (windowKeys) Append(dst []byte, w stream.Windowed[string]) ([]byte, error) {
	return fmt.Appendf(dst, "%s[%d,%d]", w.Key, w.Start.UnixMilli(), w.End.UnixMilli()), nil
}

func (windowKeys) Decode([]byte) (w stream.Windowed[string], err error) {
	return w, fmt.Errorf("a %T is only written", w)
}

func list(all, v string) (string, bool) { return all + v, true }

func writeWindows(t stream.Table[stream.Windowed[string], string]) {
	t.To("updates", windowKeys{}, text)
	t.Final().To("final", windowKeys{}, text)
}

func hopping(advance func(random *rand.Rand, size int64) int64) scenario {
	return scenario{
		peer: "Windows.hopping", inputs: []string{"in"}, outputs: []string{"updates", "final"},
		generate: func(random *rand.Rand) run {
			size, grace := between(random, 2, 30), max(between(random, -5, 20), 0)
			return run{[]int64{size, advance(random, size), grace}, windowInput(random, "in", size+grace)}
		},
		build: func(b *stream.Builder, p []int64) {
			writeWindows(b.Stream("in", text, text).GroupByKey().Window(stream.Hopping(ms(p[0]), ms(p[1])).Grace(ms(p[2]))).Aggregate("windows", list))
		},
	}
}

func TestTumbling(t *testing.T) {
	hopping(func(_ *rand.Rand, size int64) int64 { return size }).compare(t)
}

func TestHopping(t *testing.T) {
	hopping(func(random *rand.Rand, size int64) int64 { return between(random, max(size/6, 1), size-1) }).compare(t)
}

// withEnds compares windows that hold their end. Kafka Streams' suppress emits
// one a millisecond before it closes, and again if a record then falls in it,
// where Final emits each window once. So Final is compared on sequences that
// never have event time on that millisecond: their times are even, their grace
// is odd, and their windows end on even times.
func withEnds(t *testing.T, s scenario, oddSize int64) {
	s.inputs, s.outputs = []string{"in"}, []string{"updates"}
	s.generate = func(random *rand.Rand) run {
		size, grace := between(random, 1, 15), max(between(random, -5, 20), 0)
		return run{[]int64{size, grace}, windowInput(random, "in", size+grace)}
	}
	t.Run("updates", s.compare)

	plain := s.generate
	s.outputs = []string{"updates", "final"}
	s.generate = func(random *rand.Rand) run {
		r := plain(random)
		r.parameters = []int64{2*r.parameters[0] + oddSize, 2*r.parameters[1] + 1}
		for i := range r.input {
			r.input[i].time = 2*r.input[i].time + 1000
		}
		return r
	}
	t.Run("final", s.compare)
}

func TestSliding(t *testing.T) {
	withEnds(t, scenario{peer: "Windows.sliding", build: func(b *stream.Builder, p []int64) {
		writeWindows(b.Stream("in", text, text).GroupByKey().Window(stream.Sliding(ms(p[0])).Grace(ms(p[1]))).Aggregate("windows", list))
	}}, 1)
}

func TestSessions(t *testing.T) {
	withEnds(t, scenario{peer: "Windows.sessions", build: func(b *stream.Builder, p []int64) {
		writeWindows(b.Stream("in", text, text).GroupByKey().Sessions(stream.Session(ms(p[0])).Grace(ms(p[1]))).
			Aggregate("windows", list, func(earlier, later string) string { return "(" + earlier + "|" + later + ")" }))
	}}, 0)
}

func TestStreamStreamJoins(t *testing.T) {
	scenario{
		peer: "Windows.joins", inputs: []string{"left", "right"}, outputs: []string{"inner", "left-join", "outer"},
		generate: generateJoin, normalize: joinRules,
		build: func(b *stream.Builder, p []int64) {
			side := func(topic, mark string) stream.Stream[string, string] {
				return b.Stream(topic, text, text).Filter(func(_, v string) bool { return strings.HasPrefix(v, mark) })
			}
			left, right := side("left", "l"), side([]string{"right", "left"}[p[3]], "r")
			w := stream.Within(ms(p[0])).After(ms(p[1])).Grace(ms(p[2]))
			left.Join("inner", right, w, func(l, r string) string { return l + "+" + r }).To("inner", text, text)
			left.LeftJoin("left", right, w, func(l string, r stream.Maybe[string]) string { return l + "+" + r.Value }).To("left-join", text, text)
			left.OuterJoin("outer", right, w, func(l, r stream.Maybe[string]) string { return l.Value + "+" + r.Value }).To("outer", text, text)
		},
	}.compare(t)
}

// generateJoin puts both sides in one topic in half of the runs, where they can
// come in any order. Two last records let time pass for all the others.
func generateJoin(random *rand.Rand) run {
	before, grace, shared := between(random, 1, 12), max(between(random, -5, 15), 0), random.Int64N(2)
	after := []int64{before, between(random, 1, 12)}[random.IntN(2)]
	input := append(windowInput(random, "left", before+after+grace), record{key: "y", time: 1e6}, record{key: "z", time: 2e6})
	for i := range input {
		side := []string{"left", "right"}[random.IntN(2)]
		if input[i].topic, input[i].value = side, side[:1]+input[i].value; shared == 1 {
			input[i].topic = "left"
		}
	}
	return run{[]int64{before, after, grace, shared}, input}
}

// joinRules prepares a join's output. The matches must come in the same order.
// Kafka Streams lets some unmatched records go later than they are due, since it
// does not always look, where weir goes by event time alone. So those are compared
// as a set, without any that a late match could cancel in the meantime.
func joinRules(r run, output []record) []record {
	before, after, grace := r.parameters[0], r.parameters[1], r.parameters[2]
	var matches, alone []record
	for _, out := range output {
		if !strings.HasPrefix(out.value, "+") && !strings.HasSuffix(out.value, "+") {
			matches = append(matches, out)
		} else if !matchedLate(r.input, out, before, after, grace) {
			alone = append(alone, out)
		}
	}
	slices.SortFunc(alone, func(a, b record) int { return cmp.Compare(a.value, b.value) })
	return append(matches, alone...)
}

// matchedLate reports whether a match for a record comes after its grace.
func matchedLate(input []record, alone record, before, after, grace int64) bool {
	side := strings.Trim(alone.value, "+")[0]
	if side == 'r' {
		before, after = after, before
	}
	var now int64
	for _, in := range input {
		if now = max(now, in.time); in.key == alone.key && in.value[0] != side && alone.time-before <= in.time && in.time <= alone.time+after {
			if now > alone.time+after+grace {
				return true
			}
		}
	}
	return false
}
