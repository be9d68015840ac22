// Package console serves a log over HTTP: the rows of its tables, its topics, the
// state of its apps, health probes, and a page that shows them all.
//
//	c, err := console.New(log)
//	mux.Handle("/weir/", c)
//
// It finds every app, table, follower and aggregate store on the log, those that
// are opened later too. It is read-only unless [AllowWrites] is given. Its routes
// are described at openapi.json. [Dial] reads them from another Go program.
//
// Everything here is safe for concurrent use.
package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/view"
	"github.com/weir/weir/internal/wire"
)

// A Console is an [http.Handler] for one log. It works at the root of a server,
// under a pattern of an [http.ServeMux] that ends in a slash, and behind
// [http.StripPrefix].
type Console struct {
	config
	log     *changelog.Log
	core    *core.Log
	mux     *http.ServeMux
	origins http.CrossOriginProtection
	browser browser
	network *view.Network // nil without Advertise

	streams chan struct{} // a token for each scan and watch
	writing chan struct{} // a token for each write

	life   context.Context // ends at Close
	end    context.CancelCauseFunc
	detach func()
	once   sync.Once
}

var errClosed = fmt.Errorf("the console is %w", driver.ErrClosed)

// consoles numbers the consoles, each of which needs a name of its own on its log.
var consoles atomic.Int64

// New returns the console of a log. It listens on nothing by itself, and is
// closed with the log.
func New(log *changelog.Log, options ...Option) (*Console, error) {
	config, err := configure(options)
	switch {
	case err != nil:
		return nil, fmt.Errorf("console: %w", err)
	case config.writes && (*core.Log)(log).Driver().Traits().ReadOnly:
		return nil, fmt.Errorf("console: AllowWrites: %w", driver.ErrReadOnly)
	}
	c := &Console{
		config: config, log: log, core: (*core.Log)(log),
		streams: make(chan struct{}, config.maxStreams), writing: make(chan struct{}, maxWrites),
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.browser.console, c.mux = c, c.newMux()
	if err = c.join(); err == nil {
		c.detach, err = c.core.Attach(fmt.Sprintf("console %d", consoles.Add(1)), func() error { c.stop(); return nil })
	}
	if err != nil {
		c.stop()
		return nil, fmt.Errorf("console: %w", err)
	}
	return c, nil
}

// join lets the log's apps read from their other instances.
func (c *Console) join() error {
	if c.address == "" {
		return nil
	}
	if c.core.Driver().Traits().Shared {
		for _, t := range c.core.Views().All() {
			if t.App != "" {
				return fmt.Errorf("app %q has joined its group with no address: with Advertise, call New before Start", t.App)
			}
		}
	}
	c.network = &view.Network{Address: c.address, Dial: func(address string, part view.Part) view.Reader {
		return (&wire.Client{Base: address, Token: c.token, HTTP: c.http}).Reader(part)
	}}
	if !c.core.Views().Join(c.network) {
		return errors.New("another console of this log has Advertise")
	}
	return nil
}

// Close ends the requests that are under way, watches included, and refuses new
// ones. Call it before [http.Server.Shutdown], which would wait for watches. It is
// safe twice, and the log's Close calls it.
func (c *Console) Close() error {
	c.stop()
	c.detach()
	return nil
}

func (c *Console) stop() {
	c.once.Do(func() {
		c.end(errClosed)
		c.browser.close()
		c.core.Views().Leave(c.network)
		c.closeIdle()
	})
}

// ServeHTTP answers one request.
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r, slashed := unmount(r)
	protect(w.Header())
	switch err := c.admit(r); {
	case err != nil:
		fail(w, err)
	case !slashed: // the page's URLs are relative to its folder
		path, _, _ := strings.Cut(r.RequestURI, "?")
		w.Header().Set("Location", "./"+path[strings.LastIndexByte(path, '/')+1:]+"/")
		w.WriteHeader(http.StatusTemporaryRedirect)
	default:
		c.mux.ServeHTTP(w, r)
	}
}

// unmount returns the request with its path relative to the console, and false if
// that is the console's own, with no slash at its end.
func unmount(r *http.Request) (_ *http.Request, slashed bool) {
	path := r.URL.Path
	asked, _, _ := strings.Cut(r.RequestURI, "?")
	if depth := strings.Count(r.Pattern, "/") - 1; depth > 0 && strings.HasSuffix(r.Pattern, "/") && (asked == "" || asked == r.URL.EscapedPath()) {
		if segments := strings.SplitN(path, "/", depth+2); len(segments) == depth+2 {
			path = segments[depth+1]
		}
	}
	slashed = path != "" || asked == "" || strings.HasSuffix(asked, "/")
	if !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	inner := *r // the mux writes its match into the request
	if path != r.URL.Path {
		u := *r.URL
		u.Path, u.RawPath, inner.URL = path, "", &u
	}
	return &inner, slashed
}
