package journal

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/settings"
)

// Apply makes an entry's changes. It calls changed with each partition whose
// readers have news. After an error, only some of the changes have been made.
func (s *State) Apply(e Entry, changed func(Place)) error { return s.apply(e, false, changed) }

// Replay is Apply for entries whose carried bytes may not have reached their
// segments. The state keeps those, and so refers to the entries.
func (s *State) Replay(entries []Entry) error {
	for _, e := range entries {
		if err := s.apply(e, true, func(Place) {}); err != nil {
			return err
		}
	}
	return nil
}

func (s *State) apply(e Entry, keep bool, changed func(Place)) error {
	for d := (&decoder{rest: e}); len(d.rest) > 0; {
		kind := d.rest[0]
		d.rest = d.rest[1:]
		switch kind {
		case putTopic:
			s.putTopic(d)
		case deleteTopic:
			s.deleteTopic(d, changed)
		case deleteCursors:
			s.deleteCursors(string(d.bytes()))
		default:
			p := Place{uint64(d.number()), d.count(settings.MaxPartitions)}
			s.manifest(d, p).apply(d, kind, keep)
			if kind != putCursor {
				changed(p)
			}
		}
		if d.bad {
			return fmt.Errorf("%w: a change of kind %d is not valid", ErrDamaged, kind)
		}
	}
	return nil
}

// manifest returns a partition's manifest, or a spare one if its topic has gone.
func (s *State) manifest(d *decoder, p Place) *Manifest {
	if t := s.ByID[p.Topic]; t != nil && d.require(p.Index < len(t.Manifests)) {
		return &t.Manifests[p.Index]
	}
	return &Manifest{Segments: make([]Segment, 1)}
}

func (s *State) putTopic(d *decoder) {
	id, partitions, name := uint64(d.number()), d.count(settings.MaxPartitions), string(d.bytes())
	var config map[string]string
	d.json(&config)
	set, err := settings.Defaults(driver.Plain).With(config)
	t := s.ByID[id]
	if !d.require(err == nil && partitions > 0 && settings.CheckTopicName(name) == nil && s.ByName[name] == t) {
		return
	}
	if t == nil {
		t = &Topic{ID: id, Name: name, Manifests: make([]Manifest, partitions)}
		for i := range t.Manifests {
			t.Manifests[i].Segments = make([]Segment, 1)
		}
		s.ByID[id], s.ByName[name] = t, t
	}
	t.Settings = set
}

func (s *State) deleteTopic(d *decoder, changed func(Place)) {
	folders, name := d.count(settings.MaxPartitions), string(d.bytes())
	if !d.require(settings.CheckTopicName(name) == nil) {
		return
	}
	if s.Deleted[name] = folders; folders == 0 {
		delete(s.Deleted, name)
	}
	if t := s.ByName[name]; t != nil {
		delete(s.ByName, name)
		delete(s.ByID, t.ID)
		for i := range t.Manifests {
			changed(Place{t.ID, i})
		}
	}
}

func (s *State) deleteCursors(name string) {
	for _, t := range s.ByID {
		for i := range t.Manifests {
			delete(t.Manifests[i].Cursors, name)
		}
	}
}

func (m *Manifest) apply(d *decoder, kind byte, keep bool) {
	switch kind {
	case extend:
		m.extend(d, keep)
	case replace:
		m.replace(d)
	case raiseStart:
		m.Start = max(m.Start, min(d.number(), m.End()))
	case putCleaning:
		m.Cleaning = segment.Cleaning{}
		d.json(&m.Cleaning)
	case putCursor:
		position, name, data := driver.Position{Offset: d.number(), Floor: d.number()}, string(d.bytes()), d.bytes()
		if m.Cursors == nil {
			m.Cursors = map[string]Cursor{}
		}
		m.Cursors[name] = Cursor{position, bytes.Clone(data)}
	default:
		d.require(false)
	}
}

func (m *Manifest) extend(d *decoder, keep bool) {
	info, carried := d.info(), d.bytes()
	rolls := info.Base != m.Active().Base
	if !d.require(info.Next >= m.End() && int64(len(carried)) <= info.Size && (!rolls || info.Base >= m.End())) {
		return
	}
	if rolls {
		m.Segments = append(m.Segments, Segment{})
	}
	active := m.Active()
	active.Info = info
	if len(carried) > 0 {
		active.Unsynced = true
		if keep {
			active.Carried = append(active.Carried, Patch{info.Size - int64(len(carried)), carried})
		}
	}
}

func (m *Manifest) replace(d *decoder) {
	from, to := d.count(len(m.Segments)), d.count(len(m.Segments))
	var with []Segment
	for n := d.count(len(d.rest)); n > 0 && !d.bad; n-- {
		with = append(with, Segment{Info: d.info(), Generation: uint64(d.number())})
	}
	segments := slices.Concat(m.Segments[:from], with, m.Segments[to:])
	if d.require(from <= to && Ordered(segments) && segments[len(segments)-1].Next >= m.End()) {
		m.Segments = segments
		m.Swapped = m.End()
	}
}

// Ordered reports whether segments could be a partition's.
func Ordered(segments []Segment) bool {
	for i, s := range segments {
		if s.Next < s.Base || i > 0 && (s.Base <= segments[i-1].Base || s.Base < segments[i-1].Next) {
			return false
		}
	}
	return len(segments) > 0
}
