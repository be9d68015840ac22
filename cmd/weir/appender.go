package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/cmd/weir/internal/records"
	"github.com/weir/weir/cmd/weir/internal/through"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/placement"
	"github.com/weir/weir/internal/settings"
)

// maxPendingBytes is how far reading may run ahead of committing.
const maxPendingBytes = 4 << 20

// rules are what a topic asks of each record. Checking them record by record
// lets an error name its line.
type rules struct {
	needsKey bool
	maxBytes int
	codec    batch.Codec
}

func rulesOf(topic driver.Topic) rules {
	r := rules{needsKey: topic.Compacted(), codec: settings.Compression(topic.Config["compression.type"]).Codec()}
	var err error
	if r.maxBytes, err = strconv.Atoi(topic.Config["max.message.bytes"]); err != nil {
		r.maxBytes = settings.Defaults(driver.Plain).MaxMessageBytes
	}
	return r
}

func (r rules) check(record records.Record) error {
	if r.needsKey && record.Key == nil {
		return errors.New("the record has no key, and the topic is compacted")
	}
	if len(record.Headers) == 0 && 2*batch.HeaderSize+len(record.Key)+len(record.Value) <= r.maxBytes {
		return nil
	}
	var alone batch.Builder
	alone.Add(0, record.Key, record.Value, headersOf(record))
	if _, err := batch.Fit(alone.Take(nil), r.maxBytes, r.codec); err != nil {
		return fmt.Errorf("the record is too large for the topic's max.message.bytes, %d: raise that with 'weir topic create' or 'weir topic alter'", r.maxBytes)
	}
	return nil
}

func headersOf(record records.Record) (headers batch.Headers) {
	for _, h := range record.Headers {
		headers = headers.With(h.Name, h.Value)
	}
	return headers
}

// appendAll appends the records that read adds, and returns how many went in.
//
// Each commit takes all that was read during the one before. So a fast input
// makes large commits, a slow pipe's records go in at once, and the log always
// holds a prefix of the input.
func appendAll(ctx context.Context, log *changelog.Log, topic driver.Topic, read func(add func(records.Record) error) error) (appended int64, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p := &pending{
		log: (*core.Log)(log), topic: topic, rules: rulesOf(topic), builders: make([]batch.Builder, topic.Partitions),
		added: make(chan struct{}, 1), taken: make(chan struct{}, 1),
	}
	p.most = maxPendingBytes
	if _, ok := consoleOf(log); ok {
		p.most = through.CommitBytes
	}
	for i := range p.builders {
		p.builders[i].Limit = p.log.Driver().Traits().BatchBytes
	}
	// A read of a pipe cannot be interrupted, so nothing waits for this goroutine after a failure.
	ended := make(chan error, 1)
	go func() { ended <- read(func(r records.Record) error { return p.add(ctx, r) }) }()
	for last := false; !last; {
		select {
		case <-p.added:
		case err = <-ended:
			last = true
		case <-ctx.Done():
			return appended, context.Cause(ctx)
		}
		if commit, n := p.take(); n > 0 {
			if _, err := p.log.Commit(ctx, commit); err != nil {
				return appended, err
			}
			appended += n
		}
	}
	return appended, err
}

// pending holds the records that were read and are not yet in a commit.
type pending struct {
	log          *core.Log
	topic        driver.Topic
	rules        rules
	most         int // bytes
	added, taken chan struct{}

	mu       sync.Mutex // guards the rest
	builders []batch.Builder
	bytes    int
	keyless  int // the partition for records with no key, which changes with each commit
}

func (p *pending) add(ctx context.Context, r records.Record) error {
	if err := p.rules.check(r); err != nil {
		return err
	}
	if r.Time.IsZero() {
		r.Time = p.log.Clock().Now()
	}
	p.mu.Lock()
	b := &p.builders[p.keyless]
	if r.Key != nil {
		b = &p.builders[placement.Murmur2(r.Key, len(p.builders))]
	}
	before := b.Size()
	b.Add(r.Time.UnixMilli(), r.Key, r.Value, headersOf(r))
	p.bytes += b.Size() - before
	full := p.bytes >= p.most
	p.mu.Unlock()

	driver.Signal(p.added)
	if full {
		select {
		case <-p.taken:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (p *pending) take() (commit driver.Commit, records int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range p.builders {
		if p.builders[i].Size() > 0 {
			run := p.builders[i].Take(nil)
			commit.Appends = append(commit.Appends, driver.Append{Partition: driver.Partition{Topic: p.topic.Name, Index: i}, Run: run})
			records += int64(run.Records)
		}
	}
	p.bytes, p.keyless = 0, (p.keyless+1)%len(p.builders)
	driver.Signal(p.taken)
	return commit, records
}
