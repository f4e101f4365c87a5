// Package rdf reads Turtle and RDF/XML, and keeps triples in an index that is
// compact and cheap to change. Nothing that a document names is ever fetched.
package rdf

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"parley.example/parley/agreement/xsd"
)

// The W3C's namespaces.
const (
	RDF  = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
	RDFS = "http://www.w3.org/2000/01/rdf-schema#"
	OWL  = "http://www.w3.org/2002/07/owl#"
	XSD  = "http://www.w3.org/2001/XMLSchema#"
)

// Kind is a kind of term. Kinds are in the order in which SPARQL sorts them.
type Kind uint8

// The kinds. Only a query has variables.
const (
	Blank Kind = iota + 1
	IRI
	Literal
	Variable
)

// Term is a node or a predicate. The zero value is none.
type Term struct {
	Kind  Kind
	Value string
	// Type is a literal's datatype, or "@" and its language. A plain string has none.
	Type string
}

// Triple is a subject, a predicate and an object.
type Triple [3]Term

// Type is rdf:type.
var Type = Named(RDF + "type")

// Named returns the term of an IRI.
func Named(iri string) Term { return Term{Kind: IRI, Value: iri} }

// Anonymous returns a blank node that no document can name.
func Anonymous(n int) Term { return Term{Kind: Blank, Value: " " + strconv.Itoa(n)} }

// Text returns a plain string.
func Text(text string) Term { return Term{Kind: Literal, Value: text} }

// Typed returns a literal of a datatype.
func Typed(text, datatype string) Term {
	if datatype == XSD+"string" {
		return Text(text)
	}
	return Term{Literal, text, datatype}
}

func tagged(text, language string) Term { return Term{Literal, text, "@" + strings.ToLower(language)} }

// Number returns an integer if n is whole, and otherwise a decimal.
func Number(n float64) Term {
	if n == math.Trunc(n) {
		return Typed(strconv.FormatFloat(n, 'f', 0, 64), XSD+"integer")
	}
	return Typed(strconv.FormatFloat(n, 'f', -1, 64), XSD+"decimal")
}

// Boolean returns true or false.
func Boolean(b bool) Term { return Typed(strconv.FormatBool(b), XSD+"boolean") }

// Instant returns an xsd:dateTime.
func Instant(t time.Time) Term { return Typed(t.UTC().Format(time.RFC3339), XSD+"dateTime") }

// Language returns a literal's language, or "".
func (t Term) Language() string {
	if language, ok := strings.CutPrefix(t.Type, "@"); ok {
		return language
	}
	return ""
}

// Space is a set of values that can be compared with each other.
type Space uint8

// The value spaces. All but literals of these is Opaque.
const (
	Opaque Space = iota
	Booleans
	Instants
	Numbers
	Strings
)

// Value is a term together with its parsed value.
type Value struct {
	Term
	Space  Space
	Number float64 // also a truth, as 0 or 1, and an instant, in Unix seconds
}

// ValueOf interprets a term.
func ValueOf(t Term) Value {
	if t.Kind == Literal && t.Type == "" {
		return Value{Term: t, Space: Strings}
	}
	switch name, _ := strings.CutPrefix(t.Type, XSD); name {
	case "integer", "decimal", "float", "double", "long", "int", "short", "byte",
		"nonNegativeInteger", "positiveInteger", "nonPositiveInteger", "negativeInteger",
		"unsignedLong", "unsignedInt", "unsignedShort", "unsignedByte":
		if n, err := xsd.ParseDouble(t.Value); err == nil {
			return Value{t, Numbers, n}
		}
	case "boolean":
		b, err := xsd.ParseBoolean(t.Value)
		if err == nil && b {
			return Value{t, Booleans, 1}
		}
		if err == nil {
			return Value{t, Booleans, 0}
		}
	case "dateTime":
		if d, err := xsd.ParseDateTime(t.Value); err == nil {
			return Value{t, Instants, float64(d.Time.Unix()) + float64(d.Time.Nanosecond())/1e9}
		}
	}
	return Value{Term: t}
}

// SyntaxError says where a document is broken, and how.
type SyntaxError struct {
	Line  int
	Cause string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }
