package stream_test

import (
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/changelog/kafka"
	"github.com/weir/weir/internal/kafkatest"
)

func TestJoinsAndRegroupingOnKafka(t *testing.T) {
	cluster, w := kafkatest.Fake(t), newJoinWorld(1)
	rates := w.b.GlobalTable("rates", text, text)
	for round := range 2 { // the second starts with no local state
		log := must(kafka.Open(patient(t), kafka.Config{Brokers: cluster.Brokers, StateDir: t.TempDir()}, quiet))
		t.Cleanup(func() { log.Close() })
		if round == 0 {
			w.create(t, log, 2, nil)
			check(log.CreateTopic(t.Context(), "rates", changelog.TopicConfig{Partitions: 2, Policy: changelog.Compact}))
		}
		check(log.Append(t.Context(), append(w.input(200), w.last())...))
		app := caughtUp(t, w.b, log)
		w.verify(t, app)

		check(log.Append(t.Context(), changelog.Record{Topic: "rates", Key: []byte("k"), Value: []byte(itoa("", w.now))}))
		check(app.CatchUp(patient(t)))
		if got, _, err := app.GlobalView(rates).Get(t.Context(), "k"); got != itoa("", w.now) || err != nil {
			t.Fatalf("the global table has %q, %v; want %d", got, err, w.now)
		}
		check(log.Close())
	}
}
