package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/table"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"weir": main}) }

// TestScripts runs the scenarios in testdata. WEIR_UPDATE=1 rewrites their expected output.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:           "testdata",
		UpdateScripts: os.Getenv("WEIR_UPDATE") == "1",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "gzip": gzipFile, "replace": replaceInFile, "run-counter": runCounter, "start-app": startApp, "start-kafka": startKafka,
		},
	})
}

// exits STATUS ARG... runs weir, and checks its exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	var exit *exec.ExitError
	if err := ts.Exec("weir", args[1:]...); !errors.As(err, &exit) || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// gzip FILE writes FILE.gz.
func gzipFile(ts *testscript.TestScript, _ bool, args []string) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write([]byte(ts.ReadFile(args[0])))
	ts.Check(errors.Join(err, w.Close(), os.WriteFile(ts.MkAbs(args[0]+".gz"), zipped.Bytes(), 0o600)))
}

// replace FILE OLD NEW changes a file's content.
func replaceInFile(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), bytes.ReplaceAll([]byte(ts.ReadFile(args[0])), []byte(args[1]), []byte(args[2])), 0o600))
}

// start-app DIR [stop] writes a typed table and a cursor, and keeps the log open unless told to stop.
func startApp(ts *testscript.TestScript, _ bool, args []string) {
	type line struct {
		Order  string
		Number int
	}
	type item struct {
		Cents int64
		Added time.Time
	}
	ctx := context.Background()
	log, err := changelog.Open(ts.MkAbs(args[0]), changelog.ManualCompaction())
	ts.Check(err)
	ts.Defer(func() { _ = log.Close() })
	lines, err := table.Open(ctx, log, "lines", serde.Ordered[line](), serde.MsgPack[item]())
	ts.Check(err)
	for _, n := range []int{10, 9} {
		ts.Check(lines.Put(ctx, line{"a", n}, item{int64(100 * n), time.Unix(0, 0).UTC()}))
	}
	ts.Check(log.Commit(ctx, nil, changelog.Cursor{Name: "indexer", Topic: "lines", Offset: 1}))
	if len(args) > 1 {
		ts.Check(log.Close())
	}
}
