package through

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/wire"
)

// followGap is how often a reader at the end asks for more.
const followGap = 200 * time.Millisecond

// A reader asks for one stretch after another. Unlike other drivers' readers, it
// waits for the network in Poll, which suits a command.
type reader struct {
	driver    *Driver
	partition driver.Partition
	options   driver.ReadOptions

	at              driver.Position
	end, superseded int64
	next            driver.Position // past the records that are fetched
	fetched         []batch.Record
	asked           time.Time
	alarm           *time.Timer
}

// Reader implements [driver.Driver].
func (d *Driver) Reader(ctx context.Context, p driver.Partition, from driver.Position, options driver.ReadOptions) (driver.Reader, error) {
	r := &reader{driver: d, partition: p, options: options, at: from}
	if err := r.fetch(ctx); err != nil {
		return nil, err
	}
	if r.at = r.next; len(r.fetched) > 0 {
		r.at.Offset = r.fetched[0].Offset
	}
	r.alarm = time.AfterFunc(followGap, func() { driver.Signal(options.Wake) })
	return r, nil
}

func (r *reader) fetch(ctx context.Context) error {
	var s wire.Stretch
	err := r.driver.client.Get(ctx, wire.Path("topics", r.partition.Topic, "partitions/"+strconv.Itoa(r.partition.Index)), url.Values{
		"raw": {"true"}, "limit": {"10000"}, "guarded": {strconv.FormatBool(r.options.Guarded)},
		"offset": {strconv.FormatInt(r.at.Offset, 10)}, "floor": {strconv.FormatInt(r.at.Floor, 10)},
	}, &s)
	r.fetched = make([]batch.Record, len(s.Records))
	for i := 0; i < len(s.Records) && err == nil; i++ {
		r.fetched[i], err = s.Records[i].Parse(schema.Topic{}, 0)
	}
	if err != nil {
		r.fetched = nil
		return err
	}
	r.next, r.end, r.superseded, r.asked = driver.Position{Offset: s.Next, Floor: s.Floor}, s.End, max(r.superseded, s.Superseded), time.Now()
	return nil
}

func (r *reader) Poll() ([]batch.Record, error) {
	if len(r.fetched) == 0 && (r.at.Offset < r.end || time.Since(r.asked) >= followGap) {
		if err := r.fetch(r.driver.life); err != nil {
			return nil, err
		}
	}
	records := r.fetched
	r.fetched, r.at = nil, r.next
	r.alarm.Reset(followGap)
	return records, nil
}

func (r *reader) Position() driver.Position { return r.at }
func (r *reader) End() int64                { return r.end }
func (r *reader) Superseded() int64         { return r.superseded }
func (r *reader) Close()                    { r.alarm.Stop() }

// Writer implements [driver.Driver], for a writer that fences nobody.
func (d *Driver) Writer(_ context.Context, id string) (driver.Writer, error) {
	if id != "" {
		return nil, ErrNoRoute
	}
	return writer{d.client}, nil
}

// A writer commits records of one topic, as one request. Its receipts are empty.
type writer struct{ client *wire.Client }

func (w writer) Commit(ctx context.Context, c driver.Commit) (driver.Receipt, error) {
	if len(c.Appends) == 0 || c.More != nil || len(c.Cursors) > 0 {
		return driver.Receipt{}, ErrNoRoute
	}
	var body wire.Records
	topic := c.Appends[0].Partition.Topic
	for _, a := range c.Appends {
		if a.Partition.Topic != topic {
			return driver.Receipt{}, ErrNoRoute
		}
		for r := range a.Run.All() {
			shown := wire.Style{Raw: true}.Show(*r, a.Partition.Index)
			shown.Offset = nil
			body.Records = append(body.Records, shown)
		}
	}
	err := w.client.Post(ctx, wire.Path("topics", topic, "records"), body, new(struct{}))
	if errors.Is(err, wire.ErrNoAnswer) {
		err = fmt.Errorf("%w: %w", driver.ErrUnknown, err)
	}
	return driver.Receipt{}, err
}

func (writer) Close() {}
