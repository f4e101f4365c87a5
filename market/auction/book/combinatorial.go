package book

import (
	"cmp"
	"fmt"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/combinatorial"
)

type combinatorialBook struct {
	Auction string `json:"auction"`
	combinatorial.Config
	Suppliers []struct {
		party
		Bundles []bundle `json:"bundles"`
	} `json:"suppliers"`
	Consumers []struct {
		party
		Jobs []job `json:"jobs"`
	} `json:"consumers"`
}

type bundle struct {
	ID        string        `json:"id"`
	From      int           `json:"from"`
	To        int           `json:"to"`
	Price     *int64        `json:"price"`
	Resources auction.Goods `json:"resources"`
}

type job struct {
	ID       string `json:"id"`
	From     int    `json:"from"`
	To       int    `json:"to"`
	Value    *int64 `json:"value"`
	Parallel bool   `json:"parallel"`
	Parts    []struct {
		Length    int           `json:"length"`
		Resources auction.Goods `json:"resources"`
	} `json:"parts"`
}

type combinatorialResult struct {
	Summary
	Trades   []partTrade      `json:"trades"`
	Payments map[string]int64 `json:"payments"`
	Prices   []itemPrice      `json:"prices"`
}

type partTrade struct {
	Job    string `json:"job"`
	Part   int    `json:"part"`
	Bundle string `json:"bundle"`
	Start  int    `json:"start"`
	Price  int64  `json:"price"`
}

type itemPrice struct {
	Resources auction.Goods `json:"resources"`
	Price     int64         `json:"price"`
}

// names keeps a book's ids, and what each leaf of each order stands for.
type names struct {
	taken  map[string]bool
	leaves map[string][]partTrade
}

func (n names) take(kind, id string) error {
	if id == "" || n.taken[id] {
		return agreement.Invalid.In(fmt.Sprintf("%s %.80q", kind, id), "it needs an id that nothing else in the book has")
	}
	n.taken[id] = true
	return nil
}

// check has the mechanism check one job or bundle alone, so that a refusal can name it.
func (n names) check(m auction.Mechanism, side auction.Side, id string, node auction.Node) error {
	if err := n.take(string(side), id); err != nil {
		return err
	}
	return m.Admit(new(party{ID: id}.order(side, node)))
}

func (j *job) node() (auction.Node, error) {
	node := auction.Node{Value: (*api.Money)(j.Value), Parallel: j.Parallel}
	sound := j.Value != nil && len(j.Parts) > 0
	for _, part := range j.Parts {
		sound = sound && part.Length > 0
		node.And = append(node.And, auction.Node{Goods: part.Resources, Units: 1, From: j.From, To: j.To, Length: part.Length})
	}
	if !sound {
		return node, agreement.Invalid.In(fmt.Sprintf("job %.80q", j.ID), "it needs a value and parts, each with a length of at least 1")
	}
	return node, nil
}

func (b *combinatorialBook) orders(m auction.Mechanism, n names) (orders []auction.Order, err error) {
	for _, supplier := range b.Suppliers {
		var ask auction.Node
		for _, bundle := range supplier.Bundles {
			leaf := auction.Node{Goods: bundle.Resources, Units: 1, From: bundle.From, To: bundle.To, Price: (*api.Money)(bundle.Price)}
			if err := n.check(m, auction.Ask, bundle.ID, leaf); err != nil {
				return nil, err
			}
			ask.Or = append(ask.Or, leaf)
			n.leaves[supplier.ID] = append(n.leaves[supplier.ID], partTrade{Bundle: bundle.ID})
		}
		if err := n.take("supplier", supplier.ID); err != nil {
			return nil, err
		}
		orders = append(orders, supplier.order(auction.Ask, ask))
	}
	for _, consumer := range b.Consumers {
		var bid auction.Node
		for _, job := range consumer.Jobs {
			node, err := job.node()
			err = cmp.Or(err, n.check(m, auction.Bid, job.ID, node))
			if err != nil {
				return nil, err
			}
			bid.Xor = append(bid.Xor, node)
			for part := range job.Parts {
				n.leaves[consumer.ID] = append(n.leaves[consumer.ID], partTrade{Job: job.ID, Part: part})
			}
		}
		if err := n.take("consumer", consumer.ID); err != nil {
			return nil, err
		}
		orders = append(orders, consumer.order(auction.Bid, bid))
	}
	return orders, nil
}

func (b *combinatorialBook) clear() (Result, error) {
	mechanism, err := combinatorial.New(b.Config)
	if err != nil {
		return nil, err
	}
	n := names{map[string]bool{}, map[string][]partTrade{}}
	orders, err := b.orders(mechanism, n)
	if err != nil {
		return nil, err
	}
	outcome, err := mechanism.Clear(slices.DeleteFunc(slices.Clone(orders), func(o auction.Order) bool { return o.Children() == nil }))
	if err != nil {
		return nil, err
	}
	result := &combinatorialResult{Summary: summarise(outcome), Payments: payments(outcome, orders)}
	for _, t := range outcome.Trades {
		trade := n.leaves[t.Bid][t.BidLeaf]
		trade.Bundle = n.leaves[t.Ask][t.AskLeaf].Bundle
		trade.Start = t.From
		trade.Price = int64(t.Price)
		result.Trades = append(result.Trades, trade)
	}
	slices.SortFunc(result.Trades, func(a, b partTrade) int { return cmp.Or(cmp.Compare(a.Job, b.Job), a.Part-b.Part) })
	for _, quote := range outcome.Quotes {
		result.Prices = append(result.Prices, itemPrice{quote.Goods, int64(*quote.Buy)})
	}
	return result, nil
}

func (r *combinatorialResult) Rows() [][]string {
	rows := [][]string{{"JOB", "PART", "BUNDLE", "START", "PRICE"}}
	for _, t := range r.Trades {
		rows = append(rows, []string{t.Job, itoa(t.Part), t.Bundle, itoa(t.Start), itoa(t.Price)})
	}
	return rows
}
