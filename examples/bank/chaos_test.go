//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/internal/kafkatest"
)

// With this set, the test's binary is the bank. It is given its listener, so
// that the port stays the test's own while the bank is dead.
const childVariable = "WEIR_BANK_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	go func() { // it must not outlive the test
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err == nil {
		err = (&bank{dir: os.Args[1], brokers: os.Args[2], name: os.Args[3], failover: 2 * time.Second}).run(context.Background(), listener)
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

type replica struct {
	address, dir string
	listener     *os.File
	process      *os.Process
	kill         func()
}

const accounts, opening = 6, 1_000_000

// A trial has clients make transfers, while a test does the bank harm.
type trial struct {
	*testing.T
	ctx           context.Context
	abandon       context.CancelCauseFunc
	brokers, name string
	replicas      []*replica
	client        *http.Client

	clients      sync.WaitGroup
	enough       atomic.Bool
	count        atomic.Int64
	allowed      atomic.Int64 // the count at which the clients rest
	acknowledged sync.Map     // of a transfer's ID, its Leg
}

func startTrial(t *testing.T, replicas int, brokers, name string) *trial {
	tr := &trial{T: t, brokers: brokers, name: name, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}}
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	tr.ctx, tr.abandon = context.WithCancelCause(ctx)
	for range replicas {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		must(t, err)
		r := &replica{address: listener.Addr().String(), dir: t.TempDir()}
		r.listener, err = listener.File()
		must(t, err)
		must(t, listener.Close())
		tr.spawn(r)
		tr.replicas = append(tr.replicas, r)
	}
	t.Cleanup(func() {
		cancel()
		tr.clients.Wait()
		for _, r := range tr.replicas {
			r.kill()
		}
		for _, r := range tr.replicas {
			r.listener.Close()
		}
	})
	for i := range accounts {
		tr.send(fmt.Sprint("PUT /accounts/", i), fmt.Sprintf(`{"email":"%d@example.com"}`, i)) // a repeat is a conflict
		tr.get(fmt.Sprint("PUT /accounts/", i, "/deposits/first"), fmt.Sprintf(`{"cents":%d}`, opening), new(any))
	}
	for client := range 8 {
		tr.clients.Go(func() { tr.transfer(client) })
	}
	return tr
}

func (t *trial) spawn(r *replica) {
	command := exec.Command(os.Args[0], r.dir, t.brokers, t.name)
	command.Env, command.ExtraFiles, command.Stderr = append(os.Environ(), childVariable+"=1"), []*os.File{r.listener}, t.Output()
	_, err := command.StdinPipe()
	must(t.T, err)
	must(t.T, command.Start())
	var killed atomic.Bool
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := command.Wait(); !killed.Load() {
			t.abandon(fmt.Errorf("a bank ended by itself: %w", err))
		}
	}()
	r.process, r.kill = command.Process, func() {
		killed.Store(true)
		_ = command.Process.Kill() // it may have ended already
		<-ended
	}
}

// send sends a request to any replica, again and again until it has an answer.
// It waits longer each time.
func (t *trial) send(request, body string) (status int, answer string) {
	for patience := time.Second; t.ctx.Err() == nil; patience += time.Second / 4 {
		ctx, cancel := context.WithTimeout(t.ctx, patience)
		status, answer = call(ctx, t.client, t.replicas[rand.N(len(t.replicas))].address, request, body)
		if cancel(); status != 0 && status != http.StatusServiceUnavailable {
			return status, answer
		}
		time.Sleep(10 * time.Millisecond)
	}
	return 0, context.Cause(t.ctx).Error()
}

func (t *trial) get(request, body string, into any) {
	t.Helper()
	if status, answer := t.send(request, body); status != http.StatusOK || json.Unmarshal([]byte(answer), into) != nil {
		t.Fatalf("%s: %d %s", request, status, answer)
	}
}

// transfer is one client. Some of its transfers go to an account that does not exist.
func (t *trial) transfer(client int) {
	for n := 0; !t.enough.Load() && t.ctx.Err() == nil; n++ {
		if t.count.Load() >= t.allowed.Load() {
			time.Sleep(2 * time.Millisecond)
			continue
		}
		leg := Leg{fmt.Sprint(rand.N(accounts)), fmt.Sprint(rand.N(accounts + 1)), 1 + rand.Int64N(100)}
		key := fmt.Sprint(client, "-", n)
		status, answer := t.send("PUT /accounts/"+leg.From+"/transfers/"+key, fmt.Sprintf(`{"to":%q,"cents":%d}`, leg.To, leg.Cents))
		if status != http.StatusOK {
			t.abandon(fmt.Errorf("a transfer got %d %s", status, answer))
			return
		}
		t.acknowledged.Store(leg.From+"/"+key, leg)
		t.count.Add(1)
	}
}

func (t *trial) until(what string, holds func() bool) {
	t.Helper()
	for !holds() {
		if time.Sleep(2 * time.Millisecond); t.ctx.Err() != nil {
			t.Fatalf("waiting until %s: %v", what, context.Cause(t.ctx))
		}
	}
}

