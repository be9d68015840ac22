package postgres

import (
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/cdc"
	"github.com/weir/weir/cdc/internal/catalog"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/pgtest"
	"github.com/weir/weir/table"
)

// Each folder in testdata is a log that a copier has written, with what its server
// said beside it. Like those of internal/goldentest, it is never changed. To add one:
//
//	WEIR_WRITE_GOLDEN=v2 scripts/postgres with go test -run TestWriteGolden ./cdc/postgres
const goldenTable = `public."Order Items"`

// A goldenSource is what a copier would learn from the server at its next start.
type goldenSource struct {
	Slot  string
	LSN   LSN
	Table *catalog.Table
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWriteGolden(t *testing.T) {
	name := os.Getenv("WEIR_WRITE_GOLDEN")
	if name == "" {
		t.Skip("WEIR_WRITE_GOLDEN names a new folder for testdata")
	}
	dir := filepath.Join("testdata", name)
	succeed(t, os.MkdirAll("testdata", 0o777))
	succeed(t, os.Mkdir(dir, 0o777)) // which refuses a folder that exists
	db := pgtest.New(t)
	db.Exec(`
		CREATE TYPE size AS ENUM ('small', 'large');
		CREATE TABLE "Order Items" (id int, line text, size size, price numeric(6,2), at timestamptz, tags text[], raw bytea,
			PRIMARY KEY (id, line)) PARTITION BY HASH (id);
		CREATE TABLE items_0 PARTITION OF "Order Items" FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		INSERT INTO "Order Items" VALUES (1, 'a', 'small', 1.5, '2026-01-01 01:00+01', '{x,y}', '\x00ff');
		INSERT INTO "Order Items" (id, line) VALUES (2, 'gone')`)
	log, err := changelog.Open(filepath.Join(dir, "log"), changelog.StateDir(t.TempDir()))
	succeed(t, err)
	defer log.Close()
	copier, err := Start(t.Context(), log, Config{DSN: db.DSN, Tables: []string{goldenTable}})
	succeed(t, err)
	succeed(t, copier.CatchUp(t.Context()))
	db.Exec(`DELETE FROM "Order Items" WHERE id = 2; INSERT INTO "Order Items" (id, line, size) VALUES (3, 'b', 'large')`)
	succeed(t, copier.CatchUp(t.Context()))
	succeed(t, copier.Close())

	stored, err := copier.copier.readState(t.Context())
	succeed(t, err)
	source := goldenSource{Slot: copier.Slot(), LSN: stored.place.LSN}
	source.Table, err = catalog.Read(t.Context(), db.Connect(), copier.copier.tables[0], copier.Slot())
	succeed(t, err)
	data, err := json.Marshal(source, json.Deterministic(true), json.FormatNilSliceAsNull(true), json.FormatNilMapAsNull(true))
	succeed(t, err)
	succeed(t, os.WriteFile(filepath.Join(dir, "source.json"), append(data, '\n'), 0o666))
	succeed(t, log.Close())
}

// A copier that misread any of this would lose its slot, or take a needless snapshot.
func TestGoldenCopiesAreKnownAndRead(t *testing.T) {
	folders, err := filepath.Glob("testdata/v*")
	if err != nil || len(folders) == 0 {
		t.Fatalf("found %d folders: %v", len(folders), err)
	}
	for _, folder := range folders {
		var source goldenSource
		data, err := os.ReadFile(filepath.Join(folder, "source.json"))
		succeed(t, err)
		succeed(t, json.Unmarshal(data, &source))
		dir := t.TempDir()
		succeed(t, os.CopyFS(dir, os.DirFS(filepath.Join(folder, "log"))))
		log, err := changelog.Open(dir, changelog.ManualCompaction())
		succeed(t, err)
		t.Cleanup(func() { succeed(t, log.Close()) })

		j, err := newJob((*core.Log)(log), Config{DSN: "postgres://never@127.0.0.1/dialled", Tables: []string{goldenTable}})
		succeed(t, err)
		stored, err := j.readState(t.Context())
		succeed(t, err)
		if p := stored.place; j.Slot != source.Slot || p == nil || p.LSN != source.LSN || p.Publication != j.Publication || p.System == "" || p.Database == 0 || p.Timeline != 1 {
			t.Fatalf("%s: slot %s is at %+v, want %s at %v", folder, j.Slot, p, source.Slot, source.LSN)
		}
		topic, err := Topic(goldenTable)
		succeed(t, err)
		if got, want := stored.copies[topic], (copyState{j.tables[0], source.Table.Print()}); got != want {
			t.Errorf("%s: the copy is of %+v, and the table is %+v", folder, got, want)
		}
		checkGoldenRows(t, log, topic)
	}
}

func checkGoldenRows(t *testing.T, log *changelog.Log, topic string) {
	type item struct {
		Size  string       `json:"size"`
		Price *cdc.Decimal `json:"price"`
		At    *time.Time   `json:"at"`
		Tags  []string     `json:"tags"`
		Raw   []byte       `json:"raw"`
	}
	items, err := table.Follow(t.Context(), log, topic, cdc.Keys("id", "line"), cdc.Rows[item]())
	succeed(t, err)
	var got []string
	for _, key := range []cdc.Key{cdc.KeyOf("id", 1).And("line", "a"), cdc.KeyOf("id", 2).And("line", "gone"), cdc.KeyOf("id", 3).And("line", "b")} {
		row, found, err := items.Get(t.Context(), key)
		succeed(t, err)
		text := fmt.Sprintf("%v %v %v %v", found, row.Size, row.Tags, row.Raw)
		if row.Price != nil && row.At != nil {
			text += fmt.Sprint(" ", *row.Price, " ", row.At.UTC().Format(time.RFC3339))
		}
		got = append(got, text)
	}
	if want := []string{"true small [x y] [0 255] 1.50 2026-01-01T00:00:00Z", "false  [] []", "true large [] []"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
