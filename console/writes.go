package console

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/settings"
	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/internal/store"
	"github.com/weir/weir/internal/wire"
)

const (
	maxBody = 16 << 20
	// maxWrites bounds the bodies that are in memory. Further writes wait.
	maxWrites = 8
	// bodyPatience is how long a body may take to arrive.
	bodyPatience = time.Minute
)

// write makes a route of a function of a request's body.
func write[In, Out any](do func(*Console, *call, In) (Out, error)) func(*Console, *call) error {
	return func(c *Console, k *call) error {
		select {
		case c.writing <- struct{}{}:
			defer func() { <-c.writing }()
		case <-k.ctx.Done():
			return k.ctx.Err()
		}
		var in In
		if err := k.decode(&in); err != nil {
			return err
		}
		return k.reply(do(c, k, in))
	}
}

var errLargeBody = wire.Fail(driver.ErrTooLarge, fmt.Sprintf("a body is at most %d MiB: send it in parts", maxBody>>20))

func (k *call) decode(into any) error {
	if k.r.ContentLength > maxBody {
		return errLargeBody
	}
	control := http.NewResponseController(k.w)
	_ = control.SetReadDeadline(time.Now().Add(bodyPatience)) // middleware may hide it
	body, err := io.ReadAll(http.MaxBytesReader(k.w, k.r.Body, maxBody))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return errLargeBody
	}
	if err == nil {
		_ = control.SetReadDeadline(time.Time{})
		if len(body) > 0 {
			err = json.Unmarshal(body, into, json.RejectUnknownMembers(true))
		}
	}
	if err != nil {
		return k.badf("the body: %v", err)
	}
	return nil
}

func (c *Console) createTopic(k *call, t wire.NewTopic) (wire.Topic, error) {
	_, err := settings.Normalize(t.Config)
	switch err = errors.Join(settings.CheckTopicName(t.Name), err); {
	case err != nil:
		return wire.Topic{}, k.badf("%v", err)
	case reserved(t.Name):
		return wire.Topic{}, k.badf("the topic name %q is reserved for bookkeeping", t.Name)
	case t.Partitions < 0 || t.Partitions > settings.MaxPartitions:
		return wire.Topic{}, k.badf("a topic has 1 to %d partitions, not %d", settings.MaxPartitions, t.Partitions)
	}
	if err := c.log.CreateTopic(k.ctx, t.Name, changelog.TopicConfig{Partitions: t.Partitions, Settings: t.Config}); err != nil {
		return wire.Topic{}, err
	}
	created, err := c.core.Driver().Topic(k.ctx, t.Name)
	if err != nil {
		return wire.Topic{}, err
	}
	return c.measure(k.ctx, created)
}

// A tally says how many records or keys a write took.
type tally struct {
	Count int `json:"count"`
}

// writable returns the topic that a call names, unless it is for bookkeeping.
func (c *Console) writable(k *call) (driver.Topic, schema.Topic, error) {
	topic, style, err := c.topicOf(k)
	if err == nil && reserved(topic.Name) {
		err = wire.Fail(wire.ErrForbidden, fmt.Sprintf("topic %q is for bookkeeping", topic.Name))
	}
	return topic, style.Topic, err
}

// produce appends all the records or none. Those for an open table go through its
// writer, so that its reads see them.
func (c *Console) produce(k *call, in wire.Records) (tally, error) {
	topic, formats, err := c.writable(k)
	if err != nil {
		return tally{}, err
	}
	if in.Records == nil {
		return tally{}, k.badf(`the body is an object such as {"records":[{"key":"a","value":1}]}`)
	}
	t, now := c.byTopic(topic.Name), c.core.Clock().Now().UnixMilli()
	isTable := t != nil && t.Write != nil
	if !isTable {
		if err := c.checkUnowned(topic, formats); err != nil {
			return tally{}, err
		}
	}
	var records []changelog.Record
	var rows []store.Row
	for i, given := range in.Records {
		r, err := given.Parse(formats, now)
		switch {
		case err != nil:
			return tally{}, k.badf("record %d: %v", i, err)
		case isTable && len(r.Headers) > 0:
			return tally{}, k.badf("record %d: topic %q is an open table, whose rows have no headers", i, topic.Name)
		case isTable:
			rows = append(rows, store.Row{Key: r.Key, Value: r.Value, Time: r.Time})
			continue
		}
		record := changelog.Record{Topic: topic.Name, Key: r.Key, Value: r.Value, Tombstone: r.Value == nil, Time: time.UnixMilli(r.Time)}
		if record.Pinned = given.Partition != nil; record.Pinned {
			if record.Partition = *given.Partition; record.Partition < 0 || record.Partition >= topic.Partitions {
				return tally{}, k.badf("record %d: topic %q has partitions 0 to %d", i, topic.Name, topic.Partitions-1)
			}
		}
		for name, value := range r.Headers.All() {
			record.Headers = append(record.Headers, changelog.Header{Name: name, Value: value})
		}
		records = append(records, record)
	}
	if isTable {
		return tally{len(rows)}, t.Write(k.ctx, rows)
	}
	return tally{len(records)}, c.log.Append(k.ctx, records...)
}

// checkUnowned refuses a topic whose records must come from its own writer.
func (c *Console) checkUnowned(topic driver.Topic, formats schema.Topic) error {
	s, open := c.core.Status().Snapshot(), c.byTopic(topic.Name)
	owned := open != nil && !open.Follows ||
		topic.Partitions > 1 && (formats.Note != "" || formats.Key.Serde == schema.SerdeWindowed) ||
		slices.ContainsFunc(s.Tables, func(t status.Table) bool { return t.Topic == topic.Name && t.Kind != status.Followed }) ||
		slices.ContainsFunc(s.Copies, func(c status.Copy) bool { return slices.Contains(c.Topics, topic.Name) }) ||
		slices.ContainsFunc(s.Apps, func(a status.App) bool { return repartitions(a.Topology, topic.Name) })
	if owned {
		return wire.Fail(wire.ErrConflict, fmt.Sprintf("topic %q holds state that a program keeps: write to that program's input", topic.Name))
	}
	return nil
}

func repartitions(t status.Topology, topic string) bool {
	return slices.ContainsFunc(t.Nodes, func(n status.Node) bool {
		return n.Writes == topic && slices.ContainsFunc(t.Edges, func(e status.Edge) bool { return e.From == n.ID && e.Kind == status.Repartition })
	})
}

// A cleaning is what compacting a topic did.
type cleaning struct {
	Partitions []compactor.Result `json:"partitions"`
}

func (c *Console) compact(k *call, _ struct{}) (cleaning, error) {
	results, err := c.log.Compact(k.ctx, k.r.PathValue("topic"))
	return cleaning{results}, err
}

func (c *Console) erase(k *call, in wire.Erasure) (tally, error) {
	topic, formats, err := c.writable(k)
	if err != nil || len(in.Keys) == 0 {
		return tally{}, cmp.Or(err, k.badf(`the body is an object such as {"keys":["user_123"]}`))
	}
	keys := make([][]byte, len(in.Keys))
	for i, text := range in.Keys {
		if keys[i], err = display.TypedKey(formats.Key, text, in.KeyFormat); err != nil {
			return tally{}, k.badf("key %d: %v", i, err)
		}
	}
	return tally{len(keys)}, c.log.Erase(k.ctx, topic.Name, keys...)
}
