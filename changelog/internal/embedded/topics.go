package embedded

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/changelog/internal/journal"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/settings"
)

func noTopic(name string) error { return fmt.Errorf("topic %q: %w", name, driver.ErrNoTopic) }

func describe(t *journal.Topic) driver.Topic {
	return driver.Topic{Name: t.Name, ID: fmt.Sprintf("%016x", t.ID), Partitions: len(t.Manifests), Config: t.Settings.Config()}
}

// viewTopic calls f as view does.
func (l *Log) viewTopic(ctx context.Context, name string, f func(*journal.Topic)) error {
	return l.view(ctx, func() error {
		t := l.state.ByName[name]
		if t == nil {
			return noTopic(name)
		}
		f(t)
		return nil
	})
}

// CreateTopic implements [driver.Driver]. A partition's folder is made with its
// first record.
func (l *Log) CreateTopic(ctx context.Context, name string, partitions int, role driver.Role, config map[string]string) (created driver.Topic, err error) {
	if err := settings.CheckTopicName(name); err != nil {
		return created, err
	}
	if partitions < 1 || partitions > settings.MaxPartitions {
		return created, fmt.Errorf("topic %q cannot have %d partitions: give 1 to %d", name, partitions, settings.MaxPartitions)
	}
	s, err := settings.Defaults(role).With(config)
	if err != nil {
		return created, fmt.Errorf("topic %q: %w", name, err)
	}
	err = l.write(ctx, func() error {
		if err := l.sweep(); err != nil {
			return err
		}
		if err := l.checkFree(name, partitions); err != nil {
			return err
		}
		t := journal.Topic{ID: journal.NewID(), Name: name, Settings: s, Manifests: make([]journal.Manifest, partitions)}
		var e journal.Entry
		e.PutTopic(t.ID, name, partitions, s)
		created = describe(&t)
		return l.record(e)
	}, l.admin)
	return created, err
}

// maxPartitions bounds the partitions of all topics together, and so the topics.
// Each has a manifest in memory, which every checkpoint writes.
const maxPartitions = 1 << 16

// checkFree refuses a topic that there is no room for, or whose folders would be
// another's, on any system.
func (l *Log) checkFree(name string, partitions int) error {
	err := l.locked(func() error {
		all := partitions
		for other, t := range l.state.ByName {
			all += len(t.Manifests)
			if other == name {
				return fmt.Errorf("topic %q: %w", name, driver.ErrTopicExists)
			}
			if strings.EqualFold(other, name) {
				return fmt.Errorf("topics %q and %q would share folders on macOS and Windows: choose another name", name, other)
			}
		}
		if all > maxPartitions {
			return fmt.Errorf("topic %q would bring the log to %d partitions, and the limit is %d: delete a topic, or use fewer", name, all, maxPartitions)
		}
		return nil
	})
	if err != nil {
		return err
	}
	names, err := l.options.FS.List(l.dir)
	for i := range partitions {
		folder := driver.Partition{Topic: name, Index: i}.String()
		if _, taken := slices.BinarySearch(names, folder); taken {
			return fmt.Errorf("topic %q needs %s, which is there and is no part of the log: move it away", name, l.path(folder))
		}
	}
	return err
}

// Topic implements [driver.Driver].
func (l *Log) Topic(ctx context.Context, name string) (topic driver.Topic, err error) {
	err = l.viewTopic(ctx, name, func(t *journal.Topic) { topic = describe(t) })
	return topic, err
}

// Topics implements [driver.Driver].
func (l *Log) Topics(ctx context.Context) (topics []driver.Topic, err error) {
	err = l.view(ctx, func() error {
		for _, t := range l.state.Topics() {
			topics = append(topics, describe(t))
		}
		return nil
	})
	return topics, err
}

// AlterTopic implements [driver.Driver].
func (l *Log) AlterTopic(ctx context.Context, name string, config map[string]string) error {
	return l.write(ctx, func() error {
		var t journal.Topic
		if err := l.viewTopic(ctx, name, func(found *journal.Topic) { t = *found }); err != nil {
			return err
		}
		s, err := t.Settings.With(config)
		if err != nil {
			return fmt.Errorf("topic %q: %w", name, err)
		}
		// A swap that has checked the old settings ends first.
		partitions, err := l.Partitions(name)
		if err != nil {
			return err
		}
		var e journal.Entry
		e.PutTopic(t.ID, name, len(t.Manifests), s)
		return l.write(ctx, func() error { return l.record(e) }, tidyingLocks(partitions)...)
	}, l.admin)
}

