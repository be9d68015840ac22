package records

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
)

// Times say how to read the time field of a plain object.
type Times struct {
	// Layout is a key of timeUnits or a layout of package time. If it is empty,
	// a time is Unix milliseconds, begins with its year or names its month.
	Layout string
	Zone   *time.Location // of a time that names none; nil for UTC
}

// timeUnits holds the nanoseconds in each unit that a number can count.
var timeUnits = map[string]int64{"unix": 1e9, "unix-ms": 1e6, "unix-us": 1e3, "unix-ns": 1}

// As milliseconds, these are in January 1970, in 1973 and in the year 5138. A
// number between the first two is far likelier to count seconds, and one above
// the last a smaller unit.
const (
	leastSeconds = 1e8
	leastMillis  = 1e11
	mostMillis   = 1e14
)

// plainLayouts are those that cannot be misread. Each also takes fractions of a second.
var plainLayouts = []string{
	"2006-1-2 15:04:05Z07:00", "2006-1-2 15:04:05", "2006-1-2", "2006-1-2 15:04", "2006-1-2 15:04Z07:00",
	"2006-1-2 15:04:05Z0700", "2006-1-2 15:04:05Z07", "2006-1-2 15:04:05 Z07:00", "2006-1-2 15:04:05 Z0700",
	"2006-1-2 15:04:05 Z0700 MST",
	"2 Jan 2006 15:04:05", "2 Jan 2006 15:04", "2 Jan 2006", "2-Jan-2006", "Jan 2, 2006", "January 2, 2006", time.RFC1123Z,
}

var toYearFirst = strings.NewReplacer(" UTC", "Z", "T", " ", "t", " ", "z", "Z", "/", "-")

func (t Times) parse(text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	zone := cmp.Or(t.Zone, time.UTC)
	if text == "" || text == "null" {
		return time.Time{}, errors.New("the time is empty")
	}
	if unit, ok := timeUnits[t.Layout]; ok {
		return parseCount(text, unit)
	}
	if t.Layout != "" {
		when, err := time.ParseInLocation(t.Layout, text, zone)
		if err != nil {
			return when, fmt.Errorf("the time does not match --time-format: %w", err)
		}
		return inRange(when, text)
	}
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil {
		if ms >= leastSeconds && ms < leastMillis || ms >= mostMillis {
			return time.Time{}, fmt.Errorf("as Unix milliseconds, %d is in the year %d: say what it counts, with --time-format unix, unix-ms, unix-us or unix-ns",
				ms, time.UnixMilli(ms).UTC().Year())
		}
		return inRange(time.UnixMilli(ms), text)
	}
	for _, spelling := range []string{toYearFirst.Replace(text), text} {
		for _, layout := range plainLayouts {
			if when, err := time.ParseInLocation(layout, spelling, zone); err == nil {
				return inRange(when, text)
			}
		}
	}
	return time.Time{}, fmt.Errorf("%.60q is neither Unix milliseconds nor a date that begins with its year: add --time-format, "+
		`as in --time-format "2/1/2006 15:04" for day first, "1/2/2006 3:04 PM" for month first, or unix for seconds`, text)
}

// parseCount reads a decimal number of units since 1970.
func parseCount(text string, unit int64) (time.Time, error) {
	if len(text) < 40 && strings.Trim(text, "0123456789.") == "" {
		if count, ok := new(big.Rat).SetString(text); ok {
			count.Mul(count, big.NewRat(unit, 1e6))
			if ms := new(big.Int).Quo(count.Num(), count.Denom()); ms.IsInt64() && ms.Int64() < mostMillis {
				return time.UnixMilli(ms.Int64()), nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%.60q is not a time in the unit that --time-format names", text)
}

func inRange(when time.Time, text string) (time.Time, error) {
	if when.UnixMilli() < 0 {
		return when, fmt.Errorf("the time %s is before 1970, which a record's time cannot be", text)
	}
	return when, nil
}

// parseStrictTime reads the "time" of an envelope.
func parseStrictTime(json []byte) (time.Time, error) {
	if ms, err := strconv.ParseInt(string(json), 10, 64); err == nil {
		return inRange(time.UnixMilli(ms), string(json))
	}
	text := toYearFirst.Replace(string(unquote(json)))
	for _, layout := range []string{"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z0700"} {
		if when, err := time.Parse(layout, text); err == nil {
			return inRange(when, string(json))
		}
	}
	return time.Time{}, fmt.Errorf(`the time %.60s is neither Unix milliseconds nor RFC 3339, such as "2024-01-31T09:30:00Z"`, json)
}
