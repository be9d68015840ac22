package console_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/console"
	"github.com/weir/weir/eventsource"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

func TestEveryRouteAnswersAsDescribed(t *testing.T) {
	r := newRig(t, writable...)
	app, _ := r.startShop(stream.DeadLetters("dead"))
	r.post("api/topics/shop-in/records", `{"records":[
		{"key":"a","value":{"Country":"JP","Cents":1}}, {"key":"b","value":{"Country":"DE","Cents":2},"time":5},
		{"key":"c","value":{"Country":"JP","Cents":3}}, {"key":"bad","value":"no order"}]}`, 200, `"count":4`)
	r.get("api/tables/counts/row?key=JP&fresh=true", 200, `"value":2`)
	r.get("api/tables/orders/row?key=b", 200, `{"id":"62","key":"b","value":{"Country":"DE","Cents":2},"time":5}`)
	r.get("api/tables/shop-orders-changelog/row?key=z", 404, `"code":"no_row"`)
	r.get("api/tables", 200, `"name":"counts"`, `"indexes":["by-country"]`)
	r.get("api/tables/orders", 200, `"app":"shop"`, `"serde":"msgpack"`)
	equal(t, "by term", r.keys("api/tables/orders/rows?index=by-country&term=JP&limit=1"), []string{"a", "c"})
	equal(t, "by terms", r.keys("api/tables/orders/rows?index=by-country&from=A&to=K&limit=2"), []string{"b", "a", "c"})
	r.get("api/tables/orders/scan?from=c", 200, "event: row\ndata: {\"id\":\"63\"", "event: end\n")
	r.get("api/status", 200, `"dead_letters":"dead"`)
	r.get("api/apps/shop", 200, `"topology":`, `"tasks":[{`)
	r.get("healthz", 200, `"ok":true`)
	r.get("readyz", 200, `"ok":true`)
	r.get("api/topics/dead/records", 200, `"key":"bad"`, `{"key":"weir.topic","value":"shop-in"}`)

	r.post("api/topics", `{"name":"notes","config":{"cleanup.policy":"compact"}}`, 200, `"compacted":true`)
	r.post("api/topics", `{"name":"notes"}`, 409, "topic_exists")
	r.post("api/topics/notes/records", `{"records":[{"key":"k","value":1},{"key":"k","value":2},{"key":"secret","value":3}]}`, 200)
	r.get("api/topics", 200, `"name":"notes"`)
	r.get("api/topics/notes", 200, `"start":0,"end":3`)
	r.get("api/topics/notes/compaction", 200, `"clean_bytes":0`, `"state":"active"`, `"reason":"`)
	r.post("api/topics/notes/compact", "", 200, `"records_before":3,"records_after":2`)
	r.get("api/topics/notes/compaction", 200, `"state":"clean"`)
	r.get("api/topics/notes/partitions/0?limit=1", 200, `"value":2`, `"next":2`, `"end":3`)
	r.post("api/topics/notes/erase", `{"keys":["secret"]}`, 200)
	if body := r.get("api/topics/notes/records", 200, `{"key":"secret","value":null`); strings.Contains(string(body), `"value":3`) {
		t.Errorf("an erased value is left: %s", body)
	}

	// A watch ends with its app.
	watch := r.request("GET", "api/tables/orders/watch?prefix=b", "")
	response := must(http.DefaultClient.Do(watch))
	check(app.Close())
	if events := string(r.read(watch, response)); !strings.HasPrefix(events, `event: row`+"\n"+`data: {"id":"62"`) || !strings.Contains(events, `"code":"closed"`) {
		t.Errorf("the watch sent %q", events)
	}
	for path, item := range r.doc.Paths.Map() {
		for method, operation := range item.Operations() {
			if !r.met[operation.OperationID] {
				t.Errorf("%s %s is described, and was not seen to work", method, path)
			}
		}
	}
	r.get("api/tables", 200, `{"tables":[]}`)
}

