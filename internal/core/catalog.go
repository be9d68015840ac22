package core

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/formats"
	"github.com/weir/weir/internal/schema"
)

// CatalogTopic holds what weir records about topics and apps.
const CatalogTopic = "_weir_catalog"

var catalogPartition = driver.Partition{Topic: CatalogTopic}

// A catalog is a copy of the catalog topic, which catches up at each use.
type catalog struct {
	turn    chan struct{} // guards the rest
	topicID string
	at      driver.Position
	rows    map[string][]byte
}

func (c *catalog) catchUp(ctx context.Context, d driver.Driver) error {
	t, err := d.Topic(ctx, CatalogTopic)
	if errors.Is(err, driver.ErrNoTopic) {
		c.topicID, c.rows = "", nil
		return nil
	}
	for err == nil {
		if c.topicID != t.ID {
			c.topicID, c.at, c.rows = t.ID, driver.Position{Offset: driver.Oldest}, map[string][]byte{}
		}
		if c.at, err = driver.ReadToEnd(ctx, d, catalogPartition, c.at, true, c.apply); err == nil {
			break
		}
		c.topicID = "" // the copy is part-way: start again
		if _, lost := errors.AsType[*driver.RangeError](err); lost || errors.Is(err, driver.ErrMissedDeletes) {
			err = context.Cause(ctx)
		}
	}
	return err
}

func (c *catalog) apply(records []batch.Record) error {
	for _, r := range records {
		if r.Value == nil {
			delete(c.rows, string(r.Key))
		} else {
			c.rows[string(r.Key)] = bytes.Clone(r.Value)
		}
	}
	return nil
}

// Meta returns a value from the catalog, or nil.
func (l *Log) Meta(ctx context.Context, key string) ([]byte, error) {
	select {
	case l.catalog.turn <- struct{}{}:
		defer func() { <-l.catalog.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if err := l.catalog.catchUp(ctx, l.driver); err != nil {
		return nil, fmt.Errorf("reading the catalog: %w", err)
	}
	return bytes.Clone(l.catalog.rows[key]), nil
}

// PutMeta stores a value in the catalog, unless it is there already. Nil deletes.
func (l *Log) PutMeta(ctx context.Context, key string, value []byte) error {
	old, err := l.Meta(ctx, key)
	if err != nil || (old == nil) == (value == nil) && bytes.Equal(old, value) {
		return err
	}
	if l.driver.Traits().ReadOnly {
		return driver.ErrReadOnly
	}
	if _, err := l.Ensure(ctx, CatalogTopic, 1, driver.Changelog, nil); err != nil {
		return err
	}
	var b batch.Builder
	b.Add(l.Clock().Now().UnixMilli(), []byte(key), value, nil)
	_, err = l.Commit(ctx, driver.Commit{Appends: []driver.Append{{Partition: catalogPartition, Run: b.Take(nil)}}})
	return err
}

// A description is a topic's row in the catalog.
type description struct {
	Version int `json:"format"`
	schema.Topic
}

// Describe records how a topic's keys and values are encoded. It replaces no
// description of a newer format.
func (l *Log) Describe(ctx context.Context, topic string, d schema.Topic) error {
	if _, err := l.described(ctx, topic); err != nil {
		return err
	}
	data, err := json.Marshal(description{formats.Table, d})
	if err != nil {
		return err
	}
	return l.PutMeta(ctx, descriptionKey(topic), data)
}

// Description returns what Describe recorded.
func (l *Log) Description(ctx context.Context, topic string) (d schema.Topic, ok bool, err error) {
	data, err := l.described(ctx, topic)
	if data == nil || err != nil {
		return d, false, err
	}
	if err := json.Unmarshal(data, &d); err != nil {
		return d, false, fmt.Errorf("the description of topic %q in %s: %w", topic, CatalogTopic, err)
	}
	return d, true, nil
}

// described returns a topic's description as it is stored, or nil.
func (l *Log) described(ctx context.Context, topic string) ([]byte, error) {
	data, err := l.Meta(ctx, descriptionKey(topic))
	if err != nil {
		return nil, err
	}
	return data, formats.CheckJSON(fmt.Sprintf("topic %q", topic), data, formats.Table)
}

// DeleteTopic deletes a topic, then its local state and its description. So no
// crash leaves rows without one, and a second call finishes an interrupted first.
func (l *Log) DeleteTopic(ctx context.Context, topic string) error {
	err := l.driver.DeleteTopic(ctx, topic)
	if err != nil && !errors.Is(err, driver.ErrNoTopic) {
		return err
	}
	if s := l.OpenedStore(); s != nil {
		err = errors.Join(err, s.Drop(ctx, topic))
	}
	return errors.Join(err, l.PutMeta(ctx, descriptionKey(topic), nil))
}

func descriptionKey(topic string) string { return "topic/" + topic }
