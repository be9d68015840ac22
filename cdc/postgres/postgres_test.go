package postgres_test

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/weir/weir/cdc"
	"github.com/weir/weir/cdc/internal/typetest"
	"github.com/weir/weir/cdc/postgres"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/internal/core"
	"github.com/weir/weir/internal/driver/drivertest"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/table"
)

const two = `CREATE TABLE a (id int PRIMARY KEY, n int); CREATE TABLE b (LIKE a INCLUDING ALL);
	INSERT INTO a VALUES (1, 1), (2, 2); INSERT INTO b VALUES (1, 1);`

func TestEveryTypeIsTheSameBySnapshotAndByStream(t *testing.T) {
	r := newRig(t, typetest.Create()+";"+typetest.Insert())
	for _, setting := range []string{"TimeZone = 'Asia/Kolkata'", "DateStyle = German", "bytea_output = escape", "extra_float_digits = 0", "IntervalStyle = sql_standard"} {
		r.Exec("ALTER DATABASE " + r.Name + " SET " + setting)
	}
	r.start(typetest.Table)
	r.expectRows(typetest.Table, typetest.Rows()...)
	r.expectSnapshots(typetest.Table)
	r.Exec("DELETE FROM " + typetest.Table)
	r.expectRows(typetest.Table)
	r.Exec("SET IntervalStyle = postgres;" + typetest.Insert())
	r.expectRows(typetest.Table, typetest.Rows()...)
	r.expectSnapshots()
}

func TestKeysLargeValuesAndTruncates(t *testing.T) {
	const table = `"My Schema"."It's ""x"""`
	for _, identity := range []string{"DEFAULT", "FULL", "USING INDEX other"} {
		t.Run(identity, func(t *testing.T) {
			r := newRig(t, `CREATE SCHEMA "My Schema";
				CREATE TABLE `+table+` (id int, "K 2" text, u int NOT NULL, n int, big text, twice int GENERATED ALWAYS AS (2 * n) STORED, PRIMARY KEY ("K 2", id));
				CREATE UNIQUE INDEX other ON `+table+` (u);
				ALTER TABLE `+table+` REPLICA IDENTITY `+identity+`, ALTER big SET STORAGE EXTERNAL, ALTER "K 2" SET STORAGE EXTERNAL;
				INSERT INTO `+table+` VALUES (1, 'a', 1, 0, repeat('x', 9000)), (2, repeat('k', 2500), 2, 0, repeat('y', 9000))`)
			r.config.Partitions = 3
			r.start(table)
			r.expectSnapshots(table)
			for _, sql := range []string{
				"INSERT INTO %[1]s VALUES (3, 'c', 3, 0, repeat('z', 9000)); UPDATE %[1]s SET n = 1; UPDATE %[1]s SET id = id + 10; UPDATE %[1]s SET u = u + 10; DELETE FROM %[1]s WHERE id = 11",
				// Too large for memory, with look-ups among what has been spilled.
				"INSERT INTO %[1]s SELECT i, 'k', i, 0, repeat('v', 9000) FROM generate_series(100, 700) i; UPDATE %[1]s SET id = -id WHERE id < 120",
			} {
				r.Exec(fmt.Sprintf(sql, table))
				r.equal()
			}
			r.Exec(fmt.Sprintf("INSERT INTO %[1]s VALUES (4, 'd', 4); TRUNCATE %[1]s; INSERT INTO %[1]s VALUES (5, 'e', 5)", table))
			r.expectRows(table, `{"id":5,"K 2":"e","u":5,"n":null,"big":null}`)
			r.expectSnapshots()
		})
	}
}

