package main

import (
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// A Transfer is a row of the projection.
type Transfer struct {
	From   string `json:"from"`
	To     string `json:"to"`
	Cents  int64  `json:"cents"`
	Status string `json:"status"` // pending, settled or refunded
}

// projection gathers each transfer from the events of its two accounts. It goes
// to a topic, of which every replica keeps a copy.
func (b *bank) projection() *stream.Builder {
	app := stream.NewBuilder(b.name + "-projection")
	b.accounts.Events(app).
		Filter(func(_ string, e recorded) bool { return e.CorrelationID != "" }).
		GroupBy(func(_ string, e recorded) string { return e.CorrelationID }).
		Aggregate("transfers", track).
		To(b.name+"-transfers", serde.String(), serde.JSON[Transfer]())
	return app
}

// track relies only on the order of the sender's events.
func track(t Transfer, e recorded) (Transfer, bool) {
	switch e := e.Event.(type) {
	case Sent:
		t = Transfer{e.From, e.To, e.Cents, "pending"}
	case Settled:
		t.Status = "settled"
	case Refunded:
		t.Status = "refunded"
	}
	return t, t.Status != ""
}
