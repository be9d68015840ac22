// Package copying copies topics and their cursors from one log to another.
//
// Each commit of records also moves a cursor of the copy's own, which says how
// far it has got. The commit point of the whole is the last commit, which writes
// the copied cursors and marks every partition done.
package copying

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
)

// ownPrefix starts the names of weir's own topics.
const ownPrefix = "_weir_"

// localCursors start the names of the cursors that say something of one log's
// writers and local state, and so nothing of another's.
var localCursors = []string{progressCursor, "_weir_store", "_weir_follower_", "_weir_writer", "_weir_erasures"}

// A Result is what was copied of one topic.
type Result struct {
	Topic      string
	Partitions int
	Records    int64
	Cursors    int
}

// A job is one call of Copy.
type job struct {
	to, from driver.Driver
	writer   driver.Writer
	topics   []driver.Topic  // as they are in from
	cursors  []driver.Cursor // those to copy, as they were at the start
}

// Copy copies the named topics, or all.
func Copy(ctx context.Context, to, from *core.Log, names []string) (results []Result, err error) {
	j := &job{to: to.Driver(), from: from.Driver()}
	if j.to.Traits().Identity == j.from.Traits().Identity {
		return nil, errors.New("cannot copy a log to itself")
	}
	if j.topics, err = choose(ctx, j.from, names); err != nil {
		return nil, err
	}
	if j.cursors, err = j.sourceCursors(ctx); err != nil {
		return nil, err
	}
	if err := j.checkCursors(ctx); err != nil {
		return nil, err
	}
	// An earlier attempt's last commit is settled before its progress is read.
	// Copies from other logs have other IDs, and go on beside this one.
	if j.writer, err = j.to.Writer(ctx, progressCursor+"/"+j.from.Traits().Identity); err != nil {
		return nil, err
	}
	defer j.writer.Close()
	parts, err := j.prepare(ctx)
	if err != nil {
		return nil, err
	}

	var last driver.Commit
	for _, t := range j.topics {
		result := Result{Topic: t.Name, Partitions: t.Partitions}
		for _, p := range parts[t.Name] {
			cursors, err := p.copy(ctx)
			if err != nil {
				return nil, fmt.Errorf("copying topic %q, partition %d: %w", t.Name, p.Index, err)
			}
			result.Records, result.Cursors = result.Records+p.copied, result.Cursors+len(cursors)
			p.Done = true
			last.Cursors = append(append(last.Cursors, cursors...), p.cursor())
		}
		results = append(results, result)
	}
	if err := j.copyCatalog(ctx, to, from, len(names) == 0); err != nil {
		return nil, err
	}
	if err := j.checkStill(ctx); err != nil {
		return nil, err
	}
	if _, err := j.writer.Commit(ctx, last); err != nil {
		return nil, fmt.Errorf("writing the copied cursors: %w", err)
	}
	return results, nil
}

func choose(ctx context.Context, from driver.Driver, names []string) (topics []driver.Topic, err error) {
	if len(names) == 0 {
		topics, err = from.Topics(ctx)
		return slices.DeleteFunc(topics, func(t driver.Topic) bool { return strings.HasPrefix(t.Name, ownPrefix) }), err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if strings.HasPrefix(name, ownPrefix) {
			return nil, fmt.Errorf("topic %q is weir's own, and what it holds goes along with the other topics: leave it out", name)
		}
		t, err := from.Topic(ctx, name)
		if err != nil {
			return nil, err
		}
		topics = append(topics, t)
	}
	return topics, nil
}

func (j *job) topic(name string) (driver.Topic, bool) {
	i := slices.IndexFunc(j.topics, func(t driver.Topic) bool { return t.Name == name })
	if i < 0 {
		return driver.Topic{}, false
	}
	return j.topics[i], true
}

func (j *job) sourceCursors(ctx context.Context) ([]driver.Cursor, error) {
	cursors, err := j.from.Cursors(ctx, "")
	return slices.DeleteFunc(cursors, func(c driver.Cursor) bool {
		_, chosen := j.topic(c.Partition.Topic)
		return !chosen || slices.ContainsFunc(localCursors, func(prefix string) bool { return strings.HasPrefix(c.Name, prefix) })
	}), err
}

// checkCursors refuses a cursor that has missed deletes: in the copy, nothing
// would show its owner that it has.
func (j *job) checkCursors(ctx context.Context) error {
	for _, c := range j.cursors {
		if t, _ := j.topic(c.Partition.Topic); !t.Compacted() || c.Offset == driver.Oldest {
			continue
		}
		if _, err := driver.ReadToEnd(ctx, j.from, c.Partition, c.Position, true, func([]batch.Record) error { return nil }); err != nil {
			return fmt.Errorf("cursor %q cannot be copied, so let its owner catch up first, or delete it: %w", c.Name, err)
		}
	}
	return nil
}

// checkStill refuses to finish if a cursor has moved, since its owner's tables
// were then copied at some other point than its inputs.
func (j *job) checkStill(ctx context.Context) error {
	now, err := j.sourceCursors(ctx)
	if err != nil {
		return err
	}
	type place struct {
		name string
		driver.Partition
		offset int64
	}
	before := map[place]bool{}
	for _, c := range j.cursors {
		before[place{c.Name, c.Partition, c.Offset}] = true
	}
	for _, c := range now {
		if c.Offset != driver.Oldest && !before[place{c.Name, c.Partition, c.Offset}] {
			return errMoved(c)
		}
	}
	return nil
}

func errMoved(c driver.Cursor) error {
	return fmt.Errorf("cursor %q on %v moved during the copy: stop its owner, delete the copied topics, and copy again", c.Name, c.Partition)
}

// copyCatalog copies what is recorded of the chosen topics or, with all, of everything.
func (j *job) copyCatalog(ctx context.Context, to, from *core.Log, all bool) error {
	keys := map[string]bool{}
	_, err := driver.ReadToEnd(ctx, j.from, driver.Partition{Topic: core.CatalogTopic}, driver.Position{Offset: driver.Oldest}, false, func(records []batch.Record) error {
		for _, r := range records {
			name, ofTopic := strings.CutPrefix(string(r.Key), "topic/")
			if _, chosen := j.topic(name); all || ofTopic && chosen {
				keys[string(r.Key)] = true
			}
		}
		return nil
	})
	if err != nil && !errors.Is(err, driver.ErrNoTopic) {
		return err
	}
	for key := range keys {
		value, err := from.Meta(ctx, key)
		if value != nil {
			err = to.PutMeta(ctx, key, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
