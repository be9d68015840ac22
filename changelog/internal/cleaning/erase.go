package cleaning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir/weir/changelog/internal/embedded"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/internal/segment"
)

// An erasure is recorded by one commit: tombstones that carry erasureHeader,
// and a cursor before them in each of their partitions. Compaction stops at such
// a cursor, so the tombstones are there for whoever finishes the erasure.
// Deleting the cursors ends it.
const (
	erasurePrefix = ownPrefix + "erasing_" // and then the topic's ID
	erasureHeader = "weir.erase"
)

// Erase deletes keys, and removes their earlier records from every file.
func (c *Cleaner) Erase(ctx context.Context, topic string, keys [][]byte) error {
	ctx, leave, err := c.enter(ctx, true)
	if err != nil {
		return err
	}
	defer leave()
	if slices.ContainsFunc(keys, func(key []byte) bool { return key == nil }) {
		return fmt.Errorf("topic %q: a null key cannot be erased, since it names no record", topic)
	}
	select {
	case c.erasing <- struct{}{}:
		defer func() { <-c.erasing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	t, err := c.log.Topic(ctx, topic)
	if err != nil {
		return err
	}
	if err := c.recordErasure(ctx, t, keys); err != nil {
		return err
	}
	if err := c.finishErasure(ctx, t); err != nil {
		return fmt.Errorf("the keys are deleted, and the next Erase on the topic or the next open removes their values: %w", err)
	}
	return nil
}

// FinishErasures finishes those that were cut short. It is for opening, before
// anything else uses the cleaner.
func (c *Cleaner) FinishErasures(ctx context.Context) error {
	cursors, err := c.log.Cursors(ctx, "")
	topics := map[string]bool{}
	for _, cursor := range cursors {
		if strings.HasPrefix(cursor.Name, erasurePrefix) {
			topics[cursor.Partition.Topic] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		t, failure := c.log.Topic(ctx, name)
		if failure == nil {
			failure = c.finishErasure(ctx, t)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// recordErasure commits a tombstone wherever a key is found, since a writer may
// have placed it anywhere. One that is found nowhere gets its tombstone where it
// would be placed, for the sake of copies outside the segments.
func (c *Cleaner) recordErasure(ctx context.Context, t driver.Topic, keys [][]byte) error {
	partitions, err := c.partitions(t.Name)
	if err != nil || len(keys) == 0 {
		return err
	}
	if len(partitions) != t.Partitions {
		return fmt.Errorf("topic %q was deleted meanwhile: %w", t.Name, driver.ErrNoTopic)
	}
	located, err := c.locate(ctx, partitions, keys)
	if err != nil {
		return err
	}
	var commit driver.Commit
	headers := batch.Headers(nil).With(erasureHeader, nil)
	for i, p := range partitions {
		if len(located[i]) == 0 {
			continue
		}
		s, err := c.look(p)
		if err != nil {
			return placed(p, err)
		}
		var tombstones batch.Builder
		for _, key := range slices.Sorted(maps.Keys(located[i])) {
			tombstones.Add(s.now, append([]byte{}, key...), nil, headers)
		}
		commit.Appends = append(commit.Appends, driver.Append{Partition: p.Name(), Run: tombstones.Take(nil)})
		if _, unfinished := s.erasure(); !unfinished {
			commit.Cursors = append(commit.Cursors, driver.Cursor{
				Name: erasurePrefix + t.ID, Partition: p.Name(), Position: driver.Position{Offset: s.End, Floor: s.Mark},
			})
		}
	}
	w, err := c.log.Writer(ctx, "")
	if err != nil {
		return err
	}
	defer w.Close()
	_, err = w.Commit(ctx, commit)
	return err
}

// locate returns, for each partition, the keys that need a tombstone there.
func (c *Cleaner) locate(ctx context.Context, partitions []*embedded.Partition, keys [][]byte) ([]map[string]bool, error) {
	found, located := map[string]bool{}, make([]map[string]bool, len(partitions))
	for _, key := range keys {
		found[string(key)] = false
	}
	for i, p := range partitions {
		located[i] = map[string]bool{}
		if len(partitions) == 1 {
			break
		}
		err := c.withJob(ctx, p, func(j *job) error {
			return j.scanRecords(ctx, 0, func(r *batch.Record) {
				if _, sought := found[string(r.Key)]; sought && r.Key != nil && !located[i][string(r.Key)] {
					found[string(r.Key)], located[i][string(r.Key)] = true, true
				}
			})
		})
		if err != nil {
			return nil, placed(p, err)
		}
	}
	for _, key := range keys {
		if !found[string(key)] {
			located[placement.Murmur2(key, len(partitions))][string(key)] = true
		}
	}
	return located, nil
}

// scanRecords visits the records of the segments that reach from.
func (j *job) scanRecords(ctx context.Context, from int64, visit func(*batch.Record)) error {
	for _, g := range j.overlapping(from, j.End) {
		err := j.scan(ctx, g, func(b batch.Batch) error {
			records, err := j.decode(b)
			for i := range records {
				visit(&records[i])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// finishErasure may be repeated from any point.
func (c *Cleaner) finishErasure(ctx context.Context, t driver.Topic) error {
	partitions, err := c.partitions(t.Name)
	if err != nil {
		return err
	}
	recorded := false
	for _, p := range partitions {
		err := c.withJob(ctx, p, func(j *job) error {
			h, ok := j.erasure()
			if !ok {
				return nil
			}
			recorded = true
			return j.erase(ctx, h.Offset)
		})
		if err != nil {
			return placed(p, err)
		}
	}
	if !recorded {
		return nil
	}
	if err := c.local.Erase(ctx, t); err != nil {
		return err
	}
	if err := c.log.Scrub(ctx); err != nil {
		return err
	}
	return c.log.DeleteCursors(ctx, erasurePrefix+t.ID)
}

// erase rewrites the segments for the erasure recorded at from.
func (j *job) erase(ctx context.Context, from int64) (err error) {
	defer j.measure(ctx, "erase")(&err)
	started, before := j.clock.Now(), *j.work
	sv, end := erased{j, map[string]int64{}}, from
	err = j.scanRecords(ctx, from, func(r *batch.Record) {
		if r.Offset < from || r.Value != nil || r.Key == nil {
			return
		}
		if _, ok := r.Headers.Get(erasureHeader); ok {
			sv.tombstones[string(r.Key)], end = r.Offset, r.Offset
		}
	})
	if err != nil {
		return err
	}
	if err := j.rollBelow(ctx, end); err != nil {
		return err
	}
	s := j.newSweep()
	if err := s.run(ctx, j.overlapping(0, end), sv); err != nil {
		return err
	}
	if err := s.finish(ctx, started, before); err != nil {
		return err
	}
	return j.removeStrays()
}

// removeStrays removes what an earlier job wrote and could not remove.
func (j *job) removeStrays() error {
	names, err := j.fs.List(j.partition.Dir())
	out := output{job: j}
	for _, name := range names {
		if base, ending, ok := segment.ParseName(name); ok && ending == segment.Cleaned {
			err = errors.Join(err, j.fs.Remove(out.path(segment.Empty(base))))
		}
	}
	return cmp.Or(err, j.fs.SyncDir(j.partition.Dir()))
}

// erased is the sieve that drops each key's records before its tombstone.
type erased struct {
	*job
	tombstones map[string]int64
}

func (erased) doomed(segment.Info) bool { return false }

func (s erased) sift(b batch.Batch, keep []bool) error {
	records, err := s.decode(b)
	for i := range records {
		keep[i] = records[i].Key == nil || records[i].Offset >= s.tombstones[string(records[i].Key)]
	}
	return err
}
