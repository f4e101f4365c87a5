// Package facet checks a text against XML Schema's simple types and their
// twelve constraining facets.
package facet

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"parley.example/parley/agreement/xsd"
)

// Restriction is a set of facets, over a base type or another restriction. It
// is safe for concurrent use.
type Restriction struct {
	base    *primitive     // nil to take the type of the node that is checked
	inner   *Restriction   // an inline simpleType
	item    *Restriction   // of a list
	members []*Restriction // of a union

	spacing     spacing
	bounds      []bound
	counts      []count
	enumeration []string
	patterns    []pattern
	size        int
}

type bound struct{ facet, value string }

// count is a facet on a length or a number of digits.
type count struct {
	facet, literal string
	n              int
}

type pattern struct {
	source string
	form   *regexp.Regexp
}

// allowed says how a value may compare with each of the bounding facets.
var allowed = map[string][]order{
	"minInclusive": {equal, greater}, "minExclusive": {greater},
	"maxInclusive": {less, equal}, "maxExclusive": {less},
}

// Cost estimates the steps that checking a text takes.
func (r *Restriction) Cost(text string) int { return r.size * (16 + len(text)) }

// IsInterval reports whether every whole number between two that pass also passes.
func (r *Restriction) IsInterval() bool {
	return len(r.enumeration)+len(r.patterns)+len(r.members) == 0 && (r.inner == nil || r.inner.IsInterval())
}

// Check returns the rules that a text breaks. NodeType names the built-in type
// that its schema gives it, or is empty.
func (r *Restriction) Check(text, nodeType string) []string {
	text = r.spacing.apply(text)
	ofNode := builtins[nodeType]
	number := text
	if nodeType == "double" { // JSDL's 4.0 and 4E0 are the integer 4
		if n, err := xsd.ParseDouble(text); err == nil {
			number = xsd.FormatDouble(n)
		}
	}
	typed := text
	if r.base != nil && r.base.exact {
		typed = number
	}
	broken := r.checkType(text, typed, nodeType)
	if len(broken) > 0 && r.inner == nil {
		return broken
	}
	for _, b := range r.bounds {
		if !slices.Contains(allowed[b.facet], compare(r.boundType(ofNode, b.value), typed, b.value)) {
			broken = append(broken, b.facet+" "+b.value)
		}
	}
	for _, c := range r.counts {
		if !r.holds(c, text, number) {
			broken = append(broken, c.facet+" "+c.literal)
		}
	}
	if len(r.enumeration) > 0 && !r.enumerates(typed, cmp.Or(r.base, ofNode, builtins["string"])) {
		broken = append(broken, "enumeration "+some(r.enumeration, ", "))
	}
	if len(r.patterns) > 0 && !slices.ContainsFunc(r.patterns, func(p pattern) bool { return p.form.MatchString(text) }) {
		sources := make([]string, len(r.patterns))
		for i, p := range r.patterns {
			sources[i] = p.source
		}
		broken = append(broken, "pattern "+some(sources, " or "))
	}
	return broken
}

func some(words []string, separator string) string {
	const most = 20
	if len(words) > most {
		return strings.Join(words[:most], separator) + " and others"
	}
	return strings.Join(words, separator)
}

func (r *Restriction) checkType(text, typed, nodeType string) []string {
	switch {
	case r.inner != nil:
		return r.inner.Check(text, nodeType)
	case r.item != nil:
		for word := range strings.FieldsFuncSeq(text, isSpace) {
			if broken := r.item.Check(word, ""); len(broken) > 0 {
				return broken
			}
		}
	case r.members != nil:
		var all []string
		for _, member := range r.members {
			broken := member.Check(text, nodeType)
			if len(broken) == 0 {
				return nil
			}
			all = append(all, broken...)
		}
		return all
	case r.base != nil:
		if _, err := r.base.parse(typed); err != nil {
			return []string{"type xs:" + r.base.name}
		}
	}
	return nil
}

// boundType returns the type in which a value is compared with a bound. That is the
// restriction's base type, or else the node's own type, or else the first ordered type in
// which the bound can be read.
func (r *Restriction) boundType(ofNode *primitive, bound string) *primitive {
	if r.base != nil {
		return r.base
	}
	for _, t := range [...]*primitive{ofNode, builtins["double"], builtins["dateTime"], builtins["duration"], builtins["date"], builtins["time"]} {
		if t != nil && t.ordered {
			if _, err := t.parse(bound); err == nil {
				return t
			}
		}
	}
	return builtins["double"]
}

func (r *Restriction) holds(c count, text, number string) bool {
	switch c.facet {
	case "length":
		return r.length(text) == c.n
	case "minLength":
		return r.length(text) >= c.n
	case "maxLength":
		return r.length(text) <= c.n
	}
	v, _ := parseDecimal(number)
	d, isDecimal := v.(decimal)
	return isDecimal && d.fraction <= c.n && (c.facet == "fractionDigits" || d.whole+d.fraction <= c.n)
}

func (r *Restriction) length(text string) int {
	switch {
	case r.inner != nil:
		return r.inner.length(text)
	case r.item != nil:
		return len(strings.FieldsFunc(text, isSpace))
	case r.base != nil:
		v, _ := r.base.parse(text)
		if data, ok := v.(octets); ok {
			return len(data)
		}
	}
	return utf8.RuneCountInString(text)
}

func (r *Restriction) enumerates(text string, t *primitive) bool {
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
