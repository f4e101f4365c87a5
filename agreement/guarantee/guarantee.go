// Package guarantee compiles an offer's guarantees, judges them on the values
// of their variables, and counts out their penalties and rewards. It reads no
// clock and stores nothing.
package guarantee

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
)

// MaxTerms bounds the guarantees of one offer that have an expression, a
// penalty or a reward.
const MaxTerms = 1000

// Set is the guarantees of an offer that need watching. It is safe for
// concurrent use.
type Set struct {
	Terms []*Term
	// Pushed has the variables that measurements give, by name.
	Pushed map[string]*Variable
	// Notes lists the assumptions that were made in reading the guarantees.
	Notes []string

	declared map[string][]*Variable
}

// Term is one guarantee.
type Term struct {
	Name       string
	Obligated  string // a party
	Importance int64
	// Variables are those of the objective and the qualifying condition.
	Variables []*Variable

	objective *predicate // nil if the provider judges the term
	condition *predicate // nil if it always applies
	policies  []burst    // if there are any, a breach is a violation only as part of one
	clauses   []clause
}

// Compile returns an offer's guarantees that have an expression, a penalty or a
// reward, or nil if there are none. Its errors are Faults.
func Compile(offer *agreement.Document) (*Set, error) {
	var s *Set
	for g := range agreement.TermsOf[*agreement.Guarantee](offer.Terms) {
		if !IsExpression(g) && xmltree.FirstChild(g.Values) == nil {
			continue
		}
		clauses, err := readClauses(g.Values)
		if err != nil {
			return nil, err
		}
		if !IsExpression(g) && len(clauses) == 0 {
			continue
		}
		if s == nil {
			s, err = declare(offer)
			if err != nil {
				return nil, err
			}
		}
		if err := s.add(g, clauses); err != nil {
			return nil, err
		}
	}
	if s == nil {
		return nil, nil
	}
	return s, s.checkNames(offer)
}

// IsExpression reports whether a guarantee's objective is text.
func IsExpression(g *agreement.Guarantee) bool {
	return xmltree.FirstChild(g.Objective) == nil && xmltree.Text(g.Objective) != ""
}

func (s *Set) add(g *agreement.Guarantee, clauses []clause) error {
	if len(s.Terms) == MaxTerms {
		return agreement.TooLarge.Fault("more than %d guarantees have an expression, a penalty or a reward", MaxTerms)
	}
	t := &Term{Name: g.Name, Obligated: cmp.Or(g.Obligated, api.ProviderParty), clauses: clauses}
	// The grammar has checked that this is a number. ParseInt caps one that is too large.
	t.Importance, _ = strconv.ParseInt(xmltree.Text(agreement.WSAG.Find(g.Values, "Importance")), 10, 64)
	s.Terms = append(s.Terms, t)
	if !IsExpression(g) {
		return nil
	}
	var err error
	if text := xmltree.Text(g.Objective); isAtos(text) {
		t.objective, t.policies, err = s.compileAtos(text, g)
	} else {
		t.objective, err = s.compileExpression(text, g.Scope)
	}
	if err != nil {
		return agreement.Invalid.At(g.Objective, "%v", err)
	}
	switch text := xmltree.Text(g.Condition); {
	case xmltree.FirstChild(g.Condition) != nil:
		return agreement.UnknownTerm.At(g.Condition, "a condition must be an expression")
	case isAtosSampling(text):
		s.Notes = append(s.Notes, fmt.Sprintf("guarantee %q: every measurement is assessed, whatever the samplingperiodfactor", g.Name))
	case isAtos(text):
		t.condition, _, err = s.compileAtos(text, g)
	case text != "":
		t.condition, err = s.compileExpression(text, g.Scope)
	}
	if err != nil {
		return agreement.Invalid.At(g.Condition, "%v", err)
	}
	t.Variables = slices.Clone(t.objective.variables)
	if t.condition != nil {
		for _, v := range t.condition.variables {
			if !slices.Contains(t.Variables, v) {
				t.Variables = append(t.Variables, v)
			}
		}
	}
	return nil
}

// checkNames refuses guarantees that share a name, since their states are reported by name.
func (s *Set) checkNames(offer *agreement.Document) error {
	uses := map[string]int{}
	for _, t := range s.Terms {
		uses[t.Name] = 1
	}
	for g := range agreement.TermsOf[*agreement.Guarantee](offer.Terms) {
		uses[g.Name] *= 2
		if uses[g.Name] > 2 {
			return agreement.Invalid.At(g.Element(), "another GuaranteeTerm has the same name")
		}
	}
	return nil
}

// Expressed reports whether the term is judged by an expression, and not by the provider.
func (t *Term) Expressed() bool { return t.objective != nil }

// Standing reports whether the term is judged on the agreement alone, with no measurements.
func (t *Term) Standing() bool {
	return t.Expressed() && !slices.ContainsFunc(t.Variables, (*Variable).Pushed)
}

// Concerns reports whether a measurement has any variable of the term, and whether it is a new
// observation of the service. A measurement that bears only on the qualifying condition is not
// an observation.
func (t *Term) Concerns(m agreement.Measurement) (concerns, observes bool) {
	measured := func(v *Variable) bool { return v.Pushed() && m.Values[v.Name] != nil }
	if !slices.ContainsFunc(t.Variables, measured) {
		return false, false
	}
	own := t.objective.variables
	return true, slices.ContainsFunc(own, measured) || !slices.ContainsFunc(own, (*Variable).Pushed)
}

// Judge says how an expressed term stands. It is NotDetermined if a value is
// missing or the qualifying condition does not hold.
func (t *Term) Judge(values Values) api.GuaranteeState {
	if t.condition != nil && t.condition.judge(values) != api.Fulfilled {
		return api.NotDetermined
	}
	return t.objective.judge(values)
}

// Evidence describes the objective and the values that break it.
func (t *Term) Evidence(values Values) string {
	parts := []string{t.objective.text + " does not hold"}
	for _, v := range t.Variables {
		parts = append(parts, v.Name+" = "+values[v].text)
	}
	return strings.Join(parts, "; ")
}