func TestPagesCoverARangeOnce(t *testing.T) {
	r := newRig(t)
	all := []string{"", "../x", "<script>alert(1)</script>", "a", "a b+c&d", "a/1", "a/2", "b", "é"}
	r.profiles(all...)
	backward := slices.Clone(all)
	slices.Reverse(backward)
	for query, want := range map[string][]string{
		"": all, "reverse=true": backward, "prefix=a/": {"a/1", "a/2"}, "from=a/1&to=b": {"a/1", "a/2"},
		"prefix=a&from=a/2": {"a/2"}, "to=": nil, "from=b&to=a": nil, "prefix=YS8%3D&key_format=base64&reverse=true": {"a/2", "a/1"},
	} {
		for _, limit := range []int{1, 2, 100} {
			equal(t, query, r.keys(fmt.Sprintf("api/tables/profiles/rows?%s&limit=%d", query, limit)), want)
		}
	}
	for _, key := range all {
		response, body := r.send(r.request("GET", "api/tables/profiles/row?key="+url.QueryEscape(key), ""))
		var row struct{ Key, Value string }
		check(json.Unmarshal(body, &row))
		equal(t, "the row", row.Key+row.Value, key+"of "+key)
		equal(t, "what a browser is told", response.Header.Get("Content-Type")+" "+response.Header.Get("X-Content-Type-Options"), "application/json nosniff")
	}
}

func TestAPageEndsEarlyWhenItIsLarge(t *testing.T) {
	r := newRig(t)
	profiles := r.profiles()
	for i := range 10 {
		check(profiles.Put(r.ctx, fmt.Sprint(i), strings.Repeat("x", 600<<10)))
	}
	for _, path := range []string{"api/tables/profiles/rows", "api/topics/profiles/records"} {
		if size := len(r.get(path, 200)); size > 5<<20 {
			t.Errorf("%s has %d bytes", path, size)
		}
	}
	equal(t, "rows", len(r.keys("api/tables/profiles/rows?")), 10)
}

func TestTheLastRecordsAreFoundPastGaps(t *testing.T) {
	r := newRig(t)
	check(r.log.CreateTopic(r.ctx, "t", changelog.TopicConfig{Policy: changelog.Compact}))
	records := []changelog.Record{{Topic: "t", Key: []byte("first")}, {Topic: "t", Key: []byte("second")}}
	check(r.log.Append(r.ctx, append(records, slices.Repeat([]changelog.Record{{Topic: "t", Key: []byte("busy")}}, 500)...)...))
	must(r.log.Compact(r.ctx, "t"))
	var last struct{ Records []struct{ Offset int } }
	check(json.Unmarshal(r.get("api/topics/t/records?limit=2", 200), &last))
	equal(t, "offsets", fmt.Sprint(last.Records), "[{1} {501}]")
}

func TestAnyCompactedTopicCanBeBrowsed(t *testing.T) {
	r := newRig(t, console.BrowseTopics())
	typed := must(table.Open(r.ctx, r.log, "typed", serde.Ordered[int](), serde.MsgPack[order]()))
	check(typed.Put(r.ctx, 7, order{"JP", 1}))
	check(typed.Close())
	r.get("api/tables", 200, `"topic":"typed","partitions":1,"open":false`)
	r.get("api/tables/typed/row?key=7", 200, `"key":7,"value":{"Country":"JP","Cents":1}`)

	// More than are kept at once.
	for i := range 20 {
		name := fmt.Sprint("t", i)
		check(r.log.CreateTopic(r.ctx, name, changelog.TopicConfig{Policy: changelog.Compact}))
		r.get("api/tables/"+name+"/row?key=k", 404, "no_row")
		check(r.log.Append(r.ctx, changelog.Record{Topic: name, Key: []byte("k"), Value: []byte{0xff}}))
		r.get("api/tables/"+name+"/row?key=k&fresh=true", 200, `"value":"/w==","value_format":"base64"`)
	}
	eventually(t, "16 are open", func() bool { return strings.Count(string(r.get("api/tables", 200)), `"open":true`) == 16 })
	r.get("api/tables/typed/row?key=7", 200)
	equal(t, "cursors", len(slices.DeleteFunc(must(r.log.Cursors(r.ctx, "")), func(c changelog.Cursor) bool { return c.Topic == "typed" })), 0)

	check(r.log.CreateTopic(r.ctx, "plain", changelog.TopicConfig{}))
	r.get("api/tables/plain/rows", 404, "not compacted")
	r.get("api/tables/missing/rows", 404, "no_table")
}

func TestATableIsFoundByItsTopicFirst(t *testing.T) {
	r := newRig(t)
	r.startShop()
	check(r.log.CreateTopic(r.ctx, "outlet-in", changelog.TopicConfig{}))
	must(newShop("outlet").Start(r.ctx, r.log))
	r.get("api/tables/orders", 409, "outlet-orders-changelog")
	r.get("api/tables/outlet-orders-changelog", 200, `"app":"outlet"`)
	check(r.log.CreateTopic(r.ctx, "orders", changelog.TopicConfig{Policy: changelog.Compact}))
	follower := must(table.Follow(r.ctx, r.log, "orders", serde.String(), serde.String()))
	r.get("api/tables/orders", 200, `"topic":"orders"`)
	check(follower.Close())
	r.get("api/tables/orders", 409)
}

