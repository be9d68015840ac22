package console

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/console/internal/openapi"
	"github.com/weir/weir/internal/wire"
)

const (
	// How long a read may wait, for a restore, a write or another instance.
	defaultTimeout, maxTimeout = 30 * time.Second, 5 * time.Minute
	// sendPatience is how long a client may take to accept some of an answer.
	sendPatience = time.Minute
)

// A call is one request to a route.
type call struct {
	w     http.ResponseWriter
	r     *http.Request
	query url.Values
	ctx   context.Context // ends with the request, the console or the timer
	timer *time.Timer     // of a read; a stream stops it at its first event
	err   error           // about the first bad parameter
}

// handler makes a route's function answer requests.
func (c *Console) handler(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancelCause(r.Context())
		defer cancel(nil)
		defer context.AfterFunc(c.life, func() { cancel(errClosed) })()
		k := &call{w: w, r: r, ctx: ctx}
		if k.parse(route.Parameters); route.Method == http.MethodGet {
			timeout := k.timeout()
			k.timer = time.AfterFunc(timeout, func() {
				cancel(wire.Fail(wire.ErrTimeout, fmt.Sprintf("still waiting after %v, for a restore, a write or another instance: ask again", timeout)))
			})
			defer k.timer.Stop()
		}
		err := k.err
		if err == nil {
			err = route.serve(c, k)
		}
		if err != nil {
			fail(w, err)
		}
	}
}

// parse reads the query. A mistyped name must not pass for a filter.
func (k *call) parse(known []openapi.Parameter) {
	var err error
	if k.query, err = url.ParseQuery(k.r.URL.RawQuery); err != nil {
		_ = k.badf("the query: %v", err)
	}
	for name, values := range k.query {
		switch i := slices.IndexFunc(known, func(p openapi.Parameter) bool { return p.Name == name }); {
		case i < 0:
			_ = k.badf("this route has no parameter %.40q: see openapi.json", name)
		case len(values) > 1 && !known[i].Repeats:
			_ = k.badf("the parameter %s is given twice", name)
		}
	}
}

// badf notes a mistake in the request, and returns the first.
func (k *call) badf(format string, args ...any) error {
	if k.err == nil {
		k.err = wire.Fail(wire.ErrBadRequest, fmt.Sprintf(format, args...))
	}
	return k.err
}

func (k *call) timeout() time.Duration {
	if !k.query.Has("timeout") {
		return defaultTimeout
	}
	d, err := time.ParseDuration(k.query.Get("timeout"))
	if err != nil || d <= 0 || d > maxTimeout {
		_ = k.badf("timeout is a duration such as 2s, of at most %v", maxTimeout)
	}
	return d
}

func (k *call) flag(name string) bool {
	if !k.query.Has(name) {
		return false
	}
	on, err := strconv.ParseBool(k.query.Get(name))
	if err != nil {
		_ = k.badf("%s is true or false", name)
	}
	return on
}

func (k *call) number(name string, otherwise, least, most int64) int64 {
	if !k.query.Has(name) {
		return otherwise
	}
	return k.within(name, k.query.Get(name), least, most)
}

func (k *call) within(name, text string, least, most int64) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		_ = k.badf("%s is a whole number from %d to %d, not %.40q", name, least, most, text)
		return least
	}
	return n
}

// reply sends v, or returns err.
func (k *call) reply(v any, err error) error {
	if err != nil {
		return err
	}
	return sendJSON(k.w, http.StatusOK, v)
}

var jsonType = []string{"application/json"}

func sendJSON(w http.ResponseWriter, status int, v any) error {
	body, err := json.Marshal(v, wire.JSON)
	if err == nil {
		send(w, status, body)
	}
	return err
}

func send(w http.ResponseWriter, status int, body []byte) {
	w.Header()["Content-Type"] = jsonType
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // a client that has gone can be told nothing
}

func fail(w http.ResponseWriter, err error) {
	if errors.Is(err, wire.ErrUnauthorized) {
		w.Header().Set("WWW-Authenticate", `Basic realm="weir: any name, and the token as the password"`)
	}
	body, status := wire.ErrorOf(err)
	_ = sendJSON(w, status, body) // two strings always encode
}
