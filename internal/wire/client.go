package wire

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/weir/weir/internal/batch"
)

const (
	// Heartbeat is the longest that a stream of events stays silent.
	Heartbeat = 5 * time.Second
	// maxSilence is how long a read waits for any byte before it gives the
	// console up. It leaves room beyond a heartbeat, and beyond serverWait.
	maxSilence = 20 * time.Second
	// serverWait is how long the console may wait for a restore, for each request.
	serverWait = "10s"
	// maxResponse bounds a body or an event, which holds at least one record.
	maxResponse = 2 * batch.MaxSize
	// idleConnections are kept for each console, for reads that come side by side.
	idleConnections = 64
)

// ErrNoAnswer marks a request to which the console's own answer did not come.
var ErrNoAnswer = errors.New("no answer")

var errSilent = fmt.Errorf("it was silent for %v", maxSilence)

// A Client calls one console. It is safe for concurrent use.
type Client struct {
	Base  string // as ParseBase returns it
	Token string
	HTTP  *http.Client
}

// NewHTTP returns an HTTP client with connections of its own.
func NewHTTP() *http.Client {
	return &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: time.Minute},
		// A redirect would turn a write into a read that succeeds.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// ParseBase checks a console's URL, and returns it with a slash at its end.
func ParseBase(base string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(strings.TrimSpace(base), "/") + "/")
	switch {
	case err == nil && u.User != nil:
		return nil, errors.New("a console's URL takes no user or password: give the token by itself")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.RawQuery+u.Fragment != "":
		return nil, fmt.Errorf("%q is not the URL of a console, such as http://localhost:8080/weir", base)
	}
	return u, nil
}

// Path returns the path of a table or a topic, or of a route below one.
func Path(collection, name, route string) string {
	escaped := url.PathEscape(name)
	if strings.Trim(name, ".") == "" { // or else it would name another route
		escaped = "%20" + escaped
	}
	return strings.TrimSuffix("api/"+collection+"/"+escaped+"/"+route, "/")
}

// Get reads a route into out. It asks again for as long as the console waits for
// a restore or a write.
func (c *Client) Get(ctx context.Context, path string, query url.Values, out any) error {
	for {
		if err := c.getOnce(ctx, path, query, out); !errors.Is(err, ErrTimeout) {
			return err
		}
	}
}

func (c *Client) getOnce(ctx context.Context, path string, query url.Values, out any) error {
	body, err := c.open(ctx, path, query)
	if err != nil {
		return err
	}
	return c.decode(ctx, body, out)
}

// Post sends in to a route, and reads the answer into out. It waits as long as ctx allows.
func (c *Client) Post(ctx context.Context, path string, in, out any) error {
	data, err := json.Marshal(in, JSON)
	if err != nil {
		return err
	}
	body, err := c.send(ctx, http.MethodPost, path, data)
	if err != nil {
		return err
	}
	return c.decode(ctx, body, out)
}

func (c *Client) decode(ctx context.Context, body io.ReadCloser, out any) error {
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxResponse))
	if err != nil {
		return c.noAnswer(ctx, err)
	}
	if err := json.Unmarshal(data, out, JSON); err != nil {
		return fmt.Errorf("%s does not answer as a console does: check the URL and its path: %w", c.Base, err)
	}
	return nil
}

// open starts a read, which fails if the console falls silent.
func (c *Client) open(ctx context.Context, path string, query url.Values) (io.ReadCloser, error) {
	watched, cancel := context.WithCancelCause(ctx)
	w := &watchdog{cancel: cancel, timer: time.AfterFunc(maxSilence, func() { cancel(errSilent) })}
	body, err := c.send(watched, http.MethodGet, path+"?timeout="+serverWait+"&"+query.Encode(), nil)
	if w.timer.Stop(); err != nil {
		if errors.Is(err, errSilent) {
			err = c.noAnswer(ctx, err)
		}
		cancel(nil)
		return nil, err
	}
	w.ReadCloser = body
	return w, nil
}

// A watchdog ends a response that keeps its reader waiting.
type watchdog struct {
	io.ReadCloser
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

func (w *watchdog) Read(p []byte) (int, error) {
	w.timer.Reset(maxSilence)
	defer w.timer.Stop()
	return w.ReadCloser.Read(p)
}

func (w *watchdog) Close() error {
	defer w.cancel(nil)
	return w.ReadCloser.Close()
}

// send returns the body of a response that has succeeded.
func (c *Client) send(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.Base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.HTTP.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // without the URL, which holds users' keys
	}
	if err != nil {
		return nil, c.noAnswer(ctx, err)
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	var failure Error
	switch err := c.decode(ctx, response.Body, &failure); {
	case err == nil && failure.Code != "":
		return nil, &failure
	case response.StatusCode >= http.StatusInternalServerError: // from a proxy
		return nil, c.noAnswer(ctx, errors.New(response.Status))
	}
	return nil, fmt.Errorf("%s answers %s, and not as a console does: check the URL and its path", c.Base, response.Status)
}

func (c *Client) noAnswer(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w from %s: %w", ErrNoAnswer, c.Base, err)
}
