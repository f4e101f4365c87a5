package sparql

import (
	"cmp"
	"math"
	"regexp"
	"strings"
	"unicode/utf8"

	"parley.example/parley/registry/rdf"
)

// expression gives a value for the current bindings. The zero Value is SPARQL's error.
type expression func(*run) rdf.Value

var yes, no = rdf.ValueOf(rdf.Boolean(true)), rdf.ValueOf(rdf.Boolean(false))

func boolean(b bool) rdf.Value {
	if b {
		return yes
	}
	return no
}

func text(s string) rdf.Value { return rdf.Value{Term: rdf.Text(s), Space: rdf.Strings} }

// number returns the result of a calculation, which is spelled out only on demand.
func number(n float64) rdf.Value {
	return rdf.Value{Term: rdf.Term{Kind: rdf.Literal}, Space: rdf.Numbers, Number: n}
}

func spelled(v rdf.Value) rdf.Term {
	if v.Space == rdf.Numbers && v.Type == "" {
		return rdf.Number(v.Number)
	}
	return v.Term
}

func isText(v rdf.Value) bool { return v.Space == rdf.Strings || v.Language() != "" }

// truth returns the effective boolean value, if there is one.
func truth(v rdf.Value) (is, known bool) {
	if v.Space == rdf.Booleans || v.Space == rdf.Numbers {
		return v.Number != 0 && !math.IsNaN(v.Number), true
	}
	return isText(v) && v.Value != "", isText(v)
}

// compare orders any two values, as ORDER BY does.
func compare(a, b rdf.Value) int {
	if order := cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Space, b.Space)); order != 0 {
		return order
	}
	if a.Space == rdf.Opaque || a.Space == rdf.Strings {
		return cmp.Or(strings.Compare(a.Value, b.Value), strings.Compare(a.Type, b.Type))
	}
	return cmp.Compare(a.Number, b.Number)
}

type operator func(a, b rdf.Value) rdf.Value

// connective returns the operator || if decisive is true, and && if it is false. An operand
// with the decisive value outweighs an error in the other.
func connective(decisive bool) operator {
	return func(a, b rdf.Value) rdf.Value {
		x, knownX := truth(a)
		y, knownY := truth(b)
		if knownX && x == decisive || knownY && y == decisive {
			return boolean(decisive)
		}
		if knownX && knownY {
			return boolean(!decisive)
		}
		return rdf.Value{}
	}
}

func equality(wanted bool) operator {
	return func(a, b rdf.Value) rdf.Value {
		if a.Kind == 0 || b.Kind == 0 {
			return rdf.Value{}
		}
		return boolean((compare(a, b) == 0 && !math.IsNaN(a.Number)) == wanted)
	}
}

func inequality(holds func(order int) bool) operator {
	return func(a, b rdf.Value) rdf.Value {
		if a.Space != b.Space || a.Space == rdf.Opaque {
			return rdf.Value{}
		}
		return boolean(holds(compare(a, b)) && !math.IsNaN(a.Number) && !math.IsNaN(b.Number))
	}
}

func arithmetic(calculate func(a, b float64) float64) operator {
	return func(a, b rdf.Value) rdf.Value {
		if n := calculate(a.Number, b.Number); a.Space == rdf.Numbers && b.Space == rdf.Numbers && !math.IsInf(n, 0) && !math.IsNaN(n) {
			return number(n)
		}
		return rdf.Value{}
	}
}

var minus = arithmetic(func(a, b float64) float64 { return a - b })

// operators has a level for each precedence, from the loosest.
var operators = []map[string]operator{
	{"||": connective(true)},
	{"&&": connective(false)},
	{
		"=": equality(true), "!=": equality(false),
		"<": inequality(func(o int) bool { return o < 0 }), "<=": inequality(func(o int) bool { return o <= 0 }),
		">": inequality(func(o int) bool { return o > 0 }), ">=": inequality(func(o int) bool { return o >= 0 }),
	},
	{"+": arithmetic(func(a, b float64) float64 { return a + b }), "-": minus},
	{"*": arithmetic(func(a, b float64) float64 { return a * b }), "/": arithmetic(func(a, b float64) float64 { return a / b })},
}

func onText(test func(a, b string) bool) operator {
	return func(a, b rdf.Value) rdf.Value {
		if !isText(a) || !isText(b) || b.Type != "" && b.Type != a.Type {
			return rdf.Value{}
		}
		return boolean(test(a.Value, b.Value))
	}
}

var binaryFunctions = map[string]operator{
	"CONTAINS": onText(strings.Contains), "STRSTARTS": onText(strings.HasPrefix), "STRENDS": onText(strings.HasSuffix),
}

// function is a SPARQL function of one argument, with the values for which it is defined.
type function struct {
	takes func(rdf.Value) bool
	gives func(rdf.Value) rdf.Value
}

func isBound(v rdf.Value) bool   { return v.Kind != 0 }
func isLiteral(v rdf.Value) bool { return v.Kind == rdf.Literal }

func isKind(kind rdf.Kind) function {
	return function{isBound, func(v rdf.Value) rdf.Value { return boolean(v.Kind == kind) }}
}

