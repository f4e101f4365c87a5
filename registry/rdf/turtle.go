package rdf

import (
	"bytes"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"parley.example/parley/agreement/grow"
	"parley.example/parley/agreement/xmltree"
)

// MaxTriples bounds a document.
const MaxTriples = 500_000

// maxNamespace bounds the length of the namespace that a prefix stands for.
const maxNamespace = 1024

// xmlStart matches the start of an XML document. Turtle may start with an IRI in angle
// brackets, but an IRI holds no space.
var xmlStart = regexp.MustCompile(`^\s*<(?:[?!]|[\w:.-]+\s)`)

const rdfXML = "application/rdf+xml"

// MediaType says whether a document is Turtle or RDF/XML.
func MediaType(data []byte) string {
	if xmlStart.Match(xmltree.Opening(data)) {
		return rdfXML
	}
	return "text/turtle"
}

// Read reads Turtle or RDF/XML, whichever the data is. Relative IRIs start from base.
func Read(data []byte, base string) ([]Triple, error) {
	if MediaType(data) == rdfXML {
		return readXML(data, base)
	}
	p := NewParser(data, base)
	for p.Class != End {
		if !p.Directive() {
			p.Statement()
			p.Expect(".")
		}
	}
	return p.Triples, p.Err()
}

// Parser reads Turtle's statements, which are also SPARQL's patterns.
type Parser struct {
	Scanner
	Prefixes map[string]string
	Triples  []Triple
	// Verb, if set, reads predicates, and any term may be a variable.
	Verb func() Term

	base          string
	blanks, depth int
}

// NewParser returns a parser that is at the first token.
func NewParser(data []byte, base string) *Parser {
	text := xmltree.WithoutBOM(data)
	p := &Parser{Scanner: Scanner{text: string(text)}, Prefixes: map[string]string{}, base: base}
	if !utf8.Valid(text) {
		p.start = bytes.IndexRune(text, utf8.RuneError)
		p.Fail("the text is not UTF-8: save it in that encoding")
	}
	p.Next()
	return p
}

// Nest counts a level of nesting, until the result is called.
func (p *Parser) Nest() (leave func()) {
	p.depth++
	if p.depth > xmltree.MaxDepth {
		p.Fail("it is nested more than %d levels deep", xmltree.MaxDepth)
	}
	return func() { p.depth-- }
}

// Directive reads a prefix or a base, if one comes next.
func (p *Parser) Directive() bool {
	dotted := p.Class == Tag
	var namespace string
	switch {
	case p.Is("prefix") || p.Token == Token{Tag, "prefix"}:
		p.Next()
		prefix, local, _ := strings.Cut(p.Text, ":")
		if p.Class != Name || local != "" {
			p.Want("a prefix such as ex:")
		}
		p.Next()
		namespace = p.IRI().Value
		p.Prefixes[prefix] = namespace
	case p.Is("base") || p.Token == Token{Tag, "base"}:
		p.Next()
		namespace = p.IRI().Value
		p.base = namespace
	default:
		return false
	}
	if len(namespace) > maxNamespace {
		p.Fail("a prefix or a base may stand for at most %d bytes", maxNamespace)
	}
	if dotted {
		p.Expect(".")
	}
	return true
}

// Statement reads a subject with its predicates and objects, up to the dot.
func (p *Parser) Statement() {
	bracketed := p.Is("[")
	before := len(p.Triples)
	if (p.Class == Quoted || p.Class == Numeral || p.Class == Word) && p.Verb == nil {
		p.Want("a subject")
	}
	if subject := p.node(); !bracketed || len(p.Triples) == before || p.atVerb() {
		p.properties(subject)
	}
}

func (p *Parser) atVerb() bool {
	return p.Class == Reference || p.Class == Name || p.Class == Var || p.Token == Token{Word, "a"}
}

func (p *Parser) properties(subject Term) {
	read := p.Verb
	if read == nil {
		read = p.Predicate
	}
	for more := true; more; {
		verb := read()
		for more := true; more; more = p.Take(",") {
			p.add(subject, verb, p.node())
		}
		for more = false; p.Take(";"); {
			more = p.atVerb()
		}
	}
}