// progress waits for more transfers than can be under way, and returns with the
// clients still busy. They then rest: the saga has two steps to take for each of
// theirs, so its backlog would otherwise grow for as long as the trial ran.
func (t *trial) progress() {
	t.Helper()
	goal := t.count.Load() + 20
	t.allowed.Store(goal + 30)
	t.until("transfers go on", func() bool { return t.count.Load() >= goal })
}

// audit ends the transfers, and checks the books.
func (t *trial) audit() {
	t.enough.Store(true)
	t.clients.Wait()
	balances := make([]Account, accounts)
	var logged time.Time
	t.until("every transfer has ended", func() bool {
		for i := range balances {
			t.get(fmt.Sprint("GET /accounts/", i), "", &balances[i])
		}
		if time.Since(logged) > 5*time.Second { // which tells a slow saga from one that is stuck
			logged = time.Now()
			t.Logf("after %d transfers, the accounts are %+v", t.count.Load(), balances)
		}
		return !slices.ContainsFunc(balances, func(a Account) bool { return a.Pending != 0 })
	})
	steps, total := map[string][]string{}, int64(0)
	for i := range accounts + 1 {
		var history []wireEvent
		var folded Account
		t.get(fmt.Sprint("GET /accounts/", i, "/history"), "", &history)
		for _, wire := range history {
			event, err := eventTypes.Decode(wire.Event)
			must(t.T, err)
			if folded, _ = evolve(folded, event); wire.Transfer != "" {
				steps[wire.Transfer] = append(steps[wire.Transfer], fmt.Sprintf("%T%v", event, event))
			}
		}
		if total += folded.Cents; i < accounts {
			if t.get(fmt.Sprint("GET /accounts/", i), "", &balances[i]); folded != balances[i] {
				t.Errorf("account %d is %v, and its history gives %v", i, balances[i], folded)
			}
		}
	}
	if total != accounts*opening || int64(len(steps)) != t.count.Load() {
		t.Errorf("there are %d cents and %d transfers, want %d and %d", total, len(steps), accounts*opening, t.count.Load())
	}
	sampled := 0
	for id, value := range t.acknowledged.Range {
		leg, status := value.(Leg), "settled"
		want := fmt.Sprintf("[main.Received%v main.Sent%[1]v main.Settled%[1]v]", leg)
		if leg.To == fmt.Sprint(accounts) {
			want, status = fmt.Sprintf("[main.Bounced%v main.Refunded%[1]v main.Sent%[1]v]", leg), "refunded"
		}
		if got := fmt.Sprint(slices.Sorted(slices.Values(steps[id.(string)]))); got != want {
			t.Fatalf("transfer %s has the steps %s, want %s", id, got, want)
		}
		if sampled++; sampled <= 10 {
			var projected Transfer
			if t.get("GET /accounts/"+strings.Replace(id.(string), "/", "/transfers/", 1), "", &projected); projected != (Transfer{leg.From, leg.To, leg.Cents, status}) {
				t.Errorf("transfer %s is projected as %v, want %v %s", id, projected, leg, status)
			}
		}
	}
	t.Logf("%d transfers", len(steps))
}

func TestTwentyKills(t *testing.T) {
	t.Parallel()
	trial := startTrial(t, 1, "", "bank")
	for range 20 {
		trial.progress()
		trial.replicas[0].kill()
		trial.spawn(trial.replicas[0])
	}
	trial.progress()
	trial.audit()
}

// writer finds the replica that refuses a command itself.
func (t *trial) writer() (writer *replica) {
	direct := &http.Client{Timeout: 5 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	t.until("every replica is up, and one writes", func() bool {
		var statuses []int
		for _, r := range t.replicas {
			status, _ := call(t.ctx, direct, r.address, "DELETE /accounts/nobody", "")
			if statuses = append(statuses, status); status == http.StatusNotFound {
				writer = r
			}
		}
		slices.Sort(statuses)
		return slices.Equal(statuses, []int{http.StatusTemporaryRedirect, http.StatusTemporaryRedirect, http.StatusNotFound})
	})
	return writer
}

// The writer is killed and paused in turn: once each, or with WEIR_LONG=1 twenty times.
func TestWriterKilledAndPausedOnKafka(t *testing.T) {
	t.Parallel()
	cluster, rounds := kafkatest.Real(t), 1
	if os.Getenv("WEIR_LONG") == "1" {
		rounds = 20
	}
	trial := startTrial(t, 3, strings.Join(cluster.Brokers, ","), cluster.Name("bank"))
	for range rounds {
		writer := trial.writer()
		trial.progress()
		writer.kill()
		trial.progress()
		trial.spawn(writer)

		writer = trial.writer()
		trial.progress()
		must(t, writer.process.Signal(syscall.SIGSTOP))
		trial.progress()
		must(t, writer.process.Signal(syscall.SIGCONT))
	}
	trial.writer()
	trial.progress()
	trial.audit()
}
