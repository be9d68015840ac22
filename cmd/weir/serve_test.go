package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/console"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

const token = "0123456789abcdef"

// serving runs a command that serves, on a free loopback port, until stop.
func serving(t *testing.T, args ...string) (url string, stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	said, stderr := io.Pipe()
	status := make(chan int, 1)
	go func() {
		status <- run(ctx, append(args, "--listen=127.0.0.1:0"), nil, io.Discard, stderr)
		_ = stderr.Close()
	}()
	line, _ := bufio.NewReader(said).ReadString('\n')
	go func() { _, _ = io.Copy(io.Discard, said) }()
	stop = sync.OnceFunc(func() {
		if cancel(); <-status != 0 {
			t.Errorf("%q failed: %s", args, line)
		}
	})
	t.Cleanup(stop)
	url, ok := strings.CutPrefix(strings.TrimSpace(line), "The console is at ")
	if !ok {
		t.FailNow()
	}
	return url, stop
}

func has(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %.2000s", part, text)
		}
	}
}

func fetch(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%s %s %v", response.Status, body, err)
}

func TestServeWorksBesideAWriter(t *testing.T) {
	dir := "--dir=" + t.TempDir()
	weir(t, 0, "a:1\n", dir, "produce", "t", "--compact", "-K:")
	url, _ := serving(t, dir, "serve")
	has(t, fetch(t, url+"api/tables/t/row?key=a"), `"value":1`)
	weir(t, 0, "a:2\n", dir, "produce", "t", "-K:")
	has(t, weir(t, 0, "", "--url", url, "table", "get", "t", "a"), `{"key":"a","value":2}`)
	weir(t, 0, `{"key":{"x":1,"y":2},"value":3}`, dir, "produce", "t")
	has(t, fetch(t, url+`api/tables/t/row?fresh=true&key={"x":+1,+"y":+2}`), `"key":{"x":1,"y":2},"value":3`)
	has(t, weir(t, 0, "", "--url", url, "table", "get", "t", `{"x": 1, "y": 2}`), `{"key":{"x":1,"y":2},"value":3}`)
	has(t, weir(t, 1, "", "--url", url, "table", "get", "t", `{"y":2,"x":1}`), "in that order")
	has(t, weir(t, 1, "a:3\n", "--url", url, "produce", "t", "-K:"), "--allow-writes")
	for path, want := range map[string]string{"": "<html", "healthz": `"ok":true`, "readyz": `"ok":true`, "metrics": "weir_", "openapi.json": `"openapi"`} {
		has(t, fetch(t, url+path), "200 OK", want)
	}
}

func TestCommandsGiveTheSameThroughAConsole(t *testing.T) {
	dir := "--dir=" + t.TempDir()
	t.Setenv("WEIR_TOKEN", token)
	base, _ := serving(t, dir, "serve", "--allow-writes")
	url := "--url=" + base
	has(t, weir(t, 1, "a:1\n", dir, "produce", "t", "-K:"), "--url")

	var in strings.Builder
	for i := range 12_000 { // more than one request holds, either way
		fmt.Fprintf(&in, `{"key":"k%d","value":"%060d","time":%[2]d}`+"\n", i%11_000, i)
	}
	in.WriteString(`{"key":"k1","value":null,"headers":[{"key":"h","value":"/w==","value_format":"base64"},{"key":"h","value":null}]}` + "\n")
	weir(t, 0, "", url, "topic", "create", "t", "--config=cleanup.policy=compact", "--config=min.cleanable.dirty.ratio=1")
	has(t, weir(t, 0, in.String(), url, "produce", "t"), "12001 records")
	has(t, weir(t, 0, "a:1\nb:2\nc:3\n", url, "produce", "new", "--partitions=3", "-K:"), "3 records")
	has(t, weir(t, 0, "", url, "compact", "t"), "11000")
	has(t, weir(t, 0, "", url, "erase", "t", "k2", "typo"), "Erased 2 keys", "no record with the key typo")
	for _, args := range []string{"consume t", "consume new", "table dump t", "table get t k3", "table get new b"} {
		if got, want := weir(t, 0, "", append(strings.Fields(args), url)...), weir(t, 0, "", append(strings.Fields(args), dir)...); got != want || got == "" {
			t.Errorf("%s gives %.300q, and on the folder %.300q", args, got, want)
		}
	}
	has(t, weir(t, 0, "", url, "consume", "t"), `"headers":[{"key":"h","value":"/w==","value_format":"base64"},{"key":"h","value":null}]`)
	has(t, weir(t, 0, "", url, "topic", "list"), "new", "compact")
	has(t, weir(t, 0, "", url, "topic", "describe", "t"), "DIRTY RATIO")
	has(t, weir(t, 0, "", url, "explain", "t", "--json"), `"reason": "`)
	has(t, weir(t, 1, "", url, "table", "get", "t", "k2"), "no row")
	has(t, weir(t, 1, "", url, "consume", "none"), "no such topic")
	has(t, weir(t, 1, "", url, "--token=wrong", "topic", "list"), "token")
	has(t, weir(t, 1, "", url+"elsewhere", "topic", "list"), "no route")
	has(t, weir(t, 2, "", url, "verify"), "--dir")
	has(t, weir(t, 2, "", url, dir, "topic", "list"), "one of")
	has(t, weir(t, 2, "", "--url=localhost:1", "topic", "list"), "http://")
}

