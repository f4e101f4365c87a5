// Package templates keeps agreement templates, and checks that an offer
// complies with the creation constraints of the one that it names.
package templates

import (
	"fmt"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
)

// maxBreaches bounds how many a refusal lists.
const maxBreaches = 100

// Template is a template with its constraints compiled. It is safe for
// concurrent use.
type Template struct {
	*agreement.Document
	items []*Item
}

// Compile prepares a template. It refuses one with a constraint that it could
// not evaluate, since that would let every offer pass.
func Compile(doc *agreement.Document) (*Template, error) {
	if doc.Kind != agreement.TemplateKind {
		return nil, agreement.Invalid.Fault("the document is an %s, not a Template", doc.Kind)
	}
	t := &Template{Document: doc}
	for e := range xmltree.Children(agreement.WSAG.Find(doc.Root(), "CreationConstraints")) {
		it, err := CompileItem(e, doc.Root())
		if err != nil {
			return nil, err
		}
		t.items = append(t.items, it)
	}
	return t, nil
}

// Comply returns a Fault that lists the constraints that the offer breaks, or nil.
func (t *Template) Comply(offer *agreement.Document) error {
	var breaches []string
	if want, got := t.Context.Responder, offer.Context.Responder; want != "" && got != "" && got != want {
		breaches = append(breaches, fmt.Sprintf("AgreementResponder is %q, not %q", got, want))
	}
	budget := NewBudget()
	for _, it := range t.items {
		breaches = append(breaches, it.Check(offer.Root(), budget)...)
	}
	if len(breaches) > 0 {
		return agreement.NotCompliant.In("template "+t.ID, "%s", strings.Join(breaches[:min(len(breaches), maxBreaches)], "; "))
	}
	return nil
}
