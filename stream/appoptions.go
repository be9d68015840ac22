package stream

import (
	"fmt"
	"time"

	"github.com/weir/weir/internal/settings"
	"github.com/weir/weir/stream/internal/engine"
	"github.com/weir/weir/table"
)

// An AppOption adjusts how a topology runs. [NewBuilder] takes those that hold
// wherever it runs, and [Builder.Start] those of one instance, which come after.
type AppOption struct {
	apply func(*engine.Config) error
}

func appendOptions(dst []func(*engine.Config) error, opts []AppOption) []func(*engine.Config) error {
	for _, o := range opts {
		if o.apply != nil {
			dst = append(dst, o.apply)
		}
	}
	return dst
}

func atLeast[T int | time.Duration](option string, got, least T) error {
	if got < least {
		return fmt.Errorf("%s is %v, and must be at least %v", option, got, least)
	}
	return nil
}

// Workers limits how many tasks process at once. The default is one for each
// core.
func Workers(n int) AppOption {
	return AppOption{func(c *engine.Config) error {
		c.Workers = n
		return atLeast("Workers", n, 1)
	}}
}

// CommitInterval is how often a busy task commits. The default is 100 ms. A task
// whose input runs dry commits at once.
func CommitInterval(d time.Duration) AppOption {
	return AppOption{func(c *engine.Config) error {
		c.CommitInterval = d
		return atLeast("CommitInterval", d, 0)
	}}
}

// MaxClockSkew is how far past the wall clock a record's time may be, and still
// move event time on. The default is an hour. It keeps one wrong clock from
// closing every window.
func MaxClockSkew(d time.Duration) AppOption {
	return AppOption{func(c *engine.Config) error {
		c.MaxClockSkew = d
		return atLeast("MaxClockSkew", d, 0)
	}}
}

// Standbys has that many other instances keep a copy of each task's tables, so
// that a takeover replays only the tail. The default is none.
func Standbys(n int) AppOption {
	return AppOption{func(c *engine.Config) error {
		c.Standbys = n
		return atLeast("Standbys", n, 0)
	}}
}

// OnRestore tells f how far the restore of each partition of each table has got.
// Calls come from several goroutines, and hold their restores up. A partition is
// restored again whenever its task starts again.
func OnRestore(f func(table.Progress)) AppOption {
	return AppOption{func(c *engine.Config) error {
		if f != nil {
			c.Progress = f
		}
		return nil
	}}
}

// SkipBadRecords passes over a record on which a serde or a step fails, with
// none of its effects. By default the app stops, with a [RecordError].
//
// A failure in a timer, or on the way of what a timer or a closing window emits,
// has no such record, and still stops the app. After a [Stream.Repartition] or a
// [Stream.Call], what was emitted is a record like any other.
func SkipBadRecords() AppOption {
	return AppOption{func(c *engine.Config) error {
		c.SkipBadRecords = true
		return nil
	}}
}

// DeadLetters is [SkipBadRecords], and writes each such record to a topic in the
// same commit: its own bytes, with the cause and its place in the headers
// weir.error, weir.topic, weir.partition and weir.offset.
func DeadLetters(topic string) AppOption {
	return AppOption{func(c *engine.Config) error {
		c.SkipBadRecords, c.DeadLetters = true, topic
		return settings.CheckTopicName(topic)
	}}
}
