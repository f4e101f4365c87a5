package rdf

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"parley.example/parley/agreement/xmltree"
)

const (
	xmlNamespace = "http://www.w3.org/XML/1998/namespace"
	// maxEntity bounds an entity's text, and maxExpansion bounds the text of all uses of entities together.
	maxEntity, maxExpansion = 512, 256 << 20
)

// entity matches the declaration of a plain entity. Ontology editors use those to abbreviate
// namespaces.
var entity = regexp.MustCompile(`<!ENTITY\s+([^\s%]+)\s+(?:"([^"&<]*)"|'([^'&<]*)')\s*>`)

var syntaxAttributes = []string{"about", "ID", "nodeID", "resource", "datatype", "parseType"}

// xmlReader reads RDF/XML as a stream. After the first failure it finds no more elements.
type xmlReader struct {
	decoder       *xml.Decoder
	references    int // how many entities the document may use
	triples       []Triple
	blanks, depth int
	err           error
}

// element is a start tag, with RDF's own attributes set apart.
type element struct {
	name           string
	base, language string
	syntax         map[string]string
	properties     []xml.Attr
}

func readXML(data []byte, base string) ([]Triple, error) {
	r := &xmlReader{decoder: xmltree.NewDecoder(data), references: bytes.Count(data, []byte("&"))}
	outside := &element{base: base}
	switch root := r.child(outside); {
	case root == nil:
		r.fail("there is no root element")
	case root.name == RDF+"RDF":
		r.nodes(root)
	default:
		r.node(root)
	}
	if r.child(outside) != nil {
		r.fail("a second root element follows the first")
	}
	return r.triples, r.err
}

func (r *xmlReader) fail(format string, args ...any) {
	if line, _ := r.decoder.InputPos(); r.err == nil {
		r.err = &SyntaxError{line, fmt.Sprintf(format, args...)}
	}
}

func (r *xmlReader) token() xml.Token {
	if r.err != nil {
		return nil
	}
	token, err := r.decoder.Token()
	if broken, ok := errors.AsType[*xml.SyntaxError](err); ok {
		r.fail("%s", broken.Msg)
	} else if err != nil && !errors.Is(err, io.EOF) {
		r.fail("%v", err)
	}
	return token
}

// content returns the text up to the parent's next child, and that child, if there is one.
func (r *xmlReader) content(parent *element) (string, *element) {
	for text := []byte{}; ; {
		switch token := r.token().(type) {
		case nil, xml.EndElement:
			return string(text), nil
		case xml.StartElement:
			return string(text), r.open(parent, token)
		case xml.CharData:
			text = append(text, token...)
		case xml.Directive:
			r.declare(token)
		}
	}
}

func (r *xmlReader) child(parent *element) *element {
	text, child := r.content(parent)
	r.noText(text)
	return child
}

func (r *xmlReader) noText(text string) {
	text = strings.TrimSpace(text)
	if text != "" {
		r.fail("the text %.20q is not the value of a property", text)
	}
}

func (r *xmlReader) declare(doctype []byte) {
	plain := entity.FindAllSubmatch(doctype, -1)
	if len(plain) != bytes.Count(doctype, []byte("<!ENTITY")) {
		r.fail("an entity is external or nested, and those are never read: write out its text")
	}
	r.decoder.Entity = map[string]string{}
	for _, e := range plain {
		text := string(e[2]) + string(e[3])
		if len(text) > maxEntity || len(text)*r.references > maxExpansion {
			r.fail("the entity %.40s is too long: write out its text", e[1])
		}
		r.decoder.Entity[string(e[1])] = text
	}
}

func (r *xmlReader) open(parent *element, start xml.StartElement) *element {
	e := &element{name: r.iri(start.Name), base: parent.base, language: parent.language, syntax: map[string]string{}}
	for _, a := range start.Attr {
		switch space, local := a.Name.Space, a.Name.Local; {
		case space == xmlNamespace && local == "base":
			e.base = resolve(e.base, a.Value)
		case space == xmlNamespace && local == "lang":
			e.language = a.Value
		case space == xmlNamespace, space == "xmlns", space == "" && local == "xmlns":
		case (space == RDF || space == "") && slices.Contains(syntaxAttributes, local):
			e.syntax[local] = a.Value
		default:
			e.properties = append(e.properties, a)
		}
	}
	return e
}