func (p *Parser) add(subject, verb, object Term) {
	if len(p.Triples) >= MaxTriples {
		p.Fail("there are more than %d triples: split the document", MaxTriples)
	}
	p.Triples = grow.Append(p.Triples, Triple{subject, verb, object})
}

func (p *Parser) blank() Term {
	p.blanks++
	return Anonymous(p.blanks)
}

func (p *Parser) node() Term {
	defer p.Nest()()
	switch {
	case p.Take("["):
		node := p.blank()
		if !p.Is("]") {
			p.properties(node)
		}
		p.Expect("]")
		return node
	case p.Take("("):
		var items []Term
		for p.Class != End && !p.Is(")") {
			items = append(items, p.node())
		}
		p.Expect(")")
		return collection(items, p.blank, p.add)
	case p.Class == Label:
		defer p.Next()
		return Term{Kind: Blank, Value: p.Text}
	}
	return p.Term()
}

// collection links items into an RDF list, and returns its head.
func collection(items []Term, blank func() Term, add func(s, p, o Term)) Term {
	head := Named(RDF + "nil")
	for _, item := range slices.Backward(items) {
		cell := blank()
		add(cell, Named(RDF+"first"), item)
		add(cell, Named(RDF+"rest"), head)
		head = cell
	}
	return head
}

// Predicate reads an IRI, or "a".
func (p *Parser) Predicate() Term {
	if p.Token == (Token{Word, "a"}) {
		p.Next()
		return Type
	}
	return p.IRI()
}

// Term reads an IRI, a literal or, in a query, a variable.
func (p *Parser) Term() Term {
	switch text := p.Text; {
	case p.Class == Var && p.Verb != nil:
		p.Next()
		return Term{Kind: Variable, Value: text}
	case p.Class == Numeral:
		p.Next()
		if strings.ContainsAny(text, "eE") {
			return Typed(text, XSD+"double")
		}
		if strings.Contains(text, ".") {
			return Typed(text, XSD+"decimal")
		}
		return Typed(text, XSD+"integer")
	case p.Take("true"), p.Take("false"):
		return Boolean(strings.EqualFold(text, "true"))
	case p.Class == Quoted:
		p.Next()
		if p.Class == Tag {
			defer p.Next()
			return tagged(text, p.Text)
		}
		if p.Take("^^") {
			return Typed(text, p.IRI().Value)
		}
		if p.Is("^") {
			p.Fail("a datatype follows ^^, not ^")
		}
		return Text(text)
	case p.Class != Reference && p.Class != Name && !p.Is("<"):
		p.Want("a term")
	}
	return p.IRI()
}

// IRI reads an IRI, written in brackets or with a prefix.
func (p *Parser) IRI() Term {
	defer p.Next()
	switch {
	case p.Class == Reference:
		return Named(resolve(p.base, p.Text))
	case p.Class == Name:
		prefix, local, _ := strings.Cut(p.Text, ":")
		namespace, declared := p.Prefixes[prefix]
		if !declared {
			p.Fail("the prefix %.40s: is not declared", prefix)
		}
		return Named(namespace + local)
	case p.Is("<"):
		p.Fail("an IRI holds a space or a quote, or lacks its >")
	}
	p.Want("an IRI")
	return Term{}
}

// resolve makes an IRI absolute. It escapes nothing, since IRIs are compared as written.
func resolve(base, iri string) string {
	if at := strings.IndexAny(iri, ":/?#"); at > 0 && iri[at] == ':' {
		return iri
	}
	base, _, _ = strings.Cut(base, "#")
	if iri == "" || iri[0] == '#' {
		return base + iri
	}
	split := strings.IndexAny(iri+"#", "?#")
	from, err := url.Parse(base)
	switch {
	case err != nil || from.Opaque != "" || from.Scheme == "":
		return base + iri
	case strings.HasPrefix(iri, "//"):
		return from.Scheme + ":" + iri
	}
	path := from.ResolveReference(&url.URL{Path: iri[:split]}).Path
	return from.Scheme + "://" + from.Host + path + iri[split:]
}
