package settings

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/batch"
)

const day = 24 * time.Hour

// A field reads and writes one setting.
type field struct {
	parse  func(s *Settings, text string) error
	format func(s *Settings) string
}

const kafkaForever = "9223372036854775807"

var fields = map[string]field{
	"cleanup.policy":            {parsePolicy, formatPolicy},
	"compression.type":          {parseCompression, func(s *Settings) string { return string(s.Compression) }},
	"min.cleanable.dirty.ratio": {parseRatio, func(s *Settings) string { return strconv.FormatFloat(s.MinDirtyRatio, 'f', -1, 64) }},
	"segment.ms":                duration(func(s *Settings) *time.Duration { return &s.SegmentAge }, time.Millisecond, kafkaForever),
	"min.compaction.lag.ms":     duration(func(s *Settings) *time.Duration { return &s.MinCompactionLag }, 0, kafkaForever),
	"max.compaction.lag.ms":     duration(func(s *Settings) *time.Duration { return &s.MaxCompactionLag }, time.Millisecond, kafkaForever),
	"delete.retention.ms":       duration(func(s *Settings) *time.Duration { return &s.DeleteRetention }, 0, kafkaForever),
	"retention.ms":              duration(func(s *Settings) *time.Duration { return &s.Retention }, 0, "-1"),
	"segment.bytes":             size(func(s *Settings) *int64 { return &s.SegmentBytes }, batch.HeaderSize, math.MaxInt32),
	"retention.bytes":           size(func(s *Settings) *int64 { return &s.RetentionBytes }, Unlimited, math.MaxInt64),
	"max.message.bytes":         size(func(s *Settings) *int { return &s.MaxMessageBytes }, batch.HeaderSize, batch.MaxSize),
}

func parsePolicy(s *Settings, text string) error {
	s.Compact, s.Delete = false, false
	for word := range strings.SplitSeq(text, ",") {
		switch word = strings.TrimSpace(word); word {
		case "compact":
			s.Compact = true
		case "delete":
			s.Delete = true
		default:
			return fmt.Errorf("it takes compact, delete or compact,delete, and the nearest is %s", nearest(word, []string{"compact", "delete"}))
		}
	}
	return nil
}

func formatPolicy(s *Settings) string {
	switch {
	case s.Compact && s.Delete:
		return "compact,delete"
	case s.Compact:
		return "compact"
	}
	return "delete"
}

func parseCompression(s *Settings, text string) error {
	if !slices.Contains(compressions, text) {
		near := nearest(text, compressions)
		if text == "none" { // a producer's word for it
			near = "uncompressed"
		}
		return fmt.Errorf("it takes one of %s, and the nearest is %s", strings.Join(compressions, ", "), near)
	}
	s.Compression = Compression(text)
	return nil
}

func parseRatio(s *Settings, text string) error {
	ratio, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(ratio) || ratio < 0 || ratio > 1 {
		return errors.New("it takes a number from 0 to 1")
	}
	s.MinDirtyRatio = ratio
	return nil
}

// duration makes a field that is at least least, and spells Forever as forever.
func duration(of func(*Settings) *time.Duration, least time.Duration, forever string) field {
	return field{
		parse: func(s *Settings, text string) error {
			d, ok := parseDuration(text)
			if text == forever {
				d, ok = Forever, true
			}
			if !ok || d < least {
				return fmt.Errorf("it takes whole milliseconds from %d up, a duration such as 90s, 24h or 7d, or %s for no limit", least.Milliseconds(), forever)
			}
			*of(s) = d
			return nil
		},
		format: func(s *Settings) string {
			if *of(s) == Forever {
				return forever
			}
			return strconv.FormatInt(of(s).Milliseconds(), 10)
		},
	}
}

func parseDuration(text string) (d time.Duration, ok bool) {
	unit := time.Millisecond
	number, inDays := strings.CutSuffix(text, "d")
	if inDays {
		unit = day
	}
	if n, err := strconv.ParseInt(number, 10, 64); err == nil {
		if n > int64(Forever/unit) {
			return Forever, true
		}
		return time.Duration(n) * unit, n >= 0
	}
	d, err := time.ParseDuration(text)
	return d, err == nil && d%time.Millisecond == 0
}

func size[T int | int64](of func(*Settings) *T, least, most int64) field {
	return field{
		parse: func(s *Settings, text string) error {
			n, err := ParseBytes(text)
			if err != nil || n < least || n > most {
				return fmt.Errorf("it takes bytes from %d to %d, as a number or a size such as 64MiB", least, most)
			}
			*of(s) = T(n)
			return nil
		},
		format: func(s *Settings) string { return strconv.FormatInt(int64(*of(s)), 10) },
	}
}

var byteUnits = map[string]int64{
	"": 1, "b": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

// ParseBytes reads a whole number of bytes, with or without a unit such as MiB.
func ParseBytes(text string) (int64, error) {
	suffix := strings.TrimLeft(text, "-0123456789")
	n, err := strconv.ParseInt(text[:len(text)-len(suffix)], 10, 64)
	unit := byteUnits[strings.ToLower(strings.TrimSpace(suffix))]
	if err != nil || unit == 0 || n*unit/unit != n {
		return 0, fmt.Errorf("%.100q is no size: write a whole number of bytes, or one such as 64MiB", text)
	}
	return n * unit, nil
}

// FormatBytes writes a size for people to read.
func FormatBytes(n int64) string {
	if n < 1<<10 {
		return fmt.Sprintf("%d B", n)
	}
	value, units := float64(n)/(1<<10), "KMGTPE"
	for ; value >= 1<<10; value /= 1 << 10 {
		units = units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", value, units[0])
}
