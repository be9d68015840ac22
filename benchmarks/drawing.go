package main

import (
	"errors"
	"os"
	"strings"

	"github.com/weir/weir/benchmarks/internal/chart"
)

var chartLabels = map[string]string{
	"sum": "Keyed sum", "rekey": "Re-key and count", "tumbling": "Tumbling count", "join": "Stream-table join",
	"foreign-key": "Foreign-key join", "q3": "Nexmark 3", "q5": "Nexmark 5", "q7": "Nexmark 7", "q8": "Nexmark 8",
	"zipf": "State 10 × memory", "rows": "Cold restore",
}

// drawChart draws each result that has Kafka Streams beside weir.
func drawChart(file string, results []result) error {
	sides := []string{kafkaStreams, weirOnKafka, weirEmbedded}
	var groups []chart.Group
	for _, r := range results {
		if _, ok := r.Standings[kafkaStreams]; !ok {
			continue
		}
		_, part, _ := strings.Cut(r.Name, "/")
		g := chart.Group{Label: chartLabels[part]}
		for _, side := range sides {
			if _, ok := r.Standings[side]; ok {
				g.Ratios = append(g.Ratios, r.Standings.lead(side))
			}
		}
		groups = append(groups, g)
	}
	if groups == nil {
		return errors.New("there is no chart, since Kafka Streams ran in no workload")
	}
	return os.WriteFile(file, []byte(chart.Draw("Records a second, as a multiple of Kafka Streams'", sides, groups)), 0o644)
}
