package standby

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xsd"
)

// The types of parameters.
const (
	integerType = "integer"
	numberType  = "number"
	booleanType = "boolean"
	choiceType  = "choice"
	textType    = "text"
)

const (
	qualityName = "quality"
	maxText     = 4096 // bytes
)

// Parameter is a value that a trigger gives. One with no Default must be given.
type Parameter struct {
	Name        string   `json:"name"`
	Type        string   `json:"type"`
	Description string   `json:"description,omitempty"`
	Min         *float64 `json:"min,omitzero"`
	Max         *float64 `json:"max,omitzero"`
	Choices     []string `json:"choices,omitempty"`
	Default     *Value   `json:"default,omitzero"`
}

// Value is a parameter's value. In JSON it is a string, a number or a boolean.
type Value string

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (v *Value) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if kind := d.PeekKind(); kind == '{' || kind == '[' || kind == 'n' {
		return errors.New("a value is a string, a number or a boolean")
	}
	token, err := d.ReadToken()
	*v = Value(token.String())
	return err
}

// Values maps the names of parameters to their values.
type Values map[string]Value

func (p Parameter) check() error {
	numeric := p.Type == integerType || p.Type == numberType
	switch {
	case !parameterName.MatchString(p.Name):
		return errors.New("its name must be a letter, then up to 63 letters, digits and '_'")
	case !numeric && p.Type != booleanType && p.Type != choiceType && p.Type != textType:
		return errors.New("its type must be integer, number, boolean, choice or text")
	case (p.Type == choiceType) != (len(p.Choices) > 0) || !numeric && cmp.Or(p.Min, p.Max) != nil:
		return errors.New("choices are for a choice, which needs some; min and max are for an integer or a number")
	case p.Min != nil && p.Max != nil && *p.Min > *p.Max:
		return errors.New("its min is above its max")
	case p.Default != nil:
		_, err := p.parse(string(*p.Default))
		return err
	}
	return nil
}

// parse returns a value as the program is to get it.
func (p Parameter) parse(text string) (string, error) {
	switch p.Type {
	case integerType:
		n, err := xsd.ParseWhole(strings.TrimSpace(text))
		return strconv.FormatInt(n, 10), cmp.Or(err, p.bound(float64(n)))
	case numberType:
		n, err := xsd.ParseDouble(strings.TrimSpace(text))
		return strconv.FormatFloat(n, 'g', -1, 64), cmp.Or(err, p.bound(n))
	case booleanType:
		b, err := xsd.ParseBoolean(strings.TrimSpace(text))
		return strconv.FormatBool(b), err
	case choiceType:
		if !slices.Contains(p.Choices, text) {
			return "", fmt.Errorf("%.40q is not one of %q", text, p.Choices)
		}
		return text, nil
	}
	if len(text) > maxText || strings.HasPrefix(text, "-") || strings.ContainsFunc(text, unicode.IsControl) {
		return "", fmt.Errorf("a text has at most %d bytes and no control characters, and does not start with '-' as an option does", maxText)
	}
	return text, nil
}

func (p Parameter) bound(n float64) error {
	switch {
	case math.IsNaN(n) || math.IsInf(n, 0):
		return errors.New("it is not a finite number")
	case p.Min != nil && n < *p.Min:
		return fmt.Errorf("%v is below %v", n, *p.Min)
	case p.Max != nil && n > *p.Max:
		return fmt.Errorf("%v is above %v", n, *p.Max)
	}
	return nil
}

// complete checks a trigger's values, and adds the defaults. Its errors are Faults.
func (a *Application) complete(given Values) (Values, error) {
	all := Values{}
	for _, p := range a.Parameters {
		value, ok := given[p.Name]
		if !ok && p.Default == nil {
			return nil, agreement.Invalid.In("parameter "+p.Name, "it needs a value")
		}
		if !ok {
			value = *p.Default
		}
		text, err := p.parse(string(value))
		all[p.Name] = Value(text)
		if err != nil {
			return nil, agreement.Invalid.In("parameter "+p.Name, "%v", err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, known := all[name]; !known {
			return nil, agreement.Invalid.Fault("%s has no parameter %.60q", a.Name, name)
		}
	}
	return all, nil
}

// samples returns some value for each parameter.
func (a *Application) samples() Values {
	all := Values{}
	for _, p := range a.Parameters {
		all[p.Name] = "1"
	}
	return all
}

// programs are the steps of one run. Before and After may be nil.
type programs struct{ before, main, after *agreement.Program }

func (c *Configuration) programs(values Values) (all programs, err error) {
	value := func(name string) (string, error) {
		if v, known := values[name]; known {
			return string(v), nil
		}
		if name == qualityName {
			return strconv.FormatInt(c.Quality, 10), nil
		}
		return "", fmt.Errorf("it uses {%s}, which is not a parameter; write {{%[1]s}} for the text itself", name)
	}
	// In a path, a value must not lead out of the folder that the publisher meant.
	paths, err := (&agreement.Program{Directory: c.Directory, Staging: c.Staging}).Expand(func(name string) (string, error) {
		text, err := value(name)
		if err != nil {
			return text, err
		}
		if text == "" || text == "." || text == ".." || strings.ContainsAny(text, "/:") {
			return text, fmt.Errorf("%s names a file, so it cannot be empty, . or .., or have '/' or ':'", name)
		}
		return text, nil
	})
	expand := func(words []string) *agreement.Program {
		if len(words) == 0 {
			return nil
		}
		p := &agreement.Program{Executable: words[0], Arguments: words[1:]}
		for _, name := range slices.Sorted(maps.Keys(c.Environment)) {
			p.Environment = append(p.Environment, api.Setting{Name: name, Value: c.Environment[name]})
		}
		p, problem := p.Expand(value)
		err = cmp.Or(err, problem)
		return p
	}
	all = programs{expand(c.Before), expand(c.Command), expand(c.After)}
	all.main.Directory = paths.Directory
	all.main.Staging = paths.Staging
	return all, err
}
