package facet

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// spacing is a value of the whiteSpace facet, or trim.
type spacing string

const (
	preserve spacing = "preserve"
	replace  spacing = "replace"
	collapse spacing = "collapse"
	// trim is for text that has no declared type. White space around such text is taken as layout.
	trim spacing = "trim"
)

func isSpace(r rune) bool { return r == ' ' || r == '\t' || r == '\n' || r == '\r' }

var spaces = strings.NewReplacer("\t", " ", "\n", " ", "\r", " ")

func (s spacing) apply(text string) string {
	switch {
	case s == preserve || !strings.ContainsFunc(text, isSpace):
		return text
	case s == replace:
		return spaces.Replace(text)
	case s == collapse:
		return strings.Join(strings.FieldsFunc(text, isSpace), " ")
	}
	return strings.TrimFunc(text, isSpace)
}

// primitive is a built-in type.
type primitive struct {
	name    string
	parse   func(string) (value, error)
	ordered bool
	exact   bool // a decimal or an integer
	spacing spacing
}

var builtins = func() map[string]*primitive {
	all := map[string]*primitive{}
	add := func(name string, ordered bool, parse func(string) (value, error)) *primitive {
		all[name] = &primitive{name: name, parse: parse, ordered: ordered, spacing: collapse}
		return all[name]
	}
	for name, s := range map[string]spacing{
		"string": preserve, "anySimpleType": preserve, "normalizedString": replace, "token": collapse, "anyURI": collapse,
	} {
		add(name, false, func(s string) (value, error) { return text(s), nil }).spacing = s
	}
	const ncName = `[\i-[:]][\c-[:]]*`
	for name, form := range map[string]string{
		"Name": `\i\c*`, "NMTOKEN": `\c+`, "NCName": ncName, "ID": ncName, "IDREF": ncName,
		"language": `[a-zA-Z]{1,8}(-[a-zA-Z0-9]{1,8})*`,
	} {
		add(name, false, matching(name, form))
	}
	for name, bounds := range integerBounds {
		add(name, true, integerParser(name, bounds)).exact = true
	}
	add("decimal", true, parseDecimal).exact = true
	add("double", true, parseDouble)
	add("float", true, parseFloat)
	add("boolean", false, parseBoolean)
	add("duration", true, parseDuration)
	add("dateTime", true, parseInstant)
	add("date", true, partOfTime("date", `\d{4}-\d\d-\d\d`, "%sT00:00:00%s"))
	add("time", true, partOfTime("time", `\d\d:\d\d:\d\d(?:\.\d+)?`, "1972-12-31T%s%s"))
	add("gYearMonth", true, partOfTime("gYearMonth", `\d{4}-\d\d`, "%s-01T00:00:00%s"))
	add("gYear", true, partOfTime("gYear", `\d{4}`, "%s-01-01T00:00:00%s"))
	add("hexBinary", false, binary(hex.DecodeString))
	add("base64Binary", false, binary(func(s string) ([]byte, error) {
		return base64.StdEncoding.Strict().DecodeString(strings.ReplaceAll(s, " ", ""))
	}))
	return all
}()

func matching(name, source string) func(string) (value, error) {
	form := sync.OnceValues(func() (*regexp.Regexp, error) { return compilePattern(source) })
	return func(s string) (value, error) {
		re, err := form()
		if err != nil {
			return text(s), err
		}
		if !re.MatchString(s) {
			return text(s), fmt.Errorf("%.40q is not an xs:%s", s, name)
		}
		return text(s), nil
	}
}

// partOfTime reads a date or the like as the instant at which it begins. Layout
// makes a dateTime of the part and its zone.
func partOfTime(name, form, layout string) func(string) (value, error) {
	re := regexp.MustCompile(`^(` + form + `)(Z|[+-]\d\d:\d\d)?$`)
	return func(s string) (value, error) {
		if parts := re.FindStringSubmatch(s); parts != nil {
			if v, err := parseInstant(fmt.Sprintf(layout, parts[1], parts[2])); err == nil {
				return v, nil
			}
		}
		return nil, fmt.Errorf("%.40q is not an xs:%s", s, name)
	}
}

func binary(decode func(string) ([]byte, error)) func(string) (value, error) {
	return func(s string) (value, error) {
		data, err := decode(s)
		return octets(data), err
	}
}
