package market

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/negotiation"
	"parley.example/parley/templates"
)

// service names the one service of an order's agreement.
const service = "order"

func (m *market) templateID() string { return Family + "/" + m.Name }

// template needs no escaping, since a market's name is a plain word.
func (m *market) template() []byte {
	return templates.Simple(m.templateID(), service,
		fmt.Sprintf(`<p:Order>{"side": "bid", "goods": %s, "units": 1, "from": 0, "to": 1, "price": "0.00"}</p:Order>`, m.sampleGoods()), "")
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
	content := offer.SoleTerm("Order")
	if content == nil {
		return t, agreement.UnknownTerm.In("Terms", "an offer to a market has one term: a description that holds a p:Order")
	} else if err := json.Unmarshal([]byte(xmltree.Text(content)), &t, json.RejectUnknownMembers(true)); err != nil {
		return t, agreement.Invalid.At(content, "%v", err)
	}
	return t, nil
}
