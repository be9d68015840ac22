package events

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

// clocks write each logical type of date or time in ISO 8601.
var clocks = map[string]func(value) (string, error){
	"io.debezium.time.Date":                   counted(date, 0),
	"io.debezium.time.Time":                   counted(timeOfDay, 1e3),
	"io.debezium.time.MicroTime":              counted(timeOfDay, 1e6),
	"io.debezium.time.NanoTime":               counted(timeOfDay, 1e9),
	"io.debezium.time.Timestamp":              counted(timestamp, 1e3),
	"io.debezium.time.MicroTimestamp":         counted(timestamp, 1e6),
	"io.debezium.time.NanoTimestamp":          counted(timestamp, 1e9),
	"io.debezium.time.MicroDuration":          counted(duration, 1e6),
	"io.debezium.time.NanoDuration":           counted(duration, 1e9),
	"org.apache.kafka.connect.data.Date":      counted(date, 0),
	"org.apache.kafka.connect.data.Time":      counted(timeOfDay, 1e3),
	"org.apache.kafka.connect.data.Timestamp": counted(timestamp, 1e3),
	"io.debezium.time.ZonedTimestamp":         spelled(zoned),
	"io.debezium.time.ZonedTime":              spelled(trimFraction),
	"io.debezium.time.IsoDate":                spelled(unzoned),
	"io.debezium.time.IsoTime":                spelled(unzoned),
	"io.debezium.time.IsoTimestamp":           spelled(unzoned),
	"io.debezium.time.Interval":               spelled(interval),
}

// counted is for a number of units, of which a second has perSecond.
func counted(format func(n, perSecond int64) string, perSecond int64) func(value) (string, error) {
	return func(v value) (string, error) {
		n, ok := v.integer()
		if !ok {
			return "", fmt.Errorf("%.60s is not the whole number that its schema promises", v)
		}
		return format(n, perSecond), nil
	}
}

func spelled(format func(string) string) func(value) (string, error) {
	return func(v value) (string, error) {
		if !v.is('"') {
			return "", fmt.Errorf("%.60s is not the string that its schema promises", v)
		}
		return format(string(v.text())), nil
	}
}

// Debezium sends the infinities as numbers beyond these, which for dates are
// the ends of PostgreSQL's range.
const (
	firstDay, lastDay           = -2440588, 2145042905
	minusInfinity, plusInfinity = -9223372036832400000, 9223372036825200000
)

func date(days, _ int64) string {
	switch {
	case days > lastDay:
		return "infinity"
	case days < firstDay:
		return "-infinity"
	}
	return iso(time.Unix(days*24*60*60, 0), "-01-02")
}

const afterYear = "-01-02T15:04:05.999999999"

func timestamp(n, perSecond int64) string {
	switch {
	case n >= plusInfinity:
		return "infinity"
	case n <= minusInfinity:
		return "-infinity"
	}
	return iso(time.Unix(n/perSecond, n%perSecond*(1e9/perSecond)), afterYear)
}

// iso signs a year outside 0 to 9999.
func iso(t time.Time, layout string) string {
	year := "%04d"
	if t = t.UTC(); t.Year() < 0 || t.Year() > 9999 {
		year = "%+05d"
	}
	return fmt.Sprintf(year, t.Year()) + t.Format(layout)
}

// split returns a span's parts, with the fraction as "" or as ".5".
func split(n, perSecond int64) (sign string, hours, minutes, seconds int64, fraction string) {
	if n < 0 {
		sign, n = "-", -max(n, -math.MaxInt64)
	}
	fraction = strings.TrimRight(fmt.Sprintf(".%09d", n%perSecond*(1e9/perSecond)), ".0")
	n /= perSecond
	return sign, n / 3600, n / 60 % 60, n % 60, fraction
}

// timeOfDay admits 24:00:00, and MySQL's negative and longer times.
func timeOfDay(n, perSecond int64) string {
	sign, h, m, s, fraction := split(n, perSecond)
	return fmt.Sprintf("%s%02d:%02d:%02d%s", sign, h, m, s, fraction)
}

func duration(n, perSecond int64) string {
	sign, h, m, s, fraction := split(n, perSecond)
	return interval(fmt.Sprintf("PT%s%dH%[1]s%[3]dM%[1]s%[4]d%sS", sign, h, m, s, fraction))
}

var intervalPart = regexp.MustCompile(`-?[0-9.]+[YMDHS]`)

// interval leaves out the parts that are zero, as PostgreSQL does.
func interval(text string) string {
	text = intervalPart.ReplaceAllStringFunc(text, func(part string) string {
		if !strings.ContainsAny(part, "123456789") {
			return ""
		}
		return trimFraction(part)
	})
	if text = strings.TrimSuffix(text, "T"); text == "P" {
		return "PT0S"
	}
	return text
}

func zoned(text string) string {
	if !strings.HasSuffix(text, "Z") {
		if t, err := time.Parse(time.RFC3339, text); err == nil {
			return iso(t, afterYear) + "Z"
		}
	}
	return trimFraction(text)
}

func unzoned(text string) string { return trimFraction(strings.TrimSuffix(text, "Z")) }

// trimFraction drops the zeros at the end of a fraction of a second.
func trimFraction(text string) string {
	whole, rest, ok := strings.Cut(text, ".")
	if !ok {
		return text
	}
	suffix := strings.TrimLeft(rest, "0123456789")
	return whole + strings.TrimRight("."+rest[:len(rest)-len(suffix)], ".0") + suffix
}
