package cleaning

import (
	"context"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/segment"
)

// Outlines returns the segments of each of a topic's partitions.
func (c *Cleaner) Outlines(ctx context.Context, topic string) (all [][]segment.Outline, err error) {
	err = c.each(ctx, topic, false, func(_ context.Context, p *embedded.Partition) error {
		s, err := c.look(p)
		if err == nil {
			all = append(all, s.outlines())
		}
		return err
	})
	return all, err
}

// outlines deals the sections' bytes out to the segments, in order.
func (s survey) outlines() []segment.Outline {
	left, outlines := s.stats(), make([]segment.Outline, len(s.Segments))
	for i, g := range s.Segments {
		o := segment.Outline{Base: g.Base, Next: g.Next, Records: g.Records, Bytes: g.Size, State: "waiting"}
		o.CleanBytes = min(g.Size, left.CleanBytes)
		o.DirtyBytes = min(g.Size-o.CleanBytes, left.DirtyBytes)
		left.CleanBytes, left.DirtyBytes = left.CleanBytes-o.CleanBytes, left.DirtyBytes-o.DirtyBytes
		switch {
		case i == len(outlines)-1:
			o.State = "active"
		case o.DirtyBytes > 0:
			o.State = "dirty"
		case o.CleanBytes == g.Size:
			o.State = "clean"
		}
		outlines[i] = o
	}
	return outlines
}
