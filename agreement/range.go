package agreement

import (
	"math"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// Range is a JSDL range value: the union of some intervals. It is empty where
// the job leaves the choice to the provider.
type Range []Interval

// Interval is the numbers from Low to High, both included.
type Interval struct{ Low, High float64 }

// Exactly returns the range of one number.
func Exactly(n float64) Range { return Range{{n, n}} }

// Least returns the smallest whole number in the range that is at least floor,
// or +Inf if there is none.
func (r Range) Least(floor float64) float64 {
	least := math.Inf(1)
	for _, in := range r {
		if n := math.Ceil(max(in.Low, floor)); n <= in.High {
			least = min(least, n)
		}
	}
	return least
}

// Most returns the largest whole number in the range that is at most ceiling,
// or -Inf if there is none.
func (r Range) Most(ceiling float64) float64 {
	most := math.Inf(-1)
	for _, in := range r {
		if n := math.Floor(min(in.High, ceiling)); n >= in.Low {
			most = max(most, n)
		}
	}
	return most
}

// Limit reads a range of time as a limit: its largest whole number or, if it
// has no top, its smallest above zero.
func (r Range) Limit() float64 {
	if n := r.Most(math.Inf(1)); !math.IsInf(n, 1) {
		return n
	}
	return r.Least(1)
}

func (r Range) String() string {
	parts := make([]string, len(r))
	for i, in := range r {
		parts[i] = short(in.Low)
		if in.High != in.Low && !math.IsNaN(in.Low) {
			parts[i] += " to " + short(in.High)
		}
	}
	return strings.Join(parts, " or ")
}

func short(n float64) string {
	if text := xsd.FormatDouble(n); len(text) <= 24 {
		return text
	}
	return "a number of more than 24 digits"
}

func readRange(e *etree.Element) Range {
	var r Range
	for part := range xmltree.Children(e) {
		switch part.Tag {
		case "Exact":
			n := checked(xsd.ParseDouble, xmltree.Text(part))
			epsilon := checked(xsd.ParseDouble, xmltree.Attr(part, "epsilon"))
			r = append(r, Interval{n - epsilon, n + epsilon})
		case "LowerBoundedRange":
			r = append(r, Interval{readBound(part, +1), math.Inf(1)})
		case "UpperBoundedRange":
			r = append(r, Interval{math.Inf(-1), readBound(part, -1)})
		case "Range":
			r = append(r, Interval{readBound(JSDL.Find(part, "LowerBound"), +1), readBound(JSDL.Find(part, "UpperBound"), -1)})
		}
	}
	return r
}

// readBound moves an exclusive bound inwards, in the direction of sign.
func readBound(e *etree.Element, sign int) float64 {
	n := checked(xsd.ParseDouble, xmltree.Text(e))
	if checked(xsd.ParseBoolean, xmltree.Attr(e, "exclusiveBound")) {
		return math.Nextafter(n, math.Inf(sign))
	}
	return n
}

// write replaces what e holds with the range.
func (r Range) write(e *etree.Element) {
	e.Child = nil
	for _, in := range r {
		if in.Low == in.High {
			JSDL.AddText(e, "Exact", xsd.FormatDouble(in.Low))
			continue
		}
		bounds := JSDL.Add(e, "Range")
		JSDL.AddText(bounds, "LowerBound", xsd.FormatDouble(in.Low))
		JSDL.AddText(bounds, "UpperBound", xsd.FormatDouble(in.High))
	}
}
