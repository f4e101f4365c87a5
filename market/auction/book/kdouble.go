package book

import (
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/kdouble"
)

type kDoubleBook struct {
	Auction string `json:"auction"`
	kdouble.Config
	Asks []kDoubleOrder `json:"asks"`
	Bids []kDoubleOrder `json:"bids"`
}

type kDoubleOrder struct {
	party
	Units  int64        `json:"units"`
	From   int          `json:"from"`
	To     int          `json:"to"`
	Length *int         `json:"length"`
	Span   auction.Span `json:"span"`
	Price  *int64       `json:"price"`
}

type kDoubleResult struct {
	Summary
	Trades []slotTrade `json:"trades"`
}

type slotTrade struct {
	Bid   string `json:"bid"`
	Ask   string `json:"ask"`
	Slot  int    `json:"slot"`
	Units int64  `json:"units"`
	Price int64  `json:"price"` // of one unit
}

func (b *kDoubleBook) clear() (Result, error) {
	mechanism, err := kdouble.New(b.Config)
	if err != nil {
		return nil, err
	}
	orders := make([]auction.Order, 0, len(b.Asks)+len(b.Bids))
	for _, list := range []struct {
		side   auction.Side
		orders []kDoubleOrder
	}{{auction.Ask, b.Asks}, {auction.Bid, b.Bids}} {
		for _, o := range list.orders {
			orders = append(orders, o.order(list.side, auction.Node{Units: o.Units, From: o.From, To: o.To, Span: o.Span, Price: (*api.Money)(o.Price)}))
			if order := &orders[len(orders)-1]; o.Length != nil {
				order.Length = *o.Length
				if order.Length == 0 {
					return nil, order.Refuse(agreement.Invalid, "its length must be at least 1")
				}
			}
		}
	}
	outcome, err := mechanism.Clear(orders)
	if err != nil {
		return nil, err
	}
	result := &kDoubleResult{summarise(outcome), make([]slotTrade, len(outcome.Trades))}
	for i := range outcome.Trades {
		t := &outcome.Trades[i]
		result.Trades[i] = slotTrade{t.Bid, t.Ask, t.From, t.Units, int64(t.Price) / t.Units}
	}
	return result, nil
}

func (r *kDoubleResult) Rows() [][]string {
	rows := [][]string{{"BID", "ASK", "SLOT", "UNITS", "UNIT PRICE"}}
	for _, t := range r.Trades {
		rows = append(rows, []string{t.Bid, t.Ask, itoa(t.Slot), itoa(t.Units), itoa(t.Price)})
	}
	return rows
}
