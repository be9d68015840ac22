package settings

import (
	"strings"
	"testing"

	"github.com/weir/weir/internal/batch"
	"github.com/weir/weir/internal/driver"
)

func TestValuesTakeKafkasForm(t *testing.T) {
	for _, c := range [][3]string{
		{"cleanup.policy", "delete, compact", "compact,delete"},
		{"segment.bytes", "64MiB", "67108864"},
		{"segment.bytes", "1 mb", "1000000"},
		{"segment.ms", "1h30m", "5400000"},
		{"retention.ms", "7d", "604800000"},
		{"retention.ms", "-1", "-1"},
		{"retention.ms", kafkaForever, "-1"},
		{"retention.bytes", "-1", "-1"},
		{"retention.bytes", "3TiB", "3298534883328"},
		{"delete.retention.ms", "0", "0"},
		{"max.compaction.lag.ms", kafkaForever, kafkaForever},
		{"min.compaction.lag.ms", " 24h ", "86400000"},
		{"min.cleanable.dirty.ratio", ".25", "0.25"},
	} {
		got, err := Normalize(map[string]string{c[0]: c[1]})
		if err != nil || len(got) != 1 || got[c[0]] != c[2] {
			t.Errorf("%s=%s gave %v, %v; want %s", c[0], c[1], got, err, c[2])
		}
	}
}

func TestWrongSettingsAreRefusedByName(t *testing.T) {
	for _, c := range [][3]string{
		{"cleanup.polcy", "compact", "nearest is cleanup.policy"},
		{"retention", "1", "nearest is retention.ms"},
		{"cleanup.policy", "compress", "nearest is compact"},
		{"cleanup.policy", "", "compact,delete"},
		{"compression.type", "zstandard", "nearest is zstd"},
		{"compression.type", "none", "nearest is uncompressed"},
		{"min.cleanable.dirty.ratio", "7", "0 to 1"},
		{"min.cleanable.dirty.ratio", "NaN", "0 to 1"},
		{"segment.bytes", "-1", "64MiB"},
		{"segment.bytes", "2GiB", "2147483647"},
		{"retention.bytes", "99999999999TiB", "64MiB"},
		{"segment.ms", "0", "from 1 up"},
		{"delete.retention.ms", "-1", "24h"},
		{"delete.retention.ms", "-9223372036854775807", "24h"},
		{"delete.retention.ms", "1us", "whole milliseconds"},
	} {
		_, err := Normalize(map[string]string{c[0]: c[1]})
		if err == nil || !strings.Contains(err.Error(), c[0]) || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s=%s gave %v; want the name and %q", c[0], c[1], err, c[2])
		}
	}
	if _, err := Normalize(map[string]string{"min.compaction.lag.ms": "2h", "max.compaction.lag.ms": "1h"}); err == nil {
		t.Error("a minimum lag above the maximum was accepted")
	}
}

func TestConfigReadsBack(t *testing.T) {
	for _, role := range []driver.Role{driver.Plain, driver.Changelog, driver.Repartition} {
		if got, err := (Settings{}).With(Defaults(role).Config()); err != nil || got != Defaults(role) {
			t.Errorf("role %d: got %+v, %v", role, got, err)
		}
	}
}

func TestCodecs(t *testing.T) {
	for name, want := range map[Compression]batch.Codec{
		"producer": batch.None, "uncompressed": batch.None, "gzip": batch.Gzip, "snappy": batch.Snappy, "lz4": batch.LZ4, "zstd": batch.Zstd,
	} {
		if got := name.Codec(); got != want {
			t.Errorf("%s is codec %d, not %d", name, got, want)
		}
	}
}

func TestTopicNames(t *testing.T) {
	for name, ok := range map[string]bool{
		"a.B_c-9": true, strings.Repeat("x", 249): true, strings.Repeat("x", 250): false,
		"": false, ".": false, "..": false, "../outside": false, "é": false, "a b": false,
	} {
		if err := CheckTopicName(name); (err == nil) != ok {
			t.Errorf("%q: %v", name, err)
		}
	}
}
