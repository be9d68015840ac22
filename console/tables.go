package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/internal/wire"
)

// A tableList lists tables.
type tableList struct {
	Tables []wire.Table `json:"tables"`
}

func describe(t *view.Open) wire.Table {
	s := t.Source.Config()
	return wire.Table{
		Name: s.Name, App: t.App, Topic: s.Topic, Partitions: s.Partitions, Open: true,
		Key: t.Formats.Key, Value: t.Formats.Value, Indexes: slices.Sorted(maps.Keys(s.Indexes)),
	}
}

func (c *Console) listTables(k *call) error {
	byTopic := map[string]wire.Table{}
	for _, t := range c.core.Views().All() {
		if topic := t.Source.Config().Topic; c.byTopic(topic) == t {
			byTopic[topic] = describe(t)
		}
	}
	if c.browse {
		topics, err := c.core.Driver().Topics(k.ctx)
		if err != nil {
			return err
		}
		for _, t := range topics {
			if _, open := byTopic[t.Name]; open || !t.Compacted() || reserved(t.Name) {
				continue
			}
			formats, _, err := c.core.Description(k.ctx, t.Name)
			if err != nil {
				return err
			}
			byTopic[t.Name] = wire.Table{Name: t.Name, Topic: t.Name, Partitions: t.Partitions, Key: formats.Key, Value: formats.Value}
		}
	}
	return k.reply(tableList{slices.SortedFunc(maps.Values(byTopic), func(a, b wire.Table) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Topic, b.Topic))
	})}, nil)
}

func (c *Console) showTable(k *call) error {
	t, err := c.table(k)
	if err != nil {
		return err
	}
	return k.reply(describe(t), nil)
}

// reserved reports whether a topic holds weir's or Kafka's own bookkeeping.
func reserved(topic string) bool {
	return strings.HasPrefix(topic, "_weir_") || strings.HasPrefix(topic, "__")
}

// byTopic returns the open table of a topic, its writer's if that is here, or nil.
func (c *Console) byTopic(topic string) (found *view.Open) {
	for _, t := range c.core.Views().All() {
		if t.Source.Config().Topic == topic && (found == nil || found.Follows && !t.Follows) {
			found = t
		}
	}
	return found
}

// find returns the table that has a topic or, failing that, a name.
func (c *Console) find(ctx context.Context, name string, browse bool) (found *view.Open, err error) {
	if found = c.byTopic(name); found != nil && (!browse || !found.Follows || !c.browser.has(name)) {
		return found, nil
	}
	if found == nil {
		for _, t := range c.core.Views().All() {
			if t.Source.Config().Name != name {
				continue
			}
			if found != nil {
				return nil, wire.Fail(wire.ErrConflict, fmt.Sprintf("two apps have a table %q: ask for its topic, %q or %q", name, found.Source.Config().Topic, t.Source.Config().Topic))
			}
			found = t
		}
		// A topic of that name comes first, as it does once it is open.
		if found != nil && !browse {
			return found, nil
		}
	}
	if browse {
		if t, err := c.browser.open(ctx, name); !errors.Is(err, driver.ErrNoTopic) && (found == nil || !errors.Is(err, wire.ErrNoTable)) {
			return t, err
		}
	}
	if found == nil || found.Follows {
		return nil, wire.Fail(wire.ErrNoTable, fmt.Sprintf("no table %.300q is open here: api/tables lists them", name))
	}
	return found, nil
}

// table returns the table that a call names, once it shows the writes that the
// call waits for.
func (c *Console) table(k *call) (*view.Open, error) {
	fresh := k.flag("fresh")
	if k.err != nil {
		return nil, k.err
	}
	// Another instance wants the app's own rows, never a copy that may lag.
	peer := k.query.Has("partition")
	t, err := c.find(k.ctx, k.r.PathValue("table"), c.browse && !peer)
	if err != nil {
		return nil, err
	}
	if peer && t.Follows {
		return nil, wire.Fail(wire.ErrNoTable, "no app here keeps this table")
	}
	for _, position := range k.query["after"] {
		if err := c.awaitRecord(k, position); err != nil {
			return nil, err
		}
		fresh = true
	}
	if fresh && t.CatchUp != nil {
		err = t.CatchUp(k.ctx)
	}
	return t, err
}

// recordPoll is how often the log is asked for a record that it does not show yet.
const recordPoll = 50 * time.Millisecond

// awaitRecord waits until the log shows the record at TOPIC:PARTITION:OFFSET. On
// Kafka, another's open transaction can hide one that has been acknowledged.
func (c *Console) awaitRecord(k *call, position string) error {
	parts := strings.Split(position, ":")
	if len(parts) != 3 {
		return k.badf("after is TOPIC:PARTITION:OFFSET, not %.100q", position)
	}
	for {
		bounds, err := c.core.Driver().Bounds(k.ctx, parts[0])
		if err != nil {
			return err
		}
		partition, offset := k.within("the partition in after", parts[1], 0, int64(len(bounds)-1)), k.within("the offset in after", parts[2], 0, math.MaxInt64)
		if k.err != nil || offset < bounds[partition].End {
			return k.err
		}
		if err := clock.Sleep(k.ctx, c.core.Clock(), recordPoll); err != nil {
			return context.Cause(k.ctx)
		}
	}
}
