package page_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

// patience bounds each wait, and startPatience the browser's start, on a busy machine.
const patience, startPatience = 2 * time.Minute, 5 * time.Minute

// A browser is headless Chromium, with one tab.
type browser struct {
	*testing.T
	ctx context.Context
	log *errorLog
}

// An errorLog is the errors in the browser's console, and the exceptions.
type errorLog struct {
	mu     sync.Mutex
	lines  []string
	outage bool // requests are meant to fail
}

func findChromium(t *testing.T) string {
	if path := os.Getenv("WEIR_CHROMIUM"); path != "" {
		return path
	}
	for _, name := range []string{"chromium", "chromium-browser"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const message = "this test needs a browser: install chromium, or name one in WEIR_CHROMIUM"
	if os.Getenv("WEIR_REQUIRE_SERVERS") == "1" {
		t.Fatal(message)
	}
	t.Skip(message)
	return ""
}

// startBrowser fails the test, at its end, if the page has logged any error.
func startBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(findChromium(t)), chromedp.WindowSize(1280, 900), chromedp.DisableGPU, chromedp.NoFirstRun,
		chromedp.WSURLReadTimeout(startPatience), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("disable-quic", true))
	ctx, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := browser{t, ctx, &errorLog{}}
	var reader sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		release()
		reader.Wait()
		for _, line := range b.log.lines {
			t.Error("in the browser's console:", line)
		}
	})

	// The first call starts the browser, which lives as long as that call's context.
	late := time.AfterFunc(startPatience, closeTab)
	defer late.Stop()
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("starting the browser: %v", err)
	}
	messages := chromedp.Console(ctx)
	reader.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			b.log.add(m)
		}
	})
	return b
}

func (l *errorLog) add(m chromedp.ConsoleMessage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	failedRequest := strings.HasPrefix(m.Text, "Failed to load resource")
	if m.Type == chromedp.ConsoleException || m.Type == chromedp.ConsoleError && (!failedRequest || !l.outage) {
		l.lines = append(l.lines, fmt.Sprintf("%s (%s:%d)", m.Text, m.URL, m.Line+1))
	}
}

// allowFailedRequests holds for the rest of the browser's life.
func (b browser) allowFailedRequests() {
	b.log.mu.Lock()
	defer b.log.mu.Unlock()
	b.log.outage = true
}

// step runs a subtest in the same tab.
func (b browser) step(name string, test func(browser)) {
	b.Run(name, func(t *testing.T) { test(browser{t, b.ctx, b.log}) })
}

func run[T any](b browser, action chromedp.Action[T]) T {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.Fatal(err)
	}
	return result
}

// script makes a call of a JavaScript function.
func script(function string, args ...any) string {
	list, _ := json.Marshal(args) // strings and numbers
	return fmt.Sprintf("(%s)(...%s ?? [])", function, list)
}

// await polls until a function returns true. It holds no node, since the page redraws.
func (b browser) await(function string, args ...any) {
	b.Helper()
	for deadline := time.Now().Add(patience); !run(b, chromedp.Evaluate[bool]("Boolean("+script(function, args...)+")")); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("never true: %s\nThe page says:\n%s", script(function, args...), run(b, chromedp.Evaluate[string]("document.body.innerText")))
		}
	}
}

// see waits for an element that has all the texts.
func (b browser) see(selector string, texts ...string) {
	b.Helper()
	b.await(`(selector, texts) => [...document.querySelectorAll(selector)].some((e) => (texts ?? []).every((t) => e.textContent.includes(t)))`, selector, texts)
}

// count waits until there are so many of an element.
func (b browser) count(selector string, n int) {
	b.Helper()
	b.await(`(selector, n) => document.querySelectorAll(selector).length === n`, selector, n)
}

// choose focuses an element that has a text, and presses Enter.
func (b browser) choose(selector, text string) {
	b.Helper()
	b.await(`(selector, text) => {
		const found = [...document.querySelectorAll(selector)].find((e) => e.textContent.includes(text));
		found?.focus();
		return found === document.activeElement;
	}`, selector, text)
	b.press("\r")
}

func (b browser) press(keys string) {
	b.Helper()
	run(b, chromedp.KeyEvent(keys))
}

// search presses the key that leads to the search field, and types. The key goes down
// alone, as KeyEvent would type its character whatever the page does.
func (b browser) search(text string) {
	b.Helper()
	b.see("input")
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "rawKeyDown", Key: "/"})
	check(b, err)
	b.press(text)
}

// load loads the page afresh.
func (b browser) load(url string) {
	b.Helper()
	run(b, chromedp.Navigate("about:blank"))
	run(b, chromedp.Navigate(url))
}

// visit goes to a screen of the page that is loaded, and waits until the page has followed.
func (b browser) visit(route string) {
	b.Helper()
	run(b, chromedp.Evaluate[bool](script(`(hash) => location.hash === hash || new Promise((done) => {
		addEventListener("hashchange", () => done(true), {once: true});
		location.hash = hash;
	})`, route), chromedp.EvalAwaitPromise))
}
