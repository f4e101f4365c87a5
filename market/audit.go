package market

import (
	"fmt"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/ledger"
	"parley.example/parley/negotiation"
)

// Audit checks a store at rest: the ledger's invariants, that an open order is
// backed and live, that no bid paid past its limit, and that sellers got what
// buyers paid.
func Audit(r store.Reader) error {
	escrows, err := ledger.Audit(r)
	if err != nil {
		return err
	}
	traded, err := readForgotten(r)
	if err != nil {
		return err
	}
	err = orders.Each(r, store.Range{}, func(id string, o *Order) error {
		record, err := negotiation.ReadRecord(r, id)
		if err != nil {
			return err
		}
		traded.add(o)
		switch {
		case o.Open && (record.State.Final() || escrows[id] != o.Escrow), !o.Open && escrows[id] != 0:
			return fmt.Errorf("the order %s (open: %t) is %s, with %v of its %v in escrow", id, o.Open, record.State, escrows[id], o.Escrow)
		case o.Side == auction.Bid && o.Total() > o.Escrow:
			return fmt.Errorf("the bid %s paid %v, past its limit of %v", id, o.Total(), o.Escrow)
		case len(o.Deals) > 0 && (record.State == api.Pending || record.State == api.Rejected):
			return fmt.Errorf("the order %s has traded, and is %s", id, record.State)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if traded.Paid != traded.Received {
		return fmt.Errorf("bids paid %v, and asks got %v", traded.Paid, traded.Received)
	}
	return nil
}
