package remote_test

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/changelog/kafka/internal/remote"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/kafkatest"
)

func TestReadersSeeOnlyCommittedRecords(t *testing.T) {
	t.Parallel()
	r := open(t, kafkatest.New(t))
	p, w, other := r.topic("t", 1, driver.Plain, nil), r.writer("w"), r.writer("other")
	r.abort(w, rows(p, "aborted=1"))
	r.want(p, oldest)
	r.commit(w, rows(p, "a=1"))
	afterMarker := r.want(p, oldest, "a=1")

	finish := r.hold(w, rows(p, "aborted=2"))
	r.commit(other, rows(p, "b=1"))
	is(t, finish(errChangedMind), errChangedMind)
	r.commit(w, rows(p, "c=1"))
	r.abort(w, rows(p, "aborted=3"))
	r.want(p, oldest, "a=1", "b=1", "c=1")
	r.want(p, afterMarker, "b=1", "c=1")
}

func TestSuccessorAbortsAnOpenTransaction(t *testing.T) {
	t.Parallel()
	c := kafkatest.New(t)
	paused, next := open(t, c), open(t, c)
	p := paused.topic("t", 1, driver.Changelog, nil)
	finish := paused.hold(paused.writer("w"), rows(p, "zombie=1"))
	next.commit(next.writer("w"), rows(p, "successor=1"))
	next.want(p, oldest, "successor=1")
	is(t, finish(nil), driver.ErrFenced)
	next.want(p, oldest, "successor=1")
}

func TestCursorsPassAnOpenTransaction(t *testing.T) {
	t.Parallel()
	c := kafkatest.Fake(t)
	r, other := open(t, c), open(t, c)
	p, w := r.topic("t", 1, driver.Plain, nil), r.writer("w")
	r.commit(w, driver.Commit{Cursors: []driver.Cursor{{Name: "app", Partition: p, Data: []byte("1")}}})
	finish := r.hold(r.writer("stuck"), rows(driver.Partition{Topic: "_weir_cursors"}, p.Topic+"/0/app"))
	expect := func(data string) {
		t.Helper()
		if got, err := other.Cursors(r.ctx, "app"); err != nil || len(got) != 1 || string(got[0].Data) != data {
			t.Fatalf("got %+v, %v, want data %s", got, err, data)
		}
	}
	expect("1")
	r.commit(w, driver.Commit{Cursors: []driver.Cursor{{Name: "app", Partition: p, Data: []byte("2")}}})
	expect("2")
	ok(t, finish(nil)) // its tombstone lies before the second record
	expect("2")
}

func TestAnotherProcessSeesEachCommitAtOnce(t *testing.T) {
	t.Parallel()
	c := kafkatest.New(t)
	r, other := open(t, c), open(t, c)
	p, w, at := r.topic("t", 1, driver.Plain, nil), r.writer("w"), oldest
	for i := range 20 {
		commit := rows(p, fmt.Sprint("k=", i))
		commit.Cursors = []driver.Cursor{{Name: c.Name("app"), Partition: p, Position: driver.Position{Offset: int64(i)}}}
		r.commit(w, commit)
		if got, err := other.Cursors(r.ctx, c.Name("app")); err != nil || len(got) != 1 || got[0].Offset != int64(i) {
			t.Fatalf("after commit %d the cursors are %+v, %v", i, got, err)
		}
		at = other.want(p, at, fmt.Sprint("k=", i))
	}
}

// A lossyConn loses the answers to some requests, after the broker has acted on them.
type lossyConn struct {
	net.Conn
	lose   func(kmsg.Key) bool
	losing atomic.Bool
}

func (c *lossyConn) Write(request []byte) (int, error) {
	if len(request) >= 6 && c.lose(kmsg.Key(request[5])) { // a length, then the key
		c.losing.Store(true)
	}
	return c.Conn.Write(request)
}

func (c *lossyConn) Read(answer []byte) (int, error) {
	n, err := c.Conn.Read(answer)
	if c.losing.Load() {
		c.Close()
		return 0, net.ErrClosed
	}
	return n, err
}

func losing(lose func(kmsg.Key) bool) func(*remote.Options) {
	return func(o *remote.Options) {
		o.Client = append(o.Client, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return &lossyConn{Conn: conn, lose: lose}, nil
		}))
	}
}

func TestLostAnswersRepeatNothing(t *testing.T) {
	t.Parallel()
	for _, key := range []kmsg.Key{kmsg.Produce, kmsg.AddPartitionsToTxn, kmsg.EndTxn, kmsg.Fetch, kmsg.ListOffsets} {
		t.Run(key.Name(), func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int64
			r := open(t, kafkatest.New(t), losing(func(k kmsg.Key) bool { return k == key && requests.Add(1)%3 == 1 }))
			p, w := r.topic("t", 1, driver.Plain, nil), r.writer("w")
			var want []string
			for i := range 6 {
				want = append(want, fmt.Sprint("k=", i))
				r.commit(w, rows(p, want[i]))
			}
			r.want(p, oldest, want...)
			if requests.Load() == 0 {
				t.Fatal("no answer was lost")
			}
		})
	}
}

