//go:build unix

package deployment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/stream"
)

// The test's binary is also the app, when these are set.
const prefixVariable, stateVariable = "WEIR_CHAOS_PREFIX", "WEIR_CHAOS_STATE"

func TestMain(m *testing.M) {
	if os.Getenv(prefixVariable) == "" {
		os.Exit(m.Run())
	}
	if err := runInstance(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runInstance runs the word count until its standard input ends.
func runInstance() error {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	log, err := kafka.Open(context.Background(), kafka.Config{
		Brokers: strings.Split(os.Getenv("WEIR_KAFKA_BROKERS"), ","), StateDir: os.Getenv(stateVariable),
		SessionTimeout: 3 * time.Second, TransactionTimeout: 20 * time.Second,
	})
	if err != nil {
		return err
	}
	b, _ := wordCount(os.Getenv(prefixVariable))
	app, err := b.Start(context.Background(), log, stream.Standbys(1))
	if err == nil {
		_ = app.Wait(ctx) // Close gives the failure, if there is one
		err = app.Close()
	}
	return errors.Join(err, log.Close())
}

// A process is one instance of the app.
type process struct {
	command  *exec.Cmd
	input    io.Closer
	state    string
	expected atomic.Bool // whether the test has asked it to end
	ended    chan error
}

// A chaos feeds the app and checks its output, while a test does it harm.
type chaos struct {
	*site
	abandon       context.CancelCauseFunc
	input, output atomic.Int64 // committed records
}

func (c *chaos) spawn(state string) *process {
	c.Helper()
	p := &process{command: exec.Command(os.Args[0]), state: state, ended: make(chan error, 1)}
	p.command.Env, p.command.Stderr = append(os.Environ(), prefixVariable+"="+c.Prefix, stateVariable+"="+state), c.Output()
	var err error
	p.input, err = p.command.StdinPipe()
	c.ok(err)
	c.ok(p.command.Start())
	go func() {
		defer close(p.ended)
		err := p.command.Wait()
		if !p.expected.Load() {
			c.abandon(fmt.Errorf("an instance ended by itself: %w", err))
		}
		p.ended <- err
	}()
	c.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	p.expected.Store(true)
	_ = p.command.Process.Kill() // it may have ended already
	for range p.ended {          // it is closed once the process has gone
	}
}

func (c *chaos) remove(p *process) {
	c.Helper()
	p.expected.Store(true)
	c.ok(p.input.Close())
	select {
	case err := <-p.ended:
		c.ok(err)
	case <-c.ctx.Done():
		c.Fatal("an instance did not stop: ", context.Cause(c.ctx))
	}
}

// recovered waits until the group has so many members, and they have counted
// some input that came after that.
func (c *chaos) recovered(from string, members int) {
	c.Helper()
	start := time.Now()
	c.until("the group has recovered from "+from, func() bool {
		_, now := c.group()
		return now == members
	})
	goal := c.input.Load() + 500
	c.until("the output has recovered from "+from, func() bool { return c.output.Load() >= goal })
	c.Logf("%s: recovered in %v, at %d records", from, time.Since(start).Round(time.Millisecond), goal)
}

func (c *chaos) keepFeeding(ctx context.Context) error {
	for clock.Sleep(ctx, clock.System{}, 20*time.Millisecond) == nil {
		// The final check reads the input back, so a commit in doubt does no harm.
		if err := c.log.Append(c.ctx, c.words(50)...); err == nil {
			c.input.Add(50)
		} else if !driver.Interrupted(err) {
			return err
		}
	}
	return nil
}

func (c *chaos) keepChecking(ctx context.Context) error {
	seen := tally{}
	for r, err := range c.log.Read(ctx, c.name("counts"), changelog.Follow()) {
		if err == nil {
			err = seen.add(r)
		}
		if err != nil {
			return err
		}
		c.output.Add(1)
	}
	return nil
}

// TestChaos restarts a broker, so it should have its cluster to itself:
//
//	scripts/kafka with 3 go test -run Chaos ./changelog/kafka/internal/deployment
func TestChaos(t *testing.T) {
	if strings.Count(os.Getenv("WEIR_KAFKA_BROKERS"), ",") != 2 {
		t.Skip("this test needs three brokers: run it under scripts/kafka with 3")
	}
	rounds, seed := 1, uint64(1)
	if os.Getenv("WEIR_LONG") == "1" {
		rounds = 6
	}
	if chosen, err := strconv.ParseUint(os.Getenv("WEIR_SEED"), 10, 64); err == nil {
		seed = chosen
	}
	t.Log("seed", seed)
	c, random := &chaos{site: newSite(t, kafkatest.Real(t))}, rand.New(rand.NewPCG(seed, 0))
	limited, cancel := context.WithTimeout(t.Context(), time.Duration(rounds)*6*time.Minute)
	defer cancel()
	c.ctx, c.abandon = context.WithCancelCause(limited)
	c.createTopics(c.log)

	var background sync.WaitGroup
	defer background.Wait()
	busy, rest := context.WithCancel(c.ctx)
	defer rest()
	for _, work := range []func(context.Context) error{c.keepFeeding, c.keepChecking} {
		background.Go(func() {
			if err := work(busy); err != nil && busy.Err() == nil {
				c.abandon(err)
			}
		})
	}
	running := []*process{c.spawn(t.TempDir()), c.spawn(t.TempDir()), c.spawn(t.TempDir())}
	c.recovered("the start", 3)

	for range rounds {
		random.Shuffle(len(running), func(i, j int) { running[i], running[j] = running[j], running[i] })
		running[0].kill()
		c.recovered("a kill", 2)
		running[0] = c.spawn(running[0].state)
		c.recovered("its return", 3)

		c.ok(running[1].command.Process.Signal(syscall.SIGSTOP))
		c.recovered("a pause", 2)
		c.ok(running[1].command.Process.Signal(syscall.SIGCONT))
		c.recovered("its end", 3)

		// An instance is added, and another killed, as a broker goes away.
		added := c.spawn(t.TempDir())
		running[2].kill()
		kafkatest.Script(t, "", "restart", strconv.Itoa(1+random.IntN(3)))
		running[2] = c.spawn(running[2].state)
		c.recovered("a broker's restart", 4)

		c.remove(running[0])
		running[0] = added
		c.recovered("a removal", 3)
	}

	rest()
	background.Wait()
	for _, p := range running {
		c.remove(p)
	}
	c.wantExact(c.start(c.open()))
}
