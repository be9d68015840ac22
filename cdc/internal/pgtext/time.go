package pgtext

import (
	"bytes"
	"fmt"
	"strconv"
)

// appendTimestamp converts "2024-01-02 03:04:05.5+00 BC", where all but the
// date is optional. ISO 8601 has a year 0, and signs a year outside 0 to 9999.
func appendTimestamp(dst, text []byte) []byte {
	text, bc := bytes.CutSuffix(text, []byte(" BC"))
	n := digits(text)
	if n < 4 || len(text) < n+len("-01-02") || !isPlain(text) {
		return nil
	}
	dst = append(dst, '"')
	if n == 4 && !bc {
		dst = append(dst, text[:n]...)
	} else {
		year, err := strconv.Atoi(string(text[:n]))
		switch {
		case err != nil:
			return nil
		case !bc:
			dst = fmt.Appendf(dst, "+%d", year)
		case year == 1:
			dst = append(dst, "0000"...)
		default:
			dst = fmt.Appendf(dst, "-%04d", year-1)
		}
	}
	day, clock := text[n:n+len("-01-02")], text[n+len("-01-02"):]
	if dst = append(dst, day...); len(clock) > 0 {
		clock, zoned := bytes.CutSuffix(clock[1:], []byte("+00"))
		if dst = append(append(dst, 'T'), clock...); zoned {
			dst = append(dst, 'Z')
		}
	}
	return append(dst, '"')
}

// appendZonedTime converts "04:05:06.5+05:30", whose zone is the value's own.
func appendZonedTime(dst, text []byte) []byte {
	const day = 24 * 60 * 60
	sign := bytes.IndexAny(text, "+-")
	if sign < len("04:05:06") || !isPlain(text) {
		return nil
	}
	at, offset := seconds(text[:len("04:05:06")]), seconds(text[sign+1:])
	if at < 0 || offset < 0 {
		return nil
	}
	if text[sign] == '-' {
		offset = -offset
	}
	at = ((at-offset)%day + day) % day
	return fmt.Appendf(dst, `"%02d:%02d:%02d%sZ"`, at/3600, at/60%60, at%60, text[len("04:05:06"):sign])
}

// seconds reads "HH", "HH:MM" or "HH:MM:SS", or returns -1.
func seconds(text []byte) (total int) {
	unit := 3600
	for part := range bytes.SplitSeq(text, []byte(":")) {
		if len(part) != 2 || digits(part) != 2 || unit == 0 {
			return -1
		}
		total += unit * int((part[0]-'0')*10+part[1]-'0')
		unit /= 60
	}
	return total
}
