package console_test

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weir/weir/console"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

func collect[T any](items iter.Seq2[T, error]) (all []T) {
	for item, err := range items {
		all = append(all, must(item, err))
	}
	return all
}

func TestARemoteViewReadsAsALocalOne(t *testing.T) {
	r := newRig(t, console.Token(token))
	local := r.profiles("", "a", "a/1", "a/\xff", "b\n")
	check(local.Put(r.ctx, "empty", ""))
	remote := must(r.dial().View(r.ctx, "profiles", serde.String(), serde.String()))
	read := func(v *table.View[string, string]) (all []any) {
		for _, key := range []string{"", "a/\xff", "empty", "missing"} {
			value, ok, err := v.Get(r.ctx, key)
			all = append(all, value, ok, err)
		}
		return append(all, collect(v.All(r.ctx)), collect(v.Prefix(r.ctx, "a/")), collect(v.From(r.ctx, "b")),
			collect(v.Range(r.ctx, "a", "b")), collect(v.Range(r.ctx, "", "")))
	}
	equal(t, "the reads", read(remote.View), read(local.View))

	var watches [2][]table.Change[string, string]
	nextLocal, stopLocal := iter.Pull2(local.Watch(r.ctx))
	defer stopLocal()
	nextRemote, stopRemote := iter.Pull2(remote.Watch(r.ctx))
	defer stopRemote()
	take := func(n int) {
		for range n {
			for i, next := range []func() (table.Change[string, string], error, bool){nextLocal, nextRemote} {
				c, err, _ := next()
				watches[i] = append(watches[i], must(c, err))
			}
		}
	}
	take(6)
	check(errors.Join(local.Put(r.ctx, "a", ""), local.Delete(r.ctx, "a")))
	take(2)
	equal(t, "the changes", watches[1], watches[0])
	check(local.Close())
	if _, err, _ := nextRemote(); !errors.Is(err, table.ErrClosed) {
		t.Errorf("the watch of a closed table: %v", err)
	}
}

func TestARemoteViewOfAnApp(t *testing.T) {
	r := newRig(t)
	_, in := r.startShop()
	if _, err := r.dial().View(r.ctx, "orders", serde.String(), serde.JSON[order]()); err == nil || !strings.Contains(err.Error(), "msgpack") {
		t.Errorf("with the wrong serde: %v", err)
	}
	orders := must(r.dial().View(r.ctx, "orders", serde.String(), serde.MsgPack[order]()))
	check(errors.Join(in.Put(r.ctx, "a", order{"JP", 1}), in.Put(r.ctx, "b", order{"DE", 2}), orders.CatchUp(r.ctx)))
	byCountry := orders.Index("by-country", serde.String())
	equal(t, "in JP", keysOf(orders.Lookup(r.ctx, byCountry, "JP")), []string{"a"})
	equal(t, "by country", keysOf(orders.LookupRange(r.ctx, byCountry, "A", "Z")), []string{"b", "a"})
}

func TestAnAnswerThatIsNotWholeIsAnError(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/api/tables/t", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"name":"t","topic":"t"}`) })
	mux.HandleFunc("/api/tables/t/scan", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "event: row\ndata: {\"key\":\"YQ==\",\"value\":\"\"}\n\n")
	})
	server := httptest.NewTLSServer(mux) // which only its own client trusts
	defer server.Close()
	client := must(console.Dial(server.URL, console.HTTPClient(server.Client())))
	defer client.Close()
	remote := must(client.View(t.Context(), "t", serde.String(), serde.String()))
	if _, _, err := remote.Get(t.Context(), "a"); err == nil {
		t.Error("another server's 404 passed for a missing row")
	}
	var last error
	for _, last = range remote.All(t.Context()) {
	}
	if !errors.Is(last, io.ErrUnexpectedEOF) {
		t.Errorf("a scan that was cut short ended with %v", last)
	}
}

func TestASlowWatcherHoldsNoWriterUp(t *testing.T) {
	r := newRig(t, console.MaxStreams(1))
	profiles := r.profiles()
	watch := r.request("GET", "api/tables/profiles/watch?raw=true", "")
	stalled := must(http.DefaultClient.Do(watch))
	r.get("api/tables/profiles/watch", 429, "MaxStreams")
	// More than the queue, what was taken from it, and the socket hold together.
	for value, i := strings.Repeat("x", 512<<10), 0; i < 160; i++ {
		check(profiles.Put(r.ctx, "k", value))
	}
	if events := string(r.read(watch, stalled)); !strings.Contains(events, `"code":"behind"`) {
		t.Errorf("the watch ended with %q", events[max(0, len(events)-300):])
	}
	eventually(t, "the stream is free", func() bool { return console.Streams(r.console) == 0 })

	stalled = must(http.DefaultClient.Do(watch))
	check(errors.Join(r.console.Close(), r.console.Close()))
	if events := string(r.read(watch, stalled)); !strings.Contains(events, `"code":"closed"`) {
		t.Errorf("Close ended a watch with %.200q", events)
	}
	r.get("api/tables", 503, "closed")
}
