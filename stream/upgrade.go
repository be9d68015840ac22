package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/stream/internal/upgrade"
)

// StartEmpty lets tables that are new in this version of an app start with no
// rows. Like the other options for upgrades, it does nothing once that is done.
func StartEmpty(tables ...string) AppOption {
	return AppOption{func(c *engine.Config) error {
		c.Tables.Empty = append(c.Tables.Empty, tables...)
		return nil
	}}
}

// StartFromHistory fills tables that are new in this version of an app from the
// input that it has already consumed, as far as the topics still hold that. The
// steps that lead to those tables run again, and nothing else does, so no output
// is repeated. [Builder.Start] returns when that is done, and goes on with it
// after a crash.
func StartFromHistory(tables ...string) AppOption {
	return AppOption{func(c *engine.Config) error {
		c.Tables.History = append(c.Tables.History, tables...)
		return nil
	}}
}

// DropTables deletes the state of tables, and other named steps, that this
// version of an app no longer has.
func DropTables(tables ...string) AppOption {
	return AppOption{func(c *engine.Config) error {
		c.Tables.Drop = append(c.Tables.Drop, tables...)
		return nil
	}}
}

// TakeOver starts a new app at the positions of another Kafka consumer group,
// which must have stopped. A table source is still read from its start, unless
// it has a [Seed].
func TakeOver(group string) AppOption {
	return AppOption{func(c *engine.Config) error {
		if c.TakeOver = group; group == "" {
			return errors.New("TakeOver needs a group's name")
		}
		return nil
	}}
}

// Seed fills a new table with the rows of a compacted topic, such as the
// changelog of the app that it replaces. The steps after the table, and its
// indexes, do not see those rows arrive.
func Seed[K, V any](t Table[K, V], topic string, keys serde.Serde[K], values serde.Serde[V]) AppOption {
	return AppOption{func(c *engine.Config) error {
		if t.stored == nil || keys == nil || values == nil {
			return fmt.Errorf("%s: Seed needs a table that keeps its rows, and two serdes", t.port.Site)
		}
		if topic == t.stored.Topic {
			return fmt.Errorf("%s: topic %q is the table's own changelog, and cannot seed it: give the app or the table another name", t.port.Site, topic)
		}
		c.Seeds = append(c.Seeds, engine.Seed{Store: t.stored.Store, Topic: topic, Convert: func(key, value []byte) (_, _ []byte, err error) {
			if key == nil {
				return nil, nil, errNullKey
			}
			if key, err = recode(key, keys, t.stored.keys); err == nil && value != nil {
				value, err = recode(value, values, t.stored.values)
			}
			return key, value, err
		}})
		return nil
	}}
}

func recode[T any](data []byte, from, to serde.Serde[T]) ([]byte, error) {
	v, err := from.Decode(data)
	if err != nil {
		return nil, err
	}
	return to.Append([]byte{}, v)
}

// JSON returns the part of the description that an app stores in its log: its
// tables and repartitions, with the fields of their keys and values.
func (d Description) JSON() []byte { return upgrade.Of(d.graph).Encode() }

// CheckUpgrade reports why [Builder.Start], with these options, would refuse to
// take over from the version whose [Description.JSON] is given.
func (b *Builder) CheckUpgrade(deployed []byte, opts ...AppOption) error {
	config, err := b.configure(opts)
	if err != nil {
		return err
	}
	old, err := upgrade.Decode(deployed)
	if err == nil {
		_, err = upgrade.Compare(old, &b.program().Graph, config.Wishes())
	}
	return err
}

// Reset deletes all state of an app that has stopped, so that it processes its
// input again: its streams from a time, or from the start if that is zero, and
// its tables from the start. Its output topics stay as they are.
func Reset(ctx context.Context, log *changelog.Log, app string, from time.Time) error {
	if err := engine.Reset(ctx, (*core.Log)(log), app, from); err != nil {
		return fmt.Errorf("resetting app %q: %w", app, err)
	}
	return nil
}