func tidyingLocks(partitions []*Partition) (locks []semaphore) {
	for _, p := range partitions {
		locks = append(locks, p.tidying)
	}
	return locks
}

// DeleteTopic implements [driver.Driver]. Recovery finishes removing the folders.
func (l *Log) DeleteTopic(ctx context.Context, name string) error {
	if name == "" {
		return noTopic(name)
	}
	return l.write(ctx, func() error {
		partitions, err := l.Partitions(name)
		if err != nil {
			return err
		}
		locks := tidyingLocks(partitions)
		for _, p := range partitions {
			locks = append(locks, p.appending)
		}
		var e journal.Entry
		e.DeleteTopic(name, len(partitions))
		if err := l.write(ctx, func() error { return l.record(e) }, locks...); err != nil {
			return err
		}
		l.prune()
		return l.sweep()
	}, l.admin)
}

// sweep removes the folders of deleted topics. The caller holds admin.
func (l *Log) sweep() error {
	l.mu.Lock()
	deleted := maps.Clone(l.state.Deleted)
	l.mu.Unlock()
	if len(deleted) == 0 {
		return nil
	}
	var e journal.Entry
	for name, folders := range deleted {
		for i := range folders {
			if err := l.options.FS.RemoveAll(l.path(driver.Partition{Topic: name, Index: i}.String())); err != nil {
				return fmt.Errorf("removing the files of the deleted topic %q: %w", name, err)
			}
		}
		e.DeleteTopic(name, 0)
	}
	if err := l.options.FS.SyncDir(l.dir); err != nil {
		return l.fail(err)
	}
	return l.record(e)
}

// Bounds implements [driver.Driver].
func (l *Log) Bounds(ctx context.Context, topic string) (bounds []driver.Bounds, err error) {
	err = l.viewTopic(ctx, topic, func(t *journal.Topic) {
		bounds = make([]driver.Bounds, len(t.Manifests))
		for i := range bounds {
			m := &t.Manifests[i]
			bounds[i] = driver.Bounds{Start: m.Start, End: m.End(), Floor: m.Cleaning.Mark}
		}
	})
	return bounds, err
}

// Sizes returns the bytes in each partition's segments.
func (l *Log) Sizes(ctx context.Context, topic string) (sizes []int64, err error) {
	err = l.viewTopic(ctx, topic, func(t *journal.Topic) {
		sizes = make([]int64, len(t.Manifests))
		for i, m := range t.Manifests {
			for _, s := range m.Segments {
				sizes[i] += s.Size
			}
		}
	})
	return sizes, err
}

// Purge implements [driver.Driver]. It raises the start, and leaves the files
// below it to the cleaner.
func (l *Log) Purge(ctx context.Context, name driver.Partition, before int64) error {
	return l.write(ctx, func() error {
		var e journal.Entry
		err := l.locked(func() error {
			p, t, err := l.find(name)
			if err == nil && before > t.Manifests[name.Index].Start {
				e.RaiseStart(p.place, before)
			}
			return err
		})
		if len(e) == 0 {
			return err
		}
		return l.record(e)
	})
}

// Cursors implements [driver.Driver]. They come by name, topic and partition.
func (l *Log) Cursors(ctx context.Context, name string) (cursors []driver.Cursor, err error) {
	err = l.view(ctx, func() error {
		for _, t := range l.state.Topics() {
			for i := range t.Manifests {
				for n, c := range t.Manifests[i].Cursors {
					if name == "" || n == name {
						p := driver.Partition{Topic: t.Name, Index: i}
						cursors = append(cursors, driver.Cursor{Name: n, Partition: p, Position: c.Position, Data: bytes.Clone(c.Data)})
					}
				}
			}
		}
		return nil
	})
	slices.SortStableFunc(cursors, func(a, b driver.Cursor) int { return cmp.Compare(a.Name, b.Name) })
	return cursors, err
}

// DeleteCursors implements [driver.Driver].
func (l *Log) DeleteCursors(ctx context.Context, name string) error {
	var e journal.Entry
	e.DeleteCursors(name)
	return l.write(ctx, func() error { return l.record(e) })
}
