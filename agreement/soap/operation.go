package soap

import (
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
)

const wsrf = "http://docs.oasis-open.org/wsrf/"

// The namespaces of WSRF's messages.
var (
	Resource   = xmltree.Namespace{Prefix: "r", URI: wsrf + "r-2"}
	Properties = xmltree.Namespace{Prefix: "rp", URI: wsrf + "rp-2"}
	Lifetime   = xmltree.Namespace{Prefix: "rl", URI: wsrf + "rl-2"}
)

// XPath is the dialect of a query in XPath 1.0.
const XPath = "http://www.w3.org/TR/1999/REC-xpath-19991116"

// Operation is a request and its reply.
type Operation struct {
	Name string
	// Input and Output are the names, in Space, of the elements in their bodies.
	Space         xmltree.Namespace
	Input, Output string
	stem          string // of its actions
}

// Action returns the WS-Addressing action of the request.
func (o Operation) Action() string { return o.stem + "Request" }

// ReplyAction returns the WS-Addressing action of the reply.
func (o Operation) ReplyAction() string { return o.stem + "Response" }

// The operations.
var (
	CreateAgreement        = graap(agreement.WSAG, "CreateAgreement", "Response")
	CreatePendingAgreement = graap(agreement.WSAG, "CreatePendingAgreement", "Response")
	AcceptAgreement        = graap(agreement.WSAG, "AcceptAgreement", "Response")
	RejectAgreement        = graap(agreement.WSAG, "RejectAgreement", "Response")
	TerminateAgreement     = graap(agreement.WSAG, "Terminate", "Response")

	InitiateNegotiation  = graap(agreement.Neg, "InitiateNegotiation", "Output")
	Negotiate            = graap(agreement.Neg, "Negotiate", "Output")
	Advertise            = graap(agreement.Neg, "Advertise", "Output")
	TerminateNegotiation = graap(agreement.Neg, "Terminate", "Response")

	GetProperty     = read("GetResourceProperty")
	GetProperties   = read("GetMultipleResourceProperties")
	GetDocument     = read("GetResourcePropertyDocument")
	QueryProperties = read("QueryResourceProperties")
	Destroy         = Operation{"Destroy", Lifetime, "Destroy", "DestroyResponse", wsrf + "rlw-2/ImmediateResourceTermination/Destroy"}
)

func graap(space xmltree.Namespace, name, outputSuffix string) Operation {
	return Operation{name, space, name + "Input", name + outputSuffix, space.URI + "/" + name}
}

func read(name string) Operation {
	return Operation{name, Properties, name, name + "Response", wsrf + "rpw-2/" + name + "/" + name}
}
