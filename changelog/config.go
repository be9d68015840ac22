package changelog

import (
	"fmt"
	"strconv"
	"time"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/settings"
)

// A Policy says how a topic shrinks. It is Kafka's cleanup.policy.
type Policy string

// The policies.
const (
	Delete           Policy = "delete"         // retention drops old records
	Compact          Policy = "compact"        // the last record of each key stays
	CompactAndDelete Policy = "compact,delete" // retention drops even a key's last record
)

// Forever is the duration that never passes.
const Forever time.Duration = settings.Forever

// A TopicConfig is a topic's settings. A zero field is not given: it has its
// default in a new topic, and stays as it is in an altered one. To set
// something to zero, name it in Settings. The defaults here are the embedded
// log's. On Kafka they are the brokers'.
type TopicConfig struct {
	// Partitions is one by default, and cannot be changed.
	Partitions int
	// Policy is Delete by default.
	Policy Policy

	// SegmentBytes (segment.bytes, 1 GiB) and SegmentAge (segment.ms, 7 days)
	// say when a partition starts a new file. Retention drops whole files.
	SegmentBytes int64
	SegmentAge   time.Duration
	// MinDirtyRatio (min.cleanable.dirty.ratio, 0.5) is the uncompacted share of
	// a partition that is worth a pass. A lower one trades work for space.
	MinDirtyRatio float64
	// MinCompactionLag (min.compaction.lag.ms, none) keeps new records out of
	// compaction. MaxCompactionLag (max.compaction.lag.ms, Forever) is a deadline for it.
	MinCompactionLag, MaxCompactionLag time.Duration
	// DeleteRetention (delete.retention.ms, 24 hours) is how long a tombstone
	// stays, from the first pass that keeps it.
	DeleteRetention time.Duration
	// Retention (retention.ms, Forever) counts from a record's time, and
	// RetentionBytes (retention.bytes, -1 for no limit) is for each partition.
	Retention      time.Duration
	RetentionBytes int64
	// MaxMessageBytes (max.message.bytes, about 1 MiB) bounds a batch, and so a record.
	MaxMessageBytes int
	// Compression (compression.type, none) is "uncompressed", "gzip", "snappy",
	// "lz4" or "zstd".
	Compression string

	// Settings gives any of them by Kafka's names, with values such as "0", "24h" or
	// "64MiB". It must not contradict a field.
	Settings map[string]string
}

// named returns the settings that are given, by Kafka's names.
func (c TopicConfig) named() (map[string]string, error) {
	typed := map[string]string{}
	put := func(name, value string) {
		if value != "" && value != "0" && value != "0s" {
			typed[name] = value
		}
	}
	put("cleanup.policy", string(c.Policy))
	put("compression.type", c.Compression)
	put("min.cleanable.dirty.ratio", strconv.FormatFloat(c.MinDirtyRatio, 'f', -1, 64))
	put("segment.bytes", strconv.FormatInt(c.SegmentBytes, 10))
	put("retention.bytes", strconv.FormatInt(c.RetentionBytes, 10))
	put("max.message.bytes", strconv.Itoa(c.MaxMessageBytes))
	put("segment.ms", durationText(c.SegmentAge))
	put("min.compaction.lag.ms", durationText(c.MinCompactionLag))
	put("max.compaction.lag.ms", durationText(c.MaxCompactionLag))
	put("delete.retention.ms", durationText(c.DeleteRetention))
	put("retention.ms", durationText(c.Retention))
	typed, err := settings.Normalize(typed)
	if err != nil {
		return nil, err
	}
	named, err := settings.Normalize(c.Settings)
	if err != nil {
		return nil, err
	}
	for name, value := range named {
		if field, ok := typed[name]; ok && field != value {
			return nil, fmt.Errorf("%s is %s in its field and %s in Settings: give it once", name, field, value)
		}
		typed[name] = value
	}
	return typed, nil
}

func durationText(d time.Duration) string {
	if d == Forever {
		return strconv.FormatInt(int64(d), 10) // milliseconds, so longer than any duration
	}
	return d.String()
}

func configOf(t driver.Topic) TopicConfig {
	// A broker has settings, and allows values, that weir does not know.
	of := func(name string) settings.Settings {
		s, _ := settings.Defaults(driver.Plain).With(map[string]string{name: t.Config[name]})
		return s
	}
	return TopicConfig{
		Partitions:       t.Partitions,
		Policy:           Policy(of("cleanup.policy").Config()["cleanup.policy"]),
		SegmentBytes:     of("segment.bytes").SegmentBytes,
		SegmentAge:       of("segment.ms").SegmentAge,
		MinDirtyRatio:    of("min.cleanable.dirty.ratio").MinDirtyRatio,
		MinCompactionLag: of("min.compaction.lag.ms").MinCompactionLag,
		MaxCompactionLag: of("max.compaction.lag.ms").MaxCompactionLag,
		DeleteRetention:  of("delete.retention.ms").DeleteRetention,
		Retention:        of("retention.ms").Retention,
		RetentionBytes:   of("retention.bytes").RetentionBytes,
		MaxMessageBytes:  of("max.message.bytes").MaxMessageBytes,
		Compression:      t.Config["compression.type"],
		Settings:         t.Config,
	}
}
