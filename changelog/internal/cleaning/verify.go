package cleaning

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/segment"
)

// Verify reads all of a topic, and returns what is damaged. It takes no claim,
// so it works beside another process's cleaner too.
func (c *Cleaner) Verify(ctx context.Context, topic string) (damage []compactor.Damage, err error) {
	space := new(workspace)
	err = c.each(ctx, topic, false, func(ctx context.Context, p *embedded.Partition) error {
		j := &job{Cleaner: c, workspace: space, partition: p, work: new(effort)}
		if err := j.resurvey(); err != nil {
			return err
		}
		for from, end := int64(0), j.End; ; {
			left := j.overlapping(from, end)
			if len(left) == 0 {
				return nil
			}
			found, err := j.inspect(ctx, left[0], func(batch.Batch) error { return nil })
			if errors.Is(err, embedded.ErrChanged) {
				err = errors.Join(context.Cause(ctx), j.resurvey())
			} else {
				damage, from = append(damage, found...), left[0].Next
			}
			if err != nil {
				return err
			}
		}
	})
	return damage, err
}

// Salvage rewrites a topic's damaged segments with their sound batches, and
// returns what it has dropped.
func (c *Cleaner) Salvage(ctx context.Context, topic string) (lost []compactor.Damage, err error) {
	err = c.each(ctx, topic, true, func(ctx context.Context, p *embedded.Partition) error {
		return c.withJob(ctx, p, func(j *job) error {
			for _, g := range j.overlapping(0, j.End) {
				dropped, err := j.salvage(ctx, g)
				if err != nil {
					return err
				}
				lost = append(lost, dropped...)
			}
			return j.report(ctx, nil)
		})
	})
	return lost, err
}

func (j *job) salvage(ctx context.Context, g segment.Info) ([]compactor.Damage, error) {
	lost, err := j.inspect(ctx, g, func(batch.Batch) error { return nil })
	if err != nil || len(lost) == 0 {
		return nil, err
	}
	if err := j.rollBelow(ctx, g.Next); err != nil {
		return nil, err
	}
	g = j.overlapping(g.Base, g.Next)[0] // it may have grown before it was closed
	s := j.newSweep()
	if lost, err = j.inspect(ctx, g, func(b batch.Batch) error { return s.out.add(ctx, g, b) }); err != nil {
		s.out.discard()
		return nil, err
	}
	s.old = []segment.Info{g}
	if err := s.swap(ctx); err != nil {
		return nil, err
	}
	for _, d := range lost {
		j.logger.WarnContext(ctx, "damaged records were dropped", "partition", j.partition.Name(), "damage", d.String())
	}
	return lost, nil
}

// inspect passes sound the segment's sound batches, and returns the stretches
// between them.
func (j *job) inspect(ctx context.Context, g segment.Info, sound func(batch.Batch) error) (damage []compactor.Damage, err error) {
	file, err := j.partition.Open(g)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	j.scanner.Reset(file, j.partition.Path(g), g, 0)
	position, offset := int64(0), g.Base // just past the last sound batch
	var cause error                      // of the damage since then
	reach := func(at, base int64) {
		if cause != nil {
			name := j.partition.Name()
			damage = append(damage, compactor.Damage{
				Topic: name.Topic, Partition: name.Index, File: j.partition.Path(g),
				Position: position, Bytes: at - position, From: offset, To: base, Cause: cause.Error(),
			})
		}
		cause = nil
	}
	for {
		err := j.resume(ctx, func(b batch.Batch) error {
			if err := j.checkRecords(b); err != nil {
				if cause == nil {
					cause = err
				}
				return nil
			}
			reach(j.scanner.Position()-int64(len(b)), b.Base())
			position, offset = j.scanner.Position(), b.Next()
			return sound(b)
		})
		if err == nil {
			reach(g.Size, g.Next)
			return damage, nil
		}
		found, damaged := errors.AsType[*segment.DamageError](err)
		if !damaged {
			return nil, err
		}
		if cause == nil {
			cause = found.Err
		}
		if err := j.scanner.SkipDamage(); err != nil {
			return nil, err
		}
	}
}

// checkRecords checks what a right checksum does not prove.
func (j *job) checkRecords(b batch.Batch) (err error) {
	if j.records, err = b.AppendRecords(j.records[:0]); err != nil {
		return err
	}
	next := b.Base()
	for i := range j.records {
		offset := j.records[i].Offset
		if offset < next || offset >= b.Next() {
			return fmt.Errorf("%w: offset %d is out of order", batch.ErrDamaged, offset)
		}
		next = offset + 1
	}
	return nil
}
