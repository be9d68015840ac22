//go:build unix

package instances

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/console"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/internal/wire"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

const (
	token            = "0123456789abcdef"
	partitions, keys = 6, 60
	// The test's binary is also an instance, when this holds the app's name and the brokers.
	instanceVariable = "WEIR_INSTANCE"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func TestMain(m *testing.M) {
	name, brokers, ok := strings.Cut(os.Getenv(instanceVariable), " ")
	if !ok {
		os.Exit(m.Run())
	}
	listener := must(net.FileListener(os.NewFile(3, "listener")))
	log := open(strings.Split(brokers, ","), changelog.StateDir(os.Args[1]))
	handler := must(console.New(log, console.Token(token), console.Advertise("http://"+listener.Addr().String())))
	start(name, log)
	go func() { check(http.Serve(listener, handler)) }()
	_, _ = io.Copy(io.Discard, os.Stdin) // it ends with the test
}

func open(brokers []string, options ...changelog.Option) *changelog.Log {
	return must(kafka.Open(context.Background(), kafka.Config{Brokers: brokers, SessionTimeout: 4 * time.Second, TransactionTimeout: 20 * time.Second}, options...))
}

// start sums the numbers of each key, and files the sums by their parity.
func start(name string, log *changelog.Log) *table.View[string, int64] {
	b := stream.NewBuilder(name)
	sums := b.Stream(name+"-in", serde.String(), serde.Int64()).GroupByKey().Reduce("sums", func(a, b int64) int64 { return a + b })
	sums.Index("parity", func(_ string, sum int64) (int64, bool) { return sum % 2, true })
	return must(b.Start(context.Background(), log)).View(sums)
}

// A site is an app's input, and what its table should hold.
type site struct {
	*testing.T
	ctx     context.Context
	brokers []string
	name    string
	in      *changelog.TypedTopic[string, int64]
	want    map[string]int64
}

func newSite(t *testing.T) *site {
	cluster := kafkatest.New(t)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	s, log := &site{T: t, ctx: ctx, brokers: cluster.Brokers, name: cluster.Name("app"), want: map[string]int64{}}, open(cluster.Brokers)
	t.Cleanup(func() { cancel(); check(log.Close()) })
	check(log.CreateTopic(ctx, s.name+"-in", changelog.TopicConfig{Partitions: partitions}))
	s.in = must(changelog.OpenTopic(ctx, log, s.name+"-in", serde.String(), serde.Int64()))
	return s
}

func (s *site) feed() {
	var messages []changelog.Message[string, int64]
	for i := range int64(keys) {
		messages = append(messages, changelog.Message[string, int64]{Key: fmt.Sprint("key-", i), Value: i + 1})
		s.want[messages[i].Key] += i + 1
	}
	check(s.in.Append(s.ctx, messages...))
}

// awaitShares waits until each instance runs as many tasks as the others.
func (s *site) awaitShares(urls ...string) {
	for _, url := range urls {
		client := wire.Client{Base: url + "/", Token: token, HTTP: http.DefaultClient}
		for app := (status.App{}); app.State != status.Running || len(app.Tasks) != partitions/len(urls); time.Sleep(20 * time.Millisecond) {
			app = status.App{}
			if err := client.Get(s.ctx, "api/apps/"+s.name, nil, &app); err != nil && (s.ctx.Err() != nil || !errors.Is(err, wire.ErrNoAnswer)) {
				s.Fatalf("waiting for the tasks of %s: %v", url, err)
			}
		}
	}
}

// scan reads again if partitions move under it, as they may on a slow machine.
func (s *site) scan(rows iter.Seq2[table.Row[string, int64], error]) (found []string) {
	for row, err := range rows {
		if errors.Is(err, table.ErrBehind) {
			return s.scan(rows)
		}
		found = append(found, fmt.Sprint(must(row, err).Key, "=", row.Value))
	}
	return found
}

func (s *site) rows(match func(sum int64) bool) (rows []string) {
	for _, key := range slices.Sorted(maps.Keys(s.want)) {
		if match(s.want[key]) {
			rows = append(rows, fmt.Sprint(key, "=", s.want[key]))
		}
	}
	return rows
}

func (s *site) readsAll(v *table.View[string, int64]) {
	s.Helper()
	for key, want := range s.want {
		if got, ok, err := v.Get(s.ctx, key); got != want || !ok || err != nil {
			s.Fatalf("%s: %d, %v, %v, want %d", key, got, ok, err, want)
		}
		if _, ok, err := v.Get(s.ctx, "no-"+key); ok || err != nil {
			s.Fatalf("a missing key: %v, %v", ok, err)
		}
	}
	if got, want := s.scan(v.All(s.ctx)), s.rows(func(int64) bool { return true }); !slices.Equal(got, want) {
		s.Fatalf("a scan gives %v, want %v", got, want)
	}
}

// watch keeps a copy through a watch, and calls meanwhile once that has begun. It
// returns when the copy is what the table should be.
func (s *site) watch(v *table.View[string, int64], meanwhile func()) {
	for {
		seen := map[string]int64{}
		for c, err := range v.Watch(s.ctx) {
			if errors.Is(err, table.ErrBehind) {
				break
			}
			if seen[must(c, err).Key] = c.Value; meanwhile != nil && len(seen) == keys {
				meanwhile()
				meanwhile = nil
			}
			if maps.Equal(seen, s.want) {
				return
			}
		}
	}
}

// spawn starts an instance in a process of its own. The test keeps the port, so
// that nothing else can take it after the kill.
func (s *site) spawn() (url string, kill func()) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	file := must(listener.(*net.TCPListener).File())
	defer file.Close()
	process := exec.Command(os.Args[0], s.TempDir())
	process.Env, process.Stderr = append(os.Environ(), instanceVariable+"="+s.name+" "+strings.Join(s.brokers, ",")), s.Output()
	process.ExtraFiles = []*os.File{file}
	must(process.StdinPipe())
	check(process.Start())
	end := func() { _, _ = process.Process.Kill(), process.Wait() } // it may have ended already
	s.Cleanup(func() { end(); _ = listener.Close() })
	return "http://" + listener.Addr().String(), func() {
		end()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_ = conn.Close()
			}
		}()
	}
}

