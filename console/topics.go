package console

import (
	"context"
	"errors"

	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/wire"
)

func (c *Console) listTopics(k *call) error {
	topics, err := c.core.Driver().Topics(k.ctx)
	if err != nil {
		return err
	}
	var list wire.Topics
	for _, t := range topics {
		shown, err := c.measure(k.ctx, t)
		if err == nil {
			list.Topics = append(list.Topics, shown)
		} else if !errors.Is(err, driver.ErrNoTopic) { // deleted meanwhile
			return err
		}
	}
	return k.reply(list, nil)
}

func (c *Console) showTopic(k *call) error {
	t, err := c.core.Driver().Topic(k.ctx, k.r.PathValue("topic"))
	if err != nil {
		return err
	}
	return k.reply(c.measure(k.ctx, t))
}

func (c *Console) measure(ctx context.Context, t driver.Topic) (wire.Topic, error) {
	now, err := c.log.Topic(ctx, t.Name)
	shown := wire.Topic{Name: t.Name, ID: t.ID, Compacted: t.Compacted(), Config: t.Config, Bytes: now.Bytes}
	for i, e := range now.Extents {
		shown.Partitions = append(shown.Partitions, wire.Extent{Partition: i, Start: e.Start, End: e.End, Bytes: e.Bytes})
	}
	return shown, err
}

// A compaction is a topic as the compactor sees it.
type compaction struct {
	Partitions []partitionCompaction `json:"partitions"`
}

type partitionCompaction struct {
	Stats    compactor.Stats    `json:"stats"`
	Decision compactor.Decision `json:"decision"`
	Segments []segment.Outline  `json:"segments"`
}

// An outliner is a driver that keeps segments.
type outliner interface {
	Outlines(ctx context.Context, topic string) ([][]segment.Outline, error)
}

func (c *Console) showCompaction(k *call) error {
	topic := k.r.PathValue("topic")
	stats, err := c.log.Stats(k.ctx, topic)
	if err != nil {
		return err
	}
	decisions, err := c.log.Explain(k.ctx, topic)
	if err != nil {
		return err
	}
	var outlines [][]segment.Outline
	if d, ok := core.As[outliner](c.core); ok {
		outlines, err = d.Outlines(k.ctx, topic)
	}
	var shown compaction
	for i := range min(len(stats), len(decisions), len(outlines)) {
		shown.Partitions = append(shown.Partitions, partitionCompaction{stats[i], decisions[i], outlines[i]})
	}
	return k.reply(shown, err)
}
