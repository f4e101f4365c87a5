package guarantee

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/beevik/etree"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// maxValue bounds a value's text, in bytes.
const maxValue = 1000

// kind is the type of a variable, in the words that a refusal uses.
type kind string

const (
	number  kind = "a number"
	whole   kind = "a whole number"
	boolean kind = "true or false"
	text    kind = "a string"
	instant kind = "a time with a zone" // Unix seconds, in an expression
)

var metrics = map[string]kind{
	"double": number, "float": number, "decimal": number,
	"integer": whole, "int": whole, "short": whole, "long": whole,
	"boolean": boolean, "string": text, "date": instant, "datetime": instant,
}

// Variable is a value that guarantees are judged on.
type Variable struct {
	Name string
	// Location holds a path from the document node above the AgreementProperties.
	// It is nil if the variable is pushed.
	Location *etree.Element

	service string
	kind    kind
}

// Pushed reports whether the variable's values come from measurements.
func (v *Variable) Pushed() bool { return v.Location == nil }

// Value is the value of a variable at one time.
type Value struct {
	text   string
	number float64
	truth  bool
}

// Values has the variables that are known.
type Values map[*Variable]Value

// pathForm matches a Location that is a path into the agreement. Any other Location, such as
// qos:Latency or /Latency, is only a label for a variable that measurements give.
var pathForm = regexp.MustCompile(`\$this\b|^declare\s|^/(/|\*|[\w.-]+:)`)

func declare(offer *agreement.Document) (*Set, error) {
	s := &Set{Pushed: map[string]*Variable{}, declared: map[string][]*Variable{}}
	for p := range agreement.TermsOf[*agreement.Properties](offer.Terms) {
		for _, given := range p.Variables {
			metric := strings.ToLower(given.Metric[strings.LastIndexAny(given.Metric, ":#")+1:])
			v := &Variable{Name: given.Name, service: p.Service, kind: metrics[metric]}
			otherwise := number
			if path := xmltree.Text(given.Location); pathForm.MatchString(path) {
				v.Location = xmltree.Detach(given.Location)
				otherwise = text
				xmltree.SetText(v.Location, strings.ReplaceAll(path, "$this", "/*"))
			}
			if v.kind == "" {
				v.kind = otherwise
			}
			first := s.Pushed[v.Name]
			if v.Pushed() && first != nil && first.kind != v.kind {
				return nil, agreement.Invalid.At(p.Element(), "the variable %.60q is declared twice, with different metrics", v.Name)
			}
			if v.Pushed() && first == nil {
				s.Pushed[v.Name] = v
			}
			s.declared[v.Name] = append(s.declared[v.Name], v)
		}
	}
	return s, nil
}

// lookUp returns the first variable of that name in scope or, failing that, in
// the offer. It returns nil if there is none.
func (s *Set) lookUp(name string, scope []string) *Variable {
	all := s.declared[name]
	if len(all) == 0 {
		return s.Pushed[name]
	}
	v := all[max(0, slices.IndexFunc(all, func(v *Variable) bool { return slices.Contains(scope, v.service) }))]
	if v.Pushed() {
		return s.Pushed[name]
	}
	return v
}

func unknownVariable(name string) error {
	return fmt.Errorf("there is no variable %.60q: declare it in a ServiceProperties term", name)
}

// Read returns the value that a measurement gives.
func (v *Variable) Read(raw jsontext.Value) (Value, error) {
	content := string(raw)
	k := raw.Kind()
	fits := k == '0'
	switch v.kind {
	case boolean:
		fits = k == 't' || k == 'f'
	case text, instant:
		fits = k == '"' && json.Unmarshal(raw, &content) == nil
	}
	value, err := v.Parse(content)
	if !fits || err != nil {
		return Value{}, fmt.Errorf("it takes %s, not %.60s", v.kind, raw)
	}
	return value, nil
}

// Parse returns the value that a document's text gives.
func (v *Variable) Parse(content string) (value Value, err error) {
	value.text = content
	if len(content) > maxValue {
		return value, errors.New("it is too long")
	}
	switch v.kind {
	case boolean:
		value.truth, err = xsd.ParseBoolean(content)
	case instant:
		var at xsd.DateTime
		at, err = xsd.ParseDateTime(content)
		if !at.Zoned {
			err = errors.Join(err, errors.New("it has no zone"))
		}
		value.number = float64(at.Time.UnixMilli()) / 1000
	case number, whole:
		value.number, err = strconv.ParseFloat(content, 64)
		if n := value.number; math.IsNaN(n) || v.kind == whole && n != math.Trunc(n) {
			err = fmt.Errorf("it is not %s", v.kind)
		}
	}
	return value, err
}

// operand returns a value as the expression engine takes it.
func (v *Variable) operand(value Value) any {
	switch v.kind {
	case text:
		return value.text
	case boolean:
		return value.truth
	}
	return value.number
}
