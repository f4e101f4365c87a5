package metasched

import (
	"cmp"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
)

// choiceEffort is about how many tasks may be planned to compare an offer's alternatives.
const choiceEffort = 20_000

// settle makes the choices that an order leaves open, and returns its plan, or
// the refusal.
func (p *Provider) settle(o *order) (sketch, error) {
	c := candidate{selection: o.selection, workflow: o.workflow}
	if len(o.options) > 0 {
		if c = p.choose(o); c.err == nil && o.effort == plan.Best {
			o.workflow = c.workflow
			c.sketch, c.err = p.sketch(o, c.workflow)
		}
	} else {
		c.sketch, c.err = p.sketch(o, o.workflow)
	}
	if c.err != nil {
		return sketch{}, c.err
	}
	o.selection, o.workflow = c.selection, c.workflow
	switch {
	case c.Late < 0:
		return c.sketch, nil
	case o.workflow.Tasks[c.Late].Date != "" && o.Offer != nil:
		return p.skipCollisions(o, c)
	}
	return sketch{}, refuse(o, c.sketch)
}

// candidate is one reading of an offer, with its plan or the reason that it has none.
type candidate struct {
	selection workflow.Selection
	workflow  *workflow.Workflow
	sketch
	err error
}

func (p *Provider) try(o *order, selection workflow.Selection) candidate {
	c := candidate{selection: selection}
	if c.workflow, c.err = p.read(o, selection); c.err == nil {
		c.sketch, c.err = p.sketch(o, c.workflow)
	}
	return c
}

// standing is 0 for a plan that can be booked, and more the further it is from that.
func (c candidate) standing() int {
	switch {
	case c.err == nil && c.Late < 0:
		return 0
	case c.err == nil:
		return 1
	case agreement.CodeOf(c.err) == agreement.Unavailable:
		return 2
	}
	return 3
}

// beats orders candidates by whether they fit, then by the client's preferences,
// then by their end.
func (c candidate) beats(other candidate) bool {
	if c.standing() != other.standing() || c.err != nil {
		return c.standing() < other.standing()
	}
	return cmp.Or(cmp.Compare(other.workflow.Utility, c.workflow.Utility), cmp.Compare(c.End, other.End)) < 0
}

// choose tries every combination of an offer's alternatives if the effort allows,
// and otherwise changes one choice at a time for as long as that helps.
func (p *Provider) choose(o *order) candidate {
	terms := 0
	for range o.Offer.Terms.Leaves() {
		terms++
	}
	budget, combinations := max(8, choiceEffort/terms), 1
	for _, n := range o.options {
		combinations = min(combinations*n, budget+1)
	}
	var best candidate
	consider := func(choices []int) bool {
		selection := o.selection
		selection.Choices, budget = choices, budget-1
		c := p.try(o, selection)
		if best.selection.Choices != nil && !c.beats(best) {
			return false
		}
		best = c
		return true
	}
	if combinations <= budget {
		for n := range combinations {
			choices := make([]int, len(o.options))
			for i, options := range o.options {
				choices[i], n = n%options, n/options
			}
			consider(choices)
		}
		return best
	}

	// Where many tasks must all change before anything improves, the same option
	// at every point is the likeliest way out.
	for option := range min(slices.Max(o.options), 4) {
		choices := make([]int, len(o.options))
		for i, options := range o.options {
			choices[i] = min(option, options-1)
		}
		consider(choices)
	}
	for improved := true; improved; {
		improved = false
		for i, options := range o.options {
			for option := 0; option < options && budget > 0; option++ {
				if choices := slices.Clone(best.selection.Choices); choices[i] != option {
					choices[i] = option
					improved = consider(choices) || improved
				}
			}
		}
	}
	return best
}

// skipCollisions finds the dates of a recurrence that do not fit. If the client
// allows it they are left out, and otherwise the refusal names them.
func (p *Provider) skipCollisions(o *order, c candidate) (sketch, error) {
	var dates []string
	for effort := 10 * choiceEffort; c.err == nil && c.Late >= 0; effort -= len(c.Placements) {
		var late []string
		for i, t := range c.workflow.Tasks {
			if t.Overrun(c.Placements[i].Span) > 0 {
				late = append(late, t.Date)
			}
		}
		// A date that is pushed back may be all that is in the way of the next.
		if late = slices.Compact(late); effort > 0 {
			late = late[:1]
		}
		selection := c.selection
		dates, selection.Skipped = append(dates, late...), slices.Concat(selection.Skipped, late)
		c = p.try(o, selection)
	}
	if c.err == nil && c.workflow.Repeat.Skip {
		o.selection, o.workflow = c.selection, c.workflow
		return c.sketch, nil
	}
	fault := agreement.DoesNotFit.In("Repeat", "it does not fit on %s", strings.Join(dates, ", "))
	if c.err == nil {
		draft, repeat := o.Offer.Draft(), *c.workflow.Repeat
		repeat.Skip = true
		draft.SetRelation(repeat)
		if offer, err := draft.Offer(); err == nil {
			fault.Alternative = &agreement.Agreement{Offer: offer, Status: c.outline(&order{selection: c.selection, sites: o.sites})}
		}
	}
	return sketch{}, fault
}
