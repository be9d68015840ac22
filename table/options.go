package table

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/internal/settings"
	"github.com/weir/weir/internal/view"
)

// An Option configures [Open] or [Follow].
type Option func(*config) error

type config struct {
	partitions int
	prefix     func(key []byte) []byte // the part of a key that places it; nil for all
	placement  string                  // prefix in words, as it is recorded
	ttl        time.Duration
	onRestore  func(Progress)
	settings   map[string]string
	noCursor   bool
}

func configure(options []Option) (c config, err error) {
	for _, option := range options {
		if option != nil {
			err = errors.Join(err, option(&c))
		}
	}
	return c, err
}

func (c config) source(topic driver.Topic, clock clock.Clock) view.Config {
	source := view.Config{Name: topic.Name, Partitions: topic.Partitions, Clock: clock, TTL: c.ttl}
	if c.prefix != nil {
		source.Place = func(key []byte) int { return placement.Murmur2(c.prefix(key), topic.Partitions) }
	}
	return source
}

// Partitions sets the number of partitions of a new table, and refuses an
// existing one with another number. By default a new table has one, and an
// existing one keeps what it has. More of them restore and compact in parallel.
func Partitions(n int) Option {
	return func(c *config) error {
		if c.partitions = n; n < 1 || n > settings.MaxPartitions {
			return fmt.Errorf("a table has 1 to %d partitions, not %d", settings.MaxPartitions, n)
		}
		return nil
	}
}

// PartitionByPrefix places a key by the first n bytes of its encoding, so that
// keys which share them share a partition. By default the whole key counts. The
// choice is recorded, and cannot be changed.
func PartitionByPrefix(n int) Option {
	return func(c *config) error {
		if n < 1 {
			return fmt.Errorf("a key prefix has at least 1 byte, not %d", n)
		}
		return c.placeBy(fmt.Sprintf("partitioned by the first %d bytes of the key", n),
			func(key []byte) []byte { return key[:min(n, len(key))] })
	}
}

// PartitionBySeparator places a key by its encoding up to the first separator.
// With '/', the key "acme/42" goes where the key "acme" would in any topic with
// as many partitions. The choice is recorded, and cannot be changed.
func PartitionBySeparator(separator byte) Option {
	return func(c *config) error {
		return c.placeBy(fmt.Sprintf("partitioned by the key up to its first %+q", separator), func(key []byte) []byte {
			if i := bytes.IndexByte(key, separator); i >= 0 {
				return key[:i]
			}
			return key
		})
	}
}

func (c *config) placeBy(words string, prefix func([]byte) []byte) error {
	if c.prefix != nil {
		return fmt.Errorf("a table cannot be both %s and %s", c.placement, words)
	}
	c.placement, c.prefix = words, prefix
	return nil
}

// TTL makes a row expire when it has not been written for d. From that moment
// no read returns it. Within about a second the table deletes it with a
// tombstone, which watchers and readers of the topic see once. A follower only
// hides expired rows. By default rows never expire.
func TTL(d time.Duration) Option {
	return func(c *config) error {
		if c.ttl = d; d < time.Millisecond {
			return fmt.Errorf("a TTL is at least 1ms, not %v", d)
		}
		return nil
	}
}

// OnRestore tells f, while the table opens, how many of the changelog's offsets
// have been read, over all partitions. A warm start has few or none. Calls come
// one at a time, and hold the restore up.
func OnRestore(f func(Progress)) Option {
	return func(c *config) error {
		c.onRestore = f
		return nil
	}
}

// TopicSettings sets the changelog's settings at each Open, under Kafka's names,
// as in {"compression.type": "zstd", "delete.retention.ms": "24h"}.
func TopicSettings(topicSettings map[string]string) Option {
	topicSettings = maps.Clone(topicSettings)
	return func(c *config) (err error) {
		if c.settings, err = settings.Normalize(topicSettings); err != nil {
			return err
		}
		if policy, ok := c.settings["cleanup.policy"]; ok && policy != "compact" {
			return fmt.Errorf("a table's changelog has cleanup.policy=compact, not %s: use TTL to expire rows", policy)
		}
		return nil
	}
}

// NoCursor keeps a follower from storing a cursor in the log. With one, which
// is the default, tombstones wait for a follower that is stopped. Without, it
// may have to read the topic again when it returns.
func NoCursor() Option {
	return func(c *config) error {
		c.noCursor = true
		return nil
	}
}
