package deployment

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/kafkatest"
)

// A harm is what a proxy does to one request.
type harm int

const (
	cut       harm = iota // the connection ends, and the broker never sees the request
	loseReply             // the broker carries it out, and then the connection ends
	hold                  // the broker gets it only after the transaction's timeout
)

const proxiedTimeout = 5 * time.Second

// A plot is a harm that waits for the next request of a kind.
type plot struct {
	request kmsg.Key
	harm    harm
}

// A proxy stands between a client and its brokers.
type proxy struct {
	ctx     context.Context
	next    atomic.Pointer[plot] // nil once it has struck
	working sync.WaitGroup
}

func (p *proxy) dial(ctx context.Context, network, address string) (net.Conn, error) {
	broker, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	theirs, client := net.Pipe()
	var lost atomic.Int64 // the correlation ID of the reply to lose
	lost.Store(-1)
	p.working.Go(func() {
		relay(broker, client, func(request []byte) bool {
			plot := p.next.Load()
			if plot == nil || plot.request != kmsg.Key(binary.BigEndian.Uint16(request)) || !p.next.CompareAndSwap(plot, nil) {
				return true
			}
			switch plot.harm {
			case loseReply:
				lost.Store(int64(binary.BigEndian.Uint32(request[4:])))
			case hold:
				return clock.Sleep(p.ctx, clock.System{}, proxiedTimeout+2*time.Second) == nil
			}
			return plot.harm != cut
		})
	})
	p.working.Go(func() {
		relay(client, broker, func(reply []byte) bool { return int64(binary.BigEndian.Uint32(reply)) != lost.Load() })
	})
	return theirs, nil
}

// relay copies Kafka's frames until one does not pass, and then closes both sides.
func relay(to, from net.Conn, passes func(frame []byte) bool) {
	defer to.Close()
	defer from.Close()
	for {
		frame := make([]byte, 4)
		if _, err := io.ReadFull(from, frame); err != nil {
			return
		}
		frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
		if _, err := io.ReadFull(from, frame[4:]); err != nil || !passes(frame[4:]) {
			return
		}
		if _, err := to.Write(frame); err != nil {
			return
		}
	}
}

func TestCountsAreExactThroughAFaultyNetwork(t *testing.T) {
	t.Parallel()
	s := newSite(t, kafkatest.Real(t))
	s.createTopics(s.log)
	p := &proxy{ctx: s.ctx}
	log, err := kafka.Open(s.ctx, kafka.Config{
		Brokers: s.Brokers, SessionTimeout: time.Minute, TransactionTimeout: proxiedTimeout,
		ClientOptions: []kgo.Opt{kgo.Dialer(p.dial)},
	}, changelog.Logger(quiet))
	s.ok(err)
	defer p.working.Wait()
	defer log.Close()
	app := s.start(log)

	plots := []plot{{kmsg.EndTxn, hold}}
	for _, request := range []kmsg.Key{kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn, kmsg.Fetch} {
		plots = append(plots, plot{request, cut}, plot{request, loseReply})
	}
	for _, plot := range plots {
		p.next.Store(&plot)
		s.until("a "+plot.request.Name()+" request has been harmed", func() bool {
			s.feed(s.log, 20)
			return p.next.Load() == nil
		})
		s.ok(app.CatchUp(s.ctx))
	}
	s.wantExact(app)
}
