package guarantee

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/beevik/etree"
	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// atosSpace is the namespace of the Atos SLA framework's extensions.
var atosSpace = xmltree.Namespace{URI: "http://sla.atos.eu"}

var (
	constraintForm = regexp.MustCompile(`^\s*(\S+)\s+([A-Za-z_]+)\s*\(?(.*?)\)?\s*$`)
	isAtosSampling = regexp.MustCompile(`^\{\s*"samplingperiodfactor"\s*:\s*"[^"]*"\s*\}$`).MatchString
)

func isAtos(text string) bool { return strings.HasPrefix(text, "{") }

const oneOrMore = -1

var atosOperators = map[string]struct {
	operands int
	holds    func(x float64, n []float64) bool
}{
	"GT":         {1, func(x float64, n []float64) bool { return x > n[0] }},
	"GE":         {1, func(x float64, n []float64) bool { return x >= n[0] }},
	"LT":         {1, func(x float64, n []float64) bool { return x < n[0] }},
	"LE":         {1, func(x float64, n []float64) bool { return x <= n[0] }},
	"EQ":         {1, func(x float64, n []float64) bool { return x == n[0] }},
	"NE":         {1, func(x float64, n []float64) bool { return x != n[0] }},
	"BETWEEN":    {2, func(x float64, n []float64) bool { return n[0] <= x && x <= n[1] }},
	"IN":         {oneOrMore, func(x float64, n []float64) bool { return slices.Contains(n, x) }},
	"EXISTS":     {0, func(float64, []float64) bool { return true }},
	"NOT_EXISTS": {0, func(float64, []float64) bool { return false }},
}

// compileAtos reads {"constraint": "NAME OPERATOR NUMBERS", "policies": [...]}.
func (s *Set) compileAtos(source string, g *agreement.Guarantee) (*predicate, []burst, error) {
	var form struct {
		Constraint string `json:"constraint"`
		Policies   []struct {
			Count    int64   `json:"count"`
			Interval float64 `json:"interval"` // seconds
		} `json:"policies"`
	}
	if err := json.Unmarshal([]byte(source), &form); err != nil {
		return nil, nil, fmt.Errorf(`it is not JSON such as {"constraint": "latency LT 100"}: %w`, err)
	}
	if len(form.Policies) > maxClauses || len(source) > maxExpression {
		return nil, nil, fmt.Errorf("it has more than %d policies or %d bytes", maxClauses, maxExpression)
	}
	var policies []burst
	for _, p := range form.Policies {
		b, err := newBurst(p.Count, xsd.Duration{Seconds: p.Interval})
		if err != nil {
			return nil, nil, fmt.Errorf("a policy: %w", err)
		}
		policies = append(policies, b)
	}
	p, err := s.compileConstraint(form.Constraint, g)
	return p, policies, err
}

func (s *Set) compileConstraint(constraint string, g *agreement.Guarantee) (*predicate, error) {
	parts := constraintForm.FindStringSubmatch(constraint)
	if parts == nil {
		return nil, fmt.Errorf("the constraint %.80q is not a variable, an operator and numbers", constraint)
	}
	name := parts[1]
	operator, known := atosOperators[strings.ToUpper(parts[2])]
	if !known {
		return nil, fmt.Errorf("%.20q is none of GT, GE, LT, LE, EQ, NE, BETWEEN, IN, EXISTS and NOT_EXISTS", parts[2])
	}
	var operands []float64
	for field := range strings.FieldsFuncSeq(parts[3], func(r rune) bool { return r == ',' }) {
		n, err := strconv.ParseFloat(strings.TrimSpace(field), 64)
		if err != nil || math.IsNaN(n) {
			return nil, fmt.Errorf("%.40q in the constraint is not a number", field)
		}
		operands = append(operands, n)
	}
	if n := len(operands); n != operator.operands && (operator.operands != oneOrMore || n == 0) {
		return nil, fmt.Errorf("%s cannot take %d numbers", parts[2], n)
	}
	v := s.lookUp(name, g.Scope)
	if v == nil && (operator.operands == 0 || name == xmltree.Text(agreement.WSAG.Find(g.Objective.Parent(), "KPIName"))) {
		// In this dialect a variable needs no declaration if it is the KPI's name, or is tested for an alarm.
		v = &Variable{Name: name, kind: number}
		s.Pushed[name] = v
	}
	if v == nil {
		return nil, unknownVariable(name)
	}
	if operator.operands != 0 && (v.kind == text || v.kind == boolean) {
		return nil, fmt.Errorf("%.60q is %s, and %s compares numbers", name, v.kind, parts[2])
	}
	holds := func(values Values) (bool, error) { return operator.holds(values[v].number, operands), nil }
	return &predicate{strings.TrimSpace(constraint), []*Variable{v}, holds}, nil
}

// readAtosPenalties reads a CustomBusinessValue. Its penalties fall due each time that a given
// number of violations happen within a given duration.
func readAtosPenalties(value *etree.Element) ([]clause, error) {
	var clauses []clause
	for e := range atosSpace.Children(value, "Penalty") {
		attr := func(e *etree.Element, name string) string { return strings.TrimSpace(e.SelectAttrValue(name, "")) }
		count, err := xsd.ParseWhole(cmp.Or(attr(value, "count"), "1"))
		if err != nil {
			return nil, agreement.Invalid.At(value, "%v", err)
		}
		within, err := xsd.ParseDuration(cmp.Or(attr(value, "duration"), "PT0S"))
		if err != nil {
			return nil, agreement.Invalid.At(value, "%v", err)
		}
		c := clause{kind: api.Penalty, unit: attr(e, "unit"), remedy: attr(e, "type")}
		c.burst, err = newBurst(count, within)
		if err != nil {
			return nil, agreement.Invalid.At(value, "%v", err)
		}
		owed := cmp.Or(attr(e, "expression"), attr(e, "value"))
		c.amount, err = api.ParseMoney(owed)
		if err != nil || c.amount < 0 {
			c.amount = 0
			c.remedy = strings.Join(strings.Fields(c.remedy+" "+owed+" "+c.unit), " ")
		}
		if validity := attr(e, "validity"); validity != "" {
			c.remedy += " for " + validity
		}
		clauses = append(clauses, c)
	}
	return clauses, nil
}