func (r *xmlReader) iri(name xml.Name) string {
	if !strings.Contains(name.Space, ":") { // the decoder leaves an unknown prefix in its place
		r.fail("%.60s is in no declared namespace", strings.TrimPrefix(name.Space+":"+name.Local, ":"))
	}
	return name.Space + name.Local
}

func (r *xmlReader) add(subject, verb, object Term) {
	if len(r.triples) >= MaxTriples {
		r.fail("there are more than %d triples: split the document", MaxTriples)
	}
	r.triples = append(r.triples, Triple{subject, verb, object})
}

func (r *xmlReader) blank() Term {
	r.blanks++
	return Anonymous(r.blanks)
}

func (e *element) literal(text string) Term {
	if datatype, ok := e.syntax["datatype"]; ok {
		return Typed(text, resolve(e.base, datatype))
	}
	if e.language != "" {
		return tagged(text, e.language)
	}
	return Text(text)
}

// describe returns the node that an attribute names, with the element's other attributes as its properties.
func (r *xmlReader) describe(e *element, attribute string) Term {
	node := r.blank()
	if iri, ok := e.syntax[attribute]; ok {
		node = Named(resolve(e.base, iri))
	} else if label, ok := e.syntax["nodeID"]; ok {
		node.Value = label
	}
	for _, a := range e.properties {
		if verb := Named(r.iri(a.Name)); verb == Type {
			r.add(node, verb, Named(resolve(e.base, a.Value)))
		} else {
			r.add(node, verb, e.literal(a.Value))
		}
	}
	return node
}

func (r *xmlReader) nodes(parent *element) (all []Term) {
	for e := r.child(parent); e != nil; e = r.child(parent) {
		all = append(all, r.node(e))
	}
	return all
}

func (r *xmlReader) node(e *element) Term {
	if _, ok := e.syntax["resource"]; ok || len(e.syntax) > 1 {
		r.fail("a node takes only one of rdf:about, rdf:ID and rdf:nodeID")
	}
	if id, ok := e.syntax["ID"]; ok {
		e.syntax["about"] = "#" + id
	}
	node := r.describe(e, "about")
	if e.name != RDF+"Description" {
		r.add(node, Type, Named(e.name))
	}
	r.properties(e, node)
	return node
}

func (r *xmlReader) properties(parent *element, subject Term) {
	r.depth++
	if r.depth > xmltree.MaxDepth {
		r.fail("it is nested more than %d levels deep", xmltree.MaxDepth)
	}
	for e, members := r.child(parent), 0; e != nil; e = r.child(parent) {
		if e.name == RDF+"li" {
			members++
			e.name = RDF + "_" + strconv.Itoa(members)
		}
		verb := Named(e.name)
		object := r.object(e)
		r.add(subject, verb, object)
		if id, ok := e.syntax["ID"]; ok {
			statement := Named(resolve(e.base, "#"+id))
			r.add(statement, Type, Named(RDF+"Statement"))
			r.add(statement, Named(RDF+"subject"), subject)
			r.add(statement, Named(RDF+"predicate"), verb)
			r.add(statement, Named(RDF+"object"), object)
		}
	}
	r.depth--
}

func (r *xmlReader) object(e *element) Term {
	switch e.syntax["parseType"] {
	case "":
	case "Resource":
		node := r.blank()
		r.properties(e, node)
		return node
	case "Collection":
		return collection(r.nodes(e), r.blank, r.add)
	default:
		var markup struct {
			Text string `xml:",innerxml"`
		}
		if err := r.decoder.DecodeElement(&markup, &xml.StartElement{}); err != nil {
			r.fail("%v", err)
		}
		return Typed(markup.Text, RDF+"XMLLiteral")
	}
	text, child := r.content(e)
	_, named := e.syntax["resource"]
	named = named || e.syntax["nodeID"] != "" || len(e.properties) > 0
	if child == nil && !named {
		return e.literal(text)
	}
	r.noText(text)
	if child == nil {
		return r.describe(e, "resource")
	}
	node := r.node(child)
	if named || r.child(e) != nil {
		r.fail("the property %.80s has more than one value: repeat it for each", e.name)
	}
	return node
}
