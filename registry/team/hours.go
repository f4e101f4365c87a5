package team

import (
	"fmt"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// Shifts returns the spans between two times in which a member works. Hours that
// end before they begin run over midnight.
func Shifts(m api.Membership, from, to int64) ([]slottable.Span, error) {
	to = min(to, m.Until.Unix())
	if m.Hours == "" {
		return clip(nil, slottable.Span{Start: from, End: to}, from, to), nil
	}
	var h1, m1, h2, m2 int
	_, err := fmt.Sscanf(m.Hours+"\n", "%2d:%2d-%2d:%2d\n", &h1, &m1, &h2, &m2)
	if err != nil || min(h1, m1, h2, m2) < 0 || max(m1, m2) > 59 || h1 > 23 || h2*60+m2 > 24*60 || h1 == h2 && m1 == m2 {
		return nil, fmt.Errorf("%.40q is not hours such as 23:50-08:15", m.Hours)
	}
	zone, err := time.LoadLocation(m.Zone)
	if err != nil || m.Zone == "" || m.Zone == "Local" {
		return nil, fmt.Errorf("hours need a zone such as Europe/Warsaw, not %.40q", m.Zone)
	}
	overnight := 0
	if h2*60+m2 < h1*60+m1 {
		overnight = 1
	}
	var all []slottable.Span
	year, month, first := time.Unix(from, 0).In(zone).Date()
	// The shift of the day before may run past midnight.
	for day := first - 1; ; day++ {
		shift := slottable.Span{Start: time.Date(year, month, day, h1, m1, 0, 0, zone).Unix(), End: time.Date(year, month, day+overnight, h2, m2, 0, 0, zone).Unix()}
		if shift.Start >= to {
			return all, nil
		}
		all = clip(all, shift, from, to)
	}
}

// clip adds what lies between two times of a shift, and joins it to one that it follows at once.
func clip(all []slottable.Span, shift slottable.Span, from, to int64) []slottable.Span {
	shift = slottable.Span{Start: max(shift.Start, from), End: min(shift.End, to)}
	if last := len(all) - 1; last >= 0 && all[last].End >= shift.Start {
		all[last].End = shift.End
	} else if shift.Start < shift.End {
		all = append(all, shift)
	}
	return all
}

// Works reports whether a member works throughout a span.
func Works(m api.Membership, span slottable.Span) bool {
	shifts, _ := Shifts(m, span.Start, span.End) // a member's hours have been checked
	return len(shifts) == 1 && shifts[0] == span
}
