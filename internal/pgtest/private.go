package pgtest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A Server is a server that one test has to itself, with its one database. It
// listens on a socket in its own folder, and takes no port.
type Server struct {
	*Database
	dir string
}

// Private starts a server, which is deleted when the test ends. It skips the
// test where [New] would.
func Private(t testing.TB) *Server {
	t.Helper()
	require(t)
	// t.TempDir is closed to the server's user, and too long for a socket's path.
	dir, err := os.MkdirTemp("", "weir-pg")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{dir: dir}
	t.Cleanup(func() { script(t, dir, "stop") })
	s.Database = &Database{DSN: script(t, dir, "start"), Name: "postgres", t: t}
	return s
}

// Crash stops the server with no checkpoint, and starts it again.
func (s *Server) Crash() {
	s.t.Helper()
	script(s.t, s.dir, "restart", "immediate")
}

// Program returns the path of one of PostgreSQL's programs, such as pgbench.
func Program(t testing.TB, name string) string {
	t.Helper()
	require(t)
	return filepath.Join(script(t, "", "bin"), name)
}

// root is the module's folder, found before any test changes the working one.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()

// script runs scripts/postgres, and returns what it prints.
func script(t testing.TB, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command(filepath.Join(root, "scripts", "postgres"), args...)
	cmd.Env = append(os.Environ(), "WEIR_POSTGRES_DIR="+dir)
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("scripts/postgres %s: %v\n%s", args[0], err, exit.Stderr)
	} else if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(out))
}
