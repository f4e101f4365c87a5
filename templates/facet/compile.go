package facet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
)

// standards are the namespaces whose types a document has already been held to
// when it was read.
var standards = []xmltree.Namespace{
	agreement.WSAG, agreement.JSDL, agreement.POSIX, agreement.HPCPA, agreement.WSAG4J, agreement.Advance, agreement.Parley,
}

// Named returns the type that a name such as "xs:int" stands for at e. It returns nil for a
// type that every parsed document satisfies.
func Named(e *etree.Element, qname string) (*Restriction, error) {
	name := xmltree.ResolveQName(e, qname)
	if t := builtins[name.Local]; t != nil && name.Space == agreement.XS.URI {
		return &Restriction{base: t, spacing: t.spacing, size: 1}, nil
	}
	if name == agreement.XS.Name("anyType") || slices.ContainsFunc(standards, func(ns xmltree.Namespace) bool { return ns.URI == name.Space }) {
		return nil, nil //nolint:nilnil // documented
	}
	return nil, fmt.Errorf("the type %s is not known: spell it out as a simpleType", qname)
}

// named returns the same type as Named, but a restriction that allows everything where Named
// returns nil.
func named(e *etree.Element, qname string) (*Restriction, error) {
	r, err := Named(e, qname)
	return cmp.Or(r, &Restriction{spacing: trim, size: 1}), err
}

// Compile reads the simpleType and the facets among the children of e, such as
// an ItemConstraint or an xs:restriction.
func Compile(e *etree.Element) (*Restriction, error) {
	r := &Restriction{spacing: trim, size: 1}
	if base := xmltree.Attr(e, "base"); base != "" {
		var err error
		r, err = named(e, base)
		if err != nil {
			return nil, err
		}
	}
	if inline := agreement.XS.Find(e, "simpleType"); inline != nil {
		inner, err := SimpleType(inline)
		if err != nil {
			return nil, err
		}
		r = &Restriction{base: inner.base, inner: inner, spacing: inner.spacing, size: inner.size}
	}
	inherited := r.spacing
	for child := range xmltree.Children(e) {
		if !agreement.XS.Has(child) {
			return nil, fmt.Errorf("<%s> is not a facet", child.FullTag())
		}
		if child.Tag == "annotation" || child == agreement.XS.Find(e, "simpleType") {
			continue
		}
		literal := xmltree.Attr(child, "value")
		if err := r.add(child, literal, inherited); err != nil {
			return nil, fmt.Errorf("%s: %w", child.Tag, cmp.Or(agreement.Unfilled(literal), err))
		}
		r.size++
	}
	return r, nil
}

// SimpleType reads an xs:simpleType: a restriction, a list or a union.
func SimpleType(e *etree.Element) (*Restriction, error) {
	if restriction := agreement.XS.Find(e, "restriction"); restriction != nil {
		return Compile(restriction)
	}
	variety := cmp.Or(agreement.XS.Find(e, "list"), agreement.XS.Find(e, "union"))
	if variety == nil {
		return nil, errors.New("a simpleType must hold a restriction, a list or a union")
	}
	r := &Restriction{spacing: preserve}
	add := func(member *Restriction, err error) error {
		if err != nil {
			return err
		}
		r.members = append(r.members, member)
		r.size += member.size
		return nil
	}
	for qname := range strings.FieldsSeq(xmltree.Attr(variety, "itemType") + " " + xmltree.Attr(variety, "memberTypes")) {
		if err := add(named(variety, qname)); err != nil {
			return nil, err
		}
	}
	for inline := range agreement.XS.Children(variety, "simpleType") {
		if err := add(SimpleType(inline)); err != nil {
			return nil, err
		}
	}
	switch {
	case len(r.members) == 0 || variety.Tag == "list" && len(r.members) > 1:
		return nil, errors.New("a list needs one type, and a union at least one")
	case variety.Tag == "list":
		r.item = r.members[0]
		r.members = nil
		r.spacing = collapse
	}
	return r, nil
}

// Fixed returns a restriction that allows one value of r, which may be nil.
func Fixed(r *Restriction, literal string) *Restriction {
	r = cmp.Or(r, &Restriction{spacing: trim})
	return &Restriction{base: r.base, inner: r, spacing: r.spacing, size: r.size + 1, enumeration: []string{r.spacing.apply(literal)}}
}

func (r *Restriction) add(e *etree.Element, literal string, inherited spacing) error {
	word := strings.TrimSpace(literal)
	switch e.Tag {
	case "whiteSpace":
		r.spacing = spacing(word)
		if r.spacing != preserve && r.spacing != replace && r.spacing != collapse {
			return fmt.Errorf("%.40q is not preserve, replace or collapse", literal)
		}
	case "enumeration":
		literal = inherited.apply(literal)
		r.enumeration = append(r.enumeration, literal)
		if r.base != nil {
			_, err := r.base.parse(literal)
			return err
		}
	case "pattern":
		form, err := compilePattern(literal)
		if err != nil {
			return fmt.Errorf("%.80q: %w", literal, err)
		}
		r.patterns = append(r.patterns, pattern{literal, form})
		r.size += len(literal) / 4
	case "length", "minLength", "maxLength", "totalDigits", "fractionDigits":
		n, err := strconv.ParseUint(strings.TrimPrefix(word, "+"), 10, 31)
		if err != nil {
			return fmt.Errorf("%.40q is not a count", literal)
		}
		if digits := strings.HasSuffix(e.Tag, "Digits"); r.base != nil && (digits && !r.base.exact || !digits && r.base.ordered) {
			return fmt.Errorf("it does not apply to an xs:%s", r.base.name)
		}
		r.counts = append(r.counts, count{e.Tag, word, int(n)})
	case "minInclusive", "minExclusive", "maxInclusive", "maxExclusive":
		if r.base != nil && !r.base.ordered {
			return fmt.Errorf("it does not apply to an xs:%s", r.base.name)
		}
		r.bounds = append(r.bounds, bound{e.Tag, word})
		_, err := r.boundType(nil, word).parse(word)
		return err
	default:
		return errors.New("it is not a facet, or does not belong among facets")
	}
	return nil
}
