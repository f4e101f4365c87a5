// Package sparql answers SELECT queries in a subset of SPARQL 1.1: basic
// patterns, FILTER, OPTIONAL, UNION, paths with * and +, DISTINCT, ORDER BY and
// LIMIT. It refuses all else by name. A graph must not change during a query.
package sparql

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"parley.example/parley/registry/rdf"
)

// Limits on a query's text.
const (
	MaxBytes    = 64 << 10
	maxPatterns = 200
)

// Query is a parsed query. It can be run many times, also at once.
type Query struct {
	variables []rdf.Term // by slot; a blank node is a variable that cannot be selected
	selected  []int
	distinct  bool
	where     *group
	order     []ordering
	limit     int
}

type ordering struct {
	key        expression
	descending bool
}

// group is a graph pattern between braces.
type group struct {
	parts   []part
	filters []filter
}

// part is some patterns, an optional group, or the union of one or more groups.
type part struct {
	patterns []pattern
	optional *group
	union    []*group
}

type pattern struct {
	terms  rdf.Triple
	slots  [3]int // -1 for a constant
	repeat string // "*" or "+" in a path
}

type filter struct {
	test  expression
	slots []int
}

// unsupported is the keywords of SPARQL that are outside the subset.
var unsupported = strings.Fields(`ASK CONSTRUCT DESCRIBE INSERT DELETE LOAD CLEAR DROP CREATE ADD MOVE COPY WITH
	REDUCED FROM GRAPH SERVICE MINUS BIND VALUES GROUP HAVING OFFSET EXISTS NOT IN`)

type parser struct {
	*rdf.Parser
	query     *Query
	mentioned []int // slots, in the order of their use
	patterns  int
}

// Parse reads a query, in which some prefixes are declared already. A failure is an rdf.SyntaxError.
func Parse(text []byte, prefixes map[string]string) (*Query, error) {
	if len(text) > MaxBytes {
		return nil, &rdf.SyntaxError{Line: 1, Cause: "a query may have at most 64 KiB"}
	}
	p := &parser{Parser: rdf.NewParser(text, ""), query: &Query{limit: math.MaxInt}}
	p.Verb = p.verb
	maps.Copy(p.Prefixes, prefixes)
	for p.Directive() {
	}
	p.expect("SELECT")
	p.query.distinct = p.Take("DISTINCT")
	all := p.projection()
	p.Take("WHERE")
	p.query.where = p.group()
	if all {
		for slot, seen := range p.query.where.possible(make([]bool, len(p.query.variables))) {
			if seen && p.query.variables[slot].Kind == rdf.Variable {
				p.query.selected = append(p.query.selected, slot)
			}
		}
	}
	p.modifiers()
	return p.query, p.Err()
}

func (p *parser) refuse(what string) {
	p.Fail("%s is not supported: use SELECT with basic patterns, FILTER, OPTIONAL, UNION, * and + paths, DISTINCT, ORDER BY and LIMIT", what)
}

func (p *parser) refuseKeyword() {
	if word := strings.ToUpper(p.Text); p.Class == rdf.Word && slices.Contains(unsupported, word) {
		p.Next()
		if p.Is("BY") || p.Is("EXISTS") || p.Is("IN") {
			word += " " + strings.ToUpper(p.Text)
		}
		p.refuse(word)
	}
}

func (p *parser) expect(text string) {
	p.refuseKeyword()
	p.Expect(text)
}

func (p *parser) slot(variable rdf.Term) int {
	slot := slices.Index(p.query.variables, variable)
	if slot < 0 {
		slot = len(p.query.variables)
		p.query.variables = append(p.query.variables, variable)
	}
	p.mentioned = append(p.mentioned, slot)
	return slot
}

// projection reads the selected variables, and reports whether the query selects all of them.
func (p *parser) projection() bool {
	if p.Take("*") {
		return true
	}
	for p.Class == rdf.Var {
		if slot := p.slot(p.Term()); !slices.Contains(p.query.selected, slot) {
			p.query.selected = append(p.query.selected, slot)
		}
	}
	if p.Take("(") {
		p.expression()
		p.refuse("an expression in SELECT")
	}
	p.refuseKeyword()
	if p.query.selected == nil {
		p.Want("a variable or *")
	}
	return false
}

func (p *parser) modifiers() {
	if p.Take("ORDER") {
		p.Expect("BY")
		for more := true; more; more = p.Class != rdf.End && !p.Is("LIMIT") {
			descending := p.Take("DESC")
			if !descending {
				p.Take("ASC")
			}
			p.query.order = append(p.query.order, ordering{p.primary(), descending})
		}
	}
	if p.Take("LIMIT") {
		limit, err := strconv.Atoi(p.Text)
		p.query.limit = limit
		if p.Class != rdf.Numeral || err != nil || limit < 0 {
			p.Want("a whole number")
		}
		p.Next()
	}
	p.refuseKeyword()
	if p.Class != rdf.End {
		p.Want("the end")
	}
}

func (p *parser) group() *group {
	defer p.Nest()()
	g := &group{}
	p.count(1)
	p.expect("{")
	if p.Is("SELECT") {
		p.refuse("a subquery")
	}
	for p.Class != rdf.End && !p.Is("}") {
		p.refuseKeyword()
		switch {
		case p.Take("FILTER"):
			p.mentioned = nil
			test := p.primary()
			g.filters = append(g.filters, filter{test, p.mentioned})
		case p.Take("OPTIONAL"):
			g.parts = append(g.parts, part{optional: p.group()})
		case p.Is("{"):
			union := []*group{p.group()}
			for p.Take("UNION") {
				union = append(union, p.group())
			}
			g.parts = append(g.parts, part{union: union})
		default:
			p.statement(g)
		}
		p.Take(".")
	}
	p.Expect("}")
	return g
}

func (p *parser) count(patterns int) {
	p.patterns += patterns
	if p.patterns > maxPatterns {
		p.Fail("a query may have at most %d patterns and groups", maxPatterns)
	}
}

func (p *parser) statement(g *group) {
	p.Triples = nil
	p.Statement()
	if p.Class != rdf.Word && p.Class != rdf.Mark {
		p.Want(`"." or "}"`)
	}
	p.count(len(p.Triples))
	if p.Err() != nil {
		return
	}
	if len(g.parts) == 0 || g.parts[len(g.parts)-1].patterns == nil {
		g.parts = append(g.parts, part{})
	}
	last := &g.parts[len(g.parts)-1]
	for _, t := range p.Triples {
		next := pattern{terms: t, slots: [3]int{-1, -1, -1}, repeat: t[1].Type}
		next.terms[1].Type = ""
		for place, term := range t {
			if term.Kind == rdf.Variable || term.Kind == rdf.Blank {
				next.slots[place] = p.slot(term)
			}
		}
		last.patterns = append(last.patterns, next)
	}
}

var pathMarks = map[string]string{
	"/": "a sequence path (/)", "|": "an alternative path (|)", "^": "an inverse path (^)", "!": "a negated path (!)", "?": "an optional path (?)",
}

// verb reads a predicate. That of a path has its * or + as its Type.
func (p *parser) verb() rdf.Term {
	if p.Class == rdf.Var {
		return p.Term()
	}
	if p.Is("(") {
		p.refuse("a path in brackets")
	}
	p.refusePath()
	verb := p.Predicate()
	if p.Is("*") || p.Is("+") {
		verb.Type = p.Text
		p.Next()
	}
	p.refusePath()
	return verb
}

func (p *parser) refusePath() {
	if p.Class == rdf.Mark && pathMarks[p.Text] != "" {
		p.refuse(pathMarks[p.Text])
	}
}
