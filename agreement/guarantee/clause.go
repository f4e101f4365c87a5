package guarantee

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// Limits on the penalties and rewards of one guarantee.
const (
	maxClauses = 16
	maxBurst   = 1000
	maxWording = 200 // bytes
	maxMonths  = 1200
	maxSeconds = 100 * 366 * 86400
)

// clause is a penalty or a reward. Exactly one of count, every and burst is set.
type clause struct {
	kind         api.AssessmentKind
	amount       api.Money
	unit, remedy string

	count int64
	every period
	burst burst
}

// period is a length of time. Months are those of the calendar, in UTC.
type period struct{ months, seconds int64 }

func newPeriod(d xsd.Duration) (period, error) {
	if d.Months < 0 || d.Seconds < 0 || d.Months > maxMonths || d.Seconds > maxSeconds || d.Seconds != math.Trunc(d.Seconds) {
		return period{}, fmt.Errorf("%s is not a whole number of seconds, up to 100 years", d)
	}
	return period{int64(d.Months), int64(d.Seconds)}, nil
}

// after returns the time that is n periods after another.
func (p period) after(from time.Time, n int64) time.Time {
	months := from.AddDate(0, int(n*p.months), 0)
	if months.Day() != from.Day() { // the month is too short, and has spilled over
		months = months.AddDate(0, 0, -months.Day())
	}
	return time.Unix(months.Unix()+n*p.seconds, int64(from.Nanosecond())).UTC()
}

// index returns how many whole periods lie between two times.
func (p period) index(from, to time.Time) int64 {
	n := max(0, to.Unix()-from.Unix()) / (p.months*31*86400 + p.seconds)
	for !p.after(from, n+1).After(to) {
		n++
	}
	return n
}

// burst is a number of occurrences within a period. If the period is zero, any occurrences
// count, however far apart.
type burst struct {
	count  int64
	within period
}

func newBurst(count int64, within xsd.Duration) (burst, error) {
	if count < 1 || count > maxBurst {
		return burst{}, fmt.Errorf("the count must be from 1 to %d", maxBurst)
	}
	p, err := newPeriod(within)
	return burst{count, p}, err
}

// add notes an occurrence, and reports whether it completes a burst. The occurrences of one
// burst never count towards another.
func (b burst) add(recent *[]time.Time, at time.Time) bool {
	if b.within != (period{}) {
		*recent = slices.DeleteFunc(*recent, b.within.after(at, -1).After)
	}
	*recent = append(*recent, at)
	if int64(len(*recent)) < b.count {
		return false
	}
	*recent = nil
	return true
}

func (b burst) String() string {
	if b.within == (period{}) {
		return fmt.Sprint(b.count)
	}
	return fmt.Sprint(b.count, " within ", xsd.Duration{Months: float64(b.within.months), Seconds: float64(b.within.seconds)})
}

func readClauses(values *etree.Element) ([]clause, error) {
	var clauses []clause
	for e := range xmltree.Children(values) {
		switch e.Tag {
		case "Penalty", "Reward":
			c, err := readClause(e)
			if err != nil {
				return nil, agreement.Invalid.At(e, "%v", err)
			}
			clauses = append(clauses, c)
		case "CustomBusinessValue":
			more, err := readAtosPenalties(e)
			if err != nil {
				return nil, err
			}
			clauses = append(clauses, more...)
		}
	}
	if len(clauses) > maxClauses || slices.ContainsFunc(clauses, func(c clause) bool { return len(c.unit)+len(c.remedy) > maxWording }) {
		return nil, agreement.TooLarge.At(values, "a guarantee has at most %d penalties and rewards, each worded in %d bytes", maxClauses, maxWording)
	}
	return clauses, nil
}

func readClause(e *etree.Element) (c clause, err error) {
	content := func(path ...string) string { return xmltree.Text(agreement.WSAG.Find(e, path...)) }
	c.kind = api.Penalty
	c.unit = content("ValueUnit")
	if e.Tag == "Reward" {
		c.kind = api.Reward
	}
	c.amount, err = api.ParseMoney(content("ValueExpression"))
	if err != nil {
		return c, fmt.Errorf("its ValueExpression: %w", err)
	}
	if c.amount < 0 {
		return c, errors.New("its ValueExpression is negative")
	}
	if count := content("AssessmentInterval", "Count"); count != "" {
		c.count, err = xsd.ParseWhole(count)
		return c, err
	}
	length, err := xsd.ParseDuration(content("AssessmentInterval", "TimeInterval"))
	if err != nil {
		return c, err
	}
	c.every, err = newPeriod(length)
	if err != nil {
		return c, err
	}
	if c.every == (period{}) {
		return c, errors.New("its TimeInterval is zero")
	}
	return c, nil
}
