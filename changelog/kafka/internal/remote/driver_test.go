package remote_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/changelog/kafka/internal/remote"
	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/driver/drivertest"
	"github.com/weir/weir/internal/kafkatest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, func(t *testing.T) driver.Driver { return open(t, kafkatest.New(t)) })
}

// A rig is a driver on a cluster, with shorthands that end the test on an error.
type rig struct {
	*remote.Driver
	t       *testing.T
	ctx     context.Context
	cluster *kafkatest.Cluster
}

func open(t *testing.T, c *kafkatest.Cluster, changes ...func(*remote.Options)) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	o := remote.Options{
		Brokers: c.Brokers, SessionTimeout: time.Minute, TransactionTimeout: 5 * time.Minute,
		Clock: clock.System{}, Logger: slog.New(slog.DiscardHandler),
	}
	for _, change := range changes {
		change(&o)
	}
	d, err := remote.Open(ctx, o)
	ok(t, err)
	t.Cleanup(func() { ok(t, d.Close()) })
	return &rig{d, t, ctx, c}
}

var oldest = driver.Position{Offset: driver.Oldest}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func says(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one that says %q", err, part)
		}
	}
}

// until waits for a condition.
func (r *rig) until(what string, done func() bool) {
	r.t.Helper()
	for !done() {
		if clock.Sleep(r.ctx, clock.System{}, 10*time.Millisecond) != nil {
			r.t.Fatal("gave up waiting until " + what)
		}
	}
}

func (r *rig) topic(name string, partitions int, role driver.Role, config map[string]string) driver.Partition {
	r.t.Helper()
	_, err := r.CreateTopic(r.ctx, r.cluster.Name(name), partitions, role, config)
	ok(r.t, err)
	return driver.Partition{Topic: r.cluster.Name(name)}
}

func (r *rig) writer(name string) driver.Writer {
	r.t.Helper()
	w, err := r.Writer(r.ctx, r.cluster.Name(name))
	ok(r.t, err)
	r.t.Cleanup(w.Close)
	return w
}

// rows returns a commit of records, each written "key=value", or "key" for a tombstone.
func rows(p driver.Partition, rows ...string) driver.Commit {
	var b batch.Builder
	for _, row := range rows {
		if key, value, isValue := strings.Cut(row, "="); isValue {
			b.Add(time.Now().UnixMilli(), []byte(key), []byte(value), nil)
		} else {
			b.Add(time.Now().UnixMilli(), []byte(key), nil, nil)
		}
	}
	return driver.Commit{Appends: []driver.Append{{Partition: p, Run: b.Take(nil)}}}
}

func (r *rig) commit(w driver.Writer, c driver.Commit) driver.Receipt {
	r.t.Helper()
	receipt, err := w.Commit(r.ctx, c)
	ok(r.t, err)
	return receipt
}

// hold sends a commit's appends, and keeps its transaction open. finish ends
// it, with an error that aborts it or with nil, and returns Commit's error.
func (r *rig) hold(w driver.Writer, c driver.Commit) (finish func(error) error) {
	sent, verdict, result := make(chan struct{}), make(chan error), make(chan error, 1)
	appends := c.Appends
	c.Appends, c.More = nil, func(yield func(driver.Append, error) bool) {
		for _, a := range appends {
			if !yield(a, nil) {
				return
			}
		}
		close(sent)
		select {
		case err := <-verdict:
			yield(driver.Append{}, err)
		case <-r.ctx.Done():
		}
	}
	go func() {
		_, err := w.Commit(r.ctx, c)
		result <- err
	}()
	select {
	case <-sent:
	case err := <-result:
		r.t.Fatal(err)
	}
	return func(err error) error {
		verdict <- err
		return <-result
	}
}

var errChangedMind = errors.New("changed my mind")

func (r *rig) abort(w driver.Writer, c driver.Commit) {
	r.t.Helper()
	is(r.t, r.hold(w, c)(errChangedMind), errChangedMind)
}

// read returns a partition's records, written as for rows.
func (r *rig) read(p driver.Partition, from driver.Position) (rows []string, end driver.Position, err error) {
	end, err = driver.ReadToEnd(r.ctx, r, p, from, true, func(records []batch.Record) error {
		for _, record := range records {
			if record.Value == nil {
				rows = append(rows, string(record.Key))
			} else {
				rows = append(rows, string(record.Key)+"="+string(record.Value))
			}
		}
		return nil
	})
	return rows, end, err
}

func (r *rig) want(p driver.Partition, from driver.Position, want ...string) driver.Position {
	r.t.Helper()
	got, end, err := r.read(p, from)
	ok(r.t, err)
	if !slices.Equal(got, want) {
		r.t.Fatalf("%v holds %.30q, want %.30q", p, got, want)
	}
	return end
}
