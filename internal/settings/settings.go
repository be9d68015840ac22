// Package settings holds a topic's settings, which go by Kafka's names.
//
// People may write 24h and 64MiB. What is stored, shown and sent to a broker is
// always Kafka's own form: milliseconds and bytes, as plain numbers.
package settings

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

// Forever is the duration that never passes. So does any that is too long for
// a time.Duration.
const Forever time.Duration = math.MaxInt64

// Unlimited is the RetentionBytes that keeps everything.
const Unlimited int64 = -1

// Settings are all the settings of one topic.
type Settings struct {
	Compact, Delete  bool          // cleanup.policy; at least one is true
	SegmentBytes     int64         // segment.bytes
	SegmentAge       time.Duration // segment.ms, from a segment's first write
	MinDirtyRatio    float64       // min.cleanable.dirty.ratio
	MinCompactionLag time.Duration // min.compaction.lag.ms
	MaxCompactionLag time.Duration // max.compaction.lag.ms, or Forever
	DeleteRetention  time.Duration // delete.retention.ms
	Retention        time.Duration // retention.ms, or Forever
	RetentionBytes   int64         // retention.bytes, or Unlimited
	MaxMessageBytes  int           // max.message.bytes
	Compression      Compression   // compression.type
}

// Compression is a value of compression.type.
type Compression string

var compressions = []string{"uncompressed", "gzip", "snappy", "lz4", "zstd", "producer"}

// Codec is what to compress with. For "producer" that is nothing.
func (c Compression) Codec() batch.Codec {
	return batch.Codec(max(0, slices.Index(compressions[:batch.Zstd+1], string(c))))
}

// Defaults returns the settings of a new topic on the embedded log. They are
// Kafka's, but for unlimited retention. A changelog has small segments and
// keeps tombstones for seconds, which is safe only where readers are guarded by
// a partition's mark: not on Kafka.
func Defaults(role driver.Role) Settings {
	s := Settings{
		Delete:           true,
		SegmentBytes:     1 << 30,
		SegmentAge:       7 * day,
		MinDirtyRatio:    0.5,
		MaxCompactionLag: Forever,
		DeleteRetention:  day,
		Retention:        Forever,
		RetentionBytes:   Unlimited,
		MaxMessageBytes:  1048588,
		Compression:      "producer",
	}
	switch role {
	case driver.Changelog:
		s.Compact, s.Delete = true, false
		s.SegmentBytes, s.DeleteRetention = 16<<20, 2*time.Second
		s.MinDirtyRatio = 0.3 // a restore reads the dirty part too
	case driver.Repartition:
		s.SegmentBytes = 16 << 20
	}
	return s
}

// With returns s with the settings in config changed. It refuses a wrong name
// or value, and settings that contradict each other.
func (s Settings) With(config map[string]string) (Settings, error) {
	for _, name := range slices.Sorted(maps.Keys(config)) {
		f, ok := fields[name]
		if !ok {
			return Settings{}, fmt.Errorf("there is no setting %.100q: the nearest is %s", name, nearest(name, Names()))
		}
		if err := f.parse(&s, strings.TrimSpace(config[name])); err != nil {
			return Settings{}, fmt.Errorf("setting %s cannot be %.100q: %w", name, config[name], err)
		}
	}
	if s.MinCompactionLag > s.MaxCompactionLag {
		return Settings{}, fmt.Errorf("setting min.compaction.lag.ms (%v) cannot be above max.compaction.lag.ms (%v)",
			s.MinCompactionLag, s.MaxCompactionLag)
	}
	return s, nil
}

// Config returns every setting, in Kafka's form.
func (s Settings) Config() map[string]string {
	config := make(map[string]string, len(fields))
	for name, f := range fields {
		config[name] = f.format(&s)
	}
	return config
}

// Normalize checks config, and returns the same settings in Kafka's form.
func Normalize(config map[string]string) (map[string]string, error) {
	s, err := Defaults(driver.Plain).With(config)
	if err != nil {
		return nil, err
	}
	normal := s.Config()
	maps.DeleteFunc(normal, func(name, _ string) bool {
		_, given := config[name]
		return !given
	})
	return normal, nil
}

// Names lists the settings, in order.
func Names() []string { return slices.Sorted(maps.Keys(fields)) }