func TestDDLThatLeavesRowsStaleLeadsToASnapshot(t *testing.T) {
	r := newRig(t, two+`CREATE TYPE mood AS ENUM ('ok');
		CREATE TABLE p (id int PRIMARY KEY, m mood) PARTITION BY RANGE (id);
		CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
		CREATE TABLE p2 (m mood, id int PRIMARY KEY); ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (10) TO (20);
		INSERT INTO p VALUES (1, 'ok'), (2, 'ok'), (11, 'ok')`)
	r.start("a", "p")
	r.expectSnapshots("public.a", "public.p")
	for _, sql := range []string{
		"UPDATE p SET id = 12 WHERE id = 1", "VACUUM FULL a", "ALTER TABLE a ALTER n SET DEFAULT 1", "ALTER TYPE mood ADD VALUE 'new'",
		"CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (20) TO (30)", "INSERT INTO p VALUES (21, 'new')",
	} {
		r.Exec(sql)
		r.equal()
		r.expectSnapshots()
	}
	for _, step := range [][2]string{
		{"a", "ALTER TABLE a ADD c int DEFAULT 7"},
		{"a", "ALTER TABLE a ALTER n TYPE int USING n + 1"},
		{"a", "ALTER TABLE a RENAME c TO d; UPDATE a SET n = 5; INSERT INTO p VALUES (3, 'ok')"},
		{"a", "DROP TABLE a; CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (9)"},
		{"p", "TRUNCATE p1"},
		{"p", "ALTER TABLE p DETACH PARTITION p2"},
		{"p", "ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (10) TO (20)"},
		{"p", "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'"},
	} {
		r.Exec(step[1])
		r.equal()
		r.expectSnapshots("public." + step[0])
		r.expectWarning("a copy is stale")
	}
	r.Exec("DROP TABLE a")
	r.expectError(r.copier.CatchUp(r.ctx), "public.a does not exist")
}

func TestALostSlotIsNeverPassedOver(t *testing.T) {
	r := newRig(t, two)
	r.start("a")
	for i, sql := range []string{
		"SELECT pg_drop_replication_slot($1)",
		"SELECT pg_replication_slot_advance($1, pg_current_wal_flush_lsn())",
	} {
		r.stop()
		r.Exec("DELETE FROM a WHERE id = $1", i+1)
		r.Exec(sql, r.Name)
		r.config.StopIfStale = true
		if err := r.try("a"); !errors.Is(err, postgres.ErrStale) || !errors.Is(r.copier.Close(), postgres.ErrStale) {
			t.Fatalf("got %v, want ErrStale", err)
		}
		r.config.StopIfStale = false
		r.start("a")
		r.expectWarning("replication slot")
		r.equal()
	}
	var records []string
	for record, err := range r.log.Read(r.ctx, "public.a") {
		r.must(err)
		records = append(records, fmt.Sprintf("%s %t", record.Key, record.Tombstone))
	}
	// An equal row is not written again.
	if want := []string{`{"id":1} false`, `{"id":2} false`, `{"id":1} true`, `{"id":2} true`}; !slices.Equal(records, want) {
		t.Errorf("got %v, want %v", records, want)
	}

	r.stop()
	other := newRig(t, two)
	r.config.DSN = other.DSN
	r.expectError(r.try("a"), "another database")
}

func TestAddingATableAdvancingAndRemoving(t *testing.T) {
	r := newRig(t, two)
	r.start("a")
	r.expectSnapshots("public.a")

	r.Exec("INSERT INTO b VALUES (2, 2)")
	r.until("SELECT confirmed_flush_lsn >= $2::text::pg_lsn FROM pg_replication_slots WHERE slot_name = $1", r.Name, r.Query("SELECT pg_current_wal_lsn()")[0])

	r.stop()
	r.Exec("UPDATE a SET n = 9; UPDATE b SET n = 9")
	var keys []cdc.Key
	_, err := postgres.Verify(r.ctx, r.log, postgres.Config{DSN: r.DSN, Slot: r.Name}, func(d postgres.Difference) error {
		keys = append(keys, d.Key)
		return nil
	})
	if err != nil || !slices.Equal(keys, []cdc.Key{cdc.KeyOf("id", 1), cdc.KeyOf("id", 2)}) {
		t.Fatal(keys, err)
	}
	r.start("a", "b")
	r.equal()
	r.expectSnapshots("public.b")

	r.Exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1 AND application_name = 'weir'", r.Name)
	r.Exec("DELETE FROM b WHERE id = 1")
	lsn, err := postgres.ParseLSN(r.Query("SELECT pg_current_wal_lsn()")[0])
	r.must(err)
	r.must(r.copier.WaitFor(r.ctx, lsn))
	r.expectRows("b", `{"id":2,"n":9}`)
	r.expectSnapshots()

	r.stop()
	_, err = postgres.Remove(r.ctx, r.log, postgres.Config{DSN: r.DSN})
	r.expectError(err, r.Name, "name the one to remove")
	_, err = postgres.Verify(r.ctx, r.log, postgres.Config{DSN: r.DSN}, nil)
	r.expectError(err, r.Name, "name one of its slots")
	removed, err := postgres.Remove(r.ctx, r.log, r.config)
	left := r.Query("SELECT pubname FROM pg_publication UNION ALL SELECT slot_name FROM pg_replication_slots WHERE database = $1", r.Name)
	if err != nil || removed != (postgres.Removed{Slot: r.Name, Publication: r.Name}) || len(left) > 0 {
		t.Fatal(removed, left, err)
	}
}

