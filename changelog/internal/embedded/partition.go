package embedded

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/weir/weir/changelog/internal/journal"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
)

// A Partition is one partition of one topic. Once that topic is deleted, its
// methods fail with driver.ErrNoTopic, even if the name is used again.
type Partition struct {
	log   *Log
	name  driver.Partition
	place journal.Place
	dir   string

	appending semaphore    // guards the next two
	tail      segment.Info // the active segment, with the appends that await the journal
	named     int64        // one past the base of the last segment whose name is known to be durable

	tidying semaphore // held to change the closed segments

	// Guarded by Log.mu.
	readers  map[*reader]struct{}
	indexes  map[fileID]*index
	swapping chan struct{} // not nil from a swap's check of the holds to its end
}

// partition returns a topic's partition. The caller holds mu.
func (l *Log) partition(t *journal.Topic, i int) *Partition {
	place := journal.Place{Topic: t.ID, Index: i}
	p := l.partitions[place]
	if p == nil {
		name := driver.Partition{Topic: t.Name, Index: i}
		p = &Partition{
			log: l, name: name, place: place, dir: l.path(name.String()),
			appending: newSemaphore(), tidying: newSemaphore(), tail: t.Manifests[i].Active().Info,
			readers: map[*reader]struct{}{}, indexes: map[fileID]*index{},
		}
		l.partitions[place] = p
	}
	return p
}

// find looks a partition up by name. The caller holds mu.
func (l *Log) find(name driver.Partition) (*Partition, *journal.Topic, error) {
	t := l.state.ByName[name.Topic]
	if t == nil {
		return nil, nil, noTopic(name.Topic)
	}
	if name.Index < 0 || name.Index >= len(t.Manifests) {
		return nil, nil, fmt.Errorf("topic %q has no partition %d: it has 0 to %d", name.Topic, name.Index, len(t.Manifests)-1)
	}
	return l.partition(t, name.Index), t, nil
}

// Partitions returns a topic's partitions or, if it is empty, those of all.
func (l *Log) Partitions(topic string) (partitions []*Partition, err error) {
	add := func(t *journal.Topic) {
		for i := range t.Manifests {
			partitions = append(partitions, l.partition(t, i))
		}
	}
	if topic != "" {
		err = l.viewTopic(context.Background(), topic, add)
		return partitions, err
	}
	err = l.view(context.Background(), func() error {
		for _, t := range l.state.Topics() {
			add(t)
		}
		return nil
	})
	return partitions, err
}

// Name returns the partition's name.
func (p *Partition) Name() driver.Partition { return p.name }

// Dir returns the partition's folder, which exists once it has had a record.
func (p *Partition) Dir() string { return p.dir }

// Path returns the name of a segment's file.
func (p *Partition) Path(info segment.Info) string {
	return filepath.Join(p.dir, segment.Name(info.Base, segment.Log))
}

// manifest returns what the partition has committed. The caller holds mu.
func (p *Partition) manifest() (*journal.Manifest, error) {
	t := p.log.state.ByID[p.place.Topic]
	if t == nil {
		return nil, noTopic(p.name.Topic)
	}
	return &t.Manifests[p.place.Index], nil
}

// withManifest calls f under mu.
func (p *Partition) withManifest(f func(*journal.Manifest) error) error {
	return p.log.locked(func() error {
		m, err := p.manifest()
		if err != nil {
			return err
		}
		return f(m)
	})
}

// wake tells a partition's readers that there is news. The caller holds mu.
func (l *Log) wake(place journal.Place) {
	if p := l.partitions[place]; p != nil {
		for r := range p.readers {
			driver.Signal(r.options.Wake)
		}
	}
}

func (l *Log) wakeAll() {
	for place := range l.partitions {
		l.wake(place)
	}
}

// prune lets go of the files, indexes and partitions that the state no longer lists.
func (l *Log) prune() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.files.dropIf(fileID.gone)
	for place, p := range l.partitions {
		maps.DeleteFunc(p.indexes, func(id fileID, _ *index) bool { return id.gone() })
		if l.state.ByID[place.Topic] == nil {
			delete(l.partitions, place)
		}
	}
}

func infos(segments []journal.Segment) []segment.Info {
	out := slices.Grow([]segment.Info(nil), len(segments))
	for _, s := range segments {
		out = append(out, s.Info)
	}
	return out
}
