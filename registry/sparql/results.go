package sparql

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/registry/rdf"
)

// Results is a table with a column for each variable. An unbound variable has the zero Term.
type Results struct {
	Variables []string
	Rows      [][]rdf.Term
}

// Document is results in the W3C's JSON format.
type Document struct {
	Head struct {
		Vars []string `json:"vars"`
	} `json:"head"`
	Results struct {
		Bindings []map[string]Binding `json:"bindings"`
	} `json:"results"`
}

// Binding is a term in a Document.
type Binding struct {
	Type     string `json:"type"`
	Value    string `json:"value"`
	Language string `json:"xml:lang,omitempty"`
	Datatype string `json:"datatype,omitempty"`
}

var kindNames = [...]string{rdf.Blank: "bnode", rdf.IRI: "uri", rdf.Literal: "literal"}

// MarshalJSONTo writes a Document.
func (r *Results) MarshalJSONTo(encoder *jsontext.Encoder) error {
	var d Document
	d.Head.Vars = r.Variables
	d.Results.Bindings = make([]map[string]Binding, 0, len(r.Rows))
	for _, row := range r.Rows {
		bindings := make(map[string]Binding, len(row))
		for i, t := range row {
			b := Binding{Type: kindNames[t.Kind], Value: t.Value, Language: t.Language()}
			if b.Language == "" {
				b.Datatype = t.Type
			}
			if t.Kind != 0 {
				bindings[r.Variables[i]] = b
			}
		}
		d.Results.Bindings = append(d.Results.Bindings, bindings)
	}
	return json.MarshalEncode(encoder, &d)
}
