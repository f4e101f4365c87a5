// Package service makes profiles of WSDL documents, and matches them on the
// types of their inputs and outputs. It never fetches what a document imports.
package service

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"

	"parley.example/parley/agreement/xmltree"
)

// maxParts bounds the inputs and outputs of all of a service's operations.
const maxParts = 2000

// Description is what a WSDL document says of a service.
type Description struct {
	Name, Documentation, URL string
	Parts                    []Annotation // with no types yet
	operations               []signature
}

// signature is an operation, with its inputs and outputs as indexes of Parts.
type signature struct {
	name  string
	parts [2][]int
}

type definitions struct {
	XMLName       xml.Name
	Name          string      `xml:"name,attr"`
	Documentation string      `xml:"documentation"`
	Elements      []component `xml:"types>schema>element"`
	Types         []component `xml:"types>schema>complexType"`
	Messages      []message   `xml:"message"`
	Operations    []struct {
		Name   string    `xml:"name,attr"`
		Input  reference `xml:"input"`
		Output reference `xml:"output"`
	} `xml:"portType>operation"`
	Service struct {
		Name          string `xml:"name,attr"`
		Documentation string `xml:"documentation"`
		Address       struct {
			Location string `xml:"location,attr"`
		} `xml:"port>address"`
	} `xml:"service"`
}

type message struct {
	Name  string      `xml:"name,attr"`
	Parts []component `xml:"part"`
}

// component is a part, or an element or type of a schema.
type component struct {
	Name          string      `xml:"name,attr"`
	Type          string      `xml:"type,attr"`
	Element       string      `xml:"element,attr"`
	Ref           string      `xml:"ref,attr"`
	Documentation string      `xml:"documentation"`
	Annotation    string      `xml:"annotation>documentation"`
	Inline        []component `xml:"complexType>sequence>element"`
	Fields        []component `xml:"sequence>element"`
}

// reference names a message, and knows its own line.
type reference struct {
	message string
	line    int
}

func (r *reference) UnmarshalXML(d *xml.Decoder, start xml.StartElement) error {
	r.line, _ = d.InputPos()
	for _, a := range start.Attr {
		if a.Name.Local == "message" {
			r.message = local(a.Value)
		}
	}
	return d.Skip()
}

func local(name string) string { return name[strings.LastIndex(name, ":")+1:] }

func tidy(text string) string { return strings.Join(strings.Fields(text), " ") }

// ReadWSDL reads a WSDL 1.1 document.
func ReadWSDL(data []byte) (*Description, error) {
	var wsdl definitions
	if _, err := xmltree.Read(data); err != nil {
		return nil, err
	}
	if err := xmltree.NewDecoder(data).Decode(&wsdl); err != nil {
		return nil, err
	}
	if wsdl.XMLName != (xml.Name{Space: "http://schemas.xmlsoap.org/wsdl/", Local: "definitions"}) {
		return nil, fmt.Errorf("the root is <%.40s> of %.80q, not the <definitions> of WSDL 1.1", wsdl.XMLName.Local, wsdl.XMLName.Space)
	}
	if n := len(wsdl.Operations); n == 0 || n > maxParts {
		return nil, fmt.Errorf("it needs 1 to %d operations in a portType of its own, since imports are not fetched", maxParts)
	}
	d := &Description{
		Name: cmp.Or(wsdl.Service.Name, wsdl.Name), URL: wsdl.Service.Address.Location,
		Documentation: tidy(cmp.Or(wsdl.Service.Documentation, wsdl.Documentation)),
	}
	used := 0
	for _, op := range wsdl.Operations {
		s := signature{name: op.Name}
		for side, ref := range []reference{op.Input, op.Output} {
			at := slices.IndexFunc(wsdl.Messages, func(m message) bool { return m.Name == ref.message })
			if ref.line == 0 {
				continue
			}
			if at < 0 {
				return nil, fmt.Errorf("line %d: the message %.80q is not in this document, and imports are not fetched", ref.line, ref.message)
			}
			for _, part := range wsdl.unwrap(wsdl.Messages[at].Parts) {
				used++
				if used > maxParts {
					return nil, fmt.Errorf("line %d: a service may have at most %d inputs and outputs", ref.line, maxParts)
				}
				s.parts[side] = append(s.parts[side], d.index(ref.message, part))
			}
		}
		d.operations = append(d.operations, s)
	}
	return d, nil
}

// unwrap returns the real parameters of a message in the document/literal wrapped style.
func (wsdl *definitions) unwrap(parts []component) []component {
	if len(parts) != 1 || parts[0].Name != "parameters" {
		return parts
	}
	for _, e := range wsdl.Elements {
		if e.Name != local(parts[0].Element) {
			continue
		}
		if e.Type == "" {
			return e.Inline
		}
		if at := slices.IndexFunc(wsdl.Types, func(t component) bool { return t.Name == local(e.Type) }); at >= 0 {
			return wsdl.Types[at].Fields
		}
	}
	return parts
}

func (d *Description) index(message string, part component) int {
	name := cmp.Or(part.Name, local(part.Ref))
	if at := d.find(message, name); at >= 0 {
		return at
	}
	d.Parts = append(d.Parts, Annotation{
		Message: message, Part: name, Description: tidy(cmp.Or(part.Documentation, part.Annotation)), schemaType: local(cmp.Or(part.Type, part.Element)),
	})
	return len(d.Parts) - 1
}

func (d *Description) find(message, part string) int {
	return slices.IndexFunc(d.Parts, func(a Annotation) bool { return a.Message == message && a.Part == part })
}
