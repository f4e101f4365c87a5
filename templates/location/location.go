// Package location evaluates the Location of a constraint or a variable: XPath
// 1.0, optionally in WSAG4J's form "declare namespace p='uri'; $this/p:a".
package location

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/antchfx/xpath"
	"github.com/beevik/etree"

	"parley.example/parley/agreement/xmltree"
)

// maxLength bounds a path's text, since the XPath engine does some work that no Budget counts.
const maxLength = 4096

// ErrBudget reports that an evaluation ran out of steps.
var ErrBudget = errors.New("it takes too many steps to evaluate")

// Budget is a number of steps that several evaluations share.
type Budget int

// Spend takes steps from the budget, and reports whether it had them.
func (b *Budget) Spend(steps int) bool {
	*b -= Budget(steps)
	return *b >= 0
}

// Path is a compiled location. It is safe for concurrent use.
type Path struct {
	// expressions holds compiled copies of the path, since one copy must never serve two
	// goroutines at once.
	expressions sync.Pool

	source     string // without the declarations
	namespaces map[string]string
}

// Node is an element, or one of its attributes, that a path selected.
type Node struct {
	Element *etree.Element
	Attr    *etree.Attr // nil for the element itself
}

// Value returns the attribute's value, or the text directly in the element.
func (n Node) Value() string {
	if n.Attr != nil {
		return n.Attr.Value
	}
	return xmltree.RawText(n.Element)
}

// String says where the node is.
func (n Node) String() string {
	if n.Attr != nil {
		return xmltree.Path(n.Element) + "/@" + n.Attr.Key
	}
	return xmltree.Path(n.Element)
}

var (
	declaration = regexp.MustCompile(`^\s*declare\s+namespace\s+([\w.-]+)\s*=\s*(?:'([^']*)'|"([^"]*)")\s*;`)
	// literalOrName finds $this and prefixes, and the string literals in which
	// they mean nothing.
	literalOrName = regexp.MustCompile(`'[^']*'|"[^"]*"|\$this\b|[\pL_][\pL\pN_.-]*:[\pL_*]`)
)

// Compile reads the text of a Location element. Prefixes that it does not
// declare have their meaning at that element.
func Compile(e *etree.Element) (*Path, error) {
	text := xmltree.Text(e)
	namespaces := map[string]string{}
	for found := declaration.FindStringSubmatch(text); found != nil; found = declaration.FindStringSubmatch(text) {
		namespaces[found[1]] = found[2] + found[3]
		text = text[len(found[0]):]
	}
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, errors.New("it is missing or empty")
	}
	if len(text) > maxLength {
		return nil, fmt.Errorf("it is longer than %d bytes", maxLength)
	}
	return compile(text, namespaces, e)
}

// compile adds to namespaces the prefixes that it has to look up at e.
func compile(text string, namespaces map[string]string, e *etree.Element) (*Path, error) {
	if _, balanced := split(text, '|'); !balanced {
		return nil, fmt.Errorf("%.80q is not XPath 1.0: its brackets or quotes do not pair up", text)
	}
	var err error
	expression := literalOrName.ReplaceAllStringFunc(text, func(token string) string {
		prefix, local, _ := strings.Cut(token, ":")
		switch {
		case token == "$this":
			return "/self::node()"
		case token[0] == '\'' || token[0] == '"':
			return token
		case namespaces[prefix] == "":
			namespaces[prefix] = xmltree.Resolve(e, prefix)
		}
		if namespaces[prefix] == "" {
			err = fmt.Errorf("the prefix %q is not declared", prefix)
		}
		if local == "*" { // which the engine never matches
			return fmt.Sprintf("*[namespace-uri()=%q]", namespaces[prefix])
		}
		return token
	})
	if err != nil {
		return nil, err
	}
	// The engine ignores whatever follows a whole expression, but not within brackets.
	expression = "(" + expression + ")"
	if _, err := xpath.CompileWithNS(expression, namespaces); err != nil {
		return nil, fmt.Errorf("%.80q is not XPath 1.0: %w", text, err)
	}
	p := &Path{source: text, namespaces: namespaces}
	p.expressions.New = func() any {
		compiled, _ := xpath.CompileWithNS(expression, namespaces) // it has just compiled
		return compiled
	}
	return p, nil
}

// Select returns the nodes that the path finds from the document node above
// root. A text node stands for its element.
func (p *Path) Select(root *etree.Element, budget *Budget) (nodes []Node, err error) {
	defer func() {
		// The engine panics on a function that is given the wrong type.
		if cause := recover(); cause != nil {
			nodes = nil
			err = fmt.Errorf("it cannot be evaluated: %v", cause)
		}
	}()
	compiled, _ := p.expressions.Get().(*xpath.Expr)
	found, isNodeSet := compiled.Evaluate(&navigator{root: root, attr: -1, budget: budget}).(*xpath.NodeIterator)
	if !isNodeSet {
		return nil, errors.New("it gives a value, not nodes")
	}
	for found.MoveNext() && budget.Spend(1) {
		n, _ := found.Current().(*navigator)
		switch e := n.element(); {
		case n.token == nil:
			nodes = append(nodes, Node{Element: root})
		case e == nil:
			nodes = append(nodes, Node{Element: n.token.Parent()})
		case n.attr >= 0:
			nodes = append(nodes, Node{e, &e.Attr[n.attr]})
		default:
			nodes = append(nodes, Node{Element: e})
		}
	}
	if *budget < 0 {
		return nil, ErrBudget
	}
	p.expressions.Put(compiled)
	return nodes, nil
}
