package api

import (
	"fmt"
	"strings"
	"time"
)

// Time returns a number of Unix seconds as the API shows it.
func Time(unix int64) time.Time { return time.Unix(unix, 0).UTC() }

// FormatTime writes a number of Unix seconds for a message.
func FormatTime(unix int64) string { return Time(unix).Format(time.RFC3339) }

var lengthUnits = []struct {
	seconds   int64
	one, many string
}{{24 * 60 * 60, "day", "days"}, {60 * 60, "hour", "hours"}, {60, "min", "min"}, {1, "s", "s"}}

// FormatLength writes a number of seconds for a message, such as "2 hours 30 min". A request may give a length in the same words.
func FormatLength(seconds int64) string {
	if seconds <= 0 {
		return fmt.Sprint(seconds, " s")
	}
	var parts []string
	for _, unit := range lengthUnits {
		switch n := seconds / unit.seconds; {
		case n == 1:
			parts = append(parts, "1 "+unit.one)
		case n > 1:
			parts = append(parts, fmt.Sprint(n, " ", unit.many))
		}
		seconds %= unit.seconds
	}
	return strings.Join(parts, " ")
}
