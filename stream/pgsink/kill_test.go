//go:build unix

package pgsink_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/pgsink"
)

// With this set, the test's binary is the app. Its arguments are the app's name,
// the database, and a folder or brokers.
const roleVariable = "WEIR_SINK_ROLE"

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		runBank(role == "pauses", os.Args[1], os.Args[2], os.Args[3])
		return
	}
	os.Exit(m.Run())
}

func openLog(ctx context.Context, place string) *changelog.Log {
	if strings.HasPrefix(place, "/") {
		return must(changelog.Open(place, quiet))
	}
	return must(kafka.Open(ctx, kafka.Config{Brokers: strings.Split(place, ","), SessionTimeout: 3 * time.Second}, quiet))
}

// runBank runs until its standard input ends, and prints a line in each
// transaction on the total. One that pauses does so in its third, holding its locks.
func runBank(pauses bool, name, dsn, place string) {
	ctx := context.Background()
	log, pool := openLog(ctx, place), must(pgxpool.New(ctx, dsn))
	b, payments, accounts := bank(name)
	keepAccounts(pool, accounts)
	var writes atomic.Int64
	payments.Sink("total", pgsink.Func(pool, "total", func(ctx context.Context, tx pgx.Tx, changes []stream.Pair[string, stream.Change[int64]]) error {
		err := addToTotal(ctx, tx, changes)
		if !pauses {
			fmt.Println()
		} else if err == nil && writes.Add(1) == 3 {
			fmt.Println()
			check(syscall.Kill(os.Getpid(), syscall.SIGSTOP))
		}
		return err
	}))
	app := must(b.Start(ctx, log, stream.CommitInterval(2*time.Millisecond)))
	go func() { check(app.Wait(ctx)) }()
	go func() {
		for ; !pauses; time.Sleep(5 * time.Millisecond) {
			pay(ctx, log, name, 100, rand.IntN(1000))
		}
	}()
	must(io.Copy(io.Discard, os.Stdin))
	check(errors.Join(app.CatchUp(ctx), log.Close()))
}

type process struct {
	*exec.Cmd
	input io.Closer
	lines *bufio.Reader
}

func (db database) spawn(role, name, place string) process {
	cmd := exec.CommandContext(db.ctx, os.Args[0], name, db.DSN, place)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+role), os.Stderr
	p := process{cmd, must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))}
	check(cmd.Start())
	db.t.Cleanup(func() { _ = cmd.Process.Kill() }) // it has ended already, unless the test failed
	return p
}

// The kills are on the embedded log, where no session has to expire. The app then
// moves to Kafka, where it can be replaced while it lives.
func TestTwentyKillsAndAPauseLeaveTheDatabaseExact(t *testing.T) {
	t.Parallel()
	db, cluster := newDatabase(t, bankSchema), kafkatest.New(t)
	ctx, name, dir, brokers := db.ctx, cluster.Name("bank"), t.TempDir(), strings.Join(cluster.Brokers, ",")
	b, payments, accounts := bank(name)
	keepAccounts(db.pool, accounts)
	payments.Sink("total", pgsink.Func(db.pool, "total", addToTotal))

	log := openLog(ctx, dir)
	check(errors.Join(log.CreateTopic(ctx, name+"-payments", changelog.TopicConfig{Partitions: 3}), log.Close()))
	random := rand.New(rand.NewPCG(1, 0))
	for kill := range 20 {
		p := db.spawn("is killed", name, dir)
		for range 1 + random.IntN(6) {
			if _, err := p.lines.ReadString('\n'); err != nil {
				t.Fatalf("before kill %d: %v, %v", kill, err, p.Wait())
			}
		}
		<-time.After(time.Duration(random.IntN(4000)) * time.Microsecond) // the random moment
		check(p.Process.Kill())
		if err := p.Wait(); p.ProcessState.Exited() {
			t.Fatalf("before kill %d the app ended by itself: %v", kill, err)
		}
	}
	log = openLog(ctx, dir)
	defer log.Close()
	app := must(b.Start(ctx, log))
	db.mirrors(log, name, app, accounts)
	check(app.Close())

	shared := must(kafka.Open(ctx, kafka.Config{Brokers: cluster.Brokers, SessionTimeout: time.Minute}, quiet))
	defer shared.Close()
	must(changelog.Copy(ctx, shared, log))
	pay(ctx, shared, name, 1000, 1) // enough for a transaction in each partition
	paused := db.spawn("pauses", name, brokers)
	must(paused.lines.ReadString('\n'))
	app = must(b.Start(ctx, shared))
	pay(ctx, shared, name, 1000, 2)
	check(app.CatchUp(ctx))

	// The one that was replaced wakes with its transaction open, and joins again.
	check(paused.Process.Signal(syscall.SIGCONT))
	pay(ctx, shared, name, 1000, 3)
	check(errors.Join(paused.input.Close(), paused.Wait(), app.Close()))
	db.mirrors(shared, name, must(b.Start(ctx, shared)), accounts)
}
