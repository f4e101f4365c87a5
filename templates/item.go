package templates

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/templates/facet"
	"parley.example/parley/templates/location"
)

// NewBudget returns the steps that checking one offer may take: about a second.
func NewBudget() *location.Budget { return new(location.Budget(50_000_000)) }

// Item is one constraint, of a template or of a negotiation offer. It is safe
// for concurrent use.
type Item struct {
	Name   string
	path   *location.Path
	facets *facet.Restriction
}

// CompileItem prepares an Item or a free-form Constraint, and tries it on the
// root of a sample document. Its errors are Faults.
func CompileItem(e, sample *etree.Element) (*Item, error) {
	if e.Tag != "Item" {
		return nil, agreement.Invalid.At(e, "a free-form constraint cannot be evaluated: write it as an Item")
	}
	it := &Item{Name: cmp.Or(agreement.WSAG.Attr(e, "Name"), "an unnamed item")}
	var err error
	if it.path, err = location.Compile(agreement.WSAG.Find(e, "Location")); err == nil {
		_, err = it.path.Select(sample, NewBudget())
	}
	if err != nil {
		return nil, agreement.Invalid.At(e, "its Location: %v", err)
	}
	if it.facets, err = facet.Compile(agreement.WSAG.Find(e, "ItemConstraint")); err != nil {
		return nil, agreement.Invalid.At(e, "%v", err)
	}
	return it, nil
}

// Check words each way in which the document under root breaks the item. An
// item that cannot be evaluated within the budget is broken.
func (it *Item) Check(root *etree.Element, budget *location.Budget) []string {
	nodes, err := it.path.Select(root, budget)
	if err != nil {
		return []string{fmt.Sprintf("%s: %v", it.Name, err)}
	}
	var breaches []string
	for _, node := range nodes {
		attr := ""
		if node.Attr != nil {
			attr = node.Attr.Key
		}
		broken := it.facets.Check(node.Value(), agreement.TypeOf(node.Element, attr))
		if len(broken) > 0 && len(breaches) < maxBreaches {
			breaches = append(breaches, fmt.Sprintf("%s: %.60q at %s breaks %s",
				it.Name, strings.TrimSpace(node.Value()), node, strings.Join(broken, " and ")))
		}
	}
	return breaches
}
