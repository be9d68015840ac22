package page_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/console"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

type customer struct {
	Name    string `json:"name"`
	Country string `json:"country"`
}

type order struct {
	Country string `json:"country,omitempty"`
	Cents   int64  `json:"cents"`
}

// A site is a console under a path prefix, on loopback.
type site struct {
	url     string
	log     *changelog.Log
	answers sync.Map // by the last part of a path, what answers in the console's place
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newSite(t *testing.T) *site {
	s := &site{log: must(changelog.Open(t.TempDir(), changelog.ManualCompaction(), changelog.Logger(slog.New(slog.DiscardHandler))))}
	c := must(console.New(s.log, console.BrowseTopics()))
	mux := http.NewServeMux()
	mux.HandleFunc("/ops/weir/", func(w http.ResponseWriter, r *http.Request) {
		if answer, ok := s.answers.Load(path.Base(r.URL.Path)); ok {
			answer.(http.HandlerFunc)(w, r)
			return
		}
		// On a busy machine, the page should give up and ask again before the console answers with an error.
		r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "timeout=15s", "timeout=5m", 1)
		c.ServeHTTP(w, r)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(func() { check(t, c.Close(), s.log.Close()) })
	t.Cleanup(server.Close)
	s.url = server.URL + "/ops/weir/"
	return s
}

// answer stands in for a route, to show a state that a real log is in only for a moment.
func (s *site) answer(route string, code int, body string) {
	s.answers.Store(route, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		fmt.Fprint(w, body)
	}))
}

// A shop is a site that runs an app with a join, a repartition, a window and dead letters.
type shop struct {
	*site
	app       *stream.App
	customers *table.Table[string, customer]
	orders    *changelog.TypedTopic[string, []byte]
	rng       *rand.Rand
}

const customers = 120

func newShop(t *testing.T) *shop {
	ctx := t.Context()
	s := &shop{site: newSite(t), rng: rand.New(rand.NewPCG(1, 2))}
	s.customers = must(table.Open(ctx, s.log, "customers", serde.String(), serde.JSON[customer](), table.Partitions(3)))
	check(t, s.log.CreateTopic(ctx, "orders", changelog.TopicConfig{Partitions: 3}))
	s.orders = must(changelog.OpenTopic(ctx, s.log, "orders", serde.String(), serde.Bytes()))
	check(t, s.customers.Batch(ctx, func(b *table.Batch[string, customer]) (err error) {
		names, countries := []string{"Ada", "Bo", "Chidi", "Dana", "Emi", "Farid", "Gita"}, []string{"BR", "DE", "IN", "JP", "NG", "US"}
		for i := range customers {
			err = errors.Join(err, b.Put(fmt.Sprintf("c-%03d", i), customer{names[i%len(names)], countries[i%len(countries)]}))
		}
		return err
	}))

	b := stream.NewBuilder("shop")
	located := b.Stream("orders", serde.String(), serde.JSON[order]()).
		JoinTable(b.From(s.customers), func(o order, c customer) order { return order{c.Country, o.Cents} })
	add := func(a, b order) order { return order{b.Country, a.Cents + b.Cents} }
	located.GroupByKey().Reduce("spending", add).Index("country", func(_ string, o order) (string, bool) { return o.Country, true })
	located.Filter(func(_ string, o order) bool { return o.Cents > 9000 }).To("large-orders", serde.String(), serde.JSON[order]())
	located.GroupBy(func(_ string, o order) string { return o.Country }).Window(stream.Tumbling(time.Minute).Grace(time.Hour)).Reduce("revenue", add)
	s.app = must(b.Start(ctx, s.log, stream.DeadLetters("shop-dead-letters")))

	check(t, s.sell(t, 500), s.orders.Append(ctx,
		changelog.Message[string, []byte]{Key: "c-017", Value: []byte(`{"cents":"twelve"}`)},
		changelog.Message[string, []byte]{Key: "c-064", Value: []byte(`<b>502 Bad Gateway</b>`)},
		changelog.Message[string, []byte]{Key: "c-101", Value: []byte{0xff, 0xfe, 0, 1}},
	), s.app.CatchUp(ctx))
	return s
}

func (s *shop) sell(t *testing.T, n int) error {
	messages := make([]changelog.Message[string, []byte], n)
	for i := range messages {
		messages[i].Key, messages[i].Value = fmt.Sprintf("c-%03d", s.rng.IntN(customers)), fmt.Appendf(nil, `{"cents":%d}`, 100+s.rng.IntN(9900))
	}
	return s.orders.Append(t.Context(), messages...)
}

// stock makes a compacted topic, which no table has open, with clean, dirty and active segments.
func (s *site) stock(t *testing.T) {
	ctx := t.Context()
	check(t, s.log.CreateTopic(ctx, "stock", changelog.TopicConfig{Partitions: 2, Policy: changelog.Compact, SegmentBytes: 16 << 10}))
	topic := must(changelog.OpenTopic(ctx, s.log, "stock", serde.String(), serde.JSON[int]()))
	for round := range 14 {
		messages := make([]changelog.Message[string, int], 700)
		for i := range messages {
			messages[i].Key, messages[i].Value = fmt.Sprint("sku-", (round*700+i)%3000), i
		}
		if check(t, topic.Append(ctx, messages...)); round == 7 {
			must(s.log.Compact(ctx, "stock"))
		}
	}
}

// troubled is the status of a process with a restore under way, and a copy that has failed.
const troubled = `{"apps": [],
	"tables": [{"name": "stock", "topic": "stock", "kind": "follower", "state": "restoring", "partitions": [
		{"partition": 0, "restore": {"active": true, "done": 250000, "total": 1000000}},
		{"partition": 1, "restore": {"active": false, "done": 1000000, "total": 1000000}}]}],
	"copies": [{"name": "weir_shop", "state": "failed", "failure": "the replication slot was dropped",
		"topics": ["customers"], "position": "0/16B3748", "lag_bytes": 5242880, "lag_ns": 42000000000}]}`
