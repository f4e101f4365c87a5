package market

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
)

const orders store.Table[Order] = "orders" // by agreement

// openOrders has an empty value for each order that is on a book.
const openOrders = "open-orders"

// Storage is the name under which a site counts what markets trade as storage.
const Storage = "storage"

// Ticket is a bid or an ask as its trader writes it.
type Ticket struct {
	auction.Order
	Site  string   `json:"site,omitempty"`  // where an ask's capacity is
	Sites []string `json:"sites,omitempty"` // where a bid may be filled; anywhere, if empty
	// Period is the start of the period that the order is for. The default is the one being traded.
	Period time.Time `json:"period,omitzero"`
	// AllOrNone keeps a bid, which must be an Xor of leaves with a Length, from being partly filled.
	AllOrNone bool `json:"all_or_none,omitzero"`
	// Workload names a service in a fitness market's measured runs.
	Workload string `json:"workload,omitempty"`
}

// Order is a ticket that a market has taken. An order on a book is never changed in place; a
// changed copy replaces it.
type Order struct {
	Ticket
	Market string    `json:"market"`
	Posted time.Time `json:"posted"`
	Open   bool      `json:"open"` // it may still trade
	Escrow api.Money `json:"escrow,omitzero"`
	Deals  []Deal    `json:"deals"`
	// Need is what the buying agent posted it for. Such a bid is filled wholly or not at all.
	Need string `json:"need,omitempty"`
}

// Deal is a trade, as each of its two orders records it.
type Deal struct {
	Block
	Site  string    `json:"site"`
	Price api.Money `json:"price"`
	Leaf  int       `json:"leaf"`
	Units int64     `json:"units"`
	// Refund is set in a bid's deal once its lease has been taken back. It is the part of the price that was repaid.
	Refund *api.Money `json:"refund,omitzero"`
}

// Total returns what the order's deals come to.
func (o *Order) Total() (total api.Money) {
	for _, d := range o.Deals {
		total += d.Price
	}
	return total
}

// status says how the order's agreement stands. Each deal shows as a task.
func (o *Order) status(now time.Time) (status api.Status) {
	for i, d := range o.Deals {
		task := api.TaskStatus{
			Name: leaseName(i), Service: service, State: api.NotReady,
			Site: d.Site, Start: d.Start, End: d.End, Resources: d.Amounts,
		}
		switch {
		case d.Refund != nil:
			task.State = api.Completed
			task.ReservationState = api.Lost
			task.Reason = fmt.Sprintf("its site did not serve all of it, and %v was refunded", *d.Refund)
		case !now.Before(d.End):
			task.State = api.Completed
		case !now.Before(d.Start):
			task.State = api.Ready
		}
		status.Tasks = append(status.Tasks, task)
		if i == 0 || d.Start.Before(status.Start) {
			status.Start = d.Start
		}
		if d.End.After(status.End) {
			status.End = d.End
		}
	}
	if len(o.Deals) > 0 && o.Side == auction.Bid {
		status.Cost = new(o.Total() - o.refunds())
	} else if len(o.Deals) > 0 {
		status.Notes = append(status.Notes, fmt.Sprintf("sold for %v", o.Total()))
	}
	if o.Open && o.Escrow > 0 {
		status.Notes = append(status.Notes, fmt.Sprintf("backed by %v in escrow", o.Escrow))
	}
	return status
}

// indivisible reports whether a bid must be filled wholly or not at all.
func (o *Order) indivisible() bool { return o.Need != "" || o.AllOrNone }

// remote reports whether the order is a bid at a peer, whose Market is SITE/NAME.
func (o *Order) remote() bool { return strings.Contains(o.Market, "/") }

// lot names the capacity behind a leaf of an ask.
func (o *Order) lot(leaf int) string { return fmt.Sprint(o.ID, ".", leaf) }

// askOf returns the id of the ask behind a lot.
func askOf(lot string) string {
	id, _, _ := strings.Cut(lot, ".")
	return id
}

// leaseName returns the name under which a deal shows as a task.
func leaseName(deal int) string { return fmt.Sprint("lease-", deal+1) }

// block returns the resources and the time that so many units of a leaf stand for.
func (d *Description) block(period time.Time, leaf *auction.Node, units int64, from, to int) Block {
	b := Block{d.slotStart(period, from), d.slotStart(period, to), api.Amounts{}}
	goods := d.goodsOf(leaf)
	for name, each := range map[string]int64{api.Cores: goods.CPU.Units, Storage: goods.Storage.Units} {
		if each > 0 { // the product saturates, and no site has that much
			b.Amounts[name] = int64(min(api.Money(each).Times(units), 1<<53))
		}
	}
	return b
}

// unsold returns the part of an ask that is not sold yet. Origins has, for each leaf of that
// part, the index of the ask's leaf that it comes from. It is empty if all is sold.
func (d *Description) unsold(ask *Order) (rest auction.Order, origins []int) {
	rest = ask.Order
	rest.Node = auction.Node{}
	for i, leaf := range ask.Leaves() {
		free := slices.Repeat([]int64{leaf.Units}, leaf.To-leaf.From)
		for _, deal := range ask.Deals {
			for at := deal.Start.Unix(); deal.Leaf == i && at < deal.End.Unix(); at += d.SlotSeconds {
				free[int((at-ask.Period.Unix())/d.SlotSeconds)-leaf.From] -= deal.Units
			}
		}
		for _, layer := range layers(free) {
			layer.Price = leaf.Price
			layer.Goods = leaf.Goods
			layer.To += leaf.From
			layer.From += leaf.From
			rest.Or = append(rest.Or, layer)
			origins = append(origins, i)
		}
	}
	if len(rest.Or) == 1 {
		rest.Node = rest.Or[0]
	}
	return rest, origins
}

// layers cuts a number of units for each slot into leaves, each as long as it can be.
func layers(units []int64) (all []auction.Node) {
	var open []auction.Node
	var height int64
	for slot, n := range append(slices.Clip(units), 0) {
		for height > n {
			top := &open[len(open)-1]
			cut := min(top.Units, height-n)
			all = append(all, auction.Node{Units: cut, From: top.From, To: slot})
			height -= cut
			top.Units -= cut
			if top.Units == 0 {
				open = open[:len(open)-1]
			}
		}
		if n > height {
			open = append(open, auction.Node{Units: n - height, From: slot})
			height = n
		}
	}
	return all
}

// Order returns one of the client's orders in a market.
func (x *Exchange) Order(client negotiation.Client, name, id string) (*Order, error) {
	o, err := orders.Get(x.store, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && (o.Market != name || o.Trader != client.Name && !client.Admin) {
		return nil, agreement.NotFound.Fault("there is no order %.60q in the market %.70q", id, name)
	}
	return o, err
}

// Orders returns the client's open orders in a market, oldest first.
func (x *Exchange) Orders(client negotiation.Client, name string) ([]*Order, error) {
	m, err := x.market(name)
	if err != nil {
		return nil, err
	}
	return m.orders(func(o *Order) bool { return o.Trader == client.Name }), nil
}

// orders returns the chosen orders on the book, oldest first.
func (m *market) orders(chosen func(*Order) bool) (all []*Order) {
	m.mu.Lock()
	for _, o := range m.book.orders {
		if chosen(o) {
			all = append(all, o)
		}
	}
	m.mu.Unlock()
	slices.SortFunc(all, func(a, b *Order) int { return cmp.Compare(a.ID, b.ID) })
	return all
}
