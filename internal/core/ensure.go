package core

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir/weir/internal/driver"
)

// Ensure returns a topic, which it creates if it is missing. It refuses one
// that does not suit the role. Zero partitions stands for any number, and for
// one in a new topic. config applies to a new topic alone.
func (l *Log) Ensure(ctx context.Context, name string, partitions int, role driver.Role, config map[string]string) (driver.Topic, error) {
	t, err := l.driver.Topic(ctx, name)
	if errors.Is(err, driver.ErrNoTopic) && !l.driver.Traits().ReadOnly {
		count := partitions
		if count == 0 {
			count = 1
		}
		if t, err = l.driver.CreateTopic(ctx, name, count, role, config); errors.Is(err, driver.ErrTopicExists) {
			t, err = l.driver.Topic(ctx, name)
		}
	}
	if err == nil {
		err = suits(t, partitions, role)
	}
	return t, err
}

func suits(t driver.Topic, partitions int, role driver.Role) error {
	// Retention has no effect under the policy compact alone.
	policy := t.Config["cleanup.policy"]
	expires := policy != "compact" && (limited(t.Config["retention.ms"]) || limited(t.Config["retention.bytes"]))
	switch {
	case partitions != 0 && t.Partitions != partitions:
		return fmt.Errorf("topic %q has %d partitions, not %d, and its keys are placed by that number: ask for %d, or use another topic",
			t.Name, t.Partitions, partitions, t.Partitions)
	case role == driver.Changelog && !t.Compacted():
		return fmt.Errorf("topic %q has cleanup.policy=%s, and a changelog must be compacted: set cleanup.policy=compact", t.Name, policy)
	case role == driver.Changelog && expires:
		return fmt.Errorf("topic %q has cleanup.policy=%s, so retention would drop live rows: set cleanup.policy=compact", t.Name, policy)
	case role == driver.Repartition && t.Compacted():
		return fmt.Errorf("topic %q has cleanup.policy=%s, so records could go before they are read: set cleanup.policy=delete", t.Name, policy)
	case role == driver.Repartition && expires:
		return fmt.Errorf("topic %q has retention, so records could go before they are read: set retention.ms=-1 and retention.bytes=-1", t.Name)
	}
	return nil
}

func limited(retention string) bool { return retention != "" && retention != "-1" }
