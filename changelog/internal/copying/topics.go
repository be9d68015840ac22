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
	for _, t := range j.topics {
		bounds, err := j.existing(ctx, t)
		if errors.Is(err, driver.ErrNoTopic) {
			missing, bounds = append(missing, t), make([]driver.Bounds, t.Partitions)
		} else if err != nil {
			return nil, err
		}
		for i, b := range bounds {
			p, source := &part{job: j, Partition: driver.Partition{Topic: t.Name, Index: i}}, j.from.Traits().Identity+" "+t.ID
			if b.End == 0 {
				p.Source = source
			} else if json.Unmarshal(earlier[p.Partition], &p.progress) != nil || p.Source != source {
				return nil, fmt.Errorf("topic %q already has records in the log to copy to: delete it there, or leave it out", t.Name)
			}
			parts[t.Name] = append(parts[t.Name], p)
		}
	}
	for _, t := range missing {
		role, config := likeness(t, j.to.Traits().Shared && !j.from.Traits().Shared)
		if _, err := j.to.CreateTopic(ctx, t.Name, t.Partitions, role, config); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// existing returns the bounds of the topic to copy to, if it can take the records.
func (j *job) existing(ctx context.Context, original driver.Topic) ([]driver.Bounds, error) {
	t, err := j.to.Topic(ctx, original.Name)
	if err != nil {
		return nil, err
	}
	if t.Partitions != original.Partitions || t.Compacted() != original.Compacted() {
		return nil, fmt.Errorf("topic %q has %d partitions and cleanup.policy=%s in the log to copy to, not %d and %s: delete it there, or leave it out",
			t.Name, t.Partitions, t.Config["cleanup.policy"], original.Partitions, original.Config["cleanup.policy"])
	}
	return j.to.Bounds(ctx, t.Name)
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
