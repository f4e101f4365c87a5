package server

import (
	"slices"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/soap"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/templates/location"
)

// Limits on a query. Each element of its result costs a step too.
const (
	maxQuery    = 4096 // bytes
	queryBudget = 2_000_000
)

// propertyNames lists what each resource property document may hold. A property
// that has no value now is still not an unknown one.
var propertyNames = map[string][]string{
	"AgreementFactoryProperties": {"Template"},
	"AgreementProperties":        {"Name", "AgreementId", "Context", "Terms", "AgreementState", "GuaranteeTermState", "ServiceTermState"},
	"NegotiationProperties":      {"NegotiationContext", "NegotiableTemplate", "NegotiationOffer"},
}

// propertyDocument returns the properties of the resource that a call addresses.
type propertyDocument func(*soapCall) (*etree.Element, error)

func (s *server) factoryDocument(c *soapCall) (*etree.Element, error) {
	root := agreement.WSAG.New("AgreementFactoryProperties")
	for _, t := range s.visibleTemplates(c.call) {
		xmltree.Graft(root, t.Root())
	}
	return root, nil
}

func (s *server) agreementDocument(c *soapCall) (*etree.Element, error) {
	status, err := s.Agreements.Get(c.client, c.id)
	if err != nil {
		return nil, err
	}
	return s.properties(c.call, nil)(status)
}

func (s *server) negotiationDocument(c *soapCall) (*etree.Element, error) {
	n, err := s.Negotiations.Get(c.client, c.id)
	if err != nil {
		return nil, err
	}
	return s.negotiationProperties(c.call)(n)
}

func (load propertyDocument) handlers() soapHandlers {
	with := func(read func(request, document, reply *etree.Element) error) func(*soapCall, *etree.Element) error {
		return func(c *soapCall, reply *etree.Element) error {
			document, err := load(c)
			if err != nil {
				return err
			}
			return read(c.Body, document, reply)
		}
	}
	return soapHandlers{
		soap.GetDocument: with(func(_, document, reply *etree.Element) error {
			reply.AddChild(document)
			return nil
		}),
		soap.GetProperty: with(func(request, document, reply *etree.Element) error {
			return copyProperties([]*etree.Element{request}, document, reply)
		}),
		soap.GetProperties: with(func(request, document, reply *etree.Element) error {
			return copyProperties(request.ChildElements(), document, reply)
		}),
		soap.QueryProperties: with(queryProperties),
	}
}

func propertyFault(name string, cause *agreement.Fault) error {
	return &soap.Fault{Space: soap.Properties, Name: name, Cause: cause}
}

// copyProperties copies the properties whose names are the text of the elements.
// One that is named twice is copied once, which bounds the reply.
func copyProperties(names []*etree.Element, document, reply *etree.Element) error {
	space := xmltree.Namespace{URI: xmltree.NameOf(document).Space}
	known := propertyNames[document.Tag]
	copied := map[xmltree.Name]bool{}
	for _, e := range names {
		name := xmltree.ResolveQName(e, xmltree.Text(e))
		if name.Space != space.URI || !slices.Contains(known, name.Local) {
			return propertyFault("InvalidResourcePropertyQNameFault", agreement.UnknownTerm.At(e,
				"there is no property %.60q in the namespace %.100q: this resource has %q in %s", name.Local, name.Space, known, space.URI))
		}
		if !copied[name] {
			for property := range space.Children(document, name.Local) {
				xmltree.Graft(reply, property)
			}
		}
		copied[name] = true
	}
	return nil
}

func queryProperties(request, document, reply *etree.Element) error {
	const invalid, failed = "InvalidQueryExpressionFault", "QueryEvaluationErrorFault"
	expression := soap.Properties.Find(request, "QueryExpression")
	switch {
	case expression == nil:
		return propertyFault(invalid, agreement.Invalid.At(request, "QueryExpression is missing"))
	case xmltree.Attr(expression, "Dialect") != soap.XPath:
		return propertyFault("UnknownQueryExpressionDialectFault", agreement.Invalid.At(expression, "the Dialect must be %s", soap.XPath))
	case len(xmltree.Text(expression)) > maxQuery:
		return propertyFault(invalid, agreement.TooLarge.At(expression, "it is longer than %d bytes", maxQuery))
	}
	path, err := location.Compile(expression)
	if err != nil {
		return propertyFault(invalid, agreement.Invalid.At(expression, "%v", err))
	}
	budget := location.Budget(queryBudget)
	nodes, err := path.Select(document, &budget)
	if err != nil {
		return propertyFault(failed, agreement.Invalid.At(expression, "%v", err))
	}
	if slices.ContainsFunc(nodes, func(n location.Node) bool { return n.Attr == nil && !payForCopy(n.Element, &budget) }) {
		return propertyFault(failed, agreement.TooLarge.At(expression, "it selects too much: ask for less"))
	}
	// The schema wants at least one element in the reply, and allows no attributes.
	for _, n := range nodes {
		if n.Attr != nil {
			agreement.Parley.AddText(reply, "Text", n.Value())
		} else {
			xmltree.Graft(reply, n.Element)
		}
	}
	if len(nodes) == 0 {
		agreement.Parley.Add(reply, "List")
	}
	return nil
}

// payForCopy spends a step on each element, and one on each 16 bytes in it.
func payForCopy(e *etree.Element, budget *location.Budget) bool {
	size := len(xmltree.RawText(e))
	for _, a := range e.Attr {
		size += len(a.Key) + len(a.Value)
	}
	for child := range xmltree.Children(e) {
		if !payForCopy(child, budget) {
			return false
		}
	}
	return budget.Spend(1 + size/16)
}
