package simtest

import (
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

const ttl = 10 * time.Second

// expiring writes a table with a TTL. It makes the clock's jumps itself, so that
// none falls within one of its calls.
type expiring struct {
	partitions int
	settings   map[string]string
	versions   map[string][]version // what each key may hold
	table      *table.Table[string, string]
}

// A version was written between two times. One with no token stands for no row.
type version struct {
	token    string
	from, to time.Time
}

func newExpiring(d dice) *expiring {
	return &expiring{partitions: 1 + d.IntN(2), settings: d.compacted(), versions: map[string][]version{}}
}

func (w *expiring) open(l *life) (err error) {
	w.table, err = table.Open(l.ctx, l.log, "expiring", serde.String(), serde.String(),
		table.Partitions(w.partitions), table.TopicSettings(w.settings), table.TTL(ttl))
	return err
}

func (w *expiring) step(l *life, d dice) error {
	switch d.IntN(10) {
	case 0:
		return l.compact("expiring")
	case 1, 2:
		l.jumpClock(d)
		return w.check(l)
	}
	key, v := d.key(8), version{token: d.token(), from: l.clock.Now().Truncate(time.Millisecond)}
	err := w.table.Put(l.ctx, key, v.token)
	v.to = l.clock.Now()
	l.history.notef("put expiring %s=%s at %v: %v", key, v.token, v.to, err)
	if w.versions[key] == nil {
		w.versions[key] = []version{{}}
	}
	if l.dead() || errors.Is(err, changelog.ErrUnknown) {
		w.versions[key] = append(w.versions[key], v)
	} else if err == nil {
		w.versions[key] = []version{v}
	}
	return err
}

func (w *expiring) check(l *life) error {
	before := l.clock.Now()
	got, err := scan(l, w.table.All(l.ctx))
	if err != nil {
		return err
	}
	for key, versions := range w.versions {
		token, present := got[key]
		delete(got, key)
		if !slices.ContainsFunc(versions, func(v version) bool {
			if present {
				return v.token == token && before.Before(v.to.Add(ttl))
			}
			return !l.clock.latest().Before(v.from.Add(ttl))
		}) {
			l.failf("P2, P6, P8: at %v the expiring %s is %q, and was written as %v", before, key, token, versions)
		}
	}
	if len(got) > 0 {
		l.failf("P3: nobody wrote the expiring rows %v", got)
	}
	return nil
}

func (w *expiring) settle(l *life) error {
	time.Sleep(3 * ttl)
	records, err := l.read("expiring")
	if left := replay(records); len(left) > 0 {
		l.failf("P7: expired rows were never deleted: %v", left)
	}
	return errors.Join(err, l.shrunk("expiring"))
}

func (w *expiring) close() (err error) {
	if w.table != nil {
		err, w.table = w.table.Close(), nil
	}
	return err
}
