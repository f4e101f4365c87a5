package bargain

import (
	"cmp"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/templates"
)

// constraints is the limits that an offer sets on the answers to it.
type constraints []constraint

type constraint struct {
	*templates.Item
	optional   bool
	importance int64
}

// compileConstraints returns the constraints that an offer sets.
func compileConstraints(o *agreement.NegotiationOffer) (constraints, error) {
	if o.Constraints == "" {
		return nil, nil
	}
	section, err := agreement.ReadXML([]byte(o.Constraints))
	if err != nil {
		return nil, err
	}
	sample, err := o.Element("NegotiationOffer")
	if err != nil {
		return nil, err
	}
	var all constraints
	for e := range xmltree.Children(section) {
		if !agreement.Neg.Is(e, "Item") && !agreement.WSAG.Is(e, "Constraint") {
			return nil, agreement.UnknownTerm.At(e, "a constraint is a neg:Item")
		}
		item, err := templates.CompileItem(e, sample)
		if err != nil {
			return nil, err
		}
		c := constraint{Item: item}
		all = append(all, c)
		if !agreement.Neg.Is(e, "Item") {
			continue
		}
		kind := agreement.Neg.Attr(e, "Type")
		if kind != "Required" && kind != "Optional" {
			return nil, agreement.Invalid.At(e, "neg:Type must be Required or Optional")
		}
		c.importance, err = xsd.ParseWhole(cmp.Or(agreement.Neg.Attr(e, "Importance"), "0"))
		if err != nil {
			return nil, agreement.Invalid.At(e, "neg:Importance: %v", err)
		}
		c.optional = kind == "Optional"
		all[len(all)-1] = c
	}
	return all, nil
}

// check returns how an offer breaks the required constraints, and the weight of
// the optional ones that it breaks. A location may start from NegotiationOffer,
// as in WSAG4J, or from AgreementOffer.
func (cs constraints) check(o *agreement.NegotiationOffer) (broken []string, penalty int64, err error) {
	if len(cs) == 0 {
		return nil, 0, nil
	}
	asNegotiated, err := o.Element("NegotiationOffer")
	if err != nil {
		return nil, 0, err
	}
	asOffered, err := agreement.ReadXML([]byte(o.Offer))
	if err != nil {
		return nil, 0, err
	}
	budget := templates.NewBudget()
	for _, c := range cs {
		breaches := c.Check(asNegotiated, budget)
		if len(breaches) == 0 {
			breaches = c.Check(asOffered, budget)
		}
		if !c.optional {
			broken = slices.Concat(broken, breaches)
		} else if len(breaches) > 0 {
			penalty += 1 + max(0, min(c.importance, 1<<32))
		}
	}
	return broken, penalty, nil
}
