package agreement

import (
	"cmp"
	"slices"
	"time"

	"github.com/beevik/etree"

	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/agreement/xsd"
)

// OfferState says how a negotiation offer answers its parent.
type OfferState string

// The states of a negotiation offer.
const (
	Advisory   OfferState = "Advisory"   // more negotiation is needed
	Solicited  OfferState = "Solicited"  // it asks for a final answer
	Acceptable OfferState = "Acceptable" // an agreement can be made of it
	Declined   OfferState = "Rejected"   // its branch is closed
)

// Valid reports whether s is one of the four states.
func (s OfferState) Valid() bool {
	return slices.Contains([]OfferState{Advisory, Solicited, Acceptable, Declined}, s)
}

// CanBeAnswered reports whether an offer in state s may have a child in the other.
func (s OfferState) CanBeAnswered(child OfferState) bool {
	return s != Declined && (s != Solicited || child == Acceptable || child == Declined)
}

// Party is a side of a negotiation. Parley is always the responder.
type Party string

// The parties.
const (
	Initiator Party = "NegotiationInitiator"
	Responder Party = "NegotiationResponder"
)

// Concession is how a counter-offer differs from the request.
type Concession string

// The concessions.
const (
	Later     Concession = "later"
	Smaller   Concession = "smaller"
	Shorter   Concession = "shorter"
	Elsewhere Concession = "elsewhere"
	Skipping  Concession = "skipping"
	Longer    Concession = "longer"
	Coarser   Concession = "coarser"
	Priced    Concession = "priced"
)

// Negotiation is an exchange of offers.
type Negotiation struct {
	ID      string    `json:"id"`
	Open    bool      `json:"open"`
	Expires time.Time `json:"expires,omitzero"`
	// Renegotiates is the agreement whose terms the negotiation may replace, or nil.
	Renegotiates *Endpoint `json:"renegotiates,omitzero"`
	// Agreement is the id of the agreement in which the negotiation ended, if any.
	Agreement string              `json:"agreement,omitempty"`
	Offers    []*NegotiationOffer `json:"offers"`
}

// NegotiationOffer is one offer in a negotiation's tree.
type NegotiationOffer struct {
	ID             string     `json:"id"`
	CounterOfferTo string     `json:"counter_offer_to"`
	Creator        Party      `json:"creator"`
	State          OfferState `json:"state"`
	Expires        time.Time  `json:"expires,omitzero"`
	// HoldFor, in a client's offer, asks for binding answers. Hold, in a counter-offer, is the id
	// of the hold that makes it binding.
	HoldFor    int64       `json:"hold_for,omitzero"` // seconds
	Hold       string      `json:"hold,omitempty"`
	Concession Concession  `json:"concession,omitempty"`
	Reason     string      `json:"reason,omitempty"`
	Plan       *api.Status `json:"plan,omitzero"`
	// Offer is the terms as an AgreementOffer, and Constraints the
	// NegotiationConstraints, if it has any. Both are XML.
	Offer       string `json:"offer"`
	Constraints string `json:"constraints,omitempty"`
}

// ReadNegotiationContext reads a NegotiationContext, or the
// InitiateNegotiationInput that holds one.
func ReadNegotiationContext(e *etree.Element) (*Negotiation, error) {
	if Neg.Is(e, "InitiateNegotiationInput") {
		if err := CheckExtensions(e); err != nil {
			return nil, err
		}
		e = Neg.Find(e, "NegotiationContext")
		if e == nil {
			return nil, Invalid.In("InitiateNegotiationInput", "NegotiationContext is missing")
		}
	}
	if role := Neg.Find(e, "AgreementResponder"); role != nil && Party(xmltree.Text(role)) != Responder {
		return nil, Invalid.At(role, "Parley provides the service, so it must be %s", Responder)
	}
	n := &Negotiation{}
	if again := Neg.Find(e, "NegotiationType", "Renegotiation"); again != nil {
		n.Renegotiates = ReadEndpoint(Neg.Find(again, "ResponderAgreementEPR"))
		if n.Renegotiates == nil {
			return nil, Invalid.At(again, "ResponderAgreementEPR is missing")
		}
	}
	var err error
	n.Expires, err = readExpiration(e)
	return n, err
}

func readExpiration(context *etree.Element) (time.Time, error) {
	e := Neg.Find(context, "ExpirationTime")
	if e == nil {
		return time.Time{}, nil
	}
	t, err := ParseTime(xmltree.Text(e))
	if err != nil {
		return t.Time, Invalid.At(e, "%v", err)
	}
	if !t.Zoned {
		return t.Time, BadWindow.At(e, "%s has no time zone: add Z or an offset", t)
	}
	return t.Time, nil
}

// ReadNegotiationOffers reads a NegotiationOffer, or the NegotiateInput or
// AdvertiseInput that holds some.
func ReadNegotiationOffers(e *etree.Element) ([]*NegotiationOffer, error) {
	elements := []*etree.Element{e}
	if !Neg.Is(e, "NegotiationOffer") {
		if err := CheckExtensions(e); err != nil {
			return nil, err
		}
		elements = slices.Collect(Neg.Children(e, "NegotiationOffer"))
		if len(elements) == 0 {
			return nil, Invalid.At(e, "NegotiationOffer is missing")
		}
	}
	offers := make([]*NegotiationOffer, len(elements))
	for i, element := range elements {
		var err error
		offers[i], err = readNegotiationOffer(element)
		if err != nil {
			return nil, err
		}
	}
	return offers, nil
}

