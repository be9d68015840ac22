package deployment

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/changelog"
	"github.com/weir/weir/internal/driver"
	"github.com/weir/weir/internal/kafkatest"
	"github.com/weir/weir/internal/placement"
)

func (s *site) tool(name, input string, args ...string) string {
	s.Helper()
	return kafkatest.Script(s.T, input, append([]string{"tool", name, "--bootstrap-server", strings.Join(s.Brokers, ",")}, args...)...)
}

// lag returns what kafka-consumer-groups shows for the app's input: the sum of
// its lag, and how many of its partitions have a consumer.
func (s *site) lag() (lag, owned int) {
	s.Helper()
	output, rows := s.tool("consumer-groups", "", "--describe", "--group", s.name("app")), 0
	for line := range strings.Lines(output) {
		// GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID ...
		if fields := strings.Fields(line); len(fields) > 6 && fields[1] == s.name("words") {
			n, err := strconv.Atoi(fields[5])
			s.ok(err)
			if lag, rows = lag+n, rows+1; fields[6] != "-" {
				owned++
			}
		}
	}
	if rows != partitions {
		s.Fatalf("kafka-consumer-groups shows:\n%s", output)
	}
	return lag, owned
}

func TestKafkasConsoleTools(t *testing.T) {
	t.Parallel()
	s := newSite(t, kafkatest.Real(t))
	s.createTopics(s.log)
	produce := func(n int) {
		var input strings.Builder
		for i := range n {
			fmt.Fprintf(&input, "key-%d\t%s\n", i, []string{"red", "green", "red"}[i%3])
		}
		s.tool("console-producer", input.String(), "--topic", s.name("words"), "--reader-property", "parse.key=true", "--compression-codec", "lz4")
	}
	produce(60)
	for r, err := range s.log.Read(s.ctx, s.name("words")) {
		if s.ok(err); r.Partition != placement.Murmur2(r.Key, partitions) {
			t.Fatalf("Kafka put %s in partition %d, and weir would not", r.Key, r.Partition)
		}
	}
	app := s.start(s.open())
	s.wantExact(app)

	seen := tally{}
	for line := range strings.Lines(s.tool("console-consumer", "", "--topic", s.name("counts"), "--from-beginning", "--isolation-level", "read_committed",
		"--max-messages", "60", "--timeout-ms", "120000", "--formatter-property", "print.key=true")) {
		if word, count, isRecord := strings.Cut(strings.TrimSpace(line), "\t"); isRecord {
			s.ok(seen.add(changelog.Record{Key: []byte(word), Value: []byte(count)}))
		}
	}
	if want := (tally{"red": 40, "green": 20}); !maps.Equal(seen, want) {
		t.Fatalf("the console consumer saw %v, want %v", seen, want)
	}

	s.until("the group shows the app's last commits", func() bool {
		offsets, _ := s.group()
		var read int64
		for i := range partitions {
			read += offsets[driver.Partition{Topic: s.name("words"), Index: i}]
		}
		return read == 60
	})
	if lag, owned := s.lag(); lag != 0 || owned != partitions {
		t.Fatalf("a running app shows a lag of %d, and %d partitions with a consumer", lag, owned)
	}
	s.ok(app.Close())
	produce(7)
	if lag, _ := s.lag(); lag != 7 {
		t.Fatalf("a stopped app shows a lag of %d, want 7", lag)
	}
}

func TestKafkaReadsEmbeddedSegments(t *testing.T) {
	t.Parallel()
	s, dir := newSite(t, kafkatest.Real(t)), t.TempDir()
	log, err := changelog.Open(dir, changelog.ManualCompaction())
	s.ok(err)
	defer log.Close()
	want := map[string]int{}
	for _, codec := range []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"} {
		s.ok(log.CreateTopic(s.ctx, codec, changelog.TopicConfig{Settings: map[string]string{"cleanup.policy": "compact", "compression.type": codec}}))
		put := func(round, keys int) {
			var records []changelog.Record
			for i := range keys {
				records = append(records, changelog.Record{
					Topic: codec, Key: fmt.Append(nil, codec, "-", i), Value: fmt.Append(nil, round, strings.Repeat("-again", 20)),
					Headers: []changelog.Header{{Name: "round", Value: fmt.Append(nil, round)}},
				})
			}
			s.ok(log.Append(s.ctx, append(records, changelog.Record{Topic: codec, Key: fmt.Append(nil, codec, "-", keys), Tombstone: true})...))
		}
		put(1, 30)
		put(2, 20)
		put(3, 10)
		results, err := log.Compact(s.ctx, codec)
		if err != nil || results[0].RecordsAfter >= results[0].RecordsBefore {
			t.Fatalf("compaction did %+v, %v", results, err)
		}
		put(4, 5)
		for r, err := range log.Read(s.ctx, codec) {
			s.ok(err)
			want[fmt.Sprintf("%d %d %s %s", r.Offset, r.Time.UnixMilli(), r.Key, r.Value)]++
		}
	}
	s.ok(log.Close())

	files, err := filepath.Glob(filepath.Join(dir, "*-0", "*.log"))
	s.ok(err)
	dump := kafkatest.Script(t, "", "tool", "dump-log", "--print-data-log", "--files", strings.Join(files, ","))
	got := map[string]int{}
	for _, m := range regexp.MustCompile(`(?m)^\| offset: (\d+) CreateTime: (\d+) .* key: (\S+)(?: payload: (\S+))?`).FindAllStringSubmatch(dump, -1) {
		got[strings.Join(m[1:], " ")]++
	}
	// The tool reports damage in its text, and not in its exit status.
	if !maps.Equal(got, want) || strings.Contains(dump, "isvalid: false") || strings.Contains(dump, "invalid bytes") {
		t.Fatalf("weir reads %d records, and Kafka %d:\n%s", len(want), len(got), dump)
	}
	for _, sign := range []string{"isvalid: true", "compresscodec: none", "compresscodec: gzip", "compresscodec: snappy", "compresscodec: lz4", "compresscodec: zstd"} {
		if !strings.Contains(dump, sign) {
			t.Errorf("no batch shows %q", sign)
		}
	}
}
