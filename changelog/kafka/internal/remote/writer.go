package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir/changelog/kafka/internal/cluster"
	"github.com/weir/weir/changelog/kafka/internal/txn"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

// abortPatience bounds the abort of a transaction that a writer is closed in.
// Left open, it holds readers up until it times out or a successor comes.
const abortPatience = 3 * time.Second

// Writer opens a writer. Each ID is one transactional ID on the cluster.
func (d *Driver) Writer(ctx context.Context, id string) (driver.Writer, error) {
	var w *writer
	var err error
	if id == "" {
		w, err = d.unnamedWriter(ctx)
	} else {
		w, err = d.openWriter(ctx, "weir/writer/"+id)
	}
	if err != nil {
		return nil, err
	}
	return w, nil
}

// unnamedWriter uses an earlier one's ID if it can, since a broker remembers each for days.
func (d *Driver) unnamedWriter(ctx context.Context) (*writer, error) {
	id := "weir/unnamed/" + rand.Text()
	d.mu.Lock()
	if last := len(d.spareIDs) - 1; last >= 0 {
		id, d.spareIDs = d.spareIDs[last], d.spareIDs[:last]
	}
	d.mu.Unlock()
	w, err := d.openWriter(ctx, id)
	if err == nil {
		w.unnamedID = id
	}
	return w, err
}

func (d *Driver) openWriter(ctx context.Context, id string) (*writer, error) {
	if err := d.writable(); err != nil {
		return nil, err
	}
	producer, err := txn.Open(ctx, d.cluster, id, d.options.TransactionTimeout)
	if err != nil {
		return nil, err
	}
	return &writer{driver: d, producer: producer, topics: map[string]cluster.TopicID{}, ends: map[driver.Partition]int64{}}, nil
}

type writer struct {
	driver    *Driver
	unnamedID string // its transactional ID, if it has no name
	task      *task  // if it is a task's

	mu       sync.Mutex // held through a commit
	producer *txn.Producer
	err      error // why it can commit no more
	// What it has written to, by which it tells a topic that was created again:
	topics map[string]cluster.TopicID
	ends   map[driver.Partition]int64
}

func (w *writer) Commit(ctx context.Context, c driver.Commit) (driver.Receipt, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := errors.Join(w.err, context.Cause(w.driver.cluster.Life())); err != nil {
		return driver.Receipt{}, err
	}
	ends := map[driver.Partition]int64{}
	err := w.stage(ctx, c, ends)
	floor := w.driver.now() // the open transaction still holds the cleaner back
	if err == nil {
		err = w.producer.Commit(ctx)
	}
	if end, moved := ends[cursorPartition]; err == nil && moved {
		if err = w.driver.cursors.awaitMarker(ctx, w.producer.ID(), end); err != nil {
			err = fmt.Errorf("%w: %w", driver.ErrUnknown, err)
		}
	}
	if err != nil {
		return driver.Receipt{}, w.fail(ctx, err)
	}
	delete(ends, cursorPartition)
	receipt := driver.Receipt{Ends: make(map[driver.Partition]driver.Position, len(ends))}
	for p, end := range ends {
		receipt.Ends[p], w.ends[p] = driver.Position{Offset: end, Floor: floor}, end
	}
	return receipt, nil
}

// A sourceError came from a commit's More, so it says nothing of this writer.
type sourceError struct{ error }

// stage puts all of a commit into the transaction.
func (w *writer) stage(ctx context.Context, c driver.Commit, ends map[driver.Partition]int64) error {
	if w.task != nil {
		if _, _, err := w.task.identity(); err != nil {
			return err
		}
	}
	batches := txn.Batches{}
	for _, a := range c.Appends {
		if err := w.queue(ctx, batches, a); err != nil {
			return err
		}
	}
	if c.More != nil {
		for a, err := range c.More {
			if err != nil {
				return sourceError{err}
			}
			if err := w.queue(ctx, batches, a); err != nil {
				return err
			}
			if err := w.producer.Send(ctx, batches, ends); err != nil {
				return err
			}
		}
	}
	moves, err := w.driver.encodeCursors(ctx, c.Cursors)
	if err != nil {
		return err
	}
	if err := w.queue(ctx, batches, moves); err != nil {
		return err
	}
	if err := w.producer.Send(ctx, batches, ends); err != nil {
		return err
	}
	for p, end := range ends {
		if end <= w.ends[p] && w.unnamedID == "" {
			return recreated(p.Topic)
		}
	}
	if w.task != nil {
		if offsets := w.task.offsets(c.Cursors); len(offsets) > 0 {
			return w.producer.Offsets(ctx, w.task.member.group.Name, offsets, w.task.identity)
		}
	}
	return nil
}

func recreated(topic string) error {
	return cluster.Recreated(topic, "what was written to it is gone, so restart its writer, and reset an app that kept state in it")
}

// queue checks an append against its topic, and adds it to the batches.
func (w *writer) queue(ctx context.Context, batches txn.Batches, a driver.Append) error {
	if a.Run.Records == 0 {
		return nil
	}
	topic := a.Partition.Topic
	route, err := w.driver.cluster.RouteOf(ctx, a.Partition)
	if err != nil {
		return err
	}
	if id, ok := w.topics[topic]; ok && id != route.ID {
		if w.unnamedID == "" {
			return recreated(topic)
		}
		w.producer.Restart(topic)
	}
	w.topics[topic] = route.ID
	policy, err := w.driver.cluster.Policy(ctx, route)
	if err != nil {
		return err
	}
	if a.Run.NullKeys && policy.Compact {
		return &driver.RecordError{Topic: topic, Err: driver.ErrNullKey}
	}
	data, err := batch.Fit(a.Run, policy.MaxMessageBytes, policy.Compression.Codec())
	if large, ok := errors.AsType[*batch.TooLargeError](err); ok {
		return &driver.RecordError{Topic: topic, Key: large.Key, Err: fmt.Errorf("%w: %d bytes, so raise max.message.bytes from %d", driver.ErrTooLarge, large.Size, large.Limit)}
	}
	for b := range (batch.Run{Data: data}).Batches() {
		batches[a.Partition] = append(batches[a.Partition], b)
	}
	return err
}

// fail ends a transaction that went wrong, and returns what to tell the caller.
func (w *writer) fail(ctx context.Context, err error) error {
	source, fromSource := errors.AsType[sourceError](err)
	switch {
	case fromSource:
		err = source.error
	case errors.Is(err, driver.ErrUnknown) || txn.Fenced(err) || txn.Spoiled(err):
		w.err = w.interruption(err)
		return w.err
	}
	if failed := w.producer.Abort(ctx); failed != nil {
		w.err = w.interruption(failed)
	}
	return err
}

// interruption puts the end of a writer in the words of the driver's contract.
func (w *writer) interruption(err error) error {
	switch unknown := errors.Is(err, driver.ErrUnknown); {
	case errors.Is(err, driver.ErrFenced):
		return err
	case txn.Fenced(err) && w.unnamedID == "":
		return fmt.Errorf("%w, or the commit took longer than kafka.Config.TransactionTimeout: %w", driver.ErrFenced, err)
	case unknown:
		return err
	}
	return fmt.Errorf("%w: %w", driver.ErrAborted, err)
}

func (w *writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.producer == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), abortPatience)
	defer cancel()
	_ = w.producer.Abort(ctx)
	w.producer, w.err = nil, driver.ErrClosed
	if w.unnamedID != "" {
		w.driver.mu.Lock()
		defer w.driver.mu.Unlock()
		w.driver.spareIDs = append(w.driver.spareIDs, w.unnamedID)
	}
}
