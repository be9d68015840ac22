package copying

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/settings"
)

// minBrokerSegmentBytes is the least segment.bytes that Kafka accepts.
const minBrokerSegmentBytes = 1 << 20

// prepare checks every topic before it creates any, and returns their parts.
func (j *job) prepare(ctx context.Context) (map[string][]*part, error) {
	stored, err := j.to.Cursors(ctx, progressCursor)
	if err != nil {
		return nil, err
	}
	earlier := map[driver.Partition][]byte{}
	for _, c := range stored {
		earlier[c.Partition] = c.Data
	}
	parts := map[string][]*part{}
	var missing []driver.Topic
	for _, original := range j.topics {
		t, err := j.to.Topic(ctx, original.Name)
		if errors.Is(err, driver.ErrNoTopic) {
			missing = append(missing, original)
			continue
		}
		if err == nil {
			parts[t.Name], err = j.split(ctx, t, original, earlier)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, original := range missing {
		role, config := likeness(original, j.to.Traits().Shared && !j.from.Traits().Shared)
		t, err := j.to.CreateTopic(ctx, original.Name, original.Partitions, role, config)
		if err == nil {
			parts[t.Name], err = j.split(ctx, t, original, nil)
		}
		if err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// split returns the parts of a topic to copy to, each with its earlier progress,
// if the topic can take the original's records.
func (j *job) split(ctx context.Context, t, original driver.Topic, earlier map[driver.Partition][]byte) (parts []*part, err error) {
	if t.Partitions != original.Partitions || t.Compacted() != original.Compacted() {
		return nil, fmt.Errorf("topic %q has %d partitions and cleanup.policy=%s in the log to copy to, not %d and %s: delete it there, or leave it out",
			t.Name, t.Partitions, t.Config["cleanup.policy"], original.Partitions, original.Config["cleanup.policy"])
	}
	bounds, err := j.to.Bounds(ctx, t.Name)
	pair := j.from.Traits().Identity + " " + original.ID + " " + t.ID
	for i, b := range bounds {
		p := &part{job: j, Partition: driver.Partition{Topic: t.Name, Index: i}}
		if json.Unmarshal(earlier[p.Partition], &p.progress) != nil || p.Pair != pair {
			if b.End > 0 {
				return nil, fmt.Errorf("topic %q already has records in the log to copy to: delete it there, or leave it out", t.Name)
			}
			p.progress = progress{Pair: pair}
		}
		parts = append(parts, p)
	}
	return parts, err
}

// likeness returns how to create a topic's copy. A setting that decides what
// is kept is always given. Any other is given if it is not the default.
func likeness(t driver.Topic, toBrokers bool) (driver.Role, map[string]string) {
	s := settings.Defaults(driver.Plain)
	for _, name := range settings.Names() {
		// What only Kafka can express is left at the default.
		if changed, err := s.With(map[string]string{name: t.Config[name]}); err == nil {
			s = changed
		}
	}
	role := driver.Plain
	if !s.Delete {
		role = driver.Changelog
	} else if !s.Compact && s.Retention == settings.Forever && s.RetentionBytes == settings.Unlimited {
		role = driver.Repartition
	}
	if toBrokers {
		// On Kafka, time alone keeps a tombstone for a reader that is behind.
		s.DeleteRetention = max(s.DeleteRetention, settings.Defaults(driver.Plain).DeleteRetention)
		s.SegmentBytes = max(s.SegmentBytes, minBrokerSegmentBytes)
	}
	config := s.Config()
	for name, value := range settings.Defaults(role).Config() {
		switch name {
		case "cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms":
		default:
			if config[name] == value {
				delete(config, name)
			}
		}
	}
	return role, config
}
