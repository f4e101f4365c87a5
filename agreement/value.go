package agreement

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xsd"
)

// valueType is a type of text.
type valueType struct {
	builtin string // the XML Schema type that it is, or restricts
	// tidy rewrites trimmed text in a form that the schemas accept. If it is
	// nil, the text is kept as it is, white space included.
	tidy func(string) (string, error)
}

var valueTypes = map[string]*valueType{
	"string":             {"string", nil},
	"token":              {"string", func(text string) (string, error) { return text, nil }},
	"NCName":             {"NCName", tidyNCName},
	"double":             {"double", unchanged(xsd.ParseDouble)},
	"duration":           {"duration", unchanged(xsd.ParseDuration)},
	"dateTime":           {"dateTime", tidyDateTime},
	"boolean":            {"boolean", oneOf("true", "false", "1", "0")},
	"integer":            {"integer", wholeIn(math.MinInt64, math.MaxInt64)},
	"int":                {"int", wholeIn(math.MinInt32, math.MaxInt32)},
	"nonNegativeInteger": {"nonNegativeInteger", wholeIn(0, math.MaxInt64)},
	"positiveInteger":    {"positiveInteger", wholeIn(1, math.MaxInt64)},
	"money":              {"decimal", tidyMoney},
	"role":               {"string", oneOf("AgreementInitiator", "AgreementResponder")},
	"party":              {"string", oneOf("ServiceConsumer", "ServiceProvider")},
	"creationFlag":       {"string", oneOf("overwrite", "append", "dontOverwrite")},
}

func (v *valueType) read(text string) (string, error) {
	if v.tidy == nil {
		return text, nil
	}
	tidied, err := v.tidy(strings.TrimSpace(text))
	if err != nil {
		return "", cmp.Or(Unfilled(text), err)
	}
	return tidied, nil
}

// placeholder matches a variable of Velocity, which WSAG4J's templates are
// written in, or of Grisu.
var placeholder = regexp.MustCompile(`^\s*(\$!?\{[\pL_][\w.]*\}|\$!?[\pL_][\w.]*|XXX_\w+_XXX)(?:\s*$|\s+XXX_)`)

// Unfilled returns an error if text is a template's placeholder that was never filled in, and
// nil otherwise.
func Unfilled(text string) error {
	if found := placeholder.FindStringSubmatch(text); found != nil {
		return fmt.Errorf("%.60s is a placeholder that was never filled in", found[1])
	}
	return nil
}

func unchanged[T float64 | xsd.Duration](parse func(string) (T, error)) func(string) (string, error) {
	return func(text string) (string, error) {
		_, err := parse(text)
		return text, err
	}
}

func wholeIn(least, most int64) func(string) (string, error) {
	return func(text string) (string, error) {
		n, err := xsd.ParseWhole(text)
		switch {
		case err != nil:
			return "", err
		case n < least:
			return "", fmt.Errorf("%d is less than %d", n, least)
		case n > most:
			return "", fmt.Errorf("%d is more than %d", n, most)
		}
		return strconv.FormatInt(n, 10), nil
	}
}

func oneOf(words ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		for _, word := range words {
			if strings.EqualFold(text, word) {
				return word, nil
			}
		}
		return "", fmt.Errorf("%.40q is not one of %s", text, strings.Join(words, ", "))
	}
}

var ncName = regexp.MustCompile(`^[\pL_][\pL\pN_.-]*$`)

func tidyNCName(text string) (string, error) {
	if !ncName.MatchString(text) {
		return "", fmt.Errorf("%.40q is not a name: use letters, digits, '_', '.' and '-', and start with a letter", text)
	}
	return text, nil
}

// looseDateTime also matches the usual spellings of ISO 8601 that XML Schema
// forbids: a space for the T, no seconds, and +01 or +0100 for +01:00.
var looseDateTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(?:(z|[A-Z]{1,5})|([+-]\d\d):?(\d\d)?)?$`)

// zones holds the abbreviations that stand for one offset the world over.
var zones = map[string]string{
	"Z": "Z", "z": "Z", "UTC": "Z", "GMT": "Z", "WET": "Z", "WEST": "+01:00",
	"CET": "+01:00", "CEST": "+02:00", "EET": "+02:00", "EEST": "+03:00", "JST": "+09:00",
}

func tidyDateTime(text string) (string, error) {
	if parts := looseDateTime.FindStringSubmatch(text); parts != nil {
		text = parts[1] + "T" + parts[2] + (parts[3] + ":00")[:max(3, len(parts[3]))]
		if parts[4] != "" {
			if zones[parts[4]] == "" {
				return "", fmt.Errorf("the zone %s has no single meaning: give an offset such as +01:00", parts[4])
			}
			text += zones[parts[4]]
		} else if parts[5] != "" {
			text += parts[5] + ":" + (parts[6] + "00")[:2]
		}
	}
	_, err := xsd.ParseDateTime(text)
	return text, err
}

// ParseTime reads a time as it may be written in a document.
func ParseTime(text string) (xsd.DateTime, error) {
	text, err := valueTypes["dateTime"].read(text)
	if err != nil {
		return xsd.DateTime{}, err
	}
	return xsd.ParseDateTime(text)
}

// checked parses text that the conformer has already checked. Empty text gives the zero value.
func checked[T any](parse func(string) (T, error), text string) T {
	var value T
	if text != "" {
		value, _ = parse(text)
	}
	return value
}

// tidyMoney reads an amount that is not negative.
func tidyMoney(text string) (string, error) {
	m, err := api.ParseMoney(text)
	if err != nil {
		return text, err
	}
	if m < 0 {
		return text, fmt.Errorf("%s is negative", m)
	}
	return text, nil
}
