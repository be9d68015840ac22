package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func expect(t *testing.T, data, source string, list bool, wantOut, wantMessage string) {
	t.Helper()
	var out, messages strings.Builder
	if err := run(t.Context(), data, source, list, &out, &messages); err != nil {
		t.Fatal(err)
	}
	if out.String() != wantOut || !strings.Contains(messages.String(), wantMessage) {
		t.Fatalf("printed %q and %q, want %q and %q", &out, &messages, wantOut, wantMessage)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestARepositoryIsFollowed(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	repo, data := t.TempDir(), t.TempDir()
	git := func(args ...string) {
		cmd := exec.CommandContext(t.Context(), "git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "maintenance.auto=false"}, args...)...)
		cmd.Dir, cmd.Env = repo, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("git %v: %v: %s", args, err, out)
		}
	}
	commit := func(name, text string) {
		write(t, filepath.Join(repo, name), text)
		git("add", "-A")
		git("commit", "-m", "change")
	}
	git("init")
	commit("1", "one")
	commit("a b", "one")
	commit("a b", "two")
	expect(t, data, repo, false, "     2  a b\n     1  1\n", "3 new changes")
	git("rm", "1")
	commit("a b", "three")
	expect(t, data, repo, false, "     3  a b\n", "2 new changes")
	if err := os.RemoveAll(filepath.Join(data, "state")); err != nil {
		t.Fatal(err)
	}
	expect(t, data, repo, false, "     3  a b\n", "; 0 new changes")
}

func TestAFileOfChanges(t *testing.T) {
	data, file := t.TempDir(), filepath.Join(t.TempDir(), "changes.jsonl")
	write(t, file, "\ufeff"+`{"key":"a","value":{"blob":"1"}}`+"\r\n\r\n"+`{"key":"b","value":{"blob":"2"}}`+"\r\n"+`{"key":"a","value":null}`)
	expect(t, data, file, true, "b\t2\n", "3 new changes")

	write(t, file, `{"key":"c","value":null}`)
	if err := run(t.Context(), data, file, true, nil, nil); !errors.Is(err, errOtherHistory) {
		t.Fatalf("another history: %v", err)
	}
	write(t, file, "\n"+`{"key":"c"}`)
	if err := run(t.Context(), data, file, true, nil, nil); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Fatalf("a line with no value: %v", err)
	}
}
