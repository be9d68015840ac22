package console_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
	"go.uber.org/goleak"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/console"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	token    = "0123456789abcdef"
	patience = 2 * time.Minute
)

var writable = []console.Option{console.Token(token), console.AllowWrites()}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: %v, want %v", what, got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never: " + what)
		}
	}
}

func keysOf[V any](rows iter.Seq2[table.Row[string, V], error]) (keys []string) {
	for row, err := range rows {
		keys = append(keys, must(row, err).Key)
	}
	return keys
}

type order struct {
	Country string
	Cents   int64
}

// A shop keeps the last order of each key, with an index and a count after a repartition.
type shop struct {
	*stream.Builder
	orders    stream.Table[string, order]
	byCountry table.Index[string, order, string]
}

func newShop(name string) shop {
	b := stream.NewBuilder(name)
	orders := b.Changes(name+"-in", serde.String(), serde.JSON[order]()).GroupByKey().
		Aggregate("orders", func(_ order, c stream.Change[order]) (order, bool) { return c.Value, !c.Deleted })
	orders.GroupBy(func(_ string, o order) string { return o.Country }).Count("counts")
	return shop{b, orders, orders.Index("by-country", func(_ string, o order) (string, bool) { return o.Country, true })}
}

// A rig is a console under a prefix. Every answer that it gets is checked against
// the console's own description.
type rig struct {
	*testing.T
	ctx     context.Context
	log     *changelog.Log
	console *console.Console
	url     string
	doc     *openapi3.T
	router  routers.Router
	met     map[string]bool // the operations that have succeeded
}

func newRig(t *testing.T, options ...console.Option) *rig {
	return rigOn(t, must(changelog.OpenMemory(changelog.ManualCompaction())), options...)
}

func rigOn(t *testing.T, log *changelog.Log, options ...console.Option) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	r := &rig{T: t, ctx: ctx, log: log, console: must(console.New(log, options...)), met: map[string]bool{}}
	mux := http.NewServeMux()
	mux.Handle("/ops/weir/", r.console)
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		cancel()
		check(log.Close())
		server.Close()
	})
	r.url = server.URL + "/ops/weir/"
	_, description := r.send(r.request("GET", "openapi.json", ""))
	r.doc = must(openapi3.NewLoader().LoadFromData(description))
	r.doc.Servers = openapi3.Servers{{URL: strings.TrimSuffix(r.url, "/")}}
	r.router = must(legacy.NewRouter(r.doc)) // which validates it
	return r
}

func (r *rig) request(method, path, body string) *http.Request {
	request := must(http.NewRequestWithContext(r.ctx, method, r.url+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+token)
	return request
}

func (r *rig) send(request *http.Request) (*http.Response, []byte) {
	r.Helper()
	response := must(http.DefaultClient.Do(request))
	return response, r.read(request, response)
}

func (r *rig) read(request *http.Request, response *http.Response) []byte {
	r.Helper()
	defer response.Body.Close()
	body := must(io.ReadAll(response.Body))
	if r.router == nil {
		return body
	}
	if route, parameters, err := r.router.FindRoute(request); err == nil {
		r.met[route.Operation.OperationID] = r.met[route.Operation.OperationID] || response.StatusCode == http.StatusOK
		err := openapi3filter.ValidateResponse(r.ctx, &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, PathParams: parameters, Route: route},
			Status:                 response.StatusCode, Header: response.Header, Body: io.NopCloser(bytes.NewReader(body)),
			Options: &openapi3filter.Options{ExcludeResponseBody: response.Header.Get("Content-Type") == "text/event-stream"},
		})
		if err != nil {
			r.Errorf("%s is not as described: %v", request.URL, err)
		}
	}
	return body
}

// expect checks that a call answers with a status, and with each of some texts.
func (r *rig) expect(request *http.Request, status int, texts ...string) []byte {
	r.Helper()
	response, body := r.send(request)
	if response.StatusCode != status {
		r.Errorf("%s %s: %s, want %d: %.500s", request.Method, request.URL, response.Status, status, body)
	}
	for _, text := range texts {
		if !bytes.Contains(body, []byte(text)) {
			r.Errorf("%s %s lacks %s: %.1000s", request.Method, request.URL, text, body)
		}
	}
	return body
}

func (r *rig) get(path string, status int, texts ...string) []byte {
	r.Helper()
	return r.expect(r.request("GET", path, ""), status, texts...)
}

func (r *rig) post(path, body string, status int, texts ...string) []byte {
	r.Helper()
	return r.expect(r.request("POST", path, body), status, texts...)
}

// keys returns the keys of all pages of a query.
func (r *rig) keys(query string) (keys []string) {
	r.Helper()
	for next, more := "", true; more; more = next != "" {
		var page struct {
			Rows []struct{ Key string }
			Next string
		}
		check(json.Unmarshal(r.get(query+"&page="+next, 200), &page))
		for _, row := range page.Rows {
			keys = append(keys, row.Key)
		}
		next = page.Next
	}
	return keys
}

func (r *rig) profiles(keys ...string) *table.Table[string, string] {
	t := must(table.Open(r.ctx, r.log, "profiles", serde.String(), serde.String(), table.Partitions(3)))
	for _, key := range keys {
		check(t.Put(r.ctx, key, "of "+key))
	}
	return t
}

func (r *rig) startShop(options ...stream.AppOption) (*stream.App, *changelog.TypedTopic[string, order]) {
	check(r.log.CreateTopic(r.ctx, "shop-in", changelog.TopicConfig{Partitions: 2}))
	return must(newShop("shop").Start(r.ctx, r.log, options...)), must(changelog.OpenTopic(r.ctx, r.log, "shop-in", serde.String(), serde.JSON[order]()))
}

func (r *rig) dial() *console.Client {
	client := must(console.Dial(r.url, console.Token(token)))
	r.Cleanup(func() { check(client.Close()) })
	return client
}