func TestProduceReachesAnOpenTable(t *testing.T) {
	log, err := changelog.OpenMemory()
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	sizes, err := table.Open(t.Context(), log, "sizes", serde.Ordered[int](), serde.MsgPack[[]int]())
	handler, other := console.New(log, console.Token(token), console.AllowWrites())
	if err != nil || other != nil {
		t.Fatal(err, other)
	}
	server := httptest.NewServer(handler)
	defer server.Close()
	t.Setenv("WEIR_URL", server.URL)
	t.Setenv("WEIR_TOKEN", token+"\r\n")
	weir(t, 0, `{"key":7,"value":[1,2]}`, "produce", "sizes")
	if got, _, err := sizes.Get(t.Context(), 7); fmt.Sprint(got) != "[1 2]" {
		t.Errorf("the table has %v, %v", got, err)
	}
	has(t, weir(t, 0, "", "table", "get", "sizes", "7"), `{"key":7,"value":[1,2]}`)
	weir(t, 0, "", "erase", "sizes", "7")
	if got, ok, err := sizes.Get(t.Context(), 7); ok || err != nil {
		t.Errorf("after an erasure the table has %v, %v", got, err)
	}
}

// This asks the check alone, so that a fault in it binds nothing.
func TestOnlyLoopbackIsServedWithoutAToken(t *testing.T) {
	for listen, loopback := range map[string]bool{
		"127.0.0.1:0": true, "[::1]:0": true, "localhost:0": true,
		":0": false, "0.0.0.0:0": false, "[::]:0": false, "192.0.2.1:0": false, "host.example:0": false,
	} {
		if _, _, err := (&serveFlags{listen: listen}).check(""); (err == nil) != loopback {
			t.Errorf("%s with no token: %v", listen, err)
		}
		if _, _, err := (&serveFlags{listen: listen}).check(token); err != nil {
			t.Errorf("%s with a token: %v", listen, err)
		}
	}
	dir := "--dir=" + t.TempDir()
	has(t, weir(t, 2, "", dir, "serve", "--listen=127.0.0.1:0", "--allow-writes"), "WEIR_TOKEN")
	has(t, weir(t, 2, "", dir, "serve", "--listen=8080"), "HOST:PORT")
}

func TestTelemetryIsPushedWhereTheVariablesSay(t *testing.T) {
	var received sync.Map
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), "the-service") {
			received.Store(r.URL.Path, true)
		}
	}))
	defer collector.Close()
	for _, signal := range []string{"METRICS", "TRACES"} {
		t.Setenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT", collector.URL+"/"+signal)
	}
	t.Setenv("OTEL_SERVICE_NAME", "the-service")
	t.Setenv("OTEL_METRIC_EXPORT_INTERVAL", "50")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
	t.Setenv("WEIR_TOKEN", token)
	dir := "--dir=" + t.TempDir()
	url, stop := serving(t, dir, "serve", "--allow-writes")
	weir(t, 0, "a:1\na:2\n", "--url", url, "produce", "t", "--compact", "-K:")
	weir(t, 0, "", "--url", url, "compact", "t")
	stop()
	for _, path := range []string{"/METRICS", "/TRACES"} {
		if _, ok := received.Load(path); !ok {
			t.Errorf("the collector got nothing at %s", path)
		}
	}
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	has(t, weir(t, 1, "", dir, "serve", "--listen=127.0.0.1:0"), "http/protobuf")
}
