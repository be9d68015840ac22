package eventsource_test

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/serde"
)

func (r *rig) replica(c *kafkatest.Cluster, evolve func(list, string) (list, bool), options ...eventsource.Option) (*lists, error) {
	log, err := kafka.Open(r.ctx, kafka.Config{Brokers: c.Brokers}, quiet)
	r.must(err)
	r.Cleanup(func() { r.must(log.Close()) })
	return eventsource.Open(r.ctx, log, c.Name("lists"), serde.String(), evolve, options...)
}

func TestReplicasReadAndTakeOver(t *testing.T) {
	r, c := bareRig(t), kafkatest.New(t)
	first, err := r.replica(c, collect, mail, eventsource.Advertise("first"), eventsource.Partitions(2))
	r.must(err)
	r.add(first, "a", "x a@m", eventsource.CommandID("1"))
	second, err := r.replica(c, shout, mail, eventsource.Advertise("second"), eventsource.FoldVersion(2), eventsource.DropHistory(time.Millisecond))
	r.must(err)
	_, err = r.try(second, "a", "y")
	other, _ := errors.AsType[*eventsource.NotWriterError](err)
	r.equal(other, "the writer is the replica at first: send commands there")
	r.is(first.Erase(r.ctx, "a"), errors.ErrUnsupported)

	// Each answers by its own fold, while the two differ.
	r.add(first, "a", "y")
	r.add(first, "b", "x end")
	_, err = first.Append(r.ctx, "a", 1, nil)
	r.says(err, "expected version 1, and found version 3")
	r.must(second.CatchUp(r.ctx))
	r.equal(r.state(first, "a")+r.state(second, "a")+" "+r.history(second, "b"), "[x a@m y]@3[X A@M Y]@3 1:x 2:end")

	r.must(first.Close())
	r.await("the second writes", func() bool {
		r.equal(r.state(second, "a"), "[X A@M Y]@3")
		result, err := r.try(second, "a", "x a@m", eventsource.CommandID("1"))
		if errors.As(err, &other) {
			return false
		}
		r.must(err)
		r.equal(result, "{2 2 false true}")
		return true
	})
	r.add(second, "a", "z")
	r.equal(r.state(second, "a"), "[X A@M Y Z]@4")
	r.await("the ended aggregate is dropped", func() bool { return r.history(second, "b") == "" })
	_, err = r.replica(c, collect, mail)
	r.says(err, "made by fold version 2")
}

func TestAReadOnlyLogServesReads(t *testing.T) {
	r := newRig(t)
	writer := r.open()
	r.add(writer, "a", "x")
	log, err := changelog.Open("data", changelog.ReadOnly(), func(o *core.Options) { o.FS, o.Clock = r.disk, clock.System{} })
	r.must(err)
	defer log.Close()
	reader, err := eventsource.Open(r.ctx, log, "lists", serde.String(), collect)
	r.must(err)
	r.add(writer, "a", "y")
	r.must(reader.CatchUp(r.ctx))
	r.equal(r.state(reader, "a"), "[x y]@2")
	_, err = r.try(reader, "a", "z")
	r.is(err, changelog.ErrReadOnly)
}

func TestCloseSaysWhyAStoreFailed(t *testing.T) {
	r := newRig(t)
	r.open()
	log, err := changelog.Open("data", changelog.ReadOnly(), func(o *core.Options) {
		o.FS, o.Clock, o.Logger = r.disk, clock.System{}, slog.New(slog.DiscardHandler)
	})
	r.must(err)
	defer log.Close()
	reader, err := eventsource.Open(r.ctx, log, "lists", serde.String(), collect)
	r.must(err)
	r.must(r.log.DeleteTopic(r.ctx, "lists-commands"))
	for _, err := range []error{reader.Wait(r.ctx), reader.Close(), reader.Close()} {
		r.is(err, changelog.ErrNoTopic)
	}
}
