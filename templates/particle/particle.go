// Package particle checks the children of an element against one of XML
// Schema's content models: a sequence, a choice, an all or a group.
package particle

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/templates/facet"
	"parley.example/parley/templates/location"
)

// maxBreaches bounds the breaches that one check returns.
const maxBreaches = 100

// Model is a compiled particle. It is safe for concurrent use.
type Model struct {
	top        *particle
	typed      []*declaration // the elements whose content is constrained
	attributes []*declaration
}

// kind is the name of a particle's element.
type kind string

const (
	element  kind = "element"
	wildcard kind = "any"
	sequence kind = "sequence"
	choice   kind = "choice"
	all      kind = "all"
)

type particle struct {
	kind        kind
	least, most int
	element     *declaration
	namespaces  []string // of a wildcard
	parts       []*particle
}

type declaration struct {
	name    xmltree.Name
	global  bool // otherwise it is in its parent's namespace, or in none
	use     string
	text    *facet.Restriction
	content *Model
}

func (d *declaration) names(name xmltree.Name, parentSpace string) bool {
	return name.Local == d.name.Local && (name.Space == d.name.Space || !d.global && name.Space == parentSpace)
}

// declare notes what an element must hold. XML Schema gives a name one type
// throughout a model, so content can be checked apart from order.
func (m *Model) declare(d *declaration) error {
	if d.text == nil && d.content == nil {
		return nil
	}
	switch i := slices.IndexFunc(m.typed, func(other *declaration) bool { return other.name == d.name }); {
	case i < 0:
		m.typed = append(m.typed, d)
	case !reflect.DeepEqual(m.typed[i], d):
		return errors.New(d.name.Local + " is declared twice, with different types")
	}
	return nil
}

// Check words each way in which e breaks the model. Its answer means nothing if
// it leaves the budget overdrawn.
func (m *Model) Check(e *etree.Element, budget *location.Budget) []string {
	run := matcher{space: xmltree.NameOf(e).Space, budget: budget}
	for child := range xmltree.Children(e) {
		run.children = append(run.children, xmltree.NameOf(child))
	}
	var breaches []string
	if budget.Spend(len(e.Child)) && !slices.Contains(run.repeat(m.top, []int{0}), len(run.children)) {
		breaches = append(breaches, fmt.Sprintf("%s at %s breaks %.400s", run.finding(), xmltree.Path(e), m.top))
	}
	for _, d := range m.attributes {
		i := slices.IndexFunc(e.Attr, func(a etree.Attr) bool { return d.names(xmltree.AttrName(e, a), run.space) })
		if i < 0 && d.use == "required" || i >= 0 && d.use == "prohibited" {
			breaches = append(breaches, fmt.Sprintf("the attribute %s is %s at %s", d.name.Local, d.use, xmltree.Path(e)))
		} else if i >= 0 && d.text != nil {
			breaches = append(breaches, CheckValue(d.text, location.Node{Element: e, Attr: &e.Attr[i]}, budget)...)
		}
	}
	for _, d := range m.typed {
		for child := range xmltree.Children(e) {
			switch {
			case !budget.Spend(1) || len(breaches) >= maxBreaches:
				return breaches
			case child.Tag != d.name.Local || !d.names(xmltree.NameOf(child), run.space):
			case d.content != nil:
				breaches = append(breaches, d.content.Check(child, budget)...)
			default:
				breaches = append(breaches, CheckValue(d.text, location.Node{Element: child}, budget)...)
			}
		}
	}
	return breaches
}

// CheckValue describes each way in which a node's text breaks a restriction. For an element
// that holds others, such as a JSDL range, it checks each value inside.
func CheckValue(r *facet.Restriction, node location.Node, budget *location.Budget) []string {
	attr := ""
	if node.Attr != nil {
		attr = node.Attr.Key
	}
	var breaches []string
	if attr == "" && xmltree.FirstChild(node.Element) != nil {
		for child := range xmltree.Children(node.Element) {
			if len(breaches) < maxBreaches && budget.Spend(1) {
				breaches = append(breaches, CheckValue(r, location.Node{Element: child}, budget)...)
			}
		}
		if xmltree.Text(node.Element) == "" {
			return breaches
		}
	}
	if text := node.Value(); budget.Spend(r.Cost(text)) {
		if broken := r.Check(text, agreement.TypeOf(node.Element, attr)); len(broken) > 0 {
			breaches = append(breaches, fmt.Sprintf("%.60q at %s breaks %s", strings.TrimSpace(text), node, strings.Join(broken, " and ")))
		}
	}
	return breaches
}

// String writes the particle much as a DTD would.
func (p *particle) String() string {
	var text string
	switch p.kind {
	case element:
		text = p.element.name.Local
	case wildcard:
		text = "any(" + strings.Join(p.namespaces, " ") + ")"
	default:
		parts := make([]string, len(p.parts))
		for i, part := range p.parts {
			parts[i] = part.String()
		}
		text = string(p.kind) + "(" + strings.Join(parts, ", ") + ")"
	}
	switch {
	case p.most == unbounded:
		return fmt.Sprintf("%s{%d,}", text, p.least)
	case p.most > 1:
		return fmt.Sprintf("%s{%d,%d}", text, p.least, p.most)
	case p.least == 0:
		return text + "?"
	}
	return text
}
