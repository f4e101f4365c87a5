// Package templates keeps agreement templates, and checks that an offer
// complies with the creation constraints of the one that it names.
package templates

import (
	"fmt"
	"io/fs"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
)

// maxBreaches bounds the breaches that a refusal lists. Each broken item is still listed once.
const maxBreaches = 100

// Template is a template with its constraints compiled. It is safe for
// concurrent use.
type Template struct {
	*agreement.Document
	items []*Item
	caps  map[*Item][]taskCap // only under the id of a built-in template
}

// Compile prepares a template. It refuses one with a constraint that it could
// not evaluate, since that would let every offer pass. The fault is an
// UnknownTerm if the constraint is sound but in a language that Parley lacks.
func Compile(doc *agreement.Document) (*Template, error) {
	if doc.Kind != agreement.TemplateKind {
		return nil, agreement.Invalid.Fault("the document is an %s, not a Template", doc.Kind)
	}
	t := &Template{Document: doc, caps: map[*Item][]taskCap{}}
	_, notBuiltin := fs.Stat(builtinFiles, "builtin/"+doc.ID+".xml")
	for e := range xmltree.Children(agreement.WSAG.Find(doc.Root(), "CreationConstraints")) {
		it, err := CompileItem(e, doc.Root())
		if err != nil {
			return nil, err
		}
		for _, branch := range it.path.Branches() {
			if root := branch.Root; root.Local != "" && root != agreement.WSAG.Name(string(agreement.OfferKind)) {
				return nil, agreement.Invalid.At(e, "its Location can select nothing: it starts at %s, and an offer's root is wsag:AgreementOffer", root.Local)
			}
			if c, ok := capOf(it.facets, branch); ok && notBuiltin == nil {
				t.caps[it] = append(t.caps[it], c)
			}
		}
		t.items = append(t.items, it)
	}
	return t, nil
}

// Breaches words each way in which the offer breaks the template: the item, the
// value found, and the rule.
func (t *Template) Breaches(offer *agreement.Document) []string {
	var breaches []string
	want, got := t.Context.Responder, offer.Context.Responder
	if want != "" && got != "" && got != want {
		breaches = append(breaches, fmt.Sprintf("AgreementResponder is %q, not %q", got, want))
	}
	var tasks []*task
	if len(t.caps) > 0 {
		tasks = tasksOf(offer)
	}
	budget := NewBudget()
	for _, it := range t.items {
		found := it.Check(offer.Root(), budget)
		for _, c := range t.caps[it] {
			if len(found) == 0 {
				found = it.named(c.check(offer.Root(), tasks, budget))
			}
		}
		breaches = append(breaches, found[:min(len(found), max(1, maxBreaches-len(breaches)))]...)
		if *budget < 0 {
			break // the item that used it up is broken, and the rest cannot be told
		}
	}
	return breaches
}

// Comply returns a Fault that lists the offer's breaches, or nil.
func (t *Template) Comply(offer *agreement.Document) error {
	if breaches := t.Breaches(offer); len(breaches) > 0 {
		return agreement.NotCompliant.In("template "+t.ID, "%s", strings.Join(breaches, "; "))
	}
	return nil
}
