// Package soap reads and writes SOAP 1.1 and 1.2 with WS-Addressing, and names
// the operations of WS-Agreement, its negotiation and WSRF.
package soap

import (
	"net/http"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
)

// Version is a version of SOAP.
type Version string

// The versions that Parley speaks.
const (
	V11 Version = "1.1"
	V12 Version = "1.2"
)

// Namespace returns the namespace of the version's envelope.
func (v Version) Namespace() xmltree.Namespace {
	if v == V12 {
		return xmltree.Namespace{Prefix: "s", URI: "http://www.w3.org/2003/05/soap-envelope"}
	}
	return xmltree.Namespace{Prefix: "s", URI: "http://schemas.xmlsoap.org/soap/envelope/"}
}

// ContentType returns the media type of the version's messages.
func (v Version) ContentType() string {
	if v == V12 {
		return "application/soap+xml; charset=utf-8"
	}
	return "text/xml; charset=utf-8"
}

// Envelope wraps body, and returns the envelope and its header.
func (v Version) Envelope(action string, body *etree.Element) (envelope, header *etree.Element) {
	ns := v.Namespace()
	envelope = ns.New("Envelope", agreement.WSA)
	header = ns.Add(envelope, "Header")
	agreement.WSA.AddText(header, "Action", action)
	ns.Add(envelope, "Body").AddChild(body)
	return envelope, header
}

// Request returns the HTTP header and the content of a message to an endpoint.
// Its reference parameters go back to it as SOAP headers.
func (v Version) Request(to agreement.Endpoint, action, messageID string, body *etree.Element) (http.Header, []byte) {
	envelope, header := v.Envelope(action, body)
	agreement.WSA.AddText(header, "To", to.Address)
	agreement.WSA.AddText(header, "MessageID", messageID)
	for _, parameter := range to.Parameters() {
		header.AddChild(parameter)
		agreement.WSA.SetAttr(parameter, "IsReferenceParameter", "true")
	}
	transport := http.Header{"Content-Type": {v.ContentType() + `; action="` + action + `"`}}
	if v == V11 {
		transport = http.Header{"Content-Type": {v.ContentType()}, "Soapaction": {`"` + action + `"`}}
	}
	return transport, xmltree.Write(envelope)
}
