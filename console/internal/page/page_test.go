package page_test

import (
	"io/fs"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/weir/weir/console/internal/page"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

func TestThePageParsesNoMarkupAndLoadsNothingFromOutside(t *testing.T) {
	forbidden := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser|\beval\(|https?://[\w.]+`)
	check(t, fs.WalkDir(page.Files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		for _, found := range forbidden.FindAllString(string(must(fs.ReadFile(page.Files, name))), -1) {
			if found != "http://www.w3.org" { // names a namespace
				t.Errorf("%s has %s", name, found)
			}
		}
		return nil
	}))
}

func TestInABrowser(t *testing.T) {
	b := startBrowser(t)
	s, bare := newShop(t), newSite(t)
	s.stock(t)
	defer b.load("about:blank") // before the servers stop
	b.load(s.url)

	b.step("each screen, by keyboard", func(b browser) { visitScreens(b, s) })
	b.step("a row is found, changes and is deleted", func(b browser) { followRow(b, s) })
	b.step("pages and indexes", pageRows)
	b.step("data is shown as it is", func(b browser) { showData(b, s) })
	b.step("a narrow screen does not scroll sideways", fitNarrow)
	b.step("rates and many segments", reckon)
	b.step("a log that has no segments", func(b browser) { showKafka(b, s) })
	b.step("an empty log", func(b browser) { showNothing(b, bare) })
	b.step("a restore, a failure and an outage", func(b browser) { showTrouble(b, s) })
}

func visitScreens(b browser, s *shop) {
	b.see(".heading", "all running")
	b.see("tr", "shop", "running")

	b.choose("nav a", "Topology")
	b.see(".step.source", "orders", "/s · lag 0")
	b.see(".edge.repartition")
	b.see(".edge.lookup")
	b.await(`() => {
		const boxes = [...document.querySelectorAll(".step rect")].map((e) => e.getBoundingClientRect());
		return boxes.every((a) => boxes.every((b) => a === b || a.right < b.left || b.right < a.left || a.bottom < b.top || b.bottom < a.top));
	}`)
	b.choose(".step.table", "spending")
	b.see(`[data-key="Step"]`, "spending", "shop_test.go")

	b.choose("nav a", "Topics")
	b.choose("td a", "stock")
	for _, state := range []string{"clean", "dirty", "active"} {
		b.see(".partition rect." + state)
	}
	b.see(".decision", must(s.log.Explain(b.Context(), "stock"))[0].Reason[:10])
	b.see(`[data-key="Last records"] td`, "sku-")

	b.choose("nav a", "Dead letters")
	b.count(".letter", 3)
	b.see(".letter", "c-064", "<b>502 Bad Gateway</b>", "orders, partition")
	b.search("twelve")
	b.count(".letter", 1)

	b.choose("nav a", "Tables")
	b.choose("td a", "stock") // which this loads
	b.see(".rows tr", "sku-0")
}

func followRow(b browser, s *shop) {
	b.visit("#/tables/customers")
	b.count(".rows tbody tr", 50)
	b.search("c-11")
	b.count(".rows tbody tr", 10)
	b.press("3")
	b.count(".rows tbody tr", 1)
	b.see(".rows tr", "c-113", `{"name": "Bo", "country": "US"}`)

	check(b, s.customers.Put(b.Context(), "c-113", customer{"Bo", "SE"}))
	b.see(".rows tr", "c-113", `"SE"`)

	// A deleted row is marked for a few seconds, which a poll could miss.
	b.await(`() => {
		new MutationObserver(() => window.marked ??= document.querySelector("tr.gone")?.textContent).observe(document.body, {subtree: true, childList: true});
		return true;
	}`)
	check(b, s.customers.Delete(b.Context(), "c-113"))
	b.await(`() => /c-113.*deleted/.test(window.marked)`)
	b.await(`() => document.activeElement.value === "c-113"`) // the redraws left the search alone
	b.press("\r")
	b.count(".rows tbody tr:not(.gone)", 0)
}

func pageRows(b browser) {
	b.visit("#/tables/customers")
	b.see(".rows tbody tr:first-child", "c-000")
	b.choose(".pager a[href]", "Next")
	b.see(".rows tbody tr:first-child", "c-050")
	b.choose(".pager a[href]", "Previous")
	b.see(".rows tbody tr:first-child", "c-000")

	b.visit("#/tables/shop-spending-changelog?by=index:country&q=JP")
	b.see(".rows tr")
	b.await(`() => [...document.querySelectorAll("td.value")].every((e) => e.textContent.includes('"JP"'))`)
	b.visit("#/tables/shop-revenue-changelog?q=NG")
	b.see(".rows tbody tr:first-child", "NG", ":00 to ")
	b.await(`() => [...document.querySelectorAll("td.key code")].every((e) => e.textContent === "NG")`)
}

func showData(b browser, s *shop) {
	const (
		markup = `<script>window.ran = true</script><img src=x onerror="window.ran = true">`
		digits = `{"id": 9007199254740993, "price": 0.10000000000000000000000010, "2": 1e400, "1": {"value": "a\"]"}}`
	)
	ctx := b.Context()
	odd := must(table.Open(ctx, s.log, "odd", serde.String(), serde.Bytes()))
	check(b,
		odd.Put(ctx, markup, []byte(markup)), odd.Put(ctx, "digits", []byte(strings.ReplaceAll(digits, " ", ""))), odd.Put(ctx, "two\nlines", []byte("1")),
		odd.Put(ctx, "long", []byte(`{"text":"`+strings.Repeat(`\"é`, 300)+`","last":-9223372036854775807}`)))

	b.visit("#/tables/odd")
	b.see("td.key", markup)
	b.see("td.value", "<script>window.ran = true</script>")
	b.see("td.value", digits)
	b.see("td.key", `"two\nlines"`)
	b.choose("summary", "text")
	b.see("details[open] pre", `"last": -9223372036854775807`)
	b.search("<script>")
	b.count(".rows tbody tr", 1)
	b.await(`() => !window.ran && !document.querySelector("main script, main img")`)
}

// screens has an address for each screen, and an element that shows once it has its data.
var screens = []struct{ name, route, drawn string }{
	{"overview", "#/", ".shares"},
	{"topology", "#/apps/shop", ".step"},
	{"tables", "#/tables", "td"},
	{"table", "#/tables/shop-spending-changelog", ".rows td"},
	{"windows", "#/tables/shop-revenue-changelog", ".rows td"},
	{"topics", "#/topics", "td"},
	{"topic", "#/topics/stock", "td.key"},
	{"letters", "#/dead-letters", ".letter"},
}

func fitNarrow(b browser) {
	run(b, chromedp.EmulateViewport(360, 740))
	defer run(b, chromedp.EmulateViewport(1280, 900))
	for _, screen := range screens {
		b.visit(screen.route)
		b.see(screen.drawn)
		b.await(`() => document.documentElement.scrollWidth <= innerWidth`)
	}
}

func reckon(b browser) {
	got := run(b, chromedp.Evaluate[string](`(async () => {
		const { History } = await import("./history.js"), { condense } = await import("./segments.js");
		const history = new History(), now = Date.now;
		// A task arrives with a large count, and then one starts again.
		[[["a", 100]], [["a", 110], ["b", 9000]], [["a", 0], ["b", 9020]]].forEach((counters, second) => {
			Date.now = () => second * 1000;
			history.rate("r", counters);
		});
		Date.now = now;
		const drawn = condense(Array.from({ length: 5000 }, (_, i) => ({ base: i, next: i + 1, bytes: 2, state: i < 4999 ? "clean" : "active" })));
		return [history.points("r").map((p) => p.value), drawn.length <= 120, drawn.reduce((n, s) => n + s.bytes, 0), drawn.at(-1).base].join(" ");
	})()`, chromedp.EvalAwaitPromise))
	if want := "10,15 true 10000 4999"; got != want {
		b.Errorf("got %q, want %q", got, want)
	}
}

func showKafka(b browser, s *shop) {
	b.load("about:blank") // or the page would ask by what it knew before
	s.answer("topics", http.StatusOK, `{"topics": [{"name": "stock", "compacted": true, "config": {}, "bytes": -1,
		"partitions": [{"partition": 0, "start": 5, "end": 1234, "bytes": -1}]}]}`)
	s.answer("compaction", http.StatusNotImplemented, `{"error": "not on Kafka", "code": "unsupported"}`) // would be an error in the console
	defer s.answers.Clear()
	b.load(s.url + "#/topics/stock")
	b.see(`[data-key="Partitions"]`, "The brokers", "1,234")
	b.see("td.key", "sku-")
}

func showNothing(b browser, bare *site) {
	b.load(bare.url)
	for route, text := range map[string]string{
		"#/": "No app runs", "#/apps": "No app runs", "#/tables": "No table", "#/topics": "no topics", "#/topics/%": "no topic of this name",
		"#/dead-letters": "No app here keeps", "#/nowhere": "Choose one",
	} {
		b.visit(route)
		b.see(".empty", text)
	}
}

func showTrouble(b browser, s *shop) {
	s.answer("status", http.StatusOK, troubled)
	b.load(s.url)
	b.see(".restore", "stock", "62%", "1,250,000 of 2,000,000")
	b.see(".problem", "weir_shop", "the replication slot was dropped")

	b.allowFailedRequests()
	s.answers.Store("status", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	b.see("#bar", "Disconnected")
	b.see("#outage", "What you see is from")
	s.answers.Clear()
	b.see(".heading", "all running")
	b.count("#outage p", 0)

	b.visit("#/tables/missing")
	b.see(".problem", `no table "missing"`)
}
