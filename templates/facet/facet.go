// Package facet checks a text against XML Schema's constraining facets.
package facet

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
)

// Restriction is a set of facets, over a base type or another restriction.
type Restriction struct {
	base        *primitive   // nil to take the type of the node that is checked
	inner       *Restriction // an inline simpleType
	limits      []limit
	enumeration []string
	patterns    []pattern
}

// limit is a facet that has one value.
type limit struct{ facet, value string }

type pattern struct {
	source string
	form   *regexp.Regexp
}

// bounds says how a value may compare with each of the bounding facets.
var bounds = map[string][]order{
	"minInclusive": {equal, greater}, "minExclusive": {greater},
	"maxInclusive": {less, equal}, "maxExclusive": {less},
}

// Compile reads the facets among the children of e, which is an ItemConstraint
// or an xs:restriction.
func Compile(e *etree.Element) (*Restriction, error) {
	r := &Restriction{}
	if name := xmltree.Attr(e, "base"); name != "" {
		if base := xmltree.ResolveQName(e, name); base.Space == agreement.XS.URI {
			if r.base = builtin(base.Local); r.base == nil {
				return nil, fmt.Errorf("the type %s is not supported", name)
			}
		}
	}
	for child := range xmltree.Children(e) {
		if err := r.add(child); err != nil {
			return nil, err
		}
	}
	return r, r.checkLiterals()
}

func (r *Restriction) add(e *etree.Element) (err error) {
	if !agreement.XS.Has(e) {
		return fmt.Errorf("<%s> is not a facet", e.FullTag())
	}
	literal := xmltree.Attr(e, "value")
	switch e.Tag {
	case "annotation", "whiteSpace": // values are always compared without their padding
	case "simpleType":
		restriction := agreement.XS.Find(e, "restriction")
		if restriction == nil {
			return errors.New("a simpleType must be a restriction")
		}
		if r.inner, err = Compile(restriction); err == nil {
			r.base = r.inner.base
		}
	case "enumeration":
		r.enumeration = append(r.enumeration, strings.TrimSpace(literal))
	case "pattern":
		form, err := regexp.Compile(`\A(?:` + literal + `)\z`)
		if err != nil {
			return fmt.Errorf("the pattern %q: %w", literal, err)
		}
		r.patterns = append(r.patterns, pattern{literal, form})
	case "length", "minLength", "maxLength", "totalDigits", "fractionDigits":
		if _, err := strconv.ParseUint(strings.TrimSpace(literal), 10, 31); err != nil {
			return fmt.Errorf("%s must be a count, not %q", e.Tag, literal)
		}
		fallthrough
	case "minInclusive", "minExclusive", "maxInclusive", "maxExclusive":
		r.limits = append(r.limits, limit{e.Tag, strings.TrimSpace(literal)})
	default:
		return fmt.Errorf("<%s> is not a facet", e.FullTag())
	}
	return err
}

func (r *Restriction) checkLiterals() error {
	for _, l := range r.limits {
		if bounds[l.facet] == nil {
			continue
		}
		if _, err := r.boundType(nil, l.value).parse(l.value); err != nil {
			return fmt.Errorf("%s: %w", l.facet, err)
		}
	}
	return nil
}

// boundType returns the type in which to compare with a bound: the base, else
// the node's own, else the first ordered type that the bound can be read as.
func (r *Restriction) boundType(ofNode *primitive, bound string) *primitive {
	for _, t := range []*primitive{r.base, ofNode, dateTimeType, durationType} {
		if t != nil && t.ordered {
			if _, err := t.parse(bound); err == nil || t == r.base {
				return t
			}
		}
	}
	return doubleType
}

// Check returns the rules that a text breaks. NodeType names the built-in type
// that its schema gives it, or is empty.
func (r *Restriction) Check(text, nodeType string) []string {
	text = strings.TrimSpace(text)
	var broken []string
	if r.inner != nil {
		broken = r.inner.Check(text, nodeType)
	} else if r.base != nil {
		if _, err := r.base.parse(text); err != nil {
			return []string{"must be an xs:" + r.base.name}
		}
	}
	ofNode := builtin(nodeType)
	for _, l := range r.limits {
		if !r.holds(l, text, ofNode) {
			broken = append(broken, l.facet+" "+l.value)
		}
	}
	if len(r.enumeration) > 0 && !r.enumerates(text, ofNode) {
		broken = append(broken, "enumeration "+strings.Join(r.enumeration, ", "))
	}
	if len(r.patterns) > 0 && !slices.ContainsFunc(r.patterns, func(p pattern) bool { return p.form.MatchString(text) }) {
		broken = append(broken, "pattern "+r.patterns[0].source)
	}
	return broken
}

func (r *Restriction) holds(l limit, text string, ofNode *primitive) bool {
	if allowed := bounds[l.facet]; allowed != nil {
		return slices.Contains(allowed, compare(r.boundType(ofNode, l.value), text, l.value))
	}
	n, _ := strconv.Atoi(l.value) // checked by add
	switch length := utf8.RuneCountInString(text); l.facet {
	case "length":
		return length == n
	case "minLength":
		return length >= n
	case "maxLength":
		return length <= n
	}
	v, _ := parseDecimal(text)
	d, isDecimal := v.(decimal)
	return isDecimal && d.fraction <= n && (l.facet == "fractionDigits" || d.whole+d.fraction <= n)
}

func (r *Restriction) enumerates(text string, ofNode *primitive) bool {
	t := stringType
	if r.base != nil {
		t = r.base
	} else if ofNode != nil {
		t = ofNode
	}
	return slices.ContainsFunc(r.enumeration, func(literal string) bool { return compare(t, text, literal) == equal })
}

func compare(t *primitive, a, b string) order {
	x, errX := t.parse(a)
	y, errY := t.parse(b)
	if errX != nil || errY != nil {
		return unordered
	}
	return x.compare(y)
}
