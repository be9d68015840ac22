package journal

import (
	"maps"
	"slices"
	"sort"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/settings"
)

// A State is all that a log has committed. Only [State.Apply] changes it.
type State struct {
	ByName map[string]*Topic
	ByID   map[uint64]*Topic
	// Deleted gives the partition count of each deleted topic whose folders may
	// still exist.
	Deleted map[string]int
}

// NewState returns the state of an empty log.
func NewState() *State {
	return &State{ByName: map[string]*Topic{}, ByID: map[uint64]*Topic{}, Deleted: map[string]int{}}
}

// A Topic is a topic, with its partitions.
type Topic struct {
	ID        uint64
	Name      string
	Settings  settings.Settings
	Manifests []Manifest
}

// A Manifest is what one partition holds.
type Manifest struct {
	Start    int64
	Segments []Segment // in order, and never empty; the last is the active one
	Cleaning segment.Cleaning
	Cursors  map[string]Cursor
	// Swapped is at least what the end was at the latest swap. So no record has
	// been dropped in favour of one at or past it.
	Swapped int64
}

// A Cursor is a stored position.
type Cursor struct {
	driver.Position
	Data []byte
}

// A Segment is one file of a partition. An empty one need not exist.
type Segment struct {
	segment.Info
	// Generation tells apart the files that have borne one name. It is zero
	// for the one that was appended to.
	Generation uint64
	// Unsynced is true if the journal holds the only durable copy of some bytes.
	Unsynced bool
	// Carried is those bytes, in order, if they were replayed.
	Carried []Patch
}

// A Patch is some of a segment's bytes.
type Patch struct {
	Position int64
	Data     []byte
}

// Active returns the segment that is appended to.
func (m *Manifest) Active() *Segment { return &m.Segments[len(m.Segments)-1] }

// End is the offset that the next record gets.
func (m *Manifest) End() int64 { return m.Active().Next }

// Find returns the index of the segment with that base.
func (m *Manifest) Find(base int64) (i int, ok bool) {
	i = sort.Search(len(m.Segments), func(i int) bool { return m.Segments[i].Base >= base })
	return i, i < len(m.Segments) && m.Segments[i].Base == base
}

// From returns the segments that are left once those that hold nothing at or
// past offset are taken off the front.
func (m *Manifest) From(offset int64) []Segment {
	rest := m.Segments[sort.Search(len(m.Segments), func(i int) bool { return m.Segments[i].Next > offset }):]
	for len(rest) > 0 && rest[0].Size == 0 {
		rest = rest[1:]
	}
	return rest
}

// Topics returns the topics, by name.
func (s *State) Topics() []*Topic {
	topics := make([]*Topic, 0, len(s.ByName))
	for _, name := range slices.Sorted(maps.Keys(s.ByName)) {
		topics = append(topics, s.ByName[name])
	}
	return topics
}

// Snapshot returns the entry that turns an empty state into this one, with
// every segment synced.
func (s *State) Snapshot() Entry {
	var e Entry
	for _, name := range slices.Sorted(maps.Keys(s.Deleted)) {
		e.DeleteTopic(name, s.Deleted[name])
	}
	for _, t := range s.Topics() {
		e.PutTopic(t.ID, t.Name, len(t.Manifests), t.Settings)
		for i := range t.Manifests {
			m, p := &t.Manifests[i], Place{t.ID, i}
			if m.End() > 0 {
				e.Replace(p, 0, 1, m.Segments)
				e.RaiseStart(p, m.Start)
				e.PutCleaning(p, m.Cleaning)
			}
			for _, name := range slices.Sorted(maps.Keys(m.Cursors)) {
				e.PutCursor(p, name, m.Cursors[name])
			}
		}
	}
	return e
}

// Synced notes that every segment has been synced.
func (s *State) Synced() {
	for _, t := range s.ByID {
		for _, m := range t.Manifests {
			for i := range m.Segments {
				m.Segments[i].Unsynced, m.Segments[i].Carried = false, nil
			}
		}
	}
}
