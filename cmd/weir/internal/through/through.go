// Package through reaches a log through the console of the process that has it
// open. It is a driver, so a command runs on it as it does on a folder.
package through

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/compactor"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/internal/wire"
)

// CommitBytes is how much a commit should hold. As JSON, the smallest records
// grow tenfold, and a console takes 16 MiB.
const CommitBytes = 512 << 10

// A Driver calls a console.
type Driver struct {
	client *wire.Client
	life   context.Context // of the command
}

// Open returns the log behind a console's URL. Reads end with ctx.
func Open(ctx context.Context, base *url.URL, token string, options ...changelog.Option) (*changelog.Log, error) {
	o, err := core.Configure(core.Options{}, options)
	if err != nil {
		return nil, err
	}
	return (*changelog.Log)(core.New(&Driver{&wire.Client{Base: base.String(), Token: token, HTTP: wire.NewHTTP()}, ctx}, o)), nil
}

// Traits implements [driver.Driver]. Offsets may have gaps, as on a shared log.
func (d *Driver) Traits() driver.Traits {
	return driver.Traits{Identity: d.client.Base, Shared: true, BatchBytes: CommitBytes}
}

func topicOf(t wire.Topic) driver.Topic {
	return driver.Topic{Name: t.Name, ID: t.ID, Partitions: len(t.Partitions), Config: t.Config}
}

// CreateTopic implements [driver.Driver].
func (d *Driver) CreateTopic(ctx context.Context, name string, partitions int, _ driver.Role, config map[string]string) (driver.Topic, error) {
	var t wire.Topic
	err := d.client.Post(ctx, "api/topics", wire.NewTopic{Name: name, Partitions: partitions, Config: config}, &t)
	return topicOf(t), err
}

// Topic implements [driver.Driver].
func (d *Driver) Topic(ctx context.Context, name string) (driver.Topic, error) {
	var t wire.Topic
	err := d.client.Get(ctx, wire.Path("topics", name, ""), nil, &t)
	return topicOf(t), err
}

// Topics implements [driver.Driver].
func (d *Driver) Topics(ctx context.Context) (topics []driver.Topic, err error) {
	var list wire.Topics
	err = d.client.Get(ctx, "api/topics", nil, &list)
	for _, t := range list.Topics {
		topics = append(topics, topicOf(t))
	}
	return topics, err
}

// Bounds implements [driver.Driver].
func (d *Driver) Bounds(ctx context.Context, topic string) (bounds []driver.Bounds, err error) {
	var t wire.Topic
	err = d.client.Get(ctx, wire.Path("topics", topic, ""), nil, &t)
	for _, p := range t.Partitions {
		bounds = append(bounds, driver.Bounds{Start: p.Start, End: p.End})
	}
	return bounds, err
}

// Row returns a key's value, or nil, as of all writes so far. It fails with
// [wire.ErrNoTable] unless the console can read the topic as a table.
func (d *Driver) Row(ctx context.Context, topic string, key []byte) ([]byte, error) {
	var t wire.Table
	if err := d.client.Get(ctx, wire.Path("tables", topic, ""), nil, &t); err != nil || t.Topic != topic {
		if err == nil || errors.Is(err, wire.ErrConflict) { // only tables of apps have that name
			err = wire.ErrNoTable
		}
		return nil, err
	}
	if err := d.client.CatchUp(ctx, topic); err != nil {
		return nil, err
	}
	row, _, err := d.client.Reader(view.Part{Topic: topic}).Get(ctx, key, nil)
	return row.Value, err
}

// Compact is that of [changelog.Log].
func (d *Driver) Compact(ctx context.Context, topic string) ([]compactor.Result, error) {
	var done struct {
		Partitions []compactor.Result `json:"partitions"`
	}
	err := d.client.Post(ctx, wire.Path("topics", topic, "compact"), struct{}{}, &done)
	return done.Partitions, err
}

// Erase is that of [changelog.Log].
func (d *Driver) Erase(ctx context.Context, topic string, keys ...[]byte) error {
	erasure := wire.Erasure{KeyFormat: display.Base64}
	for _, key := range keys {
		erasure.Keys = append(erasure.Keys, base64.StdEncoding.EncodeToString(key))
	}
	return d.client.Post(ctx, wire.Path("topics", topic, "erase"), erasure, new(struct{}))
}

func (d *Driver) compaction(ctx context.Context, topic string) (stats []compactor.Stats, decisions []compactor.Decision, err error) {
	var c struct {
		Partitions []struct {
			Stats    compactor.Stats    `json:"stats"`
			Decision compactor.Decision `json:"decision"`
		} `json:"partitions"`
	}
	err = d.client.Get(ctx, wire.Path("topics", topic, "compaction"), nil, &c)
	for _, p := range c.Partitions {
		stats, decisions = append(stats, p.Stats), append(decisions, p.Decision)
	}
	return stats, decisions, err
}

// Stats is that of [changelog.Log].
func (d *Driver) Stats(ctx context.Context, topic string) ([]compactor.Stats, error) {
	stats, _, err := d.compaction(ctx, topic)
	return stats, err
}

// Explain is that of [changelog.Log].
func (d *Driver) Explain(ctx context.Context, topic string) ([]compactor.Decision, error) {
	_, decisions, err := d.compaction(ctx, topic)
	return decisions, err
}

// Close implements [driver.Driver].
func (d *Driver) Close() error {
	d.client.HTTP.CloseIdleConnections()
	return nil
}

// ErrNoRoute refuses what a console cannot do.
var ErrNoRoute = fmt.Errorf("%w with --url: use --dir or --brokers", errors.ErrUnsupported)

// AlterTopic is not served.
func (*Driver) AlterTopic(context.Context, string, map[string]string) error { return ErrNoRoute }

// DeleteTopic is not served.
func (*Driver) DeleteTopic(context.Context, string) error { return ErrNoRoute }

// OffsetAt is not served.
func (*Driver) OffsetAt(context.Context, driver.Partition, int64) (int64, error) {
	return 0, ErrNoRoute
}

// Purge is not served.
func (*Driver) Purge(context.Context, driver.Partition, int64) error { return ErrNoRoute }

// Cursors is not served.
func (*Driver) Cursors(context.Context, string) ([]driver.Cursor, error) { return nil, ErrNoRoute }

// DeleteCursors is not served.
func (*Driver) DeleteCursors(context.Context, string) error { return ErrNoRoute }

// Join is not served.
func (*Driver) Join(context.Context, driver.Group, driver.Worker) (driver.Member, error) {
	return nil, ErrNoRoute
}