func TestEveryKeyIsReadFromEachInstance(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var urls []string
	var kills []func()
	for range 3 {
		url, kill := s.spawn()
		urls, kills = append(urls, url), append(kills, kill)
	}
	s.awaitShares(urls...)
	s.feed()
	var views []*console.Remote[string, int64]
	for _, url := range urls {
		client := must(console.Dial(url, console.Token(token)))
		defer client.Close()
		v := must(client.View(s.ctx, "sums", serde.String(), serde.MsgPack[int64]()))
		check(v.CatchUp(s.ctx))
		s.readsAll(v.View)
		odd := s.scan(v.Lookup(s.ctx, v.Index("parity", serde.Ordered[int64]()), 1))
		if want := s.rows(func(sum int64) bool { return sum%2 == 1 }); !slices.Equal(odd, want) {
			t.Errorf("the index gives %v, want %v", odd, want)
		}
		views = append(views, v)
	}
	s.watch(views[0].View, s.feed)
	check(views[1].CatchUp(s.ctx))

	// These reads begin while the group still takes the dead one for an owner.
	kills[2]()
	s.readsAll(views[1].View)
	s.readsAll(views[0].View)
	s.watch(views[1].View, s.feed)
}

func TestAnAppsOwnViewForwards(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.feed()
	run := func(token string) (string, *table.View[string, int64]) {
		log, server := open(s.brokers), httptest.NewUnstartedServer(nil)
		url := "http://" + server.Listener.Addr().String()
		server.Config.Handler = must(console.New(log, console.Token(token), console.Advertise(url)))
		t.Cleanup(func() { check(log.Close()); server.Close() })
		v := start(s.name, log)
		server.Start()
		if _, err := console.New(log, console.Advertise(url)); err == nil || !strings.Contains(err.Error(), "before Start") {
			t.Errorf("a console that comes too late: %v", err)
		}
		return url, v
	}
	first, v := run(token)
	second, _ := run(token)
	s.awaitShares(first, second)
	s.watch(v, nil)
	s.readsAll(v)

	// An instance that the others refuse says so, and never that a row is missing.
	_, stranger := run("another-token-than-theirs")
	for refused := false; !refused; {
		for key := range s.want {
			_, ok, err := stranger.Get(s.ctx, key)
			if refused = refused || err != nil; !ok && (!errors.Is(err, table.ErrElsewhere) || !strings.Contains(err.Error(), "token")) {
				t.Fatalf("%s: found nothing, with the error %v", key, err)
			}
		}
	}
}
