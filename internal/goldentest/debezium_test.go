package goldentest

import (
	"fmt"

	"github.com/weir/weir/cdc"
	"github.com/weir/weir/cdc/debezium"
	"github.com/weir/weir/changelog"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/table"
)

type person struct {
	Name string `json:"name"`
}

// event returns a message of Debezium's, for the row id at an LSN.
func event(op string, id int, name string, lsn int) changelog.Record {
	return record("people-events", fmt.Sprintf(`{"id":%d}`, id),
		fmt.Sprintf(`{"before":null,"after":{"id":%d,"name":%q},"op":%q,"source":{"sequence":"[\"%d\",\"%d\"]"}}`, id, name, op, lsn-1, lsn), lsn)
}

// copyEvents passes the same events to a writer and to a topology, and returns
// the rows of each.
func (s site) copyEvents(events ...changelog.Record) (written, derived []string) {
	w, err := s.openCopy()
	ok(s.T, err)
	for _, e := range events {
		ok(s.T, w.Apply(s.ctx, e.Key, e.Value))
	}
	ok(s.T, w.Commit(s.ctx))
	ok(s.T, w.Close())
	copied, err := table.Follow(s.ctx, s.log, "people", cdc.KeyColumn[int]("id"), cdc.Rows[person](), table.NoCursor())
	ok(s.T, err)
	written = lines(s, copied.All(s.ctx), showRow)
	ok(s.T, copied.Close())

	s.append(events...)
	b := stream.NewBuilder("census")
	people := debezium.Table(b, "people-events", cdc.KeyColumn[int]("id"), cdc.Rows[person](), debezium.Config{})
	app, err := b.Start(s.ctx, s.log)
	ok(s.T, err)
	ok(s.T, app.CatchUp(s.ctx))
	derived = lines(s, app.View(people).All(s.ctx), showRow)
	ok(s.T, app.Close())
	return written, derived
}

func (s site) openCopy() (*debezium.Writer, error) {
	return debezium.OpenWriter(s.ctx, s.log, "people", debezium.Config{})
}

func (s site) writeCopies() {
	s.create("people-events", changelog.TopicConfig{})
	s.copyEvents(event("c", 1, "ada", 10), event("c", 2, "bob", 20), event("u", 1, "Ada", 30), event("d", 2, "bob", 40), event("c", 3, "dee", 50))
}

// checkCopies replays old events, which only the stored positions can tell from new ones.
func (s site) checkCopies() {
	written, derived := s.copyEvents(event("c", 1, "ada", 10), event("c", 2, "bob", 20), event("u", 3, "Dee", 60))
	s.want("a Debezium copy", written, "1={Ada}", "3={Dee}")
	s.want("a Debezium table", derived, "1={Ada}", "3={Dee}")
}

func (s site) tryCopy() error {
	w, err := s.openCopy()
	if err != nil {
		return err
	}
	return w.Close()
}
