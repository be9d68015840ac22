package changelog

import (
	"cmp"
	"context"
	"fmt"

	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
)

// A Topic describes a topic as it is now.
type Topic struct {
	Name string
	// TopicConfig holds every setting in force, both typed and in Settings.
	TopicConfig
	// Extents say what each partition holds.
	Extents []Extent
	// Bytes is the size of all its segments, or -1 where the log cannot tell.
	Bytes int64
}

// An Extent is what one partition holds: offsets from Start up to, and not
// including, End. Compaction leaves gaps, so there may be fewer records.
type Extent struct {
	Start, End int64
	Bytes      int64 // or -1 where the log cannot tell
}

// CreateTopic creates a topic, or fails with [ErrTopicExists]. A name is 1 to
// 249 letters, digits, dots, hyphens and underscores.
func (l *Log) CreateTopic(ctx context.Context, name string, config TopicConfig) error {
	named, err := config.named()
	if err != nil {
		return fmt.Errorf("topic %q: %w", name, err)
	}
	_, err = l.core().Driver().CreateTopic(ctx, name, cmp.Or(config.Partitions, 1), driver.Plain, named)
	return err
}

// AlterTopic changes the settings that config gives, and leaves the others.
func (l *Log) AlterTopic(ctx context.Context, name string, config TopicConfig) error {
	named, err := config.named()
	if err != nil {
		return fmt.Errorf("topic %q: %w", name, err)
	}
	t, err := l.core().Driver().Topic(ctx, name)
	if err != nil {
		return err
	}
	if config.Partitions != 0 && config.Partitions != t.Partitions {
		return fmt.Errorf("topic %q has %d partitions, and its keys are placed by that number: copy it to a new topic for %d",
			name, t.Partitions, config.Partitions)
	}
	return l.core().Driver().AlterTopic(ctx, name, named)
}

// DeleteTopic deletes a topic, with its records and the cursors on it.
func (l *Log) DeleteTopic(ctx context.Context, name string) error {
	return l.core().DeleteTopic(ctx, name)
}

// Topic describes a topic, or fails with [ErrNoTopic].
func (l *Log) Topic(ctx context.Context, name string) (Topic, error) {
	t, err := l.core().Driver().Topic(ctx, name)
	if err != nil {
		return Topic{}, err
	}
	bounds, err := l.core().Driver().Bounds(ctx, name)
	if err != nil {
		return Topic{}, err
	}
	topic := Topic{Name: name, TopicConfig: configOf(t), Bytes: -1}
	for _, b := range bounds {
		topic.Extents = append(topic.Extents, Extent{b.Start, b.End, -1})
	}
	if d, ok := core.As[sizer](l.core()); ok {
		sizes, err := d.Sizes(ctx, name)
		if err != nil {
			return Topic{}, err
		}
		topic.Bytes = 0
		for i, size := range sizes[:min(len(sizes), len(bounds))] {
			topic.Extents[i].Bytes = size
			topic.Bytes += size
		}
	}
	return topic, nil
}

// A sizer is a driver that knows the bytes in each partition of a topic.
type sizer interface {
	Sizes(ctx context.Context, topic string) ([]int64, error)
}

// Topics returns the names of all topics, in order. Those of weir's own start
// with "_weir_".
func (l *Log) Topics(ctx context.Context) ([]string, error) {
	topics, err := l.core().Driver().Topics(ctx)
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.Name
	}
	return names, err
}
