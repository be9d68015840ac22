package goldentest

import (
	"fmt"
	"time"

	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

// A place and a reading have a field of each common kind, to pin their encodings.
type place struct {
	Site  string
	Floor int
	Depth float64
	Since time.Time
}

type reading struct {
	Value  float64
	Count  uint16
	Valid  bool
	Raw    []byte
	Tags   []string
	Limits map[string]int64
	Taken  time.Time
	Note   *string
}

type visit struct{ Page string }

var text = serde.String()

func (s site) openReadings() (*table.Table[place, reading], error) {
	return table.Open(s.ctx, s.log, "readings", serde.Ordered[place](), serde.MsgPack[reading](), table.Partitions(2))
}

func (s site) readings() *table.Table[place, reading] {
	t, err := s.openReadings()
	ok(s.T, err)
	return t
}

func (s site) openVisits[V any](values serde.Serde[V]) *table.Table[string, V] {
	t, err := table.Open(s.ctx, s.log, "visits", text, values, table.TTL(lifetime))
	ok(s.T, err)
	return t
}

// visits has rows in two versions of its type.
func (s site) visits() *table.Table[string, visit] {
	return s.openVisits(serde.Versioned(text).Upgrade(serde.JSON[visit](), func(page string) (visit, error) { return visit{page}, nil }))
}

var cellar, attic, shed = place{"home", -1, -2.5, second(1)}, place{"home", 3, 0, second(2)}, place{"yard", 0, 1, second(3)}

func (s site) writeTables() {
	t := s.readings()
	ok(s.T, t.Put(s.ctx, cellar, reading{11.5, 300, true, []byte{0, 255}, []string{"damp"}, map[string]int64{"low": -40}, second(4), nil}))
	ok(s.T, t.Put(s.ctx, attic, reading{Taken: second(5)}))
	ok(s.T, t.Put(s.ctx, shed, reading{Value: 1}))
	ok(s.T, t.Delete(s.ctx, shed))

	old := s.openVisits(text)
	ok(s.T, old.Put(s.ctx, "ada", "/old"))
	ok(s.T, old.Close())
	ok(s.T, s.visits().Put(s.ctx, "bob", visit{"/new"}))
}

func (s site) checkTables() {
	t := s.readings()
	s.want("readings", lines(s, t.All(s.ctx), func(r table.Row[place, reading]) string {
		k, v := r.Key, r.Value
		return fmt.Sprintln(k.Site, k.Floor, k.Depth, k.Since.Sub(epoch), v.Value, v.Count, v.Valid, fmt.Sprintf("%d", v.Raw), v.Tags, v.Limits, v.Taken.Sub(epoch), v.Note)
	}), "home -1 -2.5 1s 11.5 300 true [0 255] [damp] map[low:-40] 4s <nil>\n", "home 3 0 2s 0 0 false [] [] map[] 5s <nil>\n")
	for key, want := range map[place]string{cellar: "true", attic: "true", shed: "false"} {
		_, found, err := t.Get(s.ctx, key) // which encodes and places the key anew
		ok(s.T, err)
		s.equal(fmt.Sprint("a row at ", key), found, want)
	}
	s.want("visits", lines(s, s.visits().All(s.ctx), showRow), "ada={/old}", "bob={/new}")
}

func showRow[K, V any](r table.Row[K, V]) string { return fmt.Sprintf("%v=%v", r.Key, r.Value) }
