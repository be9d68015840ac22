package console

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/weir/weir/internal/status"
	"github.com/weir/weir/internal/wire"
)

func (c *Console) showStatus(k *call) error { return k.reply(c.core.Snapshot(k.ctx), nil) }

func (c *Console) showApp(k *call) error {
	name := k.r.PathValue("app")
	for _, app := range c.core.Snapshot(k.ctx).Apps {
		if app.Name == name {
			return k.reply(app, nil)
		}
	}
	return wire.Fail(wire.ErrNoRoute, fmt.Sprintf("no app %.300q runs here", name))
}

// A health is the answer to a probe.
type health struct {
	OK       bool     `json:"ok"`
	Problems []string `json:"problems"`
}

// probe answers without asking the log, which may be what is slow. What the
// console has opened for browsing does not count.
func probe(problems func(status.Snapshot) []string) func(*Console, *call) error {
	return func(c *Console, k *call) error {
		s := c.core.Status().Snapshot()
		s.Tables = slices.DeleteFunc(s.Tables, func(t status.Table) bool { return t.Kind == status.Followed && c.browser.has(t.Topic) })
		h := health{Problems: problems(s)}
		if h.OK = len(h.Problems) == 0; h.OK {
			return k.reply(h, nil)
		}
		if !c.mayRead(k.r) { // a failure can quote a record
			h.Problems = nil
		}
		return sendJSON(k.w, http.StatusServiceUnavailable, h)
	}
}
