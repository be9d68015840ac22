//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/streamtest"
)

func TestMain(m *testing.M) {
	if os.Getenv("WEIR_FRAUD_MAIN") == "1" {
		main()
		return
	}
	os.Exit(m.Run())
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheTopologyCanTakeOverFromTheDeployedOne(t *testing.T) {
	streamtest.CheckUpgrade(t, detector(scorer{}), "testdata/topology.json")
}

// catchUp runs the detector over a log's input, and returns the alerts.
func catchUp(ctx context.Context, t *testing.T, log *changelog.Log) (alerts []Case, stats stream.Stats) {
	service := httptest.NewServer(http.HandlerFunc(serveScore))
	defer service.Close()
	app, err := detector(newScorer(service.URL)).Start(ctx, log, stream.DeadLetters("fraud-dead-letters"))
	ok(t, err)
	ok(t, errors.Join(app.CatchUp(ctx), app.Close()))
	topic, err := changelog.OpenTopic(ctx, log, "alerts", serde.String(), serde.JSON[Case]())
	ok(t, err)
	for m, err := range topic.Read(ctx) {
		ok(t, err)
		alerts = append(alerts, m.Value)
	}
	return alerts, app.Stats()
}

func TestABurstOfPaymentsRaisesAlerts(t *testing.T) {
	log, err := changelog.OpenMemory()
	ok(t, err)
	defer log.Close()
	till, err := openTill(t.Context(), log)
	ok(t, err)
	start := time.Now().Add(time.Second) // after the merchants
	for i, second := range []int{0, 1, 2, 3, 4, 5, 70} {
		p := Payment{fmt.Sprint(i), "card", 500}
		if i == 3 {
			p.Cents = -1
		}
		at := start.Add(time.Duration(second) * time.Second)
		ok(t, till.payments.Append(t.Context(), changelog.Message[string, Payment]{Key: "shop-3", Value: p, Time: at}))
	}
	alerts, stats := catchUp(t.Context(), t, log)
	if got, want := fmt.Sprint(alerts), "[{{4 card 500} {Gift Cards 24h true} 5 80} {{5 card 500} {Gift Cards 24h true} 6 90}]"; got != want || stats.Skipped != 1 {
		t.Fatalf("the alerts are %s after %+v, want %s and one dead letter", got, stats, want)
	}
}

func TestSIGTERMLosesAndRepeatsNoAlert(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	dir := t.TempDir()
	for range 2 {
		var problems strings.Builder
		cmd := exec.CommandContext(ctx, os.Args[0], "-dir", dir)
		cmd.Env, cmd.Stderr = append(os.Environ(), "WEIR_FRAUD_MAIN=1"), &problems
		out, err := cmd.StdoutPipe()
		ok(t, errors.Join(err, cmd.Start()))
		alert, err := bufio.NewReader(out).ReadString('\n')
		err = errors.Join(err, cmd.Process.Signal(syscall.SIGTERM))
		_, _ = io.Copy(io.Discard, out) // Wait reports what matters
		if err := errors.Join(err, cmd.Wait()); err != nil || !strings.Contains(alert, " scores ") {
			t.Fatalf("it printed %q, and ended with %v:\n%s", alert, err, &problems)
		}
	}

	log, err := changelog.Open(dir)
	ok(t, err)
	defer log.Close()
	alerts, _ := catchUp(ctx, t, log)
	raised := map[string]int{}
	for _, c := range alerts {
		raised[c.Payment.ID]++
	}
	payments, err := changelog.OpenTopic(ctx, log, "payments", serde.String(), serde.JSON[Payment]())
	ok(t, err)
	for m, err := range payments.Read(ctx) {
		if n := raised[m.Value.ID]; err != nil || n > 1 || n == 0 && m.Value.Cents >= 1000*alertScore {
			t.Errorf("payment %+v raised %d alerts (%v)", m.Value, n, err)
		}
	}
	if dead, err := log.Topic(ctx, "fraud-dead-letters"); err != nil || dead.Extents[0].End > 0 || len(alerts) == 0 {
		t.Errorf("there are %d alerts, and the dead letters are %+v (%v)", len(alerts), dead.Extents, err)
	}
}
