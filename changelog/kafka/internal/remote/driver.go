// Package remote is the log driver for a Kafka cluster.
//
// A commit is one Kafka transaction, which holds its records, its cursors and,
// for a task, the group's offsets. A partition's end is its high watermark. A
// floor is a time: see package fetch.
package remote

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/changelog/kafka/internal/cluster"
	"github.com/weir/weir/changelog/kafka/internal/fetch"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/settings"
)

// batchBytes makes a large commit few requests, and stays within Kafka's
// default max.message.bytes.
const batchBytes = 512 << 10

// Options configure a [Driver]. All but Client and Replicas are required.
type Options struct {
	Brokers            []string
	Client             []kgo.Opt
	Replicas           int
	SessionTimeout     time.Duration
	TransactionTimeout time.Duration
	ReadOnly           bool
	Clock              clock.Clock
	Logger             *slog.Logger
}

// A Driver is a [driver.Driver] and a [driver.GroupOffsets].
type Driver struct {
	options Options
	cluster *cluster.Cluster
	fetcher *fetch.Fetcher
	cursors *cursorCache
	closing sync.Once

	mu       sync.Mutex
	spareIDs []string // transactional IDs that unnamed writers have finished with
}

// Open connects to a cluster.
func Open(ctx context.Context, o Options) (*Driver, error) {
	c, err := cluster.Dial(ctx, o.Brokers, append([]kgo.Opt{cluster.LogTo(o.Logger)}, o.Client...))
	if err != nil {
		return nil, err
	}
	fetcher, err := fetch.New(c, o.Clock, o.Logger)
	if err != nil {
		c.Close()
		return nil, err
	}
	return &Driver{options: o, cluster: c, fetcher: fetcher, cursors: &cursorCache{cluster: c, fetcher: fetcher}}, nil
}

// Close fails all that is under way.
func (d *Driver) Close() error {
	d.closing.Do(func() {
		d.cluster.Close()
		d.fetcher.Close()
		d.cursors.close()
	})
	return nil
}

// Traits describes the cluster.
func (d *Driver) Traits() driver.Traits {
	return driver.Traits{Identity: "kafka:" + d.cluster.ID, Shared: true, ReadOnly: d.options.ReadOnly, BatchBytes: batchBytes}
}

func (d *Driver) now() int64 { return d.options.Clock.Now().UnixMilli() }

func (d *Driver) writable() error {
	if d.options.ReadOnly {
		return driver.ErrReadOnly
	}
	return context.Cause(d.cluster.Life())
}

// roleSettings returns what a role needs, whatever the cluster's defaults are,
// and what it would like. Records carry event time, by which a broker would
// drop a backfill at once, and refuse what lies ahead of its clock.
func roleSettings(role driver.Role) (needed, wanted map[string]string) {
	needed = map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "message.timestamp.type": "CreateTime"}
	wanted = map[string]string{"message.timestamp.after.max.ms": strconv.FormatInt(math.MaxInt64, 10)}
	if role == driver.Changelog {
		needed["cleanup.policy"] = "compact"
	}
	if role != driver.Plain { // a broker neither compacts nor frees its active segment
		wanted["segment.bytes"] = strconv.Itoa(64 << 20)
	}
	return needed, wanted
}

// CreateTopic creates a topic. What neither role nor config sets is the cluster's default.
func (d *Driver) CreateTopic(ctx context.Context, name string, partitions int, role driver.Role, config map[string]string) (driver.Topic, error) {
	if err := d.writable(); err != nil {
		return driver.Topic{}, err
	}
	if err := settings.CheckTopicName(name); err != nil {
		return driver.Topic{}, err
	}
	if partitions < 1 || partitions > settings.MaxPartitions {
		return driver.Topic{}, fmt.Errorf("topic %q: it can have 1 to %d partitions, not %d", name, settings.MaxPartitions, partitions)
	}
	config, err := settings.Normalize(config)
	if err != nil {
		return driver.Topic{}, fmt.Errorf("topic %q: %w", name, err)
	}
	needed, wanted := roleSettings(role)
	maps.Copy(needed, config)
	if err := d.cluster.Create(ctx, name, partitions, d.options.Replicas, needed, wanted); err != nil {
		return driver.Topic{}, err
	}
	return d.Topic(ctx, name)
}

