package console

import (
	"context"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/weir/weir/internal/wire"
)

var (
	noSniff = []string{"nosniff"}
	noStore = []string{"no-store"}
)

// protect keeps a browser from taking users' text for markup, or from storing it.
func protect(h http.Header) { h["X-Content-Type-Options"], h["Cache-Control"] = noSniff, noStore }

func isProbe(r *http.Request) bool { return r.URL.Path == "/healthz" || r.URL.Path == "/readyz" }

// admit refuses a request that the console is not to answer.
func (c *Console) admit(r *http.Request) error {
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead
	switch {
	case c.life.Err() != nil:
		return context.Cause(c.life)
	case !c.knownHost(r.Host):
		return wire.Fail(wire.ErrForbidden, fmt.Sprintf("the console is not served as %.100q: name that host in console.Hosts, or with --host", hostName(r.Host)))
	case reads && (isProbe(r) || c.mayRead(r)):
		return nil
	case reads:
		return errToken
	case c.origins.Check(r) != nil:
		return wire.Fail(wire.ErrForbidden, "a page of another origin cannot write")
	case !c.writes:
		return wire.Fail(wire.ErrForbidden, "the console is read-only: switch writes on with console.AllowWrites, or with --allow-writes")
	case !c.hasBearer(r):
		return errToken
	}
	return nil
}

var errToken = wire.Fail(wire.ErrUnauthorized, `the token is missing or wrong: send "Authorization: Bearer TOKEN", or give --token`)

// mayRead also takes the token as a password, which a browser sends unasked.
func (c *Console) mayRead(r *http.Request) bool {
	if c.token == "" || c.hasBearer(r) {
		return true
	}
	_, password, _ := r.BasicAuth()
	return c.isToken(password)
}

func (c *Console) hasBearer(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && c.isToken(token)
}

func (c *Console) isToken(given string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(c.token)) == 1
}

// knownHost lets any address pass, since only a name can be pointed elsewhere.
func (c *Console) knownHost(host string) bool {
	name := hostName(host)
	if name == "localhost" || slices.Contains(c.hosts, name) {
		return true
	}
	_, err := netip.ParseAddr(name)
	return err == nil
}

func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}
