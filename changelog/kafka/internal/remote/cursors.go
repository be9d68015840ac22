package remote

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/weir/weir/changelog/kafka/internal/cluster"
	"github.com/weir/weir/changelog/kafka/internal/fetch"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/formats"
)

// Cursors are records in one compacted partition, since Kafka forgets an idle
// group's offsets. A key is "TOPIC/PARTITION/NAME". A value is, big-endian:
//
//	0 version (1)   1 offset   9 floor   17 topic ID   33 data...
var cursorPartition = driver.Partition{Topic: "_weir_cursors"}

const cursorHeader = 33

// A storedCursor is a cursor with the topic that it was made on.
type storedCursor struct {
	driver.Cursor
	topic cluster.TopicID
}

func cursorKey(c driver.Cursor) []byte {
	return fmt.Appendf(nil, "%s/%d/%s", c.Partition.Topic, c.Partition.Index, c.Name)
}

func (c storedCursor) value() []byte {
	value := binary.BigEndian.AppendUint64([]byte{formats.KafkaCursor}, uint64(c.Offset))
	value = binary.BigEndian.AppendUint64(value, uint64(c.Floor))
	return append(append(value, c.topic[:]...), c.Data...)
}

var errNoCursor = errors.New("the record is no cursor: delete its key")

// decodeCursor returns what the key says even with an error.
func decodeCursor(key string, value []byte) (c storedCursor, err error) {
	parts := strings.SplitN(key, "/", 3)
	if len(parts) < 3 {
		return c, errNoCursor
	}
	index, err := strconv.Atoi(parts[1])
	c.Name, c.Partition = parts[2], driver.Partition{Topic: parts[0], Index: index}
	if len(value) > 0 {
		if err := formats.Check("the cursor", int(value[0]), formats.KafkaCursor); err != nil {
			return c, err
		}
	}
	if err != nil || len(value) < cursorHeader || value[0] != formats.KafkaCursor {
		return c, errNoCursor
	}
	c.Offset, c.Floor = int64(binary.BigEndian.Uint64(value[1:])), int64(binary.BigEndian.Uint64(value[9:]))
	c.topic, c.Data = cluster.TopicID(value[17:]), append([]byte(nil), value[cursorHeader:]...)
	return c, nil
}

// encodeCursors returns the records that move some cursors.
func (d *Driver) encodeCursors(ctx context.Context, cursors []driver.Cursor) (driver.Append, error) {
	if len(cursors) == 0 {
		return driver.Append{}, nil
	}
	b := batch.Builder{Limit: batchBytes}
	for _, c := range cursors {
		if len(c.Data) > driver.MaxCursorData {
			return driver.Append{}, fmt.Errorf("cursor %q on %v carries %d bytes, and the limit is %d", c.Name, c.Partition, len(c.Data), driver.MaxCursorData)
		}
		route, err := d.cluster.RouteOf(ctx, c.Partition)
		if err != nil {
			return driver.Append{}, err
		}
		b.Add(cluster.Wall.Now().UnixMilli(), cursorKey(c), storedCursor{c, route.ID}.value(), nil)
	}
	return driver.Append{Partition: cursorPartition, Run: b.Take(nil)}, d.ensureCursorTopic(ctx)
}

func (d *Driver) ensureCursorTopic(ctx context.Context) error {
	route, err := d.cluster.Route(ctx, cursorPartition.Topic)
	if errors.Is(err, driver.ErrNoTopic) {
		// Every process reads it from the start, and each commit leaves a marker
		// in it for as long as tombstones are kept.
		needed, _ := roleSettings(driver.Changelog)
		wanted := map[string]string{"segment.bytes": strconv.Itoa(8 << 20), "delete.retention.ms": "3600000"}
		if err = d.cluster.Create(ctx, cursorPartition.Topic, 1, d.options.Replicas, needed, wanted); err == nil || errors.Is(err, driver.ErrTopicExists) {
			route, err = d.cluster.Route(ctx, cursorPartition.Topic)
		}
	}
	if err != nil {
		return err
	}
	policy, err := d.cluster.Policy(ctx, route)
	if err == nil && (!policy.Compact || policy.Delete) {
		return fmt.Errorf("topic %q would lose positions to retention: set its cleanup.policy to compact", route.Name)
	}
	return err
}

// Cursors returns cursors by name, topic and partition. One that was made on
// an earlier topic of the same name has a floor that no reader accepts.
func (d *Driver) Cursors(ctx context.Context, name string) ([]driver.Cursor, error) {
	values, err := d.cursors.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	var cursors []driver.Cursor
	for key, value := range values {
		c, err := decodeCursor(key, value)
		if name != "" && c.Name != name {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("topic %q, key %.100q: %w", cursorPartition.Topic, key, err)
		}
		route, err := d.cluster.Route(ctx, c.Partition.Topic)
		if err == nil && route.ID != c.topic {
			route, err = d.cluster.FreshRoute(ctx, c.Partition.Topic)
		}
		switch {
		case errors.Is(err, driver.ErrNoTopic), name == "" && errors.Is(err, kerr.TopicAuthorizationFailed):
			continue
		case err != nil:
			return nil, err
		case route.ID != c.topic:
			c.Floor = fetch.Foreign
		}
		cursors = append(cursors, c.Cursor)
	}
	slices.SortFunc(cursors, func(a, b driver.Cursor) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Partition.Topic, b.Partition.Topic), cmp.Compare(a.Partition.Index, b.Partition.Index))
	})
	return cursors, nil
}

// DeleteCursors deletes the cursors of one name.
func (d *Driver) DeleteCursors(ctx context.Context, name string) error {
	if err := d.writable(); err != nil {
		return err
	}
	return d.deleteCursors(ctx, func(c driver.Cursor) bool { return c.Name == name })
}

func (d *Driver) deleteCursors(ctx context.Context, doomed func(driver.Cursor) bool) error {
	values, err := d.cursors.snapshot(ctx)
	if err != nil {
		return err
	}
	b := batch.Builder{Limit: batchBytes}
	for key := range values {
		if c, _ := decodeCursor(key, nil); doomed(c.Cursor) {
			b.Add(cluster.Wall.Now().UnixMilli(), []byte(key), nil, nil)
		}
	}
	if b.Size() == 0 {
		return nil
	}
	w, err := d.unnamedWriter(ctx)
	if err != nil {
		return err
	}
	defer w.Close()
	_, err = w.Commit(ctx, driver.Commit{Appends: []driver.Append{{Partition: cursorPartition, Run: b.Take(nil)}}})
	return err
}
