package agreement

import (
	"iter"
	"slices"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/xmltree"
)

// Term is a *Compositor, *Description, *Reference, *Properties or *Guarantee.
type Term interface {
	// Element returns the term's place in the document.
	Element() *etree.Element
}

type place struct{ element *etree.Element }

func (p place) Element() *etree.Element { return p.element }

// Operator says how many of a compositor's terms must hold.
type Operator string

// The operators, named as their elements are.
const (
	All        Operator = "All"
	ExactlyOne Operator = "ExactlyOne"
	OneOrMore  Operator = "OneOrMore"
)

// Compositor combines terms.
type Compositor struct {
	place
	Operator Operator
	Terms    []Term
}

// ServiceTerm has the fields that Description, Reference and Properties share.
type ServiceTerm struct {
	place
	Name, Service string
}

// Content returns the element that the term holds, which is never nil. Text, or
// nothing at all, comes wrapped in p:Text.
func (s ServiceTerm) Content() *etree.Element { return xmltree.FirstChild(s.element) }

// Description is a ServiceDescriptionTerm.
type Description struct{ ServiceTerm }

// Reference is a ServiceReference.
type Reference struct{ ServiceTerm }

// Properties is a ServiceProperties term: the measurable variables of a service.
type Properties struct {
	ServiceTerm
	Variables []Variable
}

// Variable names a measurable value.
type Variable struct {
	Name, Metric string
	Location     *etree.Element
}

// Guarantee is a GuaranteeTerm.
type Guarantee struct {
	place
	Name      string
	Obligated string
	Scope     []string       // services; empty for all
	Condition *etree.Element // the QualifyingCondition, or nil
	Objective *etree.Element // the CustomServiceLevel
	Values    *etree.Element // the BusinessValueList
}

// Leaves yields the terms at every depth, but for the compositors.
func (c *Compositor) Leaves() iter.Seq[Term] {
	return func(yield func(Term) bool) { c.leaves(yield) }
}

func (c *Compositor) leaves(yield func(Term) bool) bool {
	for _, term := range c.Terms {
		if inner, ok := term.(*Compositor); ok && !inner.leaves(yield) || !ok && !yield(term) {
			return false
		}
	}
	return true
}

// TermsOf yields the terms of one type at every depth.
func TermsOf[T Term](c *Compositor) iter.Seq[T] {
	return func(yield func(T) bool) {
		for term := range c.Leaves() {
			if t, ok := term.(T); ok && !yield(t) {
				return
			}
		}
	}
}

func readCompositor(operator Operator, e *etree.Element) *Compositor {
	c := &Compositor{place: place{e}, Operator: operator}
	for child := range xmltree.Children(e) {
		c.Terms = append(c.Terms, readTerm(child))
	}
	return c
}

func readTerm(e *etree.Element) Term {
	service := ServiceTerm{place{e}, WSAG.Attr(e, "Name"), WSAG.Attr(e, "ServiceName")}
	switch e.Tag {
	case "ServiceDescriptionTerm":
		return &Description{service}
	case "ServiceReference":
		return &Reference{service}
	case "ServiceProperties":
		p := &Properties{ServiceTerm: service}
		for v := range xmltree.Children(service.Content()) {
			p.Variables = append(p.Variables, Variable{WSAG.Attr(v, "Name"), WSAG.Attr(v, "Metric"), WSAG.Find(v, "Location")})
		}
		return p
	case "GuaranteeTerm":
		return readGuarantee(e)
	}
	return readCompositor(Operator(e.Tag), e)
}

func readGuarantee(e *etree.Element) *Guarantee {
	g := &Guarantee{
		place:     place{e},
		Name:      WSAG.Attr(e, "Name"),
		Obligated: WSAG.Attr(e, "Obligated"),
		Condition: WSAG.Find(e, "QualifyingCondition"),
		Objective: WSAG.Find(e, "ServiceLevelObjective", "CustomServiceLevel"),
		Values:    WSAG.Find(e, "BusinessValueList"),
	}
	if g.Objective == nil {
		g.Objective = WSAG.Find(e, "ServiceLevelObjective", "KPITarget", "CustomServiceLevel")
	}
	for scope := range WSAG.Children(e, "ServiceScope") {
		if service := WSAG.Attr(scope, "ServiceName"); service != "" {
			g.Scope = append(g.Scope, service)
		}
	}
	return g
}

// SoleTerm returns the element with that name in Parley's namespace, if the document's terms
// hold nothing else. Otherwise it returns nil.
func (d *Document) SoleTerm(name string) *etree.Element {
	if terms := slices.Collect(d.Terms.Leaves()); len(terms) == 1 {
		if term, ok := terms[0].(*Description); ok && Parley.Is(term.Content(), name) {
			return term.Content()
		}
	}
	return nil
}