// Topic describes a topic.
func (d *Driver) Topic(ctx context.Context, name string) (driver.Topic, error) {
	return d.cluster.Topic(ctx, name)
}

// Partitions returns how many partitions a topic had some seconds ago at most.
// Unlike Topic, it seldom needs a request.
func (d *Driver) Partitions(ctx context.Context, name string) (int, error) {
	route, err := d.cluster.Route(ctx, name)
	if err != nil {
		return 0, err
	}
	return len(route.Leaders), nil
}

// Topics lists the topics.
func (d *Driver) Topics(ctx context.Context) ([]driver.Topic, error) { return d.cluster.Topics(ctx) }

// AlterTopic changes some of a topic's settings.
func (d *Driver) AlterTopic(ctx context.Context, name string, config map[string]string) error {
	if err := d.writable(); err != nil {
		return err
	}
	config, err := settings.Normalize(config)
	if err != nil {
		return fmt.Errorf("topic %q: %w", name, err)
	}
	return d.cluster.Alter(ctx, name, config)
}

// DeleteTopic deletes a topic and then its cursors. If it stops in between,
// they stay hidden until a topic of that name exists again, and are then refused.
func (d *Driver) DeleteTopic(ctx context.Context, name string) error {
	if err := d.writable(); err != nil {
		return err
	}
	if name == cursorPartition.Topic {
		return fmt.Errorf("topic %q holds the positions of every app on the cluster: reset an app instead", name)
	}
	if err := d.cluster.Delete(ctx, name); err != nil {
		return err
	}
	return d.deleteCursors(ctx, func(c driver.Cursor) bool { return c.Partition.Topic == name })
}

// Bounds returns each partition's start and high watermark.
func (d *Driver) Bounds(ctx context.Context, topic string) ([]driver.Bounds, error) {
	floor := d.now()
	route, err := d.cluster.Route(ctx, topic)
	if err != nil {
		return nil, err
	}
	bounds, err := d.cluster.Bounds(ctx, route.Partitions()...)
	for i := range bounds {
		bounds[i].Floor = floor
	}
	return bounds, err
}

// OffsetAt finds the first record at or after a time.
func (d *Driver) OffsetAt(ctx context.Context, p driver.Partition, millis int64) (int64, error) {
	// The end is taken first, so that no record can slip in below it unseen.
	ends, err := d.cluster.Offsets(ctx, cluster.End, p)
	if err != nil {
		return 0, err
	}
	from := driver.Position{Offset: driver.Oldest}
	if millis > 0 { // to Kafka, times below zero have other meanings
		hits, err := d.cluster.Offsets(ctx, millis, p)
		if err != nil || hits[p] < 0 {
			return ends[p], err
		}
		from.Offset = hits[p]
	}
	// The broker's hit may be an aborted record, or a marker, which has the time
	// of its commit and not that of its records.
	var offset int64
	errFound := errors.New("found")
	end, err := driver.ReadToEnd(ctx, d, p, from, false, func(records []batch.Record) error {
		if i := slices.IndexFunc(records, func(r batch.Record) bool { return r.Time >= millis }); i >= 0 {
			offset = records[i].Offset
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return offset, nil
	}
	return end.Offset, err
}

// Purge deletes the records below an offset.
func (d *Driver) Purge(ctx context.Context, p driver.Partition, before int64) error {
	if err := d.writable(); err != nil {
		return err
	}
	return d.cluster.Purge(ctx, p, before)
}

// Reader opens a reader of committed records.
func (d *Driver) Reader(ctx context.Context, p driver.Partition, from driver.Position, options driver.ReadOptions) (driver.Reader, error) {
	r, err := d.fetcher.Open(ctx, p, from, options)
	if err != nil {
		return nil, err
	}
	return r, nil
}

// GroupOffsets returns a consumer group's offsets, and how many members it has.
func (d *Driver) GroupOffsets(ctx context.Context, group string) (map[driver.Partition]int64, int, error) {
	return d.cluster.GroupOffsets(ctx, group)
}
