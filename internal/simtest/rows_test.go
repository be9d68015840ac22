package simtest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

const rowKeys = 16

var errRefused = errors.New("refused by the caller")

// rows writes, erases and reads a table, which followers come to and leave.
type rows struct {
	model      model
	partitions int
	settings   map[string]string
	tokens     map[string][]string // all that each key has had
	erasing    map[string][]string // those of erasures that were cut short
	flushed    int64               // offsets that the local state is known to have
	flushedIn  int                 // the life that showed it

	table    *table.Table[string, string]
	follower *follower
}

func newRows(d dice) *rows {
	return &rows{
		model: newModel(), partitions: 1 + d.IntN(3), settings: d.compacted(),
		tokens: map[string][]string{}, erasing: map[string][]string{},
	}
}

func (w *rows) open(l *life) (err error) {
	if l.stateLost >= w.flushedIn || l.stateHarmed {
		w.flushed = 0
	}
	var replayed int64
	w.table, err = table.Open(l.ctx, l.log, "rows", serde.String(), serde.String(),
		table.Partitions(w.partitions), table.TopicSettings(w.settings), table.OnRestore(func(p table.Progress) { replayed = p.Done }))
	if err != nil {
		return err
	}
	end, err := w.end(l)
	if err == nil && replayed > end-w.flushed && !l.damaged && !l.fs.unreadable.Load() {
		l.failf("P4: the table replayed %d offsets, and its tail has %d", replayed, end-w.flushed)
	}
	return err
}

// end sums the ends of the changelog's partitions.
func (w *rows) end(l *life) (sum int64, err error) {
	topic, err := l.log.Topic(l.ctx, "rows")
	for _, e := range topic.Extents {
		sum += e.End
	}
	return sum, err
}

func (w *rows) step(l *life, d dice) error {
	key := d.key(rowKeys)
	switch n := d.IntN(40); {
	case n < 1:
		return w.erase(l, key)
	case n < 5:
		return w.compact(l)
	case n < 7:
		return w.check(l)
	case n < 9:
		return w.switchFollower(l, d)
	case n < 13:
		value, ok, err := w.table.Get(l.ctx, key)
		if err == nil {
			w.model.sawKey(l, "Get", key, unpadded(value), ok)
		}
		return err
	case n < 19:
		return w.model.wrote(l, "delete "+key, w.table.Delete(l.ctx, key), func(s state) { delete(s, key) })
	case n < 21:
		return w.model.wrote(l, "put an empty "+key, w.table.Put(l.ctx, key, ""), func(s state) { s[key] = "" })
	case n < 28:
		return w.batch(l, d)
	}
	token := d.token()
	err := w.table.Put(l.ctx, key, d.padded(token))
	if err == nil && l.remembers() {
		w.tokens[key] = append(w.tokens[key], token)
	}
	return w.model.wrote(l, "put "+key+"="+token, err, func(s state) { s[key] = token })
}

// batch writes several keys, and sometimes changes its mind.
func (w *rows) batch(l *life, d dice) error {
	puts, values, deletes, refuse := state{}, state{}, []string{d.key(rowKeys), d.key(rowKeys)}, d.chance(0.15)
	large := d.chance(0.05) // too large for the smallest budget, so that it is staged
	for range 1 + d.IntN(8) {
		key := d.key(rowKeys)
		puts[key] = d.token()
		if values[key] = d.padded(puts[key]); large {
			values[key] = puts[key] + strings.Repeat(".", 100<<10)
		}
	}
	err := w.table.Batch(l.ctx, func(b *table.Batch[string, string]) (err error) {
		value, ok, err := b.Get(deletes[0])
		if err == nil && w.model.doubted != l.number {
			w.model.sawKey(l, "a batch's Get", deletes[0], unpadded(value), ok)
		}
		for _, key := range deletes {
			err = errors.Join(err, b.Delete(key))
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			err = errors.Join(err, b.Put(key, values[key]))
		}
		if refuse {
			return errRefused
		}
		return err
	})
	if errors.Is(err, errRefused) {
		return nil
	}
	return w.model.wrote(l, fmt.Sprint("batch: delete ", deletes, ", put ", puts), err, func(s state) {
		for _, key := range deletes {
			delete(s, key)
		}
		maps.Copy(s, puts)
	})
}

func (w *rows) erase(l *life, key string) error {
	held := !slices.ContainsFunc(w.model.states, func(s state) bool { _, ok := s[key]; return !ok })
	err := w.table.Erase(l.ctx, key)
	_ = w.model.erased(l, "erase "+key, err, func(s state) { delete(s, key) })
	if err == nil && !l.dead() {
		l.gone(w.tokens[key])
	} else if held && l.dead() {
		w.erasing[key] = w.tokens[key]
	}
	delete(w.tokens, key)
	return err
}

// compact also flushes the local state.
func (w *rows) compact(l *life) error {
	end, err := w.end(l)
	if err == nil {
		err = l.compact("rows")
	}
	if err == nil && l.remembers() && w.model.doubted != l.number {
		w.flushed, w.flushedIn = end, l.number
	}
	return err
}

func (w *rows) check(l *life) error {
	got, err := scan(l, w.table.All(l.ctx))
	if err != nil {
		return err
	}
	w.model.saw(l, "the table", got)
	for key, tokens := range w.erasing {
		// The tombstone was committed, so the opening has finished the erasure.
		if _, kept := got[key]; !kept && !l.fs.struck.Load() {
			l.gone(tokens)
		}
	}
	clear(w.erasing)
	records, err := l.read("rows")
	if err != nil {
		return err
	}
	w.model.saw(l, "the table's changelog", replay(records))
	if w.follower != nil {
		return w.follower.check(l, &w.model)
	}
	return nil
}

// switchFollower stops the follower, or starts one, in this process or beside it.
func (w *rows) switchFollower(l *life, d dice) (err error) {
	if w.follower != nil {
		l.history.notef("stop following")
		return errors.Join(w.follower.check(l, &w.model), w.stopFollower())
	}
	var own *changelog.Log
	if d.chance(0.3) {
		if own, err = l.beside(); err != nil {
			return err
		}
	}
	l.history.notef("follow (read-only: %v)", own != nil)
	w.follower = &follower{own: own}
	if err := w.follower.open(l, "rows"); err != nil {
		return err
	}
	return w.follower.check(l, &w.model)
}

func (w *rows) stopFollower() (err error) {
	if w.follower != nil {
		err, w.follower = w.follower.close(), nil
	}
	return err
}

func (w *rows) settle(l *life) error {
	if err := l.shrunk("rows"); err != nil {
		return err
	}
	if err := w.switchFollower(l, newDice(l.seed)); err != nil {
		return err
	}
	return w.check(l)
}

func (w *rows) close() error {
	err := w.stopFollower()
	if w.table != nil {
		err, w.table = errors.Join(err, w.table.Close()), nil
	}
	return err
}
