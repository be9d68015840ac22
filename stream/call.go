package stream

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/telemetry"
	"github.com/weir/weir/stream/internal/engine"
)

// Call is [Stream.TryMapValues] for a slow function, such as a request to another
// service. Many calls run at once, and those for one key in turn. Results go on
// in the order of their records, and only finished records are committed. Other
// tasks are not held up.
//
// A call that fails is tried again, and after the last try its record is a bad
// one. A call may also be repeated after a crash or a rebalance, so it should be
// idempotent. Its context ends at the timeout, and when the task is revoked or
// closed. See [Concurrency], [Timeout] and [Retries].
func (s Stream[K, V]) Call[V2 any](name string, f func(context.Context, K, V) (V2, error), opts ...Option) Stream[K, V2] {
	o := newOptions(opts)
	r := relay(s.port, s.keying, "Call", name, nil, o)
	r.need(f != nil)
	policy := newCallPolicy(r.node, o)
	o.finish(r.node)
	out := &port[K, V2]{node: r.node}
	r.b.program().Handlers[r.Node] = func(t *engine.Task) engine.Handler {
		next := out.open(t)
		return policy.handler(t, func(ctx context.Context, record *batch.Record) (func() error, error) {
			k, v, err := r.decode(record) // afresh for each try
			if err != nil {
				return nil, Permanent(err)
			}
			result, err := f(ctx, k, v)
			return func() error { return next(k, result) }, err
		})
	}
	return Stream[K, V2]{port: out, keying: s.keying}
}

// Concurrency limits how many calls of one step an instance runs at once. The
// default is 64.
func Concurrency(n int) Option { return Option{"Concurrency", n} }

// Timeout limits each try of a call. The default is 30 seconds.
func Timeout(d time.Duration) Option { return Option{"Timeout", d} }

// Retries has a failed call tried up to n more times. The first wait is up to
// backoff, and that doubles each time, to at most a minute. The default is 5 and
// 100 ms.
func Retries(n int, backoff time.Duration) Option { return Option{"Retries", retries{n, backoff}} }

// Permanent marks the error of a call that is not worth another try.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

type retries struct {
	n       int
	backoff time.Duration
}

// maxConcurrency bounds a step's goroutines, with the records that wait for them.
const maxConcurrency = 1 << 14

// A callPolicy is how a step's calls are made.
type callPolicy struct {
	limit   int
	timeout time.Duration
	retries
}

func newCallPolicy(n node, o *options) *callPolicy {
	p := &callPolicy{option(o, "Concurrency", 64), option(o, "Timeout", 30*time.Second), option(o, "Retries", retries{5, 100 * time.Millisecond})}
	if p.limit < 1 || p.limit > maxConcurrency {
		n.mistake("Concurrency is %d, and must be from 1 to %d", p.limit, maxConcurrency)
	}
	if p.timeout <= 0 || p.n < 0 || p.backoff < 0 {
		n.mistake("Timeout must be above zero, and Retries not below")
	}
	return p
}

// An attempt tries a call once, and returns the way to pass its result on.
type attempt func(context.Context, *batch.Record) (pass func() error, err error)

// A call is the work for one record.
type call struct {
	offset int64
	key    string
	done   chan struct{} // closed once the rest is set
	pass   func() error
	err    error
}

// handler returns the code of a task that makes the calls.
func (p *callPolicy) handler(t *engine.Task, try attempt) engine.Handler {
	slots := t.Shared(p, func() any { return make(chan struct{}, p.limit) }).(chan struct{})
	var running sync.WaitGroup
	t.OnClose(running.Wait)
	var calls []*call          // in the order of their records
	last := map[string]*call{} // of each key among them
	start := func(r *batch.Record, done func()) {
		c := &call{offset: r.Offset, key: string(r.Key), done: make(chan struct{})}
		var before *call
		if calls = append(calls, c); r.Key != nil { // records with no key have no order to keep
			before, last[c.key] = last[c.key], c
		}
		running.Go(func() {
			if before != nil {
				<-before.done
			}
			c.pass, c.err = p.run(telemetry.Extract(t.Context(), r.Headers), slots, r, try)
			close(c.done)
			done()
		})
	}
	take := func(r *batch.Record) error {
		for { // the task may have passed over some
			c := calls[0]
			if calls[0], calls = nil, calls[1:]; last[c.key] == c {
				delete(last, c.key)
			}
			switch {
			case c.offset < r.Offset:
			case c.err != nil:
				return c.err
			default:
				return c.pass()
			}
		}
	}
	// A wide window keeps the slots busy while the oldest call is slow.
	return engine.Handler{Handle: take, Ahead: &engine.Ahead{Start: start, Window: max(8*p.limit, 256)}}
}

// run makes a call, with its retries. It goes by the machine's clock, as the
// service does.
func (p *callPolicy) run(ctx context.Context, slots chan struct{}, r *batch.Record, try attempt) (pass func() error, err error) {
	for tries, backoff := 1, p.backoff; ; tries, backoff = tries+1, min(2*backoff, time.Minute) {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		err := engine.Guard(func() (err error) {
			ctx, cancel := context.WithTimeout(ctx, p.timeout)
			defer cancel()
			if err = ctx.Err(); err == nil {
				pass, err = try(ctx, r)
			}
			return err
		})
		<-slots
		switch {
		case err == nil, errors.As(err, new(permanent)), errors.Is(err, engine.ErrPanic):
			return pass, err
		case tries > p.n:
			return nil, fmt.Errorf("try %d of %[1]d: %w", tries, err)
		}
		if err := clock.Sleep(ctx, clock.System{}, backoff/2+rand.N(backoff/2+1)); err != nil {
			return nil, err
		}
	}
}
