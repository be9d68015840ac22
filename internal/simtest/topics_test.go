package simtest

import (
	"errors"
	"strings"

	"github.com/weir/weir/changelog"
)

// ensure creates a topic if it is missing.
func (l *life) ensure(name string, config changelog.TopicConfig) error {
	if err := l.log.CreateTopic(l.ctx, name, config); !errors.Is(err, changelog.ErrTopicExists) {
		return err
	}
	return nil
}

// read returns all of a topic.
func (l *life) read(topic string) (records []changelog.Record, err error) {
	for r, err := range l.log.Read(l.ctx, topic) {
		if errors.Is(err, changelog.ErrMissedDeletes) && l.ctx.Err() == nil { // a pass overtook the read
			return l.read(topic)
		} else if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}

func (l *life) compact(topic string) error {
	_, err := l.log.Compact(l.ctx, topic)
	l.history.notef("compact %s: %v", topic, err)
	return err
}

// eachCompacted calls f for each compacted topic whose name has the prefix.
func (l *life) eachCompacted(prefix string, f func(topic string) error) error {
	names, err := l.log.Topics(l.ctx)
	for _, name := range names {
		if !strings.HasPrefix(name, prefix) || err != nil {
			continue
		}
		var topic changelog.Topic
		if topic, err = l.log.Topic(l.ctx, name); err == nil && topic.Policy == changelog.Compact {
			err = f(name)
		}
	}
	return err
}

// compactSome compacts some of the topics whose names have the prefix.
func (l *life) compactSome(d dice, prefix string) error {
	return l.eachCompacted(prefix, func(topic string) error {
		if d.chance(0.5) {
			return nil
		}
		return l.compact(topic)
	})
}