func inCase(change func(string) string) function {
	return function{isText, func(v rdf.Value) rdf.Value {
		v.Value = change(v.Value)
		return v
	}}
}

var functions = map[string]function{
	"BOUND":     {func(rdf.Value) bool { return true }, func(v rdf.Value) rdf.Value { return boolean(isBound(v)) }},
	"ISIRI":     isKind(rdf.IRI),
	"ISURI":     isKind(rdf.IRI),
	"ISBLANK":   isKind(rdf.Blank),
	"ISLITERAL": isKind(rdf.Literal),
	"ISNUMERIC": {isBound, func(v rdf.Value) rdf.Value { return boolean(v.Space == rdf.Numbers) }},
	"STR":       {func(v rdf.Value) bool { return v.Kind > rdf.Blank }, func(v rdf.Value) rdf.Value { return text(spelled(v).Value) }},
	"LANG":      {isLiteral, func(v rdf.Value) rdf.Value { return text(v.Language()) }},
	"DATATYPE": {isLiteral, func(v rdf.Value) rdf.Value {
		if v.Language() != "" {
			return rdf.Value{Term: rdf.Named(rdf.RDF + "langString")}
		}
		return rdf.Value{Term: rdf.Named(cmp.Or(spelled(v).Type, rdf.XSD+"string"))}
	}},
	"STRLEN": {isText, func(v rdf.Value) rdf.Value { return number(float64(utf8.RuneCountInString(v.Value))) }},
	"LCASE":  inCase(strings.ToLower),
	"UCASE":  inCase(strings.ToUpper),
}

var negation = function{
	func(v rdf.Value) bool { _, known := truth(v); return known },
	func(v rdf.Value) rdf.Value { is, _ := truth(v); return boolean(!is) },
}

// bytesPerStep is how many bytes of text count as one step of a query's budget.
const bytesPerStep = 32

func (f function) of(argument expression) expression {
	return func(r *run) rdf.Value {
		if v := argument(r); r.spend(1+len(v.Value)/bytesPerStep) && f.takes(v) {
			return f.gives(v)
		}
		return rdf.Value{}
	}
}

func (op operator) of(left, right expression) expression {
	return func(r *run) rdf.Value {
		a, b := left(r), right(r)
		r.spend(1 + len(a.Value)/bytesPerStep)
		return op(a, b)
	}
}

func constant(v rdf.Value) expression { return func(*run) rdf.Value { return v } }

func (p *parser) expression() expression { return p.binary(0) }

func (p *parser) binary(level int) expression {
	if level == len(operators) {
		return p.primary()
	}
	left := p.binary(level + 1)
	for {
		if op := operators[level][p.Text]; op != nil && p.Class == rdf.Mark {
			p.Next()
			left = op.of(left, p.binary(level+1))
		} else if add := operators[level]["+"]; add != nil && p.Class == rdf.Numeral && strings.ContainsAny(p.Text[:1], "+-") {
			left = add.of(left, p.binary(level+1)) // in "?a -1", the sign is read with the number
		} else {
			return left
		}
	}
}

func (p *parser) primary() expression {
	defer p.Nest()()
	p.refuseKeyword()
	switch {
	case p.Take("("):
		defer p.expect(")")
		return p.expression()
	case p.Take("!"):
		return negation.of(p.primary())
	case p.Take("-"):
		return minus.of(constant(number(0)), p.primary())
	case p.Take("+"):
		return minus.of(p.primary(), constant(number(0)))
	case p.Class == rdf.Word && !p.Is("true") && !p.Is("false"):
		return p.call()
	}
	term := p.Term()
	if term.Kind == rdf.Variable {
		slot := p.slot(term)
		return func(r *run) rdf.Value { return r.value(r.bindings[slot]) }
	}
	if term.Kind == rdf.IRI && p.Is("(") {
		p.refuse("the function <" + term.Value + ">")
	}
	return constant(rdf.ValueOf(term))
}

func (p *parser) call() expression {
	name := strings.ToUpper(p.Text)
	unary, isUnary := functions[name]
	if !isUnary && binaryFunctions[name] == nil && name != "REGEX" {
		p.refuse("the function " + name)
	}
	p.Next()
	p.Expect("(")
	defer p.expect(")")
	first := p.expression()
	if isUnary {
		return unary.of(first)
	}
	p.Expect(",")
	if name == "REGEX" {
		return p.regex(first)
	}
	return binaryFunctions[name].of(first, p.expression())
}

func (p *parser) regex(subject expression) expression {
	if p.Class != rdf.Quoted {
		p.refuse("REGEX with a pattern that is not a string")
	}
	source := p.Term().Value
	if p.Take(",") {
		source = "(?" + p.Term().Value + ")" + source
	}
	compiled, err := regexp.Compile(source)
	if err != nil {
		p.Fail("REGEX: %v", err)
	}
	return func(r *run) rdf.Value {
		if v := subject(r); isText(v) && r.spend(1+len(v.Value)*len(source)/bytesPerStep) {
			return boolean(compiled.MatchString(v.Value))
		}
		return rdf.Value{}
	}
}
