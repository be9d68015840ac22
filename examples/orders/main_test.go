package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/kafkatest"
)

// play runs the demo, and checks its report against the events themselves.
func play(t *testing.T, brokers string) (report string, open int) {
	var out strings.Builder
	d := demo{events: 20_000, brokers: brokers, out: &out, progress: io.Discard}
	if err := d.run(t.Context()); err != nil {
		t.Fatal(err)
	}
	var cents int64
	for source, n := newCustomers(d.events/60+1), 0; n < d.events; n++ {
		switch e := source.next().Value; {
		case e.Kind == "placed":
			open++
		case e.Kind == "shipped":
			open--
		case e.Country == "JP":
			cents += e.Cents
		}
	}
	for _, want := range []string{fmt.Sprintf(": %d live rows", open), fmt.Sprintf("JP: %14.2f", float64(cents)/100), "and 0 events were read again"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
	return out.String(), open
}

func TestOnTheEmbeddedLog(t *testing.T) {
	if report, open := play(t, ""); !strings.Contains(report, fmt.Sprintf("records to %d.", open)) {
		t.Errorf("the changelog did not shrink to the %d live rows:\n%s", open, report)
	}
}

func TestOnKafka(t *testing.T) { play(t, strings.Join(kafkatest.New(t).Brokers, ",")) }

func TestTheConsoleShowsTheRunningShop(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	defer stop()
	said, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- (&demo{events: 1000, console: true, out: out, progress: io.Discard}).run(ctx)
		_ = out.Close()
	}()
	url := ""
	for lines := bufio.NewScanner(said); url == "" && lines.Scan(); {
		url = regexp.MustCompile(`http://[^,]+`).FindString(lines.Text())
	}
	for path, want := range map[string]string{"api/tables/revenue/row?key=JP": `"value":`, "api/topics/shop-dead-letters/records": "order-0"} {
		for body := []byte{}; !strings.Contains(string(body), want); time.Sleep(10 * time.Millisecond) {
			response, err := http.Get(url + path)
			if err != nil {
				t.Fatal(err, <-ended)
			}
			body, _ = io.ReadAll(response.Body)
			_ = response.Body.Close()
		}
	}
	stop()
	if err := <-ended; err != nil {
		t.Error(err)
	}
}
