package cleaning

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/segment"
	"github.com/weir/weir/internal/settings"
)

// mergeBelow is the size under which a segment is rewritten merely to join its
// neighbour, unless segment.bytes is smaller.
const mergeBelow = 4 << 20

// A sieve decides which records stay. It meets each batch once, in order.
type sieve interface {
	// doomed reports whether a whole segment goes, unread.
	doomed(g segment.Info) bool
	// sift clears the flags of the records that go.
	sift(b batch.Batch, keep []bool) error
}

// A sweep puts segments through a sieve, oldest first. It leaves alone a
// segment that loses nothing, and swaps the others for their survivors a run at
// a time, so that it needs about one segment of spare disk.
//
// Each swap is a commit point. Going oldest first makes every one of them safe
// to stop at: a tombstone never goes before the records that it deletes.
type sweep struct {
	*job
	state segment.Cleaning // what the next swap commits
	start int64            // the start that it commits, if that rises
	old   []segment.Info   // the run that out replaces
	out   output
}

func (j *job) newSweep() sweep {
	return sweep{job: j, state: j.Cleaning, out: output{job: j}}
}

// run leaves the last run for finish to swap.
func (s *sweep) run(ctx context.Context, segments []segment.Info, sv sieve) (err error) {
	defer func() {
		if err != nil {
			s.out.discard()
		}
	}()
	for i, g := range segments {
		if s.out.size() >= s.Settings.SegmentBytes/2 {
			if err := s.swap(ctx); err != nil {
				return err
			}
		}
		if g.Next <= s.Start || sv.doomed(g) {
			s.old = append(s.old, g)
			continue
		}
		merge := s.small(g) && (s.out.joins(g) || i+1 < len(segments) && s.small(segments[i+1]) && s.near(g, segments[i+1]))
		rewritten, err := s.rewrite(ctx, g, sv, merge)
		switch {
		case err != nil:
		case rewritten:
			s.old = append(s.old, g)
		case len(s.old) > 0: // a run has no holes
			err = s.swap(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *job) small(g segment.Info) bool { return g.Size < min(mergeBelow, j.Settings.SegmentBytes/2) }

// near reports whether the records of b may share a file with those of a.
// Retention and the lags go by whole segments, so merging must not tie old
// records to much newer ones.
func (j *job) near(a, b segment.Info) bool {
	set := j.Settings
	apart := max(j.since(a.FirstWritten)-j.since(b.LastWritten), (j.since(newest(a)) - j.since(newest(b))).Abs())
	if set.Delete && set.Retention != settings.Forever && apart > set.Retention/4 {
		return false
	}
	return j.since(b.LastWritten) >= set.MinCompactionLag
}

// rewrite sifts a segment. Output starts only at the first record that goes,
// unless it is forced.
func (s *sweep) rewrite(ctx context.Context, g segment.Info, sv sieve, force bool) (rewritten bool, err error) {
	rewritten = force
	err = s.scan(ctx, g, func(b batch.Batch) error {
		if b.Count() < 0 || int64(b.Count()) > min(b.Next()-b.Base(), g.Records) {
			return s.scanner.Damage(s.scanner.Position()-int64(len(b)), b.Base(), fmt.Errorf("%w: it claims %d records", batch.ErrDamaged, b.Count()))
		}
		if err := sv.sift(b, s.keepAll(b.Count())); err != nil {
			return err
		}
		whole := len(s.keep) > 0 && !slices.Contains(s.keep, false)
		if !whole && !rewritten {
			rewritten = true
			if err := s.copyFront(ctx, g, s.scanner.Position()-int64(len(b))); err != nil {
				return err
			}
		}
		switch {
		case !rewritten || !slices.Contains(s.keep, true):
			return nil
		case whole:
			return s.out.add(ctx, g, b)
		}
		if s.filtered, err = batch.Filter(s.filtered[:0], b, func(i int) bool { return s.keep[i] }); err != nil {
			return s.scanner.Damage(s.scanner.Position()-int64(len(b)), b.Base(), err)
		}
		return s.out.add(ctx, g, s.filtered)
	})
	return rewritten, err
}

// copyFront goes back for the untouched batches before a position.
func (s *sweep) copyFront(ctx context.Context, g segment.Info, position int64) error {
	if position == 0 {
		return nil
	}
	again := *s.job
	again.workspace = &workspace{scanner: s.spare}
	defer func() { s.spare = again.scanner }()
	return ignoreEnough(again.scan(ctx, g, func(b batch.Batch) error {
		if again.scanner.Position() > position {
			return errEnough
		}
		return s.out.add(ctx, g, b)
	}))
}

// finish makes the last swap, which records the work done since started.
func (s *sweep) finish(ctx context.Context, started time.Time, before effort) error {
	if err := s.out.close(ctx); err != nil {
		s.out.discard()
		return err
	}
	s.record(&s.state, started, before)
	return s.swap(ctx)
}

func (s *sweep) swap(ctx context.Context) error {
	if err := s.out.close(ctx); err != nil {
		s.out.discard()
		return err
	}
	// Whoever began to hold tombstones since the survey stops the swap, unless
	// they are overdue.
	overdue := s.state.Mark <= s.overdue()
	err := s.partition.Swap(ctx, embedded.Swap{
		From: s.Snapshot, Old: s.old, New: s.out.files, Cleaning: s.state, Start: s.start,
		Held: func(embedded.Hold) bool { return !overdue },
	})
	if err != nil {
		s.out.discard() // the files that a swap commits have other names by then
	}
	s.old, s.out.files = nil, nil
	return err
}
