// Package templates keeps agreement templates, and checks that an offer
// complies with the creation constraints of the one that it names.
package templates

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/templates/facet"
	"parley.example/parley/templates/location"
)

const (
	// maxSteps bounds the work of checking one offer, at about a second.
	maxSteps = 50_000_000
	// maxBreaches bounds how many a refusal lists.
	maxBreaches = 100
)

// Template is a template with its constraints compiled. It is safe for
// concurrent use.
type Template struct {
	*agreement.Document
	items []item
}

// item is one creation constraint.
type item struct {
	name   string
	path   *location.Path
	facets *facet.Restriction
}

// Compile prepares a template. It refuses one with a constraint that it could
// not evaluate, since that would let every offer pass.
func Compile(doc *agreement.Document) (*Template, error) {
	if doc.Kind != agreement.TemplateKind {
		return nil, agreement.Invalid.Fault("the document is an %s, not a Template", doc.Kind)
	}
	t := &Template{Document: doc}
	for e := range xmltree.Children(agreement.WSAG.Find(doc.Root(), "CreationConstraints")) {
		it, err := compileItem(e, doc.Root())
		if err != nil {
			return nil, agreement.Invalid.At(e, "%v", err)
		}
		it.name = cmp.Or(agreement.WSAG.Attr(e, "Name"), fmt.Sprint("item ", len(t.items)+1))
		t.items = append(t.items, it)
	}
	return t, nil
}

func compileItem(e, sample *etree.Element) (it item, err error) {
	if e.Tag != "Item" {
		return it, errors.New("a free-form constraint cannot be evaluated: write it as an Item")
	}
	if it.path, err = location.Compile(agreement.WSAG.Find(e, "Location")); err == nil {
		_, err = it.path.Select(sample, new(location.Budget(maxSteps)))
	}
	if err != nil {
		return it, fmt.Errorf("its Location: %w", err)
	}
	it.facets, err = facet.Compile(agreement.WSAG.Find(e, "ItemConstraint"))
	return it, err
}

// Comply returns a Fault that lists the constraints that the offer breaks, or nil.
func (t *Template) Comply(offer *agreement.Document) error {
	var breaches []string
	if want, got := t.Context.Responder, offer.Context.Responder; want != "" && got != "" && got != want {
		breaches = append(breaches, fmt.Sprintf("AgreementResponder is %q, not %q", got, want))
	}
	budget := location.Budget(maxSteps)
	for _, it := range t.items {
		nodes, err := it.path.Select(offer.Root(), &budget)
		if err != nil {
			return agreement.NotCompliant.In("template "+t.ID, "%s: %v", it.name, err)
		}
		for _, node := range nodes {
			attr := ""
			if node.Attr != nil {
				attr = node.Attr.Key
			}
			broken := it.facets.Check(node.Value(), agreement.TypeOf(node.Element, attr))
			if len(broken) > 0 && len(breaches) < maxBreaches {
				breaches = append(breaches, fmt.Sprintf("%s: %.60q at %s breaks %s",
					it.name, strings.TrimSpace(node.Value()), node, strings.Join(broken, " and ")))
			}
		}
	}
	if len(breaches) > 0 {
		return agreement.NotCompliant.In("template "+t.ID, "%s", strings.Join(breaches, "; "))
	}
	return nil
}
