package importer

import (
	"maps"
	"math"
	"regexp"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
)

// maxExpression bounds a ClassAd expression, in bytes.
const maxExpression = 1000

// classAdSyntax rewrites what ClassAds spell in their own way.
var classAdSyntax = strings.NewReplacer("=?=", "==", "=!=", "!=", " isnt ", " != ", " is ", " == ", "{", "[", "}", "]", "my.", "")

// evaluateClassAd returns the value that an HTCondor expression has before its job first runs,
// when attributes such as MemoryUsage are undefined. Known has the others, in lower case.
func evaluateClassAd(text string, known map[string]float64) (value float64, defined bool) {
	if n, err := parseFinite(text); err == nil {
		return n, true
	}
	if len(text) > maxExpression {
		return 0, false
	}
	tree, err := parser.Parse(classAdSyntax.Replace(strings.ToLower(text)))
	if err != nil {
		return 0, false
	}
	value = classAd(known).evaluate(tree.Node)
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return 0, false
	}
	return value, true
}

// classAd is a job's attributes. In its arithmetic, undefined is NaN and true is one.
type classAd map[string]float64

// attributeName matches the words of an expression that may be the names of attributes.
var attributeName = regexp.MustCompile(`[a-z_]\w*`)

// with returns the ad with those of the job's own attributes that an expression uses. Define returns an attribute's text.
func (ad classAd) with(expression string, define func(name string) string) classAd {
	all := maps.Clone(ad)
	if len(expression) > maxExpression {
		return all
	}
	for _, name := range attributeName.FindAllString(strings.ToLower(expression), -1) {
		text := define(name)
		if text == "" {
			continue
		}
		if value, defined := evaluateClassAd(text, all); defined {
			all[name] = value
		}
	}
	return all
}

// newJobAd returns what is known of any job before it first runs.
func newJobAd() classAd { return classAd{"numjobstarts": 0} }

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (ad classAd) evaluate(node ast.Node) float64 {
	switch n := node.(type) {
	case *ast.IntegerNode:
		return float64(n.Value)
	case *ast.FloatNode:
		return n.Value
	case *ast.BoolNode:
		return truth(n.Value)
	case *ast.IdentifierNode:
		if value, known := ad[n.Value]; known {
			return value
		}
	case *ast.UnaryNode:
		if n.Operator == "!" {
			return choose(ad.evaluate(n.Node), 0, 1)
		}
		return operate(n.Operator, 0, ad.evaluate(n.Node))
	case *ast.BinaryNode:
		value := operate(n.Operator, ad.evaluate(n.Left), ad.evaluate(n.Right))
		if n.Operator == "/" && isInteger(n) {
			return math.Trunc(value)
		}
		return value
	case *ast.ConditionalNode:
		return choose(ad.evaluate(n.Cond), ad.evaluate(n.Exp1), ad.evaluate(n.Exp2))
	case *ast.CallNode:
		return ad.call(n.Callee.String(), n.Arguments)
	case *ast.BuiltinNode:
		return ad.call(n.Name, n.Arguments)
	}
	return math.NaN()
}

// isInteger reports whether an expression has no real number in it, so that its divisions drop their remainders.
func isInteger(node ast.Node) bool {
	return ast.Find(node, func(part ast.Node) bool {
		_, isReal := part.(*ast.FloatNode)
		return isReal
	}) == nil
}

func choose(condition, yes, no float64) float64 {
	switch {
	case math.IsNaN(condition):
		return condition
	case condition != 0:
		return yes
	}
	return no
}

func operate(operator string, a, b float64) float64 {
	undefined := math.IsNaN(a) || math.IsNaN(b)
	same := a == b || math.IsNaN(a) && math.IsNaN(b)
	switch operator {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	case "/":
		return a / b
	case "%":
		return math.Mod(a, b)
	case "==":
		return truth(same)
	case "!=":
		return truth(!same)
	case "&&":
		return choose(a, b, 0)
	case "||":
		return choose(a, 1, b)
	}
	holds, compares := map[string]bool{"<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b}[operator]
	if undefined || !compares {
		return math.NaN()
	}
	return truth(holds)
}

func (ad classAd) call(name string, arguments []ast.Node) float64 {
	var values []float64
	for _, argument := range arguments {
		items := []ast.Node{argument}
		if list, ok := argument.(*ast.ArrayNode); ok {
			items = list.Nodes
		}
		for _, item := range items {
			values = append(values, ad.evaluate(item))
		}
	}
	rounding := map[string]func(float64) float64{"int": math.Trunc, "floor": math.Floor, "ceiling": math.Ceil, "round": math.Round}[name]
	result := math.NaN()
	switch {
	case name == "ifthenelse" && len(values) == 3:
		result = choose(values[0], values[1], values[2])
	case name == "isundefined" && len(values) == 1:
		result = truth(math.IsNaN(values[0]))
	case name == "pow" && len(values) == 2:
		result = math.Pow(values[0], values[1])
	case rounding != nil && len(values) == 1:
		result = rounding(values[0])
	case name == "max" || name == "min": // which pass over what is undefined
		for _, v := range values {
			if math.IsNaN(result) || name == "max" && v > result || name == "min" && v < result {
				result = v
			}
		}
	}
	return result
}