func readNegotiationOffer(e *etree.Element) (*NegotiationOffer, error) {
	context := Neg.Find(e, "NegotiationOfferContext")
	o := &NegotiationOffer{
		ID:             cmp.Or(Neg.Attr(e, "OfferId"), xmltree.Attr(e, "OfferId")),
		CounterOfferTo: xmltree.Text(Neg.Find(context, "CounterOfferTo")),
		State:          OfferState(xmltree.Text(Neg.Find(context, "State"))),
	}
	if state := xmltree.FirstChild(Neg.Find(context, "State")); state != nil {
		o.State = OfferState(state.Tag)
	}
	var err error
	o.Expires, err = readExpiration(context)
	if err != nil {
		return nil, err
	}
	if hold := Parley.Find(context, "Hold"); hold != nil {
		length, err := xsd.ParseDuration(xmltree.Attr(hold, "for"))
		if err != nil || length.Months != 0 || length.Seconds < 1 {
			return nil, Invalid.At(hold, "for must be a duration such as PT60S")
		}
		o.HoldFor = int64(min(length.Seconds, 1e9))
	}
	if constraints := Neg.Find(e, "NegotiationConstraints"); xmltree.FirstChild(constraints) != nil {
		if err := conformItems(constraints); err != nil {
			return nil, err
		}
		o.Constraints = string(xmltree.Write(xmltree.Detach(constraints)))
	}

	root := xmltree.Detach(e)
	Neg.Remove(root, "NegotiationOfferContext")
	Neg.Remove(root, "NegotiationConstraints")
	root.Attr = slices.DeleteFunc(root.Attr, func(a etree.Attr) bool { return a.Key == "OfferId" })
	root.Space = WSAG.PrefixAt(root)
	root.Tag = string(OfferKind)
	terms, err := FromTree(root, nil)
	if err != nil {
		return nil, err
	}
	o.Offer = string(terms.XML())
	return o, nil
}

// conformItems repairs mistakes in negotiation constraints, since those are sent back to the
// client. A neg:Item is a template's Item with attributes of its own.
func conformItems(constraints *etree.Element) error {
	var c conformer
	item := *grammar[WSAG.Name("Item")]
	item.foreignAttr = true
	for e := range Neg.Children(constraints, "Item") {
		if err := cmp.Or(c.attributes(e, &item), c.content(e, &item)); err != nil {
			return err
		}
	}
	return nil
}

// Element returns the offer as a NegotiationOffer or a NegotiationCounterOffer,
// whichever name is given.
func (o *NegotiationOffer) Element(name string) (*etree.Element, error) {
	root, err := ReadXML([]byte(o.Offer))
	if err != nil {
		return nil, err
	}
	root.Space = Neg.PrefixAt(root)
	root.Tag = name
	Neg.SetAttr(root, "OfferId", o.ID)
	context := Neg.Add(root, "NegotiationOfferContext")
	Neg.AddText(context, "CounterOfferTo", o.CounterOfferTo)
	addExpiration(context, o.Expires)
	Neg.AddText(context, "Creator", string(o.Creator))
	// The note is there even if it is empty, because zeep reads an empty state as no state.
	Parley.AddText(Neg.Ensure(context, "State", string(o.State)), "Note", o.Reason)
	if o.Hold != "" {
		Parley.Add(context, "Hold").CreateAttr("id", o.Hold)
	}
	if o.Plan != nil {
		proposal := Parley.Add(context, "Proposal")
		setOptional(proposal, "concession", string(o.Concession))
		for i := range o.Plan.Tasks {
			writeTask(proposal, &o.Plan.Tasks[i])
		}
	}
	if o.Constraints == "" {
		Neg.Add(root, "NegotiationConstraints")
		return root, nil
	}
	constraints, err := ReadXML([]byte(o.Constraints))
	if err != nil {
		return root, err
	}
	root.AddChild(constraints)
	return root, nil
}

func addExpiration(context *etree.Element, t time.Time) {
	if !t.IsZero() {
		Neg.AddText(context, "ExpirationTime", xsd.At(t).String())
	}
}

// CounterOffersElement returns the answers to a NegotiateInput as a NegotiateOutput.
func CounterOffersElement(offers []*NegotiationOffer) (*etree.Element, error) {
	output := Neg.New("NegotiateOutput")
	return output, AddCounterOffers(output, offers)
}

// AddCounterOffers fills in a NegotiateOutput.
func AddCounterOffers(output *etree.Element, offers []*NegotiationOffer) error {
	return addOffers(output, "NegotiationCounterOffer", offers)
}

func addOffers(parent *etree.Element, name string, offers []*NegotiationOffer) error {
	for _, o := range offers {
		e, err := o.Element(name)
		if err != nil {
			return err
		}
		parent.AddChild(e)
	}
	return nil
}

// Element returns the negotiation as NegotiationProperties, with the templates
// on which offers may be made.
func (n *Negotiation) Element(templates []*Document) (*etree.Element, error) {
	root := Neg.New("NegotiationProperties")
	context := Neg.Add(root, "NegotiationContext")
	if n.Renegotiates == nil {
		Neg.Ensure(context, "NegotiationType", "Negotiation")
	} else {
		n.Renegotiates.Write(Neg.Ensure(context, "NegotiationType", "Renegotiation", "ResponderAgreementEPR"))
	}
	addExpiration(context, n.Expires)
	Neg.AddText(context, "AgreementResponder", string(Responder))
	for _, t := range templates {
		e := xmltree.Graft(root, t.root)
		e.Space = Neg.PrefixAt(e)
		e.Tag = "NegotiableTemplate"
	}
	return root, addOffers(root, "NegotiationOffer", n.Offers)
}
