// Package xsd reads and writes the values of XML Schema's simple types.
// Callers strip the white space around a value first.
package xsd

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// DateTime is an xs:dateTime. One without a zone is not an instant; its Time
// reads it as UTC.
type DateTime struct {
	Time  time.Time
	Zoned bool
}

var dateTimeForm = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d(?:\.\d+)?)(Z|[+-](?:(?:0\d|1[0-3]):[0-5]\d|14:00))?$`)

// ParseDateTime reads an xs:dateTime of the years 1 to 9999.
func ParseDateTime(text string) (DateTime, error) {
	parts := dateTimeForm.FindStringSubmatch(text)
	if parts == nil {
		return DateTime{}, fmt.Errorf("%.40q is not a time such as 2031-03-03T10:00:00Z", text)
	}
	date := parts[1]
	clock := parts[2]
	zone := parts[3]
	var carry time.Duration
	if rest, ok := strings.CutPrefix(clock, "24:"); ok && strings.Trim(rest, "0:.") == "" {
		clock = "00:00:00"
		carry = 24 * time.Hour
	}
	zoned := zone != ""
	if !zoned {
		zone = "Z"
	}
	t, err := time.Parse(time.RFC3339, date+"T"+clock+zone)
	if err != nil || t.Year() == 0 {
		return DateTime{}, fmt.Errorf("%q is an impossible date or time", text)
	}
	return DateTime{t.Add(carry).UTC(), zoned}, nil
}

// At returns the DateTime of an instant.
func At(t time.Time) DateTime { return DateTime{t.UTC(), true} }

// IsZero reports whether d was never set.
func (d DateTime) IsZero() bool { return d == DateTime{} }

func (d DateTime) String() string {
	text := d.Time.Format(time.RFC3339Nano)
	if !d.Zoned {
		return strings.TrimSuffix(text, "Z")
	}
	return text
}

// Duration is an xs:duration. Months have no fixed length, so they are kept
// apart. Both fields have the same sign.
type Duration struct{ Months, Seconds float64 }

var durationForm = regexp.MustCompile(`^(-)?P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?$`)

// ParseDuration reads an xs:duration.
func ParseDuration(text string) (Duration, error) {
	parts := durationForm.FindStringSubmatch(text)
	if parts == nil || strings.HasSuffix(text, "P") || strings.HasSuffix(text, "T") {
		return Duration{}, fmt.Errorf("%.40q is not a duration such as PT5M or P1DT12H", text)
	}
	var n [6]float64
	for i := range n {
		n[i], _ = strconv.ParseFloat(parts[i+2], 64) // an absent field is 0, a huge one infinite
	}
	d := Duration{n[0]*12 + n[1], n[2]*86400 + n[3]*3600 + n[4]*60 + n[5]}
	if parts[1] == "-" {
		d = Duration{-d.Months, -d.Seconds}
	}
	return d, nil
}

func (d Duration) String() string {
	text := "P"
	if d.Months < 0 || d.Seconds < 0 {
		text = "-P"
		d = Duration{-d.Months, -d.Seconds}
	}
	if d.Months != 0 {
		text += FormatDouble(d.Months) + "M"
	}
	if d.Seconds != 0 || d.Months == 0 {
		text += "T" + FormatDouble(d.Seconds) + "S"
	}
	return text
}