func TestUnknownOutcomeIsReadBack(t *testing.T) {
	t.Parallel()
	var cut atomic.Bool
	r := open(t, kafkatest.New(t), losing(func(k kmsg.Key) bool { return k == kmsg.EndTxn && cut.Load() }))
	p, name := r.topic("t", 1, driver.Plain, nil), r.cluster.Name("app")
	commit := rows(p, "k=1")
	commit.Cursors = []driver.Cursor{{Name: name, Partition: p, Data: []byte("moved")}}

	w, result := r.writer("w"), make(chan error, 1)
	ctx, giveUp := context.WithCancel(r.ctx)
	defer giveUp()
	cut.Store(true)
	go func() {
		_, err := w.Commit(ctx, commit)
		result <- err
	}()
	r.until("the commit shows", func() bool {
		cursors, err := r.Cursors(r.ctx, name)
		ok(t, err)
		return len(cursors) == 1
	})
	giveUp()
	is(t, <-result, driver.ErrUnknown)
	cut.Store(false)
	w.Close()
	r.commit(r.writer("w"), rows(p, "k=2"))
	r.want(p, oldest, "k=1", "k=2")
}

func TestLeadersAndCoordinatorsMove(t *testing.T) {
	t.Parallel()
	r := open(t, kafkatest.Fake(t))
	p, w := r.topic("t", 3, driver.Plain, nil), r.writer("w")
	wake := make(chan struct{}, 1)
	reader, err := r.Reader(r.ctx, p, oldest, driver.ReadOptions{Wake: wake})
	ok(t, err)
	defer reader.Close()
	for i := range 6 {
		ok(t, r.cluster.Fake.MoveTopicPartition(p.Topic, 0, int32(i%3)))
		r.cluster.Fake.RehashCoordinators()
		r.commit(w, rows(p, fmt.Sprint("k=", i)))
		r.until("the record is read", func() bool {
			records, err := reader.Poll()
			ok(t, err)
			if len(records) > 1 || len(records) == 1 && string(records[0].Value) != strconv.Itoa(i) {
				t.Fatalf("read %+v after commit %d", records, i)
			}
			return len(records) == 1
		})
	}
}

func TestRefusedPartitionCommitsNothing(t *testing.T) {
	t.Parallel()
	r := open(t, kafkatest.Fake(t))
	p, w := r.topic("t", 1, driver.Plain, nil), r.writer("w")
	commit := rows(p, "refused=1")
	commit.More = func(yield func(driver.Append, error) bool) {
		if !yield(driver.Append{}, nil) {
			return
		}
		r.cluster.Fake.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			response := request.ResponseKind().(*kmsg.ProduceResponse)
			response.Topics = []kmsg.ProduceResponseTopic{{Topic: p.Topic, Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: kerr.OutOfOrderSequenceNumber.Code}}}}
			return response, nil, true
		})
		yield(rows(p, "refused=2").Appends[0], nil)
	}
	_, err := w.Commit(r.ctx, commit)
	is(t, err, driver.ErrAborted)
	r.commit(r.writer("w"), rows(p, "accepted=1"))
	r.want(p, oldest, "accepted=1")
}

func TestTimedOutTransactionInterrupts(t *testing.T) {
	t.Parallel()
	r := open(t, kafkatest.New(t), func(o *remote.Options) { o.TransactionTimeout = 2 * time.Second })
	p := r.topic("t", 1, driver.Plain, nil)
	_, err := r.writer("w").Commit(r.ctx, driver.Commit{More: func(yield func(driver.Append, error) bool) {
		if yield(rows(p, "late=1").Appends[0], nil) {
			r.want(p, oldest) // which ends once the broker has aborted the transaction
		}
	}})
	if !driver.Interrupted(err) {
		t.Fatalf("got %v, want an interrupted commit", err)
	}
	r.commit(open(t, r.cluster).writer("w"), rows(p, "next=1"))
	r.want(p, oldest, "next=1")
}

func TestReadersOfOnePartitionKeepTheirOwnPace(t *testing.T) {
	t.Parallel()
	r := open(t, kafkatest.New(t))
	p, w := r.topic("t", 1, driver.Plain, map[string]string{"max.message.bytes": "4MiB"}), r.writer("w")
	idle, err := r.Reader(r.ctx, p, oldest, driver.ReadOptions{})
	ok(t, err)
	defer idle.Close()
	want := []string{"first=1", "larger-than-the-read-ahead=" + strings.Repeat("x", 3<<20), "a=" + strings.Repeat("y", 1<<20), "last=1"}
	r.commit(w, rows(p, want...))
	r.want(p, oldest, want...)
	count := 0
	r.until("the idle reader has caught up", func() bool {
		records, err := idle.Poll()
		ok(t, err)
		count += len(records)
		return count == len(want)
	})
}

func TestBatchesLargerThanAReadersShareArrive(t *testing.T) {
	t.Parallel()
	const partitions, readersOfEach = 4, 40
	r := open(t, kafkatest.New(t))
	p, w := r.topic("t", partitions, driver.Plain, nil), r.writer("w")
	left := map[driver.Reader]int{}
	for p.Index = range partitions {
		for range readersOfEach {
			reader, err := r.Reader(r.ctx, p, oldest, driver.ReadOptions{})
			ok(t, err)
			defer reader.Close()
			left[reader] = 2
		}
	}
	for p.Index = range partitions {
		r.commit(w, rows(p, "a="+strings.Repeat("x", 300<<10), "b="+strings.Repeat("y", 300<<10)))
	}
	r.until("every reader has both records", func() bool {
		for reader := range left {
			records, err := reader.Poll()
			ok(t, err)
			if left[reader] -= len(records); left[reader] == 0 {
				delete(left, reader)
			}
		}
		return len(left) == 0
	})
}
