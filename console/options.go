package console

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/weir/weir/internal/wire"
)

const (
	defaultMaxStreams = 64
	minTokenLength    = 16 // shorter ones can be guessed
)

// An Option configures [New]. [Token] and [HTTPClient] also configure [Dial].
type Option func(*config) error

type config struct {
	token   string
	http    *http.Client
	ownHTTP bool

	writes     bool
	browse     bool
	address    string
	hosts      []string
	maxStreams int
	metrics    http.Handler
	serving    bool // whether any option is for New alone
}

func configure(options []Option) (c config, err error) {
	c.maxStreams = defaultMaxStreams
	for _, option := range options {
		if option != nil {
			err = errors.Join(err, option(&c))
		}
	}
	if c.writes && c.token == "" && err == nil {
		err = errors.New("AllowWrites needs a Token")
	}
	if c.http == nil {
		c.http, c.ownHTTP = wire.NewHTTP(), true
	}
	return c, err
}

func (c *config) closeIdle() {
	if c.ownHTTP {
		c.http.CloseIdleConnections()
	}
}

func serving(set Option) Option {
	return func(c *config) error {
		c.serving = true
		return set(c)
	}
}

// Token makes every route but the two probes need a secret, of at least 16
// characters. Programs send it as "Authorization: Bearer TOKEN". A browser asks
// for it as a password, which is good for reads alone. Without a token, whoever
// can reach the server can read the whole log.
func Token(token string) Option {
	return func(c *config) error {
		c.token = strings.TrimSpace(token) // as from a file
		if len(c.token) < minTokenLength || strings.ContainsFunc(c.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return fmt.Errorf("a token is at least %d printable ASCII characters, with no space: make one with 'openssl rand -hex 16'", minTokenLength)
		}
		return nil
	}
}

// AllowWrites switches on the routes that create topics, append, compact and
// erase. It needs a [Token].
func AllowWrites() Option {
	return serving(func(c *config) error {
		c.writes = true
		return nil
	})
}

// Advertise gives the URL at which the other instances of the log's apps reach
// this console, such as "http://10.0.0.7:8080/weir". On Kafka, the console and
// every view of those apps then answer for any key, by asking its owner. All
// instances need it, and the same [Token]. New must be called before the apps start.
func Advertise(url string) Option {
	return serving(func(c *config) error {
		u, err := wire.ParseBase(url)
		if err != nil {
			return fmt.Errorf("the option Advertise: %w", err)
		}
		c.address, c.hosts = u.String(), append(c.hosts, hostName(u.Host))
		return nil
	})
}

// Hosts names the hosts by which the console may be asked for, beside IP
// addresses, localhost and that of [Advertise]. Any other is refused, so that a
// web page cannot reach the console by pointing a name of its own at it.
func Hosts(names ...string) Option {
	return serving(func(c *config) error {
		for _, name := range names {
			if name == "" || strings.ContainsAny(name, "/* ") {
				return fmt.Errorf("%q is not a host's name, such as orders.internal", name)
			}
			c.hosts = append(c.hosts, hostName(name))
		}
		return nil
	})
}

// BrowseTopics lets any compacted topic be read as a table, though nothing on the
// log has it open. The first read loads it into the local store, where the 16
// that were read last are kept up to date.
func BrowseTopics() Option {
	return serving(func(c *config) error {
		c.browse = true
		return nil
	})
}

// MaxStreams bounds the watches and scans that are open at once, those of other
// instances included. The default is 64. A slow watch holds up to 16 MiB.
func MaxStreams(n int) Option {
	return serving(func(c *config) error {
		if c.maxStreams = n; n < 1 {
			return fmt.Errorf("MaxStreams is %d, and must be at least 1", n)
		}
		return nil
	})
}

// Metrics serves a handler, such as Prometheus's, at "metrics", behind the
// console's own checks.
func Metrics(handler http.Handler) Option {
	return serving(func(c *config) error {
		c.metrics = handler
		return nil
	})
}

// HTTPClient sets the client that calls other consoles, for TLS or a proxy. It
// should have no Timeout, which would end every watch.
func HTTPClient(client *http.Client) Option {
	return func(c *config) error {
		c.http = client
		return nil
	}
}
