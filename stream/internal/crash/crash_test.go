package crash

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

const (
	dirVariable = "WEIR_CRASH_DIR"
	keys        = 500
	perRound    = 4000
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
	if dir := os.Getenv(dirVariable); dir != "" {
		countForEver(dir)
	}
	os.Exit(m.Run())
}

// start counts the input by its values, across a repartition.
func start(ctx context.Context, log *changelog.Log, opts ...stream.AppOption) (*stream.App, stream.Table[string, int64]) {
	b := stream.NewBuilder("app")
	counts := b.Stream("in", serde.String(), serde.String()).GroupBy(func(_, v string) string { return v }).Count("counts")
	counts.ToStream().To("out", serde.String(), serde.Int64())
	return must(b.Start(ctx, log, opts...)), counts
}

func feed(ctx context.Context, log *changelog.Log, n int) {
	records := make([]changelog.Record, n)
	for i := range records {
		records[i] = changelog.Record{Topic: "in", Key: fmt.Append(nil, i), Value: fmt.Append(nil, i%keys)}
	}
	check(log.Append(ctx, records...))
}

// countForEver is the process that is killed. It says how much its restore
// replayed, and then prints a line as each stretch of input goes in.
func countForEver(dir string) {
	ctx, log := context.Background(), must(changelog.Open(dir))
	app, counts := start(ctx, log, stream.CommitInterval(2*time.Millisecond))
	for _, err := range app.View(counts).All(ctx) { // waits for every partition's restore
		check(err)
	}
	fmt.Println(app.Stats().Restored)
	for range perRound / keys {
		feed(ctx, log, keys)
		fmt.Println(0)
	}
	check(app.Wait(ctx))
}

// changelogEnd is how many records the changelog has ever had.
func changelogEnd(ctx context.Context, dir string) (sum int64) {
	log := must(changelog.Open(dir, changelog.ReadOnly()))
	defer log.Close()
	for _, extent := range must(log.Topic(ctx, "app-counts-changelog")).Extents {
		sum += extent.End
	}
	return sum
}

func TestCountsAreExactThroughTwentyKills(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	dir := t.TempDir()
	log := must(changelog.Open(dir))
	check(log.CreateTopic(ctx, "in", changelog.TopicConfig{Partitions: 3}))
	feed(ctx, log, keys)
	app, _ := start(ctx, log)
	check(app.CatchUp(ctx))
	check(log.Close())
	stored := changelogEnd(ctx, dir) // local state has these, so no restart may replay them

	rng := rand.New(rand.NewPCG(1, 0))
	for kill := range 20 {
		tail := changelogEnd(ctx, dir) - stored
		cmd := exec.CommandContext(ctx, os.Args[0])
		cmd.Env, cmd.Stderr = append(os.Environ(), dirVariable+"="+dir), os.Stderr
		lines := bufio.NewReader(must(cmd.StdoutPipe()))
		check(cmd.Start())
		for line := range rng.IntN(perRound/keys + 2) { // none kills it as it starts
			var restored int64
			if _, err := fmt.Fscanln(lines, &restored); err != nil {
				t.Fatalf("before kill %d, at line %d: %v", kill, line, err)
			}
			if restored > tail {
				t.Errorf("before kill %d it replayed %d records, with a tail of %d", kill, restored, tail)
			}
		}
		<-time.After(time.Duration(rng.IntN(4000)) * time.Microsecond) // the random moment
		check(cmd.Process.Kill())
		if err := cmd.Wait(); cmd.ProcessState.Success() || cmd.ProcessState.ExitCode() == 2 {
			t.Fatalf("the process ended by itself: %v", err)
		}
	}

	log = must(changelog.Open(dir))
	defer log.Close()
	app, counts := start(ctx, log)
	check(app.CatchUp(ctx))
	want, emitted := map[string]int64{}, map[string]int64{}
	for r, err := range log.Read(ctx, "in") {
		check(err)
		want[string(r.Value)]++
	}
	for r, err := range log.Read(ctx, "out") {
		check(err)
		key := string(r.Key)
		if emitted[key]++; must(serde.Int64().Decode(r.Value)) != emitted[key] {
			t.Fatalf("output %d of key %s is %x", emitted[key], key, r.Value)
		}
	}
	for key, n := range want {
		if got, _, err := app.View(counts).Get(ctx, key); got != n || emitted[key] != n || err != nil || n < 20 {
			t.Fatalf("key %s: the count is %d and %d came out (%v), want %d", key, got, emitted[key], err, n)
		}
	}
}
