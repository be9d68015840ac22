package simtest

import (
	"fmt"
	"strconv"

	"github.com/weir/weir/changelog"
)

// records commits to a plain topic, a compacted one and a cursor at once.
type records struct {
	model      model
	partitions int
	settings   map[string]string
	written    int
	places     map[string]place // where each record was first seen
}

type place struct {
	partition int
	offset    int64
}

func newRecords(d dice) *records {
	return &records{model: newModel(), partitions: 1 + d.IntN(3), settings: d.compacted(), places: map[string]place{}}
}

func (w *records) open(l *life) error {
	if err := l.ensure("plain", changelog.TopicConfig{Partitions: w.partitions, SegmentBytes: 8 << 10}); err != nil {
		return err
	}
	return l.ensure("latest", changelog.TopicConfig{Partitions: w.partitions, Policy: changelog.Compact, Settings: w.settings})
}

func (w *records) step(l *life, d dice) error {
	switch d.IntN(20) {
	case 0, 1:
		return l.compact("latest")
	case 2:
		return w.check(l)
	}
	return w.commit(l, d)
}

func (w *records) commit(l *life, d dice) error {
	var batch []changelog.Record
	var text []string
	for range 1 + d.IntN(4) {
		w.written++
		number := strconv.Itoa(w.written)
		r := changelog.Record{
			Topic: "latest", Key: []byte(d.key(12)), Value: []byte(d.padded(number)),
			Headers: []changelog.Header{{Name: "number", Value: []byte(number)}},
		}
		switch d.IntN(8) {
		case 0, 1:
			r.Topic, r.Key = "plain", []byte(number)
		case 2, 3:
			r.Value, r.Tombstone = nil, true
		case 4:
			r.Value = nil
		}
		batch, text = append(batch, r), append(text, fmt.Sprintf("%s/%s #%s (%d bytes)", r.Topic, r.Key, number, len(r.Value)))
	}
	mark := strconv.Itoa(w.written)
	err := l.log.Commit(l.ctx, batch, changelog.Cursor{Name: "mark", Topic: "plain", Offset: -1, Data: []byte(mark)})
	return w.model.wrote(l, fmt.Sprint("commit ", text), err, func(s state) {
		s["cursor"] = mark
		for _, r := range batch {
			s.apply(r)
		}
	})
}

func (s state) apply(r changelog.Record) {
	key := r.Topic + "/" + string(r.Key)
	if s[key] = unpadded(string(r.Value)); r.Tombstone {
		delete(s, key)
	}
}

func (w *records) check(l *life) error {
	got := state{}
	for _, topic := range []string{"plain", "latest"} {
		records, err := l.read(topic)
		if err != nil {
			return err
		}
		w.checkOrder(l, records)
		for _, r := range records {
			got.apply(r)
		}
	}
	cursors, err := l.log.Cursors(l.ctx, "mark")
	if err != nil {
		return err
	}
	for _, c := range cursors {
		got["cursor"] = string(c.Data)
	}
	w.model.saw(l, "the topics", got)
	return nil
}

// checkOrder checks that records come once, as they were written, and never move.
func (w *records) checkOrder(l *life, records []changelog.Record) {
	last := map[int]int{}
	for _, r := range records {
		text := string(r.Headers[0].Value)
		number, _ := strconv.Atoi(text)
		if number <= last[r.Partition] {
			l.failf("P1, P8: %s-%d has record %d after %d", r.Topic, r.Partition, number, last[r.Partition])
		}
		last[r.Partition] = number
		if at, seen := w.places[text]; seen && at != (place{r.Partition, r.Offset}) {
			l.failf("P8: record %d of %s moved from %v to offset %d", number, r.Topic, at, r.Offset)
		} else if l.remembers() {
			w.places[text] = place{r.Partition, r.Offset}
		}
	}
}

func (w *records) settle(l *life) error {
	if err := l.shrunk("latest"); err != nil {
		return err
	}
	return w.check(l)
}

func (w *records) close() error { return nil }
