package suite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/soap"
	"parley.example/parley/agreement/xmltree"
)

func soapRequirements() []requirement {
	return []requirement{
		{"wsdl", "The WSDL needs no token and no other file, and binds each port type", false, (*binding).checkWSDL},
		{"property", "GetResourceProperty resolves its QName, whatever the prefix", false, (*binding).checkProperty},
		{"properties", "GetMultipleResourceProperties gives those that it names, in order", true, (*binding).checkProperties},
		{"unknown-property", "An unknown property is an InvalidResourcePropertyQNameFault", false, (*binding).checkUnknownProperty},
		{"query", "QueryResourceProperties evaluates XPath, and refuses other dialects", false, (*binding).checkQuery},
		{"destroy", "Destroy ends an agreement", true, (*binding).checkDestroy},
		{"must-understand", "An unknown header is a fault only if it must be understood", false, (*binding).checkMustUnderstand},
		{"action", "An unknown Action is a fault", false, (*binding).checkAction},
		{"version", "An unknown envelope is a VersionMismatch", false, (*binding).checkVersion},
	}
}

func (b *binding) checkWSDL(ctx context.Context) error {
	answer, err := b.exchange(ctx, "GET", factoryPath+"?wsdl", http.Header{}, nil, true)
	if err := cmp.Or(err, expect("the HTTP status", answer.status, http.StatusOK)); err != nil {
		return err
	}
	root, err := xmltree.Read(answer.content)
	if err != nil {
		return err
	}
	if root.FindElement("//*[@schemaLocation]") != nil || root.FindElement("import") != nil {
		return errors.New("it imports another file")
	}
	wsdl := xmltree.Namespace{URI: "http://schemas.xmlsoap.org/wsdl/"}
	style := xmltree.Namespace{URI: "http://schemas.xmlsoap.org/wsdl/soap/"}
	if b.version == soap.V12 {
		style.URI = wsdl.URI + "soap12/"
	}
	bound := map[string]bool{}
	for e := range wsdl.Children(root, "binding") {
		if style.Find(e, "binding") != nil {
			bound[xmltree.ResolveQName(e, xmltree.Attr(e, "type")).Local] = true
		}
	}
	for name := range strings.FieldsSeq("AgreementFactory PendingAgreementFactory AgreementAcceptance Agreement AgreementState NegotiationFactory Negotiation Advertise") {
		if !bound[name] {
			return fmt.Errorf("%s has no binding to SOAP %s", name, b.version)
		}
	}
	return nil
}

// naming gives an element the text of a name in WS-Agreement's namespace, with an unusual prefix.
func naming(e *etree.Element, text string) *etree.Element {
	e.CreateAttr("xmlns:q", wsag.URI)
	e.CreateText(text)
	return e
}

func (b *binding) checkProperty(ctx context.Context) error {
	answer, err := b.send(ctx, request{operation: soap.GetProperty, to: factory, body: naming(input(soap.GetProperty), "q:Template")})
	if err == nil && wsag.Find(answer.body, "Template") == nil {
		return errors.New("the reply has no Template")
	}
	return err
}

func (b *binding) checkProperties(ctx context.Context) error {
	id, err := b.book(ctx)
	if err != nil {
		return err
	}
	body := input(soap.GetProperties)
	naming(soap.Properties.Add(body, "ResourceProperty"), "q:AgreementState")
	naming(soap.Properties.Add(body, "ResourceProperty"), "q:AgreementId")
	answer, err := b.send(ctx, request{operation: soap.GetProperties, to: agreements, id: id, body: body})
	var names []string
	for e := range xmltree.Children(answer.body) {
		names = append(names, e.Tag)
	}
	return cmp.Or(err, expect("the list of properties", fmt.Sprint(names), "[AgreementState AgreementId]"),
		expect("AgreementId", xmltree.Text(wsag.Find(answer.body, "AgreementId")), id))
}

func (b *binding) checkUnknownProperty(ctx context.Context) error {
	_, err := b.send(ctx, request{operation: soap.GetProperty, to: factory, body: naming(input(soap.GetProperty), "q:Nothing")})
	_, err = refused(err, soap.Properties.Name("InvalidResourcePropertyQNameFault"), agreement.UnknownTerm)
	return err
}

func (b *binding) checkQuery(ctx context.Context) error {
	query := func(dialect string) (reply, error) {
		body := input(soap.QueryProperties)
		naming(soap.Properties.Add(body, "QueryExpression"), "/*/q:Template[@q:TemplateId='workflow']/q:Name").CreateAttr("Dialect", dialect)
		return b.send(ctx, request{operation: soap.QueryProperties, to: factory, body: body})
	}
	answer, err := query(soap.XPath)
	_, other := query(foreign.URI)
	_, other = refused(other, soap.Properties.Name("UnknownQueryExpressionDialectFault"), agreement.Invalid)
	return cmp.Or(err, expect("the name that it selects", xmltree.Text(wsag.Find(answer.body, "Name")), "workflow"), other)
}

func (b *binding) checkDestroy(ctx context.Context) error {
	id, err := b.book(ctx)
	if err != nil {
		return err
	}
	_, err = b.send(ctx, request{operation: soap.Destroy, to: agreements, id: id})
	if err != nil {
		return err
	}
	return b.await(ctx, id, api.Terminated)
}

// tampered reads the factory with a changed envelope, and expects one of SOAP's
// fault codes or, if want is empty, an answer.
func (b *binding) tampered(ctx context.Context, want string, tamper func(envelope, header *etree.Element)) error {
	_, err := b.send(ctx, request{operation: soap.GetDocument, to: factory, tamper: func(envelope *etree.Element) {
		tamper(envelope, xmltree.FirstChild(envelope))
	}})
	if r, ok := errors.AsType[*refusal](err); ok {
		return expect("the fault code", r.code, want)
	}
	return cmp.Or(err, expect("the fault code", "", want))
}

func (b *binding) checkMustUnderstand(ctx context.Context) error {
	with := func(value string) func(_, header *etree.Element) {
		return func(_, header *etree.Element) {
			b.version.Namespace().SetAttr(agreement.WSA.Find(header, "Action"), "mustUnderstand", "1")
			b.version.Namespace().SetAttr(foreign.Add(header, "Header"), "mustUnderstand", value)
		}
	}
	return cmp.Or(b.tampered(ctx, "", with("0")), b.tampered(ctx, "MustUnderstand", with("1")))
}

func (b *binding) checkAction(ctx context.Context) error {
	return b.tampered(ctx, "ActionNotSupported", func(_, header *etree.Element) { xmltree.SetText(agreement.WSA.Find(header, "Action"), foreign.URI) })
}

func (b *binding) checkVersion(ctx context.Context) error {
	return b.tampered(ctx, "VersionMismatch", func(envelope, _ *etree.Element) { envelope.Space = foreign.PrefixAt(envelope) })
}
