package console_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/console"
)

const oneRecord = `{"records":[{"key":"k","value":"v"}]}`

var writeRoutes = []string{"api/topics", "api/topics/profiles/records", "api/topics/profiles/compact", "api/topics/profiles/erase"}

func with(request *http.Request, name, value string) *http.Request {
	request.Header.Set(name, value)
	return request
}

func TestItIsReadOnlyByDefault(t *testing.T) {
	for _, r := range []*rig{newRig(t), newRig(t, console.Token(token))} {
		r.profiles()
		for _, path := range writeRoutes {
			r.post(path, oneRecord, 403, "AllowWrites")
		}
		r.get("api/tables/profiles/row?key=k", 404)
	}
}

func TestATokenGuardsAllButTheProbes(t *testing.T) {
	r := newRig(t, append(writable, console.Metrics(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))...)
	profiles := r.profiles()
	browser := func(request *http.Request) *http.Request {
		request.SetBasicAuth("anyone", token)
		return request
	}
	for _, path := range []string{"", "metrics", "openapi.json", "api/tables/profiles/rows"} {
		for _, wrong := range []string{"", "Bearer ", "Bearer " + token + "0", token} {
			r.expect(with(r.request("GET", path, ""), "Authorization", wrong), 401, "token")
		}
		r.expect(browser(r.request("GET", path, "")), 200)
	}
	r.expect(with(r.request("GET", "readyz", ""), "Authorization", ""), 200)
	for _, path := range writeRoutes {
		r.expect(with(r.request("POST", path, oneRecord), "Authorization", ""), 401)
		r.expect(browser(r.request("POST", path, oneRecord)), 401)
		r.expect(with(r.request("POST", path, oneRecord), "Origin", "https://other.example"), 403, "origin")
		r.expect(with(r.request("POST", path, oneRecord), "Sec-Fetch-Site", "same-site"), 403, "origin")
	}
	equal(t, "rows", keysOf(profiles.All(r.ctx)), nil)
	r.post(writeRoutes[1], oneRecord, 200)
	equal(t, "rows", keysOf(profiles.All(r.ctx)), []string{"k"})
}

func TestAForeignHostIsRefused(t *testing.T) {
	r := newRig(t, console.Hosts("Orders.example"), console.Advertise("http://one.example:8080/weir"))
	for host, status := range map[string]int{
		"localhost:80": 200, "[::1]:80": 200, "192.0.2.7": 200, "orders.example.:8080": 200, "one.example": 200,
		"other.example": 403, "localhost.other.example": 403, "127.0.0.1.other.example:80": 403,
	} {
		request := r.request("GET", "api/tables", "")
		request.Host = host // the header alone: the connection is to the test's server
		r.expect(request, status)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	r := newRig(t, writable...)
	r.profiles()
	r.startShop()
	for query, says := range map[string]string{
		"row": "key=", "row?key=a&key=b": "twice", "row?key=%zz": "the query", "row?key=!&key_format=base64": "base64",
		"rows?prefx=a": "prefx", "rows?limit=1001": "1 to 1000", "rows?page=zz": "next", "rows?index=none": "no index",
		"rows?term=a": "needs index", "rows?partition=3": "0 to 2", "rows?timeout=1h": "at most", "watch?fresh=soon": "true or false",
		"rows?after=profiles": "TOPIC:PARTITION:OFFSET", "rows?after=profiles:9:0": "0 to 2",
	} {
		r.get("api/tables/profiles/"+query, 400, says)
	}
	r.get("api/topics/profiles/partitions/3", 400, "0 to 2")
	r.get("api/topics/profiles/partitions/0?offset=9", 409, "out_of_range")
	r.get("api/topics/none", 404, "no_topic")
	r.get("api/apps/none", 404)
	for body, says := range map[string]string{
		``: "records", `{"record":[]}`: "unknown", `{"records":[{"key":"a","value":"v"},{"key":"b"}]}`: "record 1: there is no",
		`{"records":[{"value":"v"}]}`: "null_key", `{"records":[{"key":"a","value":1}]}`: "record 0: the value",
		`{"records":[{"key":"a","value":"v","headers":[{"key":"h","value":"v"}]}]}`: "no headers",
		`{"records":[{"value":` + strings.Repeat("[", 100_000):                      "depth",
	} {
		r.post("api/topics/profiles/records", body, 400, says)
	}
	r.get("api/tables/profiles/rows", 200, `{"rows":[]}`)
	r.post("api/topics", `{"name":"a/b"}`, 400)
	r.post("api/topics", `{"name":"a","config":{"cleanup":"x"}}`, 400, "cleanup")
	r.post("api/topics/_weir_catalog/records", oneRecord, 403)
	for _, topic := range must(r.log.Topics(r.ctx)) {
		if strings.HasPrefix(topic, "shop-") && topic != "shop-in" {
			r.post("api/topics/"+topic+"/records", oneRecord, 409, "program")
		}
	}
}

func TestABodyHasALimit(t *testing.T) {
	r := newRig(t, writable...)
	r.profiles()
	for _, length := range []int64{17 << 20, -1} {
		request := r.request("POST", "api/topics/profiles/records", "")
		request.Body, request.ContentLength = io.NopCloser(strings.NewReader(strings.Repeat(" ", 17<<20))), length
		request.URL.Path = "/api/topics/profiles/records"
		response := httptest.NewRecorder() // over a socket, the refusal races with the rest of the body
		r.console.ServeHTTP(response, request)
		equal(t, "the status", response.Code, 413)
	}
}

func TestWrongOptionsAreRefused(t *testing.T) {
	log := must(changelog.OpenMemory())
	defer log.Close()
	must(console.New(log, console.Advertise("http://localhost:1")))
	for says, option := range map[string]console.Option{
		"needs a Token": console.AllowWrites(), "at least 16": console.Token(""), "not the URL": console.Advertise("localhost:8080"),
		"no user": console.Advertise("http://a:b@localhost"), "another console": console.Advertise("http://localhost:2"),
		"not a host": console.Hosts("*"), "at least 1": console.MaxStreams(0),
	} {
		if _, err := console.New(log, option); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error that says %q", err, says)
		}
	}
	if _, err := console.Dial("http://localhost:1", console.BrowseTopics()); err == nil {
		t.Error("Dial took an option of New")
	}
}
