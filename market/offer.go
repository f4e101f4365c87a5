package market

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xmltree"
	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
	"parley.example/parley/templates"
)

// service names the one service of an order's agreement.
const service = "order"

func marketTemplate(name string) string { return Family + "/" + name }

// marketName undoes marketTemplate.
func marketName(template string) string { return strings.TrimPrefix(template, Family+"/") }

// publish adds a template for orders. If the template exists, an admin has published it with
// constraints of their own, and it is kept. The id needs no escaping, since a market's name is
// a plain word.
func (s *services) publish(id string, goods auction.Goods) error {
	if _, err := s.templates.Get(id); err == nil {
		return nil
	}
	sample, _ := json.Marshal(goods) // numbers always encode
	_, _, err := s.templates.Put(id, templates.Simple(id, service,
		fmt.Sprintf(`<p:Order>{"side": "bid", "goods": %s, "units": 1, "from": 0, "to": 1, "price": "0.00"}</p:Order>`, sample), ""))
	return err
}

// Post makes a pending agreement of a ticket. Key is as in a negotiation.Creation.
func (x *Exchange) Post(ctx context.Context, client negotiation.Client, name string, t *Ticket, key string) (agreement.Agreement, error) {
	m, err := x.market(name)
	if err != nil {
		return agreement.Agreement{}, err
	}
	return x.post(ctx, client, name, marketTemplate(m.Name), t, negotiation.Creation{Key: key})
}

// post offers a ticket in a client's name. It sets the creation's Offer.
func (s *services) post(ctx context.Context, client negotiation.Client, market, template string, t *Ticket, c negotiation.Creation) (agreement.Agreement, error) {
	offer, err := t.offer(fmt.Sprintf("%.3s in %s", t.Side, market), template)
	if err != nil {
		return agreement.Agreement{}, err
	}
	c.Offer = offer
	return s.agreements.Create(ctx, client, c)
}

func (t *Ticket) offer(name, template string) (*agreement.Document, error) {
	text, err := json.Marshal(t, json.Deterministic(true))
	if err != nil {
		return nil, agreement.Invalid.Fault("%v", err)
	}
	draft := agreement.NewDraft(name, template)
	content := agreement.Parley.New("Order")
	content.SetText(string(text))
	draft.AddDescription(service, content)
	return draft.Offer()
}

// readTicket reads an offer, which has one term and nothing else to honour.
func readTicket(offer *agreement.Document) (t Ticket, err error) {
	content := offer.SoleTerm("Order")
	if content == nil {
		return t, agreement.UnknownTerm.In("Terms", "an offer to a market has one term: a description that holds a p:Order")
	}
	if err := json.Unmarshal([]byte(xmltree.Text(content)), &t, json.RejectUnknownMembers(true)); err != nil {
		return t, agreement.Invalid.At(content, "%v", err)
	}
	return t, nil
}