func TestUnfitTablesAreRefusedAndStayWritable(t *testing.T) {
	r := newRig(t, two+`CREATE TABLE keyless (n int); CREATE TABLE nothing (id int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING;
		CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE); CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY);
		CREATE VIEW v AS TABLE a; CREATE TABLE "Caps" (id int PRIMARY KEY); CREATE TABLE heir () INHERITS (a); INSERT INTO heir VALUES (5, 5)`)
	r.expectError(r.try("a", "keyless", "nothing", "deferred", "unlogged", "v", "Caps"),
		"no primary key", "REPLICA IDENTITY DEFAULT", "DEFERRABLE", "SET LOGGED", "not a table", `did you mean public."Caps"`)
	r.Exec("CREATE TABLE p (id int NOT NULL) PARTITION BY LIST (id); CREATE UNIQUE INDEX i ON p (id); ALTER TABLE p REPLICA IDENTITY USING INDEX i")
	r.expectError(r.try("p"), "a new partition would not inherit")
	if made := r.Query("TABLE pg_publication"); len(made) > 0 {
		t.Fatal(made)
	}
	r.start("a")
	r.Exec("UPDATE heir SET n = 6")
	r.expectRows("a", `{"id":1,"n":1}`, `{"id":2,"n":2}`)
	r.Exec("ALTER TABLE a DROP CONSTRAINT a_pkey")
	r.expectError(r.copier.CatchUp(r.ctx), "no primary key")
	r.Exec("UPDATE a SET n = 0")
}

func TestAnExistingPublicationsColumnsAndFilterAreHonoured(t *testing.T) {
	r := newRig(t, two+`CREATE PUBLICATION "It's" FOR TABLE a (id) WHERE (id > 1)`)
	r.config.Publication = "It's"
	r.expectError(r.try("a", "b"), "ADD TABLE public.b")
	r.start("a")
	r.Exec("INSERT INTO a VALUES (0, 0), (3, 3)")
	r.expectRows("a", `{"id":2}`, `{"id":3}`)
	_, err := r.copier.View(r.ctx, "a", cdc.KeyColumn[int64]("ID"), cdc.Rows[map[string]any]())
	r.expectError(err, "name the table's one key column")
	r.equal()
}

func TestAViewFindsACompositeKeyOrRefusesIt(t *testing.T) {
	r := newRig(t, "CREATE TABLE lines (line int, id int, n int, PRIMARY KEY (id, line))")
	r.start("lines")
	rows := cdc.Rows[struct{ N int }]()
	_, err := r.copier.View(r.ctx, "lines", cdc.Keys("line", "id"), rows) // with no row to go by
	r.expectError(err, `is ["id" "line"]`)
	view, err := r.copier.View(r.ctx, "lines", cdc.Keys("id", "line"), rows)
	r.must(err)
	r.Exec("INSERT INTO lines VALUES (2, 7, 5)")
	r.must(r.copier.CatchUp(r.ctx))
	if row, ok, err := view.Get(r.ctx, cdc.KeyOf("line", 2).And("id", 7)); row.N != 5 || !ok || err != nil {
		t.Error(row, ok, err)
	}
}

