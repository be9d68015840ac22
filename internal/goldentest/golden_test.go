package goldentest

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
)

func TestWrite(t *testing.T) {
	name := os.Getenv("WEIR_WRITE_GOLDEN")
	if name == "" {
		t.Skip("WEIR_WRITE_GOLDEN names a new folder for testdata")
	}
	to := filepath.Join("testdata", name)
	if _, err := os.Stat(to); err == nil {
		t.Fatalf("%s exists, and users have data like it: name a new folder", to)
	}
	ok(t, os.CopyFS(to, os.DirFS(write(t))))
}

// write returns a folder with all the data. It is as a power loss leaves it,
// with its last commits in the journal alone.
func write(t *testing.T) string {
	dir := t.TempDir()
	s := open(t, dir, written)
	s.writeTopics()
	s.writeTables()
	s.accounts().write()
	s.writeCopies()
	s.writeShop()
	s.close()

	crashed := copyOf(t, dir)
	open(t, dir, written.Add(time.Minute)).writeTail()
	journal, err := os.ReadFile(filepath.Join(dir, "journal"))
	ok(t, err)
	ok(t, os.WriteFile(filepath.Join(crashed, "journal"), journal, 0o666))
	return crashed
}

// checkAll opens all that a log holds, checks it, and goes on from it. It
// returns how many records the app restored.
func (s site) checkAll() (restored int64) {
	s.checkTopics()
	s.checkTables()
	accounts, shop := s.accounts(), s.shop()
	accounts.check()
	shop.check()

	s.continueTopics()
	accounts.goOn()
	shop.goOn()
	s.checkCopies()
	return shop.app.Stats().Restored
}

// behind returns the tables' partitions that have records which the local state
// lacks, and how many have records at all.
func (s site) behind() (behind []string, all int) {
	local, err := s.core().Store()
	ok(s.T, err)
	topics, err := s.core().Driver().Topics(s.ctx)
	ok(s.T, err)
	for _, topic := range topics {
		_, isTable, err := s.core().Description(s.ctx, topic.Name)
		ok(s.T, err)
		bounds, err := s.core().Driver().Bounds(s.ctx, topic.Name)
		ok(s.T, err)
		for i, b := range bounds {
			if !isTable || b.End == 0 {
				continue
			}
			all++
			if held, _ := local.Held(topic, i); held != b.End {
				behind = append(behind, topic.Name)
			}
		}
	}
	return behind, all
}

func checkWarm(t *testing.T, dir string) {
	s := open(t, dir, soon)
	if behind, all := s.behind(); len(behind) > 0 || all == 0 {
		t.Errorf("of %d partitions, the local state lacks records of %v", all, behind)
	}
	s.equal("restored records", s.checkAll(), "0")
}

func checkCold(t *testing.T, dir string) {
	s := open(t, dir, soon)
	if behind, all := s.behind(); len(behind) != all {
		t.Errorf("of %d partitions, only %d are to be restored", all, len(behind))
	}
	if s.checkAll() == 0 {
		t.Error("nothing was restored")
	}
}

func TestWithItsLocalState(t *testing.T) { eachGolden(t, checkWarm) }

// This keeps the code that writes a folder in step with the checks.
func TestFreshlyWritten(t *testing.T) { checkWarm(t, write(t)) }

func TestWithoutItsLocalState(t *testing.T) {
	eachGolden(t, func(t *testing.T, dir string) {
		ok(t, os.RemoveAll(filepath.Join(dir, "state")))
		checkCold(t, dir)
	})
}

func TestReadOnlyAndThroughABackup(t *testing.T) {
	eachGolden(t, func(t *testing.T, dir string) {
		s, backup := open(t, dir, soon, changelog.ReadOnly()), t.TempDir()
		s.checkTopics()
		_, err := s.log.Backup(s.ctx, backup)
		ok(t, err)
		checkCold(t, backup)
	})
}

func TestTenYearsOn(t *testing.T) {
	eachGolden(t, func(t *testing.T, dir string) {
		s := open(t, dir, later)
		s.checkTopics()
		s.accounts().check()
		s.want("visits", lines(s, s.visits().All(s.ctx), showRow))

		shop := s.shop()
		s.want("carts", shop.rows(shop.carts))
		awaited := []string{"ada=false", "ada=forgotten after three", "bob=forgotten after hi"}
		for r, err := range s.log.Read(s.ctx, "results", changelog.Follow()) {
			ok(t, err)
			if awaited = slices.DeleteFunc(awaited, func(result string) bool { return result == string(r.Value) }); len(awaited) == 0 {
				break
			}
		}
	})
}
