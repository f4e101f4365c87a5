package market

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/negotiation"
)

// service names the one service of an order's agreement.
const service = "order"

func (m *market) templateID() string { return Family + "/" + m.Name }

// template needs no escaping, since a market's name is a plain word.
func (m *market) template() []byte {
	return fmt.Appendf(nil, `<?xml version="1.0" encoding="UTF-8"?>
<wsag:Template xmlns:wsag=%[1]q xmlns:p=%[2]q wsag:TemplateId="%[3]s">
  <wsag:Name>%[3]s</wsag:Name>
  <wsag:Context>
    <wsag:ServiceProvider>AgreementResponder</wsag:ServiceProvider>
    <wsag:TemplateId>%[3]s</wsag:TemplateId>
    <wsag:TemplateName>%[3]s</wsag:TemplateName>
  </wsag:Context>
  <wsag:Terms>
    <wsag:All>
      <wsag:ServiceDescriptionTerm wsag:Name="order" wsag:ServiceName="order">
        <p:Order>{"side": "bid", "goods": %[4]s, "units": 1, "from": 0, "to": 1, "price": "0.00"}</p:Order>
      </wsag:ServiceDescriptionTerm>
    </wsag:All>
  </wsag:Terms>
  <wsag:CreationConstraints/>
</wsag:Template>
`, agreement.WSAG.URI, agreement.Parley.URI, m.templateID(), m.sampleGoods())
}

func (m *market) sampleGoods() []byte {
	text, _ := json.Marshal(m.goodsOf(&new(Ticket).Node)) // numbers always encode
	return text
}

// Post makes a pending agreement of a ticket. Key is as in a negotiation.Creation.
func (s *Server) Post(ctx context.Context, client negotiation.Client, name string, t *Ticket, key string) (agreement.Agreement, error) {
	m, err := s.market(name)
	if err != nil {
		return agreement.Agreement{}, err
	}
	text, err := json.Marshal(t, json.Deterministic(true))
	if err != nil {
		return agreement.Agreement{}, agreement.Invalid.Fault("%v", err)
	}
	draft, content := agreement.NewDraft(fmt.Sprintf("%.3s in %s", t.Side, name), m.templateID()), agreement.Parley.New("Order")
	content.SetText(string(text))
	draft.AddDescription(service, content)
	offer, err := draft.Offer()
	if err != nil {
		return agreement.Agreement{}, err
	}
	return s.agreements.Create(ctx, client, negotiation.Creation{Offer: offer, Key: key})
}

// readTicket reads an offer, which has one term and nothing else to honour.
func readTicket(offer *agreement.Document) (t Ticket, err error) {
	terms := slices.Collect(offer.Terms.Leaves())
	if len(terms) == 1 {
		if term, ok := terms[0].(*agreement.Description); ok && agreement.Parley.Is(term.Content(), "Order") {
			if err := json.Unmarshal([]byte(xmltree.Text(term.Content())), &t, json.RejectUnknownMembers(true)); err != nil {
				return t, agreement.Invalid.At(term.Content(), "%v", err)
			}
			return t, nil
		}
	}
	return t, agreement.UnknownTerm.In("Terms", "an offer to a market has one term: a description that holds a p:Order")
}