func TestRowsLoadedWhileUnloggedAreNotMissed(t *testing.T) {
	r := newRig(t, two+"CREATE PUBLICATION every FOR ALL TABLES")
	r.config.Publication = "every"
	r.start("a")
	r.Exec("ALTER TABLE a SET UNLOGGED; INSERT INTO a VALUES (3, 3); ALTER TABLE a SET LOGGED")
	r.equal()
	r.expectWarning("unlogged")
}

// transfers checks that a view's sum never shows part of a transaction.
func transfers(r *rig, enough func() bool) {
	type account struct{ N int64 }
	r.start("a")
	r.expectSnapshots("public.a")
	view, err := r.copier.View(r.ctx, "a", cdc.Keys("id"), cdc.Rows[account]())
	r.must(err)
	for round := 0; round < 20 || !enough(); round++ {
		r.Exec("UPDATE a SET n = n - 1 WHERE id = 1; UPDATE a SET id = id + 1, n = n + 1 WHERE id > 1")
		var sum int64
		for row, err := range view.All(r.ctx) {
			r.must(err)
			sum += row.Value.N
		}
		if sum != 3 {
			r.t.Fatalf("the sum is %d", sum)
		}
	}
	r.equal()
	r.expectSnapshots()
}

func TestInterruptedCommitsLoseAndRepeatNothing(t *testing.T) {
	faults := drivertest.NewFaults(1, drivertest.Rates{Abort: 0.1, Unknown: 0.1})
	r := newRig(t, two, changelog.Option(func(o *core.Options) { o.Wrap = faults.Wrap }))
	r.config.Partitions = 2
	transfers(r, func() bool { return faults.Counts().Aborted > 0 && faults.Counts().UnknownCommitted > 0 })
}

func TestOnKafka(t *testing.T) {
	r := newRig(t, two)
	log, err := kafka.Open(r.ctx, kafka.Config{Brokers: kafkatest.Fake(t).Brokers, StateDir: t.TempDir()})
	r.must(err)
	defer log.Close()
	r.log, r.config.Partitions = log, 2
	transfers(r, func() bool { return true })
}

func TestWhatIsAnothersIsLeftAlone(t *testing.T) {
	r := newRig(t, two)
	r.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", r.Name)
	r.expectError(r.try("a"), "this log has no position in it")
	r.Exec("CREATE PUBLICATION " + r.Name)
	r.expectError(r.try("a"), "weir did not make it")

	r.config.Slot += "_other"
	r.start("a")
	r.config.Slot += "_still"
	r.expectError(r.try("a"), "is a copy through the slot")
}

func TestAUserIsToldWhatToGrant(t *testing.T) {
	r := newRig(t, two)
	r.Exec("CREATE ROLE " + r.Name + " LOGIN; ALTER TABLE b ENABLE ROW LEVEL SECURITY")
	defer r.Exec("DROP ROLE " + r.Name)
	address, err := url.Parse(r.DSN)
	r.must(err)
	address.User = url.User(r.Name)
	r.config.DSN = address.String()
	r.expectError(r.try("a", "b"), "REPLICATION", "GRANT SELECT ON public.a", "BYPASSRLS")
}

func TestVerifyDoesNotTakeLagForADifference(t *testing.T) {
	r := newRig(t, two)
	r.start("a")
	config := r.config
	config.OnSnapshot = func(p table.Progress) {
		if !p.Finished { // the copy has been read, and the table is about to be
			r.Exec("UPDATE a SET n = 7 WHERE id = 1")
		}
	}
	reports, err := postgres.Verify(r.ctx, r.log, config, nil)
	if want := []postgres.Report{{Table: "public.a", Rows: 2, Changing: 1, Live: true}}; err != nil || !slices.Equal(reports, want) {
		t.Errorf("got %+v, %v, want %+v", reports, err, want)
	}
}
