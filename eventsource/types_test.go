package eventsource_test

import (
	"testing"

	"github.com/weir/weir/eventsource"
)

type (
	shape  interface{ area() int }
	square struct{ Side int }
	oblong struct{ Width, Height int }
	dot    struct{}
)

func (s square) area() int  { return s.Side * s.Side }
func (o *oblong) area() int { return o.Width * o.Height }
func (dot) area() int       { return 0 }

var shapes = eventsource.Types[shape]{}.Add[square]("square").Add[*oblong](`ob"long`)

func addArea(sum int, s shape) (int, bool) { return sum + s.area(), s.area() > 0 }

func TestTypesAreStoredByName(t *testing.T) {
	r := bareRig(t)
	data, err := shapes.Append([]byte("x"), &oblong{2, 3})
	r.must(err)
	r.equal(string(data), `x{"type":"ob\"long","data":{"Width":2,"Height":3}}`)
	back, err := shapes.Decode(data[1:])
	r.must(err)
	r.equal(back, "&{2 3}")

	_, err = shapes.Append(nil, dot{})
	r.says(err, "unknown event type eventsource_test.dot")
	_, err = shapes.Append(nil, nil)
	r.says(err, "unknown event type <nil>")
	for data, want := range map[string]string{
		`{"type":"circle","data":{}}`:           `unknown event type "circle"`,
		`{"type":"square","data":{"Side":"x"}}`: `event type "square"`,
		`{"type":"square"}`:                     `event type "square"`,
		`{"type":"ob\"long","data":null}`:       "is null",
		`[`:                                     "decode JSON",
	} {
		_, err := shapes.Decode([]byte(data))
		r.says(err, want)
	}
	_, err = shapes.Append(nil, (*oblong)(nil))
	r.says(err, "is nil")

	r.says(shapes.Add[oblong]("value").Check(), "does not implement")
	r.says(shapes.Add[square]("again").Check(), "has a name already")
	r.says(shapes.Add[dot]("square").Check(), "given twice")
	r.says(shapes.Add[dot]("").Check(), "the name must be")
	r.says(eventsource.Types[shape]{}.Check(), "has no types")
	r.must(shapes.Check())
}

func TestAnOldEventIsUpcast(t *testing.T) {
	r := newRig(t)
	s, err := eventsource.Open(r.ctx, r.log, "shapes", shapes, addArea)
	r.must(err)
	_, err = s.Append(r.ctx, "a", eventsource.NoVersion, []shape{square{3}})
	r.must(err)
	_, err = s.Append(r.ctx, "a", 1, []shape{dot{}})
	r.says(err, "unknown event type eventsource_test.dot")
	r.must(s.Close())

	later := eventsource.Types[shape]{}.Add[*oblong](`ob"long`)
	_, err = eventsource.Open(r.ctx, r.log, "shapes", later, addArea)
	r.says(err, "square was removed")

	later = later.Upcast("square", func(old struct{ Side int }) (shape, error) { return &oblong{old.Side, old.Side}, nil })
	s, err = eventsource.Open(r.ctx, r.log, "shapes", later, addArea)
	r.must(err)
	var history []any
	for e, err := range s.History(r.ctx, "a") {
		r.must(err)
		history = append(history, *e.Event.(*oblong))
	}
	r.equal(history, "[{3 3}]")
}
