package templates

import (
	"cmp"
	"fmt"
	"math"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/templates/facet"
	"parley.example/parley/templates/location"
	"parley.example/parley/templates/particle"
)

// NewBudget returns the steps that checking one offer may take: about a second.
func NewBudget() *location.Budget { return new(location.Budget(50_000_000)) }

// engine is the namespace of WSAG4J's annotations.
var engine = xmltree.Namespace{URI: "http://schemas.scai.fraunhofer.de/2008/11/wsag4j/engine"}

// multiplicities gives the least and the most nodes that a location may select.
var multiplicities = map[string][2]int{"0_TO_1": {0, 1}, "0_TO_N": {0, math.MaxInt}, "1": {1, 1}, "1_TO_N": {1, math.MaxInt}}

// Item is one constraint, of a template or of a negotiation offer. It is safe
// for concurrent use.
type Item struct {
	Name         string
	path         *location.Path
	multiplicity string
	// At most one of these is set.
	facets *facet.Restriction
	model  *particle.Model
}

// CompileItem prepares an Item, and tries it on the root of a sample document.
// Its errors are Faults; a free-form Constraint gives an UnknownTerm.
func CompileItem(e, sample *etree.Element) (*Item, error) {
	if e.Tag != "Item" {
		return nil, agreement.UnknownTerm.At(e, "a free-form constraint cannot be evaluated: write it as an Item")
	}
	it := &Item{Name: cmp.Or(e.SelectAttrValue("Name", ""), "an unnamed item"), multiplicity: "0_TO_N"}
	var err error
	it.path, err = location.Compile(agreement.WSAG.Find(e, "Location"))
	if err != nil {
		return nil, agreement.Invalid.At(e, "its Location: %v", err)
	}
	_, err = it.path.Select(sample, NewBudget())
	if err != nil {
		return nil, agreement.Invalid.At(e, "its Location: %v", err)
	}
	if annotation := engine.Find(e, "ConstraintAnnotation"); annotation != nil {
		it.multiplicity = xmltree.Text(annotation.SelectElement("Multiplicity"))
		if _, ok := multiplicities[it.multiplicity]; !ok {
			return nil, agreement.Invalid.At(e, "its Multiplicity, %.40q, is not 0_TO_1, 0_TO_N, 1 or 1_TO_N", it.multiplicity)
		}
	}
	switch constraint := agreement.WSAG.Find(e, "ItemConstraint"); {
	case constraint == nil:
		return nil, agreement.Invalid.At(e, "ItemConstraint is missing")
	case xmltree.Text(constraint) != "":
		return nil, agreement.Invalid.At(constraint, "the text %.30q does not belong here", xmltree.Text(constraint))
	case particle.Find(constraint) != nil:
		it.model, err = particle.Compile(constraint)
	case xmltree.FirstChild(constraint) != nil:
		it.facets, err = facet.Compile(constraint)
	}
	if err != nil {
		return nil, agreement.Invalid.At(e, "%v", err)
	}
	return it, nil
}

// Check describes each way in which the document under root breaks the item. An item that
// cannot be evaluated within the budget counts as broken.
func (it *Item) Check(root *etree.Element, budget *location.Budget) []string {
	nodes, err := it.path.Select(root, budget)
	if err != nil {
		return it.named([]string{err.Error()})
	}
	var breaches []string
	if allowed := multiplicities[it.multiplicity]; len(nodes) < allowed[0] || len(nodes) > allowed[1] {
		breaches = append(breaches, fmt.Sprintf("finding %d nodes at its Location breaks multiplicity %s", len(nodes), it.multiplicity))
	}
	for _, node := range nodes {
		switch {
		case len(breaches) >= maxBreaches:
		case it.facets != nil:
			breaches = append(breaches, particle.CheckValue(it.facets, node, budget)...)
		case it.model != nil && node.Attr != nil:
			breaches = append(breaches, fmt.Sprintf("%s is an attribute, so no particle can apply to it", node))
		case it.model != nil:
			breaches = append(breaches, it.model.Check(node.Element, budget)...)
		}
		if *budget < 0 {
			return it.named([]string{location.ErrBudget.Error()})
		}
	}
	return it.named(breaches)
}

func (it *Item) named(breaches []string) []string {
	for i, breach := range breaches {
		breaches[i] = it.Name + ": " + breach
	}
	return breaches
}
