package server

import (
	"bytes"
	_ "embed"
	"net/http"
	"slices"
	"text/template"

	"parley.example/parley/agreement/soap"
)

//go:embed soap.wsdl
var wsdlText string

var wsdlTemplate = template.Must(template.New("wsdl").Funcs(template.FuncMap{"faults": faultsOf}).Parse(wsdlText))

// portType is a group of operations in the WSDL.
type portType struct {
	Name       string
	AtFactory  bool // the others are at the address in an endpoint reference
	Operations []soap.Operation
}

func portTypes() []portType {
	readable := func(own ...soap.Operation) []soap.Operation {
		return append(own, soap.GetProperty, soap.GetProperties, soap.GetDocument, soap.QueryProperties)
	}
	return []portType{
		{"AgreementFactory", true, readable(soap.CreateAgreement)},
		{"PendingAgreementFactory", true, readable(soap.CreatePendingAgreement)},
		{"NegotiationFactory", true, []soap.Operation{soap.InitiateNegotiation}},
		{"Agreement", false, readable(soap.TerminateAgreement, soap.Destroy)},
		{"AgreementState", false, readable()},
		{"Negotiation", false, readable(soap.Negotiate, soap.TerminateNegotiation, soap.Destroy)},
		{"Advertise", false, []soap.Operation{soap.Advertise}},
		{"AgreementAcceptance", false, []soap.Operation{soap.AcceptAgreement, soap.RejectAgreement}},
	}
}

// faultsOf names the base faults that an operation may give.
func faultsOf(o soap.Operation) []string {
	faults := []string{"ContinuingFault", "ResourceUnknownFault", "ResourceUnavailableFault"}
	switch o {
	case soap.GetProperty, soap.GetProperties:
		return append(faults, "InvalidResourcePropertyQNameFault")
	case soap.QueryProperties:
		return append(faults, "UnknownQueryExpressionDialectFault", "InvalidQueryExpressionFault", "QueryEvaluationErrorFault")
	}
	return faults
}

func getWSDL(c *call) error {
	view := struct {
		Address, FaultAction string
		PortTypes            []portType
		Operations           []soap.Operation
		Versions             []string
	}{c.soapAddress("factory"), soap.FaultAction, portTypes(), nil, []string{"11", "12"}}
	for _, p := range view.PortTypes {
		for _, o := range p.Operations {
			if !slices.Contains(view.Operations, o) {
				view.Operations = append(view.Operations, o)
			}
		}
	}
	var out bytes.Buffer
	err := wsdlTemplate.Execute(&out, view)
	if err != nil {
		return err
	}
	c.send(http.StatusOK, "text/xml; charset=utf-8", out.Bytes())
	return nil
}
