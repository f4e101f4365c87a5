package suite

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/beevik/etree"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/soap"
	"parley.example/parley/agreement/xmltree"
)

var neg = agreement.Neg

func negotiationRequirements() []requirement {
	return []requirement{
		{"negotiate", "An offer that fits is answered as Acceptable, and that becomes an agreement", true, (*binding).checkNegotiate},
		{"counter-offer", "An offer that does not fit gets a counter-offer that becomes an agreement", true, (*binding).checkCounter},
		{"hold", "A held counter-offer becomes an agreement", true, (*binding).checkHold},
		{"reject", "An offer that breaks its template is answered as Rejected", false, (*binding).checkReject},
		{"advertise", "An advertised offer is kept, and not answered", false, (*binding).checkAdvertise},
		{"end-negotiation", "A terminated negotiation takes no more offers", false, (*binding).checkEnd},
		{"renegotiate", "A renegotiation changes the terms and keeps the agreement's id", true, (*binding).checkRenegotiate},
	}
}

const offerID = "first"

func (b *binding) reference(parent *etree.Element, name string, to target, id string) {
	agreement.Endpoint{Address: b.base + to.soap[:len(to.soap)-1] + id}.Write(neg.Add(parent, name))
}

// open starts a negotiation about a new agreement or, if renegotiates is set, about that one.
func (b *binding) open(ctx context.Context, renegotiates string) (string, error) {
	body := input(soap.InitiateNegotiation)
	if kind := neg.Ensure(body, "NegotiationContext", "NegotiationType"); renegotiates == "" {
		neg.Add(kind, "Negotiation")
	} else {
		b.reference(neg.Add(kind, "Renegotiation"), "ResponderAgreementEPR", agreements, renegotiates)
	}
	neg.Ensure(body, "NegotiationContext", "AgreementResponder").CreateText(string(agreement.Responder))
	return b.make(ctx, soap.InitiateNegotiation, body, "")
}

// propose sends an offer that answers the template, with extensions in its context.
func (b *binding) propose(ctx context.Context, o soap.Operation, id string, terms *agreement.Document, extensions ...*etree.Element) (reply, error) {
	offer, err := (&agreement.NegotiationOffer{
		ID: offerID, CounterOfferTo: agreement.DefaultTemplate + "-" + agreement.DefaultTemplate,
		Creator: agreement.Initiator, State: agreement.Advisory, Offer: string(terms.XML()),
	}).Element("NegotiationOffer")
	if err != nil {
		return reply{}, err
	}
	for _, e := range extensions {
		neg.Find(offer, "NegotiationOfferContext").AddChild(e)
	}
	return b.call(ctx, o, id, input(o, offer))
}

// bargain is a negotiation and the first answer in it.
type bargain struct {
	id, renegotiates string
	counter          *etree.Element
}

func (b *binding) bargain(ctx context.Context, renegotiates string, terms *agreement.Document, want agreement.OfferState, extensions ...*etree.Element) (bargain, error) {
	id, err := b.open(ctx, renegotiates)
	if err != nil {
		return bargain{}, err
	}
	answer, err := b.propose(ctx, soap.Negotiate, id, terms, extensions...)
	counter := neg.Find(answer.body, "NegotiationCounterOffer")
	about := neg.Find(counter, "NegotiationOfferContext")
	state := xmltree.FirstChild(neg.Find(about, "State"))
	if err != nil || state == nil {
		return bargain{}, cmp.Or(err, errors.New("there is no counter-offer with a state"))
	}
	return bargain{id, renegotiates, counter}, cmp.Or(b.vet(counter),
		expect("the counter-offer's state", agreement.OfferState(state.Tag), want),
		expect("its CounterOfferTo", xmltree.Text(neg.Find(about, "CounterOfferTo")), offerID),
		expect("its Creator", agreement.Party(xmltree.Text(neg.Find(about, "Creator"))), agreement.Responder))
}

// conclude makes an agreement of the answer, checks it, and returns its id.
func (b *binding) conclude(ctx context.Context, n bargain) (string, error) {
	offer := wsag.New("AgreementOffer")
	extension := neg.New("NegotiationExtension")
	for part := range xmltree.Children(n.counter) {
		if wsag.Has(part) {
			xmltree.Graft(offer, part)
		}
	}
	b.reference(extension, "ResponderNegotiationEPR", negotiations, n.id)
	if n.renegotiates != "" {
		extension.Tag = "RenegotiationExtension"
		b.reference(extension, "ResponderAgreementEPR", agreements, n.renegotiates)
	}
	xmltree.Graft(extension, neg.Find(n.counter, "NegotiationOfferContext"))
	id, err := b.create(ctx, offer, extension)
	if err != nil {
		return "", err
	}
	p, err := b.document(ctx, agreements, id)
	return id, cmp.Or(err, expect("the agreement's state", stateOf(p), api.Observed), expect("the task's length", lengthOf(p), lengthOf(n.counter)))
}

func (b *binding) agree(ctx context.Context, terms *agreement.Document) error {
	n, err := b.bargain(ctx, "", terms, agreement.Acceptable)
	if err != nil {
		return err
	}
	_, err = b.conclude(ctx, n)
	return err
}

func (b *binding) checkNegotiate(ctx context.Context) error {
	return b.agree(ctx, b.offer(length, day))
}
func (b *binding) checkCounter(ctx context.Context) error { return b.agree(ctx, b.cramped()) }

func (b *binding) checkHold(ctx context.Context) error {
	hold := agreement.Parley.New("Hold")
	hold.CreateAttr("for", "PT30S")
	n, err := b.bargain(ctx, "", b.offer(length, day), agreement.Acceptable, hold)
	if err != nil {
		return err
	}
	if agreement.Parley.Find(neg.Find(n.counter, "NegotiationOfferContext"), "Hold") == nil {
		return errors.New("the counter-offer is not held")
	}
	_, err = b.conclude(ctx, n)
	return err
}

func (b *binding) checkReject(ctx context.Context) error {
	_, err := b.bargain(ctx, "", b.offer(0, day), agreement.Declined)
	return err
}

func (b *binding) checkAdvertise(ctx context.Context) error {
	id, err := b.open(ctx, "")
	if err != nil {
		return err
	}
	_, err = b.propose(ctx, soap.Advertise, id, b.offer(length, day))
	if err != nil {
		return err
	}
	p, err := b.document(ctx, negotiations, id)
	var ids []string
	for offer := range neg.Children(p, "NegotiationOffer") {
		ids = append(ids, neg.Attr(offer, "OfferId"))
	}
	return cmp.Or(err, expect("the list of offers", fmt.Sprint(ids), "["+offerID+"]"))
}

func (b *binding) checkEnd(ctx context.Context) error {
	id, err := b.open(ctx, "")
	if err != nil {
		return err
	}
	_, err = b.call(ctx, soap.TerminateNegotiation, id, nil)
	if err != nil {
		return err
	}
	_, err = b.propose(ctx, soap.Negotiate, id, b.offer(length, day))
	return expectRefusal(err, agreement.Expired)
}

func (b *binding) checkRenegotiate(ctx context.Context) error {
	old, err := b.book(ctx)
	if err != nil {
		return err
	}
	n, err := b.bargain(ctx, old, b.offer(2*length, day), agreement.Acceptable)
	if err != nil {
		return err
	}
	id, err := b.conclude(ctx, n)
	return cmp.Or(err, expect("the new length", lengthOf(n.counter), fmt.Sprint(2*length)), expect("the agreement's id", id, old))
}
