package placement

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

// candidate is one reading of an offer, with its plan or the reason why it has none.
type candidate struct {
	sketch
	err error
}

// choose makes the choices that the request leaves open, and returns a plan that is on time.
func (p *Placer) choose() (sketch, error) {
	var c candidate
	if len(p.Options) > 0 {
		c = p.bestCandidate()
		if c.err == nil && p.Effort == plan.Best {
			c.sketch, c.err = p.sketch(c.Reading, true)
		}
	} else {
		c.sketch, c.err = p.sketch(p.Reading, true)
	}
	if c.err != nil {
		return sketch{}, c.err
	}
	p.Reading = c.Reading
	switch {
	case c.Late < 0:
		return c.sketch, nil
	case p.Offer != nil && maySkip(c.Workflow, c.Workflow.Tasks[c.Late].Date):
		return p.skipCollisions(c)
	}
	return sketch{}, &lateError{c.sketch}
}

// maySkip reports whether a date could be left out. One that the client has changed by itself is wanted.
func maySkip(w *workflow.Workflow, date string) bool {
	return date != "" && !slices.ContainsFunc(w.Tasks, func(t workflow.Task) bool { return t.Date == date && t.Amended })
}

func (p *Placer) try(selection workflow.Selection) candidate {
	reading, err := p.Read(p.Offer, selection)
	if err != nil {
		return candidate{sketch: sketch{Reading: Reading{Selection: selection}}, err: err}
	}
	s, err := p.sketch(reading, false)
	s.Reading = reading
	return candidate{sketch: s, err: err}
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

// beats orders candidates by whether they fit, then by the client's preferences, then by their end.
func (c candidate) beats(other candidate) bool {
	if c.standing() != other.standing() || c.err != nil {
		return c.standing() < other.standing()
	}
	if c.Workflow.Utility != other.Workflow.Utility {
		return c.Workflow.Utility > other.Workflow.Utility
	}
	return c.End < other.End
}

// choiceSearch keeps the best of the combinations of choices that it has tried.
type choiceSearch struct {
	placer *Placer
	budget int // how many more it may try
	best   candidate
}

// consider tries a combination, and reports whether it is the best so far.
func (s *choiceSearch) consider(choices []int) bool {
	selection := s.placer.Selection
	selection.Choices = choices
	s.budget--
	c := s.placer.try(selection)
	if s.best.Selection.Choices != nil && !c.beats(s.best) {
		return false
	}
	s.best = c
	return true
}

// bestCandidate tries every combination of an offer's alternatives if the effort
// allows, and otherwise changes one choice at a time for as long as that helps.
func (p *Placer) bestCandidate() candidate {
	terms := 0
	for range p.Offer.Terms.Leaves() {
		terms++
	}
	search := &choiceSearch{placer: p, budget: max(8, choiceEffort/terms)}
	combinations := 1
	for _, n := range p.Options {
		combinations = min(combinations*n, search.budget+1)
	}
	if combinations <= search.budget {
		search.tryAll(p.Options, combinations)
	} else {
		search.climb(p.Options)
	}
	return search.best
}

func (s *choiceSearch) tryAll(options []int, combinations int) {
	for n := range combinations {
		choices := make([]int, len(options))
		for i, count := range options {
			choices[i] = n % count
			n /= count
		}
		s.consider(choices)
	}
}

func (s *choiceSearch) climb(options []int) {
	// Where many tasks must all change before anything improves, the same option at
	// every point is the likeliest way out.
	for option := range min(slices.Max(options), 4) {
		choices := make([]int, len(options))
		for i, count := range options {
			choices[i] = min(option, count-1)
		}
		s.consider(choices)
	}
	for improved := true; improved; {
		improved = false
		for i, count := range options {
			for option := 0; option < count && s.budget > 0; option++ {
				if s.best.Selection.Choices[i] == option {
					continue
				}
				choices := slices.Clone(s.best.Selection.Choices)
				choices[i] = option
				improved = s.consider(choices) || improved
			}
		}
	}
}

// skipCollisions finds the dates of a series that do not fit. If the client allows
// it they are left out, and otherwise the refusal names them.
func (p *Placer) skipCollisions(c candidate) (sketch, error) {
	cause := explainer{placer: p}.causeOfDelay(c.sketch).Clauses()
	var dates []string
	effort := 10 * choiceEffort
	for c.err == nil && c.Late >= 0 {
		late := lateDates(c.sketch)
		// A date that is pushed back may be all that is in the way of the next, so
		// dates are left out one at a time while the effort lasts.
		if effort > 0 {
			late = late[:1]
		}
		effort -= len(c.Placements)
		dates = append(dates, late...)
		selection := c.Selection
		selection.Skipped = slices.Concat(selection.Skipped, late)
		c = p.try(selection)
	}
	if c.err == nil && c.Workflow.Repeat.Skip {
		p.Reading = c.Reading
		return c.sketch, nil
	}
	if c.err != nil && agreement.CodeOf(c.err) == "" {
		return sketch{}, c.err
	}
	fault := agreement.DoesNotFit.In("Repeat", "it does not fit on %s%s", strings.Join(dates, ", "), cause)
	if c.err == nil {
		repeat := *c.Workflow.Repeat
		repeat.Skip = true
		draft := p.Offer.Draft()
		draft.SetRelation(repeat)
		fault.Alternative = p.alternative(draft, c.sketch)
	}
	return sketch{}, fault
}

func lateDates(s sketch) []string {
	var dates []string
	for i, task := range s.problem.Workflow.Tasks {
		if task.Lateness(s.Placements[i].Span) > 0 && s.Placements[i].End > s.problem.Now {
			dates = append(dates, cmp.Or(task.Date, task.Name))
		}
	}
	return slices.Compact(dates)
}
