package deployment

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
)

// A replay joins each order with the price of its time, although the orders come
// through a repartition, from several tasks and in many commits.
func TestJoinAcrossARepartitionFollowsEventTime(t *testing.T) {
	t.Parallel()
	const steps, items = 20, 7
	s, start := newSite(t, kafkatest.New(t)), time.Now().Add(-time.Hour)
	s.ok(s.log.CreateTopic(s.ctx, s.name("orders"), changelog.TopicConfig{Partitions: 3}))
	s.ok(s.log.CreateTopic(s.ctx, s.name("prices"), changelog.TopicConfig{Partitions: 2}))
	var records []changelog.Record
	for step := range steps {
		for i := range items {
			at, item := start.Add(time.Duration(step)*time.Second), fmt.Append(nil, "item-", i)
			records = append(records,
				changelog.Record{Topic: s.name("prices"), Key: item, Value: fmt.Append(nil, step), Time: at},
				changelog.Record{Topic: s.name("orders"), Key: fmt.Append(nil, step, "/", i), Value: item, Time: at.Add(time.Millisecond)})
		}
	}
	s.ok(s.log.Append(s.ctx, records...))

	text, b := serde.String(), stream.NewBuilder(s.name("app"))
	b.Stream(s.name("orders"), text, text).
		Map(func(order, item string) (string, string) { return item, order }).
		JoinTable(b.Table(s.name("prices"), text, text), func(order, price string) string { return order + " " + price }, stream.Name("priced")).
		To(s.name("sales"), text, text)
	app, err := b.Start(s.ctx, s.open(), stream.CommitInterval(0))
	s.ok(err)
	s.ok(app.CatchUp(s.ctx))

	sales := map[string]int{}
	for r, err := range s.log.Read(s.ctx, s.name("sales")) {
		s.ok(err)
		sales[string(r.Value)]++
	}
	for step := range steps {
		for i := range items {
			if sale := fmt.Sprintf("%d/%d %d", step, i, step); sales[sale] != 1 || len(sales) != steps*items {
				t.Fatalf("%q came %d times among %v", sale, sales[sale], sales)
			}
		}
	}
}

func TestJoinOfUnequalTopicsIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, kafkatest.New(t))
	s.createTopics(s.log)
	text, b := serde.String(), stream.NewBuilder(s.name("app"))
	b.Stream(s.name("words"), text, text).
		JoinTable(b.Table(s.name("counts"), text, text), func(word, count string) string { return word + count }).
		To(s.name("out"), text, text)
	_, err := b.Start(s.ctx, s.log)
	s.says(err, s.name("words"), s.name("counts"), "partitions", "Repartition")
}
