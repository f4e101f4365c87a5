package agreement

import (
	"strconv"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// Relation is one of Parley's terms about when and how the services in a
// guarantee's scope run.
type Relation interface {
	write(objective *etree.Element)
}

// After promises a start once Service has ended, Gap has passed and, if the
// sites differ, Bytes have crossed between them.
type After struct {
	Service string
	Gap     xsd.Duration
	Bytes   int64
	// Anyway is set if the wait is only for a turn, so that Service need not succeed.
	Anyway bool
}

// Together promises that the services start at the same instant.
type Together struct{}

// Window bounds the start and the end. Either bound may be zero.
type Window struct{ NotBefore, Deadline xsd.DateTime }

// Repeat promises the whole workflow again and again, at a local time.
type Repeat struct {
	Every string // day, weekday or week
	At    string // such as 09:00
	Zone  string // such as America/New_York
	Count int64  // zero to go on until the deadline or, if there is none, for ever
	Skip  bool   // leave out the dates that do not fit, instead of refusing all
	// Within, if set, is each date's deadline, from its start.
	Within xsd.Duration
	// Ahead is how many dates a series with no end keeps booked. Zero is the default.
	Ahead int64
}

// Occurrence changes one task of one date of a series. Its zero fields change nothing.
type Occurrence struct {
	Task string // such as model@2031-03-07
	Window
	Seconds  int64
	Released bool
}

// Flexible lets the services be moved earlier, or to another site.
type Flexible struct{}

// Budget is the most that the agreement may cost. It allows leasing from markets.
type Budget struct{ Amount api.Money }

// Retry asks for a program that fails to be run again.
type Retry struct{ Times int64 }

// Overrun lets a program run for up to so much longer than its time, if there is room.
type Overrun struct{ UpTo xsd.Duration }

// ReleaseWhenIdle gives a reservation up once nothing has run in it for a while.
type ReleaseWhenIdle struct{ After xsd.Duration }

// Within promises that each run of a standby ends within Bound of its trigger.
type Within struct{ Bound xsd.Duration }

// ReadRelation returns the relation that a child of a guarantee's objective
// states, or nil.
func ReadRelation(e *etree.Element) Relation {
	if !Parley.Has(e) {
		return nil
	}
	switch e.Tag {
	case "After":
		return After{
			Service: xmltree.Attr(e, "service"),
			Gap:     checked(xsd.ParseDuration, xmltree.Attr(e, "gap")),
			Bytes:   checked(xsd.ParseWhole, xmltree.Attr(e, "bytes")),
			Anyway:  checked(xsd.ParseBoolean, xmltree.Attr(e, "anyway")),
		}
	case "Together":
		return Together{}
	case "Flexible":
		return Flexible{}
	case "Budget":
		return Budget{checked(api.ParseMoney, xmltree.Attr(e, "amount"))}
	case "Retry":
		return Retry{checked(xsd.ParseWhole, xmltree.Attr(e, "times"))}
	case "Overrun":
		return Overrun{checked(xsd.ParseDuration, xmltree.Attr(e, "upTo"))}
	case "ReleaseWhenIdle":
		return ReleaseWhenIdle{checked(xsd.ParseDuration, xmltree.Attr(e, "after"))}
	case "Within":
		return Within{checked(xsd.ParseDuration, xmltree.Attr(e, "bound"))}
	case "Repeat":
		return Repeat{
			Every:  xmltree.Attr(e, "every"),
			At:     xmltree.Attr(e, "at"),
			Zone:   xmltree.Attr(e, "zone"),
			Count:  checked(xsd.ParseWhole, xmltree.Attr(e, "count")),
			Skip:   checked(xsd.ParseBoolean, xmltree.Attr(e, "skip")),
			Within: checked(xsd.ParseDuration, xmltree.Attr(e, "within")),
			Ahead:  checked(xsd.ParseWhole, xmltree.Attr(e, "ahead")),
		}
	case "Occurrence":
		return Occurrence{
			Task:     xmltree.Attr(e, "task"),
			Window:   readBounds(e),
			Seconds:  checked(xsd.ParseWhole, xmltree.Attr(e, "seconds")),
			Released: checked(xsd.ParseBoolean, xmltree.Attr(e, "released")),
		}
	case "Window":
		return readBounds(e)
	}
	return nil
}

func readBounds(e *etree.Element) Window {
	return Window{
		NotBefore: checked(xsd.ParseDateTime, xmltree.Attr(e, "notBefore")),
		Deadline:  checked(xsd.ParseDateTime, xmltree.Attr(e, "deadline")),
	}
}

func (o Occurrence) write(objective *etree.Element) {
	o.setAttributes(Parley.Add(objective, "Occurrence"))
}

// setAttributes writes the fields that are not zero.
func (o Occurrence) setAttributes(e *etree.Element) {
	e.CreateAttr("task", o.Task)
	o.setBounds(e)
	if o.Seconds != 0 {
		e.CreateAttr("seconds", strconv.FormatInt(o.Seconds, 10))
	}
	if o.Released {
		e.CreateAttr("released", "true")
	}
}

func (a After) write(objective *etree.Element) {
	e := Parley.Add(objective, "After")
	e.CreateAttr("service", a.Service)
	if a.Gap != (xsd.Duration{}) {
		e.CreateAttr("gap", a.Gap.String())
	}
	if a.Bytes != 0 {
		e.CreateAttr("bytes", strconv.FormatInt(a.Bytes, 10))
	}
	if a.Anyway {
		e.CreateAttr("anyway", "true")
	}
}

func (r Repeat) write(objective *etree.Element) {
	e := Parley.Add(objective, "Repeat")
	e.CreateAttr("every", r.Every)
	e.CreateAttr("at", r.At)
	e.CreateAttr("zone", r.Zone)
	if r.Count != 0 {
		e.CreateAttr("count", strconv.FormatInt(r.Count, 10))
	}
	e.CreateAttr("skip", strconv.FormatBool(r.Skip))
	if r.Within != (xsd.Duration{}) {
		e.CreateAttr("within", r.Within.String())
	}
	if r.Ahead != 0 {
		e.CreateAttr("ahead", strconv.FormatInt(r.Ahead, 10))
	}
}

func (Flexible) write(objective *etree.Element) { Parley.Add(objective, "Flexible") }

func (b Budget) write(objective *etree.Element) {
	Parley.Add(objective, "Budget").CreateAttr("amount", b.Amount.String())
}

func (r Retry) write(objective *etree.Element) {
	Parley.Add(objective, "Retry").CreateAttr("times", strconv.FormatInt(r.Times, 10))
}

func (o Overrun) write(objective *etree.Element) {
	Parley.Add(objective, "Overrun").CreateAttr("upTo", o.UpTo.String())
}

func (r ReleaseWhenIdle) write(objective *etree.Element) {
	Parley.Add(objective, "ReleaseWhenIdle").CreateAttr("after", r.After.String())
}

func (w Within) write(objective *etree.Element) {
	Parley.Add(objective, "Within").CreateAttr("bound", w.Bound.String())
}

func (Together) write(objective *etree.Element) { Parley.Add(objective, "Together") }

func (w Window) write(objective *etree.Element) { w.setBounds(Parley.Add(objective, "Window")) }

// setBounds writes the bounds that w has into a Window or TimeConstraint element.
func (w Window) setBounds(e *etree.Element) {
	set := func(attr, child string, bound xsd.DateTime) {
		switch {
		case bound.IsZero():
		case Parley.Has(e):
			e.CreateAttr(attr, bound.String())
		case WSAG4J.Has(e):
			xmltree.SetText(WSAG4J.Ensure(e, child), bound.String())
		default:
			xmltree.SetText(Advance.Ensure(e, child), bound.String())
		}
	}
	set("notBefore", "StartTime", w.NotBefore)
	set("deadline", "EndTime", w.Deadline)
}
