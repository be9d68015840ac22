package main

import (
	"strings"
	"testing"

	"github.com/weir/weir/internal/pgtest"
)

func TestCopyingFromPostgres(t *testing.T) {
	db, dir := pgtest.New(t), t.TempDir()
	db.Exec(`CREATE TABLE a (id int PRIMARY KEY, n numeric); CREATE TABLE "B,c" (id int PRIMARY KEY); INSERT INTO a VALUES (7, 1.50)`)
	cdc := func(status int, args ...string) string {
		t.Helper()
		return weir(t, status, "", append([]string{"--dir", dir, "cdc", args[0], "--dsn", db.DSN}, args[1:]...)...)
	}
	cdc(2, "postgres", "--table", "a.b.c")
	cdc(0, "postgres", "--table", `public.a,"B,c"`, "--until-caught-up")
	if got, want := weir(t, 0, "", "--dir", dir, "table", "get", "public.a", `{"id":7}`), `{"key":{"id":7},"value":{"id":7,"n":1.50}}`+"\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	cdc(0, "verify")
	db.Exec("DELETE FROM a")
	if got, want := cdc(1, "verify", "--json"), `{"table":"public.a","key":{"id":7},"source":null,"copy":{"id":7,"n":1.50}}`+"\n"; !strings.Contains(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
	cdc(0, "postgres", "--table", "a", `"B,c"`, "--until-caught-up")
	cdc(0, "verify")
	cdc(0, "remove")
	if left := db.Query("SELECT slot_name FROM pg_replication_slots WHERE database = $1", db.Name); len(left) > 0 {
		t.Error(left)
	}
}
