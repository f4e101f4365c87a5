package agreement

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"path"
	"slices"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/xmltree"
)

// Endpoint is a WS-Addressing endpoint reference.
type Endpoint struct {
	Address string `json:"address"`
	// ReferenceParameters is the XML of the endpoint's ReferenceParameters element, or empty.
	ReferenceParameters string `json:"reference_parameters,omitempty"`
}

// ReadEndpoint reads an endpoint reference. It returns nil if e is nil.
func ReadEndpoint(e *etree.Element) *Endpoint {
	if e == nil {
		return nil
	}
	endpoint := &Endpoint{Address: xmltree.Text(WSA.Find(e, "Address"))}
	if parameters := WSA.Find(e, "ReferenceParameters"); parameters != nil {
		endpoint.ReferenceParameters = string(xmltree.Write(xmltree.Detach(parameters)))
	}
	return endpoint
}

// Parameters returns a copy of each reference parameter.
func (p Endpoint) Parameters() []*etree.Element {
	root, _ := xmltree.Read([]byte(p.ReferenceParameters)) // nil if there are none
	var all []*etree.Element
	for e := range xmltree.Children(root) {
		all = append(all, xmltree.Detach(e))
	}
	return all
}

// Write fills in an element of the type EndpointReferenceType.
func (p Endpoint) Write(e *etree.Element) {
	WSA.AddText(e, "Address", p.Address)
	for _, parameter := range p.Parameters() {
		WSA.Ensure(e, "ReferenceParameters").AddChild(parameter)
	}
}

// ID returns the id of the agreement or negotiation at one of Parley's
// addresses, or "" if p is nil.
func (p *Endpoint) ID() string {
	if p == nil {
		return ""
	}
	return path.Base(p.Address)
}

// CreateRequest is a request for an agreement.
type CreateRequest struct {
	Offer *Document
	// Pending asks for the decision to be made in the background. If Acceptance is set, the
	// decision is sent there.
	Pending    bool
	Acceptance *Endpoint
	// Negotiation and Negotiated identify an offer in a negotiation. Offer is that offer, or an
	// answer to it.
	Negotiation, Negotiated string
	// Renegotiates is the id of an agreement whose terms Offer is to replace.
	Renegotiates string
}

// ReadCreateRequest reads a CreateAgreementInput or a CreatePendingAgreementInput.
func ReadCreateRequest(e *etree.Element) (*CreateRequest, error) {
	understood := []xmltree.Name{Neg.Name("NegotiationExtension"), Neg.Name("RenegotiationExtension")}
	if err := CheckExtensions(e, understood...); err != nil {
		return nil, err
	}
	offer := WSAG.Find(e, string(OfferKind))
	if offer == nil {
		return nil, Invalid.At(e, "AgreementOffer is missing")
	}
	r := &CreateRequest{Pending: e.Tag == "CreatePendingAgreementInput"}
	if r.Pending {
		r.Acceptance = ReadEndpoint(WSAG.Find(e, "AgreementAcceptanceEPR"))
	}
	extensions := slices.Collect(xmltree.Children(e))
	for wrapper := range WSAG.Children(e, "NoncriticalExtension") {
		extensions = slices.AppendSeq(extensions, xmltree.Children(wrapper))
	}
	for _, extension := range extensions {
		if slices.Contains(understood, xmltree.NameOf(extension)) {
			r.Negotiation = ReadEndpoint(Neg.Find(extension, "ResponderNegotiationEPR")).ID()
			r.Renegotiates = ReadEndpoint(Neg.Find(extension, "ResponderAgreementEPR")).ID()
			r.Negotiated = xmltree.Text(Neg.Find(extension, "NegotiationOfferContext", "CounterOfferTo"))
			if r.Negotiated == "" {
				return nil, Invalid.At(extension, "NegotiationOfferContext/CounterOfferTo is missing")
			}
		}
	}
	var err error
	r.Offer, err = FromTree(xmltree.Detach(offer), nil)
	return r, err
}

// CheckExtensions refuses a request that has a critical extension other than the understood
// ones. A critical extension is a child element in another namespace.
func CheckExtensions(request *etree.Element, understood ...xmltree.Name) error {
	own := xmltree.NameOf(request).Space
	for e := range xmltree.Children(request) {
		if name := xmltree.NameOf(e); name.Space != own && !slices.Contains(understood, name) {
			return UnknownTerm.At(e, "this critical extension is not understood: wrap it in NoncriticalExtension if it may be ignored")
		}
	}
	return nil
}

// SameTerms reports whether two documents have the same terms and template,
// whatever their prefixes, comments and layout.
func SameTerms(a, b *Document) bool {
	sum := func(d *Document) string {
		h := sha256.New()
		digest(h, WSAG.Find(d.root, "Terms"))
		return string(h.Sum(nil))
	}
	return a.Context.TemplateID == b.Context.TemplateID && a.Context.Expiration.Time.Equal(b.Context.Expiration.Time) && sum(a) == sum(b)
}

func digest(h hash.Hash, e *etree.Element) {
	var attrs []string
	for _, a := range e.Attr {
		if !xmltree.IsDeclaration(a) {
			attrs = append(attrs, fmt.Sprintf("%q=%q", xmltree.AttrName(e, a), a.Value))
		}
	}
	slices.Sort(attrs)
	fmt.Fprintf(h, "(%q%q%q", xmltree.NameOf(e), attrs, xmltree.Text(e))
	for child := range xmltree.Children(e) {
		digest(h, child)
	}
	fmt.Fprint(h, ")")
}
