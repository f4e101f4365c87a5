package workflow

import (
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// Selection settles what an offer leaves open. With it, the offer always reads
// as the same workflow.
type Selection struct {
	// Choices has an option for each of the offer's ChoicePoints. Missing ones are 0.
	Choices []int `json:"choices,omitempty"`
	// Origin is when a recurrence with no notBefore begins, and Skipped is the
	// dates that it leaves out.
	Origin  int64    `json:"origin,omitzero"`
	Skipped []string `json:"skipped,omitempty"`
	// Standing is set for a series that is booked a few dates at a time. It has only
	// its Dates, which are in order. With none, it has only its first.
	Standing bool     `json:"standing,omitzero"`
	Dates    []string `json:"dates,omitempty"`
}

// maxExhaustive is the most terms of a OneOrMore for which every subset is an option.
const maxExhaustive = 6

// ChoicePoints returns how many options each ExactlyOne and OneOrMore has, in
// the order of the document.
func ChoicePoints(offer *agreement.Document) []int { return choicePoints(nil, offer.Terms) }

func choicePoints(points []int, c *agreement.Compositor) []int {
	switch n := len(c.Terms); {
	case c.Operator == agreement.ExactlyOne:
		points = append(points, n)
	case c.Operator == agreement.OneOrMore && n <= maxExhaustive:
		points = append(points, 1<<n-1)
	case c.Operator == agreement.OneOrMore:
		points = append(points, 3*n)
	}
	for _, term := range c.Terms {
		if inner, ok := term.(*agreement.Compositor); ok {
			points = choicePoints(points, inner)
		}
	}
	return points
}

// includes reports whether an option of a compositor has its i-th term. The
// options of a large OneOrMore are each term alone, each prefix, and all but one.
func includes(c *agreement.Compositor, option, i int) bool {
	n := len(c.Terms)
	switch {
	case c.Operator == agreement.All:
		return true
	case c.Operator == agreement.OneOrMore && n <= maxExhaustive:
		return (option+1)&(1<<i) != 0
	case option < n:
		return i == option
	case option < 2*n:
		return i <= option-n
	}
	return i != option-2*n
}

// selector splits an offer's terms into those that a selection keeps and the rest.
type selector struct {
	choices         []int
	kept, discarded []agreement.Term
	chosen          []string // the names of the kept terms that were optional
}

func (s *selector) walk(c *agreement.Compositor, active, optional bool) {
	option := 0
	if c.Operator != agreement.All {
		optional = true
		if len(s.choices) > 0 {
			option = s.choices[0]
			s.choices = s.choices[1:]
		}
	}
	for i, term := range c.Terms {
		inner, isCompositor := term.(*agreement.Compositor)
		switch keep := active && includes(c, option, i); {
		case isCompositor:
			s.walk(inner, keep, optional)
		case !keep:
			s.discarded = append(s.discarded, term)
		default:
			s.kept = append(s.kept, term)
			if optional {
				s.chosen = append(s.chosen, nameOf(term))
			}
		}
	}
}

func nameOf(term agreement.Term) string { return agreement.WSAG.Attr(term.Element(), "Name") }

// utility sums what the offer's preferences say that the kept terms are worth.
// A preference may name a term or a service.
func (s *selector) utility() float64 {
	if len(s.chosen) == 0 {
		return 0
	}
	kept := map[string]bool{}
	for _, term := range s.kept {
		kept[nameOf(term)] = true
		if agreement.WSAG.Attr(term.Element(), "ServiceName") != "" {
			kept[agreement.WSAG.Attr(term.Element(), "ServiceName")] = true
		}
	}
	var sum float64
	for _, term := range slices.Concat(s.kept, s.discarded) {
		g, ok := term.(*agreement.Guarantee)
		if !ok {
			continue
		}
		var reference string
		for e := range xmltree.Children(agreement.WSAG.Find(g.Values, "Preference")) {
			if e.Tag == "ServiceTermReference" {
				reference = xmltree.Text(e)
			} else if worth, _ := xsd.ParseDouble(xmltree.Text(e)); kept[reference] { // Parse has checked it
				sum += worth
			}
		}
	}
	return sum
}
