package particle

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/templates/facet"
)

// maxParticles bounds a model once its groups are expanded. The bound also stops the expansion
// of a group that contains itself.
const maxParticles = 2000

const unbounded = math.MaxInt32

// Find returns the sequence, choice, all or group among e's children, or nil.
func Find(e *etree.Element) *etree.Element {
	for child := range xmltree.Children(e) {
		if t := child.Tag; (t == "sequence" || t == "choice" || t == "all" || t == "group") && agreement.XS.Has(child) {
			return child
		}
	}
	return nil
}

// Compile reads the particle and the attributes among the children of e, an
// ItemConstraint or an xs:complexType. A group is looked for, by its name,
// anywhere in e's document.
func Compile(e *etree.Element) (*Model, error) { return new(compiler).model(e) }

type compiler struct {
	particles int
	groups    map[string]*etree.Element
}

func (c *compiler) model(e *etree.Element) (*Model, error) {
	m := &Model{}
	top := Find(e)
	for child := range xmltree.Children(e) {
		var err error
		switch {
		case child == top:
			m.top, err = c.particle(child, m)
		case agreement.XS.Is(child, "attribute"):
			var d *declaration
			d, err = c.declaration(child)
			m.attributes = append(m.attributes, d)
		case !agreement.XS.Is(child, "annotation"):
			err = fmt.Errorf("<%s> cannot be evaluated in or beside a particle", child.FullTag())
		}
		if err != nil {
			return nil, err
		}
	}
	m.top = cmp.Or(m.top, &particle{kind: sequence, least: 1, most: 1})
	return m, nil
}

// particle compiles one particle. It returns nil if maxOccurs is 0, since such a particle is
// as good as absent.
func (c *compiler) particle(e *etree.Element, m *Model) (p *particle, err error) {
	c.particles++
	if c.particles > maxParticles {
		return nil, fmt.Errorf("it has more than %d particles, or a group that holds itself", maxParticles)
	}
	p = &particle{kind: kind(e.Tag)}
	p.least, p.most, err = occurs(e)
	if err != nil || p.most == 0 {
		return nil, err
	}
	switch {
	case !agreement.XS.Has(e):
	case p.kind == element:
		p.element, err = c.declaration(e)
		if err != nil {
			return p, err
		}
		err = m.declare(p.element)
		return p, err
	case p.kind == wildcard:
		p.namespaces = strings.Fields(e.SelectAttrValue("namespace", "##any"))
		return p, nil
	case e.Tag == "group":
		if ref := xmltree.Attr(e, "ref"); ref != "" {
			e = c.group(e, xmltree.ResolveQName(e, ref).Local)
			if e == nil {
				return nil, fmt.Errorf("the group %s is not defined: put an xs:group of that name after the ItemConstraint", ref)
			}
		}
		p.kind = sequence
		return p, c.parts(p, e, m)
	case p.kind == sequence || p.kind == choice || p.kind == all:
		return p, c.parts(p, e, m)
	}
	return nil, fmt.Errorf("<%s> is not a particle", e.FullTag())
}

func (c *compiler) parts(p *particle, e *etree.Element, m *Model) error {
	for child := range xmltree.Children(e) {
		if agreement.XS.Is(child, "annotation") {
			continue
		}
		part, err := c.particle(child, m)
		switch {
		case err != nil:
			return err
		case part == nil:
		case p.kind == all && part.kind != element:
			return errors.New("an xs:all holds only elements")
		default:
			p.parts = append(p.parts, part)
		}
	}
	return nil
}

func (c *compiler) group(near *etree.Element, name string) *etree.Element {
	if c.groups == nil {
		c.groups = map[string]*etree.Element{}
		for _, e := range near.FindElements("//group[@name]") {
			if agreement.XS.Has(e) {
				c.groups[xmltree.Attr(e, "name")] = e
			}
		}
	}
	return c.groups[name]
}

func occurs(e *etree.Element) (least, most int, err error) {
	count := func(attr string) int {
		text := strings.TrimSpace(e.SelectAttrValue(attr, "1"))
		if text == "unbounded" && attr == "maxOccurs" {
			return unbounded
		}
		n, failure := strconv.ParseUint(text, 10, 31)
		if failure != nil {
			err = cmp.Or(agreement.Unfilled(text), fmt.Errorf("%s: %.40q is not a count", attr, text))
		}
		return int(n)
	}
	// A bare maxOccurs="0" is strictly an error, but can only mean "forbidden".
	least, most = count("minOccurs"), count("maxOccurs")
	if err != nil {
		return least, most, err
	}
	if least > most && e.SelectAttr("minOccurs") != nil {
		return least, most, fmt.Errorf("minOccurs, %d, is above maxOccurs, %d", least, most)
	}
	return least, most, nil
}

// declaration reads an xs:element or an xs:attribute.
func (c *compiler) declaration(e *etree.Element) (d *declaration, err error) {
	d = &declaration{name: xmltree.Name{Local: strings.TrimSpace(xmltree.Attr(e, "name"))}, use: xmltree.Attr(e, "use")}
	if ref := xmltree.Attr(e, "ref"); ref != "" {
		d.name = xmltree.ResolveQName(e, ref)
		d.global = true
		if d.name.Space == "" && strings.Contains(ref, ":") {
			return nil, fmt.Errorf("the prefix of %s is not declared", ref)
		}
	}
	if d.name.Local == "" {
		return nil, fmt.Errorf("an xs:%s needs a name or a ref", e.Tag)
	}
	if qname := xmltree.Attr(e, "type"); qname != "" {
		d.text, err = facet.Named(e, qname)
	}
	for child := range xmltree.Children(e) {
		switch {
		case err != nil, agreement.XS.Is(child, "annotation"):
		case agreement.XS.Is(child, "simpleType"):
			d.text, err = facet.SimpleType(child)
		case agreement.XS.Is(child, "complexType"):
			d.content, err = c.model(child)
		default:
			err = fmt.Errorf("<%s> cannot be evaluated", child.FullTag())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.name.Local, err)
	}
	if fixed := e.SelectAttr("fixed"); fixed != nil {
		d.text = facet.Fixed(d.text, fixed.Value)
	}
	return d, nil
}
