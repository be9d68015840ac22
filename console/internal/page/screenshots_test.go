package page_test

import (
	"math"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

// TestScreenshots saves each screen of a busy shop, for a person to look at.
// docs/console.png is the top of its topology-light.png.
func TestScreenshots(t *testing.T) {
	dir := os.Getenv("WEIR_SCREENSHOTS")
	if dir == "" {
		t.Skip("set WEIR_SCREENSHOTS to a folder for them")
	}
	check(t, os.MkdirAll(dir, 0o755))
	b, s, bare := startBrowser(t), newShop(t), newSite(t)
	s.stock(t)
	var seller sync.WaitGroup
	t.Cleanup(seller.Wait)
	seller.Go(func() {
		for i := 0.0; s.sell(t, int(300+120*math.Sin(i/90)+60*math.Sin(i/23))) == nil; i++ {
			time.Sleep(25 * time.Millisecond)
		}
	})
	defer b.load("about:blank")

	look := func(scheme string, width int64) {
		run(b, chromedp.EmulateViewport(width, 720))
		must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		}))
	}
	save := func(name, route, drawn string) {
		b.visit(route)
		b.see(drawn)
		time.Sleep(1200 * time.Millisecond) // for a refresh
		check(t, os.WriteFile(filepath.Join(dir, name+".png"), run(b, chromedp.FullScreenshot(100)), 0o644))
	}

	b.load(s.url)
	time.Sleep(30 * time.Second) // for the charts to fill
	for _, style := range []struct {
		name, scheme string
		width        int64
	}{{"light", "light", 1280}, {"dark", "dark", 1280}, {"narrow", "light", 390}} {
		look(style.scheme, style.width)
		for _, screen := range screens {
			save(screen.name+"-"+style.name, screen.route, screen.drawn)
		}
	}

	look("light", 1280)
	b.allowFailedRequests()
	save("step", "#/apps/shop?step=1", ".step")
	save("error", "#/tables/missing", ".problem")
	s.answer("status", http.StatusOK, troubled)
	save("restore", "#/", ".restore")
	s.answer("status", http.StatusServiceUnavailable, `{"error": "the console is closed", "code": "closed"}`)
	save("disconnected", "#/", "#outage p")
	b.load(bare.url)
	save("empty", "#/", ".empty")
}