func TestAnAggregateStoreIsFound(t *testing.T) {
	r := newRig(t, writable...)
	sums := must(eventsource.Open(r.ctx, r.log, "sums", serde.JSON[int](), func(sum, n int) (int, bool) { return sum + n, true }))
	must(sums.Execute(r.ctx, "a", func(int) ([]int, error) { return []int{1, 2}, nil }))
	r.get("api/tables/sums-states/row?key=a&fresh=true", 200, `"version":2`, `"state":3`)
	r.get("api/tables/sums-events/rows?prefix=a", 200, `"key":{"ID":"a","Version":2}`, `"event":2`)
	r.post("api/topics/sums-states/records", oneRecord, 409)

	// The stored description, which the command goes by, follows a change of the state's type.
	check(sums.Close())
	must(eventsource.Open(r.ctx, r.log, "sums", serde.JSON[int](), func(all []int, n int) ([]int, bool) { return append(all, n), true }, eventsource.FoldVersion(2)))
	r.get("api/tables/sums-states/row?key=a", 200, `"state":[1,2]`)
	stored, _, err := (*core.Log)(r.log).Description(r.ctx, "sums-states")
	check(err)
	if row := stored.Value.Shape; row.Fields[row.Field("state")].Shape.Holds.Shape.String() != "[]int64" {
		t.Errorf("the description is %+v", row)
	}
}

func TestAReadWaitsForAGivenWrite(t *testing.T) {
	r := newRig(t)
	_, in := r.startShop()
	const path = "api/tables/counts/row?key=JP&after=shop-in:0:0"
	r.get(path+"&timeout=20ms", 503, `"code":"timeout"`)
	go func() { check(in.Put(r.ctx, "a", order{"JP", 1})) }() // which goes to partition 0
	r.get(path+"&timeout=2m", 200, `"value":1`)
}

func TestProbesFollowRestoreAndFailure(t *testing.T) {
	r := newRig(t, console.Token(token))
	restoring, resume := make(chan struct{}, 100), make(chan struct{})
	check(r.log.CreateTopic(r.ctx, "shop-in", changelog.TopicConfig{}))
	app := must(newShop("shop").Start(r.ctx, r.log))
	check(app.Close())
	check(r.log.Append(r.ctx, changelog.Record{Topic: "shop-counts-changelog", Key: []byte("JP"), Value: []byte{1}}))
	app = must(newShop("shop").Start(r.ctx, r.log, stream.OnRestore(func(p table.Progress) {
		if p.Table == "counts" {
			restoring <- struct{}{}
			<-resume
		}
	})))
	<-restoring
	r.get("healthz", 200)
	r.get("readyz", 503, `shop`)
	r.get("api/tables/counts/row?key=JP&timeout=20ms", 503, `"code":"timeout"`)
	close(resume)
	eventually(t, "ready", func() bool {
		response, _ := r.send(r.request("GET", "readyz", ""))
		return response.StatusCode == 200
	})

	check(r.log.Append(r.ctx, changelog.Record{Topic: "shop-in", Key: []byte("k"), Value: []byte("private")}))
	if app.Wait(r.ctx) == nil {
		t.Fatal("a bad record did not stop the app")
	}
	r.get("healthz", 503, "offset 0")
	anonymous := r.request("GET", "healthz", "")
	anonymous.Header.Del("Authorization")
	r.expect(anonymous, 503, `"problems":[]`)
}

func TestItWorksUnderAnyPrefix(t *testing.T) {
	r := newRig(t)
	for _, m := range []struct{ pattern, strip, base string }{
		{"/", "", "/"}, {"/api/", "", "/api/"}, {"GET /{tenant}/weir/", "", "/acme/weir/"},
		{"/api/", "/api", "/api/"}, {"/a/b/", "/a/b/", "/a/b/"}, {"/", "/x", "/x/"},
	} {
		mux := http.NewServeMux()
		mux.Handle(m.pattern, http.StripPrefix(m.strip, r.console))
		server := httptest.NewServer(mux)
		r.url = server.URL + m.base
		r.get("api/tables", 200, `"tables"`)
		r.get("api/nothing", 404, "no_route")
		r.url = strings.TrimSuffix(r.url, "/")
		response, _ := r.send(r.request("GET", "", ""))
		if policy := response.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || m.base != "/" && response.Request.URL.Path != m.base {
			t.Errorf("%+v: the page is at %s, with %s and the policy %q", m, response.Request.URL, response.Status, policy)
		}
		server.Close()
	}
}
