package guarantee

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"

	"parley.example/parley/agreement/api"
)

// Limits on an expression.
const (
	maxExpression = 4096 // bytes
	maxNodes      = 500
)

// predicate is an objective or a qualifying condition.
type predicate struct {
	text      string
	variables []*Variable
	holds     func(Values) (bool, error)
}

func (p *predicate) judge(values Values) api.GuaranteeState {
	for _, v := range p.variables {
		if _, known := values[v]; !known {
			return api.NotDetermined
		}
	}
	switch holds, err := p.holds(values); {
	case err != nil:
		return api.NotDetermined
	case holds:
		return api.Fulfilled
	}
	return api.Violated
}

// spellings has the operators of WSAG4J's JEXL, and the single equals sign.
var spellings = map[string]string{
	"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "=": "==",
	"and": "and", "or": "or", "not": "not", "div": "/", "mod": "%",
}

// token finds words and comparisons, and the strings in which they mean nothing.
var token = regexp.MustCompile("\"(?:\\\\.|[^\"])*\"|'(?:\\\\.|[^'])*'|`[^`]*`|" + `[\pL\pN_]+|[<>!=]?=`)

// inspector gathers the names in an expression, and makes its numbers floats,
// since the engine's integers wrap around.
type inspector struct {
	names   []string
	refused bool
}

func (in *inspector) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		if !slices.Contains(in.names, n.Value) {
			in.names = append(in.names, n.Value)
		}
	case *ast.IntegerNode:
		ast.Patch(node, &ast.FloatNode{Value: float64(n.Value)})
	case *ast.BuiltinNode, *ast.CallNode, *ast.PredicateNode, *ast.VariableDeclaratorNode:
		in.refused = true
	}
}

// remainder is the name under which % is given to the engine, which has it only for integers.
const remainder = "%"

func (s *Set) compileExpression(source string, scope []string) (*predicate, error) {
	if len(source) > maxExpression {
		return nil, fmt.Errorf("the expression is longer than %d bytes", maxExpression)
	}
	p := &predicate{text: strings.Join(strings.Fields(source), " ")}
	source = token.ReplaceAllStringFunc(source, func(word string) string {
		if operator := spellings[strings.ToLower(word)]; operator != "" && s.lookUp(word, scope) == nil {
			return operator
		}
		return word
	})
	broken := func(err error) error {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return fmt.Errorf("the expression %.80q does not compile: %s", p.text, cause)
	}
	tree, err := parser.Parse(source)
	if err != nil {
		return nil, broken(err)
	}
	var found inspector
	ast.Walk(&tree.Node, &found)
	if found.refused {
		return nil, fmt.Errorf("the expression %.80q has a function or a declaration: use operators only", p.text)
	}
	for _, name := range found.names {
		v := s.lookUp(name, scope)
		if v == nil {
			return nil, unknownVariable(name)
		}
		p.variables = append(p.variables, v)
	}
	program, err := expr.Compile(source, expr.Env(p.environment(nil)), expr.AsBool(), expr.DisableAllBuiltins(),
		expr.MaxNodes(maxNodes), expr.Patch(&inspector{}), expr.Operator("%", remainder))
	if err != nil {
		return nil, broken(err)
	}
	p.holds = func(values Values) (bool, error) {
		result, err := expr.Run(program, p.environment(values))
		return result == true, err
	}
	return p, nil
}

func (p *predicate) environment(values Values) map[string]any {
	env := map[string]any{remainder: math.Mod}
	for _, v := range p.variables {
		env[v.Name] = v.operand(values[v])
	}
	return env
}
