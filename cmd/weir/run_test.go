package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// weir runs the command in this process, and returns what it printed.
func weir(t *testing.T, wantStatus int, stdin string, args ...string) string {
	t.Helper()
	var out strings.Builder
	if status := run(t.Context(), args, strings.NewReader(stdin), &out, &out); status != wantStatus {
		t.Fatalf("%q exited with %d: %s", args, status, out.String())
	}
	return out.String()
}

func TestAFollowerSeesEachLineOfAnOpenPipe(t *testing.T) {
	dir := "--dir=" + t.TempDir()
	weir(t, 0, "", dir, "topic", "create", "t", "--partitions=3")
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	stdin, typed := io.Pipe()
	printed, stdout := io.Pipe()
	produced, consumed := make(chan int, 1), make(chan int, 1)
	go func() {
		produced <- run(ctx, []string{dir, "produce", "t", "-K:"}, stdin, io.Discard, t.Output())
		_ = stdin.Close()
	}()
	lines := bufio.NewScanner(printed)
	for i := range 3 {
		fmt.Fprintf(typed, "k%d:%[1]d\n", i)
		if i == 0 {
			go func() {
				consumed <- run(ctx, []string{dir, "consume", "t", "--follow"}, nil, stdout, t.Output())
				_ = stdout.Close()
			}()
		}
		if lines.Scan(); !strings.HasPrefix(lines.Text(), fmt.Sprintf(`{"key":"k%d","value":%[1]d,`, i)) {
			t.Errorf("record %d: got %q", i, lines.Text())
		}
	}
	_ = typed.Close()
	if status := <-produced; status != 0 {
		t.Errorf("produce exited with %d", status)
	}
	cancel()
	_ = printed.Close()
	if status := <-consumed; status != 0 {
		t.Errorf("consume exited with %d", status)
	}
}

func TestATableLargerThanTheBudgetIsDumpedInOrder(t *testing.T) {
	const rows = 10_000
	var in, want strings.Builder
	line := `{"key":"k%05d","value":"` + strings.Repeat("x", 500) + "\"}\n"
	for i := range rows {
		fmt.Fprintf(&in, line, rows-1-i)
		fmt.Fprintf(&want, line, i)
	}
	scratch := t.TempDir()
	dir := "--dir=" + filepath.Join(t.TempDir(), "log")
	t.Setenv("TMPDIR", scratch)
	weir(t, 0, in.String(), dir, "produce", "t", "--compact", "--partitions=4")
	if weir(t, 0, "", dir, "table", "dump", "t", "--memory=1MiB") != want.String() {
		t.Error("the rows differ")
	}
	gone, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	_ = gone.Close()
	defer stdout.Close()
	var said strings.Builder
	cut := exec.CommandContext(t.Context(), "weir", dir, "table", "dump", "t", "--memory=1MiB")
	cut.Stdout, cut.Stderr = stdout, &said
	if err := cut.Run(); cut.ProcessState.ExitCode() != 1 || said.Len() > 0 {
		t.Errorf("with nobody reading, it ended with %v and said %q", err, said.String())
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("temporary files are left: %v, %v", left, err)
	}
}

func TestAnUnreachableBrokerIsNamed(t *testing.T) {
	// A listener that never answers keeps its port from any other test.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = silent.Close() })
	t.Parallel()
	if said := weir(t, 1, "", "--brokers", silent.Addr().String(), "topic", "list"); !strings.Contains(said, silent.Addr().String()) {
		t.Errorf("the message does not name the broker: %s", said)
	}
}
