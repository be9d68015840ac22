package console

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/wire"
)

// flushGap lets the events of a busy table share packets.
const flushGap = 2 * time.Millisecond

var noData = []byte("{}")

// events is a response of server-sent events. It begins at the first, so that a
// read which cannot start fails with a status.
type events struct {
	*call
	control *http.ResponseController
	unsent  chan struct{}
	done    chan struct{}
	flusher sync.WaitGroup
	begun   bool

	mu       sync.Mutex // guards the response, and the rest
	extended time.Time  // when the write deadline was last moved
	failure  error
}

// stream answers a call with the events that produce sends.
func (c *Console) stream(k *call, produce func(*events) error) error {
	if k.err != nil {
		return k.err
	}
	select {
	case c.streams <- struct{}{}:
		defer func() { <-c.streams }()
	default:
		return wire.Fail(wire.ErrBusy, fmt.Sprintf("%d watches and scans are open, which is the limit: close one, or raise console.MaxStreams", cap(c.streams)))
	}
	e := &events{call: k, control: http.NewResponseController(k.w), unsent: make(chan struct{}, 1), done: make(chan struct{})}
	defer e.flusher.Wait()
	defer close(e.done)
	err := produce(e)
	if err == nil || !e.begun {
		return err
	}
	failure, _ := wire.ErrorOf(err)
	data, _ := json.Marshal(failure, wire.JSON) // two strings always encode
	_ = e.send(wire.EventFailure, data)         // a client that has gone can be told nothing
	return nil
}

// send sends an event, whose data is one line.
func (e *events) send(name string, data []byte) error {
	if !e.begun {
		if !e.timer.Stop() {
			<-e.ctx.Done()
			return context.Cause(e.ctx)
		}
		e.w.Header().Set("Content-Type", "text/event-stream")
		e.w.Header().Set("X-Accel-Buffering", "no") // or else nginx holds events back
		// A server's ReadTimeout would end the request.
		_ = e.control.SetReadDeadline(time.Time{})
		e.begun = true
		e.flusher.Go(e.flush)
	}
	defer driver.Signal(e.unsent)
	return e.write(func() error {
		_, err := fmt.Fprintf(e.w, "event: %s\ndata: %s\n\n", name, data)
		return err
	})
}

// write drops a client that takes nothing for sendPatience.
func (e *events) write(to func() error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if now := time.Now(); now.Sub(e.extended) > time.Second {
		e.extended = now
		_ = e.control.SetWriteDeadline(now.Add(sendPatience)) // middleware may hide it
	}
	if e.failure == nil {
		e.failure = to()
	}
	return e.failure
}

// flush passes events on soon after they are written, and keeps a quiet stream alive.
func (e *events) flush() {
	beat := time.NewTicker(wire.Heartbeat)
	defer beat.Stop()
	for err := error(nil); err == nil; time.Sleep(flushGap) {
		select {
		case <-e.done:
			return
		case <-e.unsent:
		case <-beat.C:
			_ = e.write(func() error { // the flush returns its error
				_, err := e.w.Write([]byte(":\n\n"))
				return err
			})
		}
		err = e.write(e.control.Flush)
	}
}
