// Package ical writes bookings as an iCalendar file (RFC 5545).
package ical

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"parley.example/parley/agreement/api"
)

const maxLine = 75 // bytes

type file []byte

// line adds one, folded between characters.
func (f *file) line(name, value string) {
	length := 0
	for _, r := range name + ":" + value {
		length += utf8.RuneLen(r)
		if length > maxLine {
			*f = append(*f, "\r\n "...)
			length = 1 + utf8.RuneLen(r)
		}
		*f = utf8.AppendRune(*f, r)
	}
	*f = append(*f, "\r\n"...)
}

var escapes = strings.NewReplacer(`\`, `\\`, ";", `\;`, ",", `\,`, "\r\n", `\n`, "\n", `\n`)

// text adds a line whose value can end neither the line nor itself.
func (f *file) text(name, value string) {
	f.line(name, strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) {
			return ' '
		}
		return r
	}, escapes.Replace(value)))
}

func (f *file) time(name string, t time.Time) { f.line(name, t.UTC().Format("20060102T150405Z")) }

// zoneUTC adds a component that shows nothing. A calendar must have at least one component.
func (f *file) zoneUTC() {
	f.line("BEGIN", "VTIMEZONE")
	f.line("TZID", "UTC")
	f.line("BEGIN", "STANDARD")
	f.line("DTSTART", "19700101T000000")
	f.line("TZOFFSETFROM", "+0000")
	f.line("TZOFFSETTO", "+0000")
	f.line("END", "STANDARD")
	f.line("END", "VTIMEZONE")
}

// Write returns a calendar with an event for each booking.
func Write(name string, bookings []api.Booking, now time.Time) []byte {
	var f file
	f.line("BEGIN", "VCALENDAR")
	f.line("VERSION", "2.0")
	f.line("PRODID", "-//Parley//Calendar//EN")
	f.text("X-WR-CALNAME", name)
	f.line("REFRESH-INTERVAL;VALUE=DURATION", "PT15M")
	if len(bookings) == 0 {
		f.zoneUTC()
	}
	for _, b := range bookings {
		status := "CONFIRMED"
		if b.State == api.Pending {
			status = "TENTATIVE"
		}
		f.line("BEGIN", "VEVENT")
		f.text("UID", fmt.Sprint(b.Agreement, "-", b.Start.Unix()))
		f.time("DTSTAMP", now)
		f.time("DTSTART", b.Start)
		f.time("DTEND", b.End)
		// Some programs read a description as HTML, so a client's text goes only here.
		f.text("SUMMARY", cmp.Or(b.Name, "Agreement "+b.Agreement))
		f.text("LOCATION", strings.Join(b.Sites, ", "))
		f.text("DESCRIPTION", "parley show "+b.Agreement)
		f.line("STATUS", status)
		f.line("TRANSP", "TRANSPARENT") // it is machines that are busy
		f.line("END", "VEVENT")
	}
	f.line("END", "VCALENDAR")
	return f
}
