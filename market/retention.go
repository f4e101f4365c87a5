package market

import (
	"errors"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
)

// forgottenTurnover has one record, under turnoverKey. The two sides of a trade are
// forgotten at different times, so Audit needs the sums of the orders that are gone.
const forgottenTurnover store.Table[turnover] = "market-bygones"

const turnoverKey = "turnover"

type turnover struct {
	Paid     api.Money `json:"paid"`
	Received api.Money `json:"received"`
}

func (t *turnover) add(o *Order) {
	switch {
	case o.remote(): // its ask is in another ledger
	case o.Side == auction.Bid:
		t.Paid += o.Total()
	default:
		t.Received += o.Total()
	}
}

func readForgotten(r store.Reader) (*turnover, error) {
	t, err := forgottenTurnover.Get(r, turnoverKey)
	if errors.Is(err, store.ErrNotFound) {
		return &turnover{}, nil
	}
	return t, err
}

// Forget implements negotiation.Forgetter. The ledger and the history of prices stay.
func (p *Provider) Forget(r *negotiation.Record, b *store.Batch) error {
	reader := p.services.store
	o, err := orders.Get(reader, r.ID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	// An ask names the seller who would have to refund its leases.
	if o.status(p.services.clock()).End.After(p.services.clock()) {
		return negotiation.ErrNeeded
	}
	st := &state{}
	if !o.remote() {
		st, err = states.Get(reader, o.Market)
		if err != nil {
			return err
		}
	}
	if len(st.Unsettled) > 0 {
		return negotiation.ErrNeeded
	}
	if err := p.forgetAgentOrder(o, st, b); err != nil {
		return err
	}
	if p.forgotten == nil {
		p.forgotten, err = readForgotten(reader)
		if err != nil {
			return err
		}
	}
	orders.Delete(b, o.ID)
	remoteBids.Delete(b, o.ID)
	p.forgotten.add(o)
	forgottenTurnover.Put(b, turnoverKey, p.forgotten)
	return nil
}

// forgetAgentOrder adds to b the removal of an agent's record of an order, if one posted it.
// It returns ErrNeeded if the agent would then post the order again.
func (p *Provider) forgetAgentOrder(o *Order, st *state, b *store.Batch) error {
	key := buyKey(o.Need)
	wouldRepeat := o.Need != "" && !p.services.orphaned(o)
	if o.Side == auction.Ask {
		key = sellKey(o.Site, o.Market, o.Period)
		wouldRepeat = !st.Closed && !o.Period.Before(st.Period)
	}
	a, _, err := readAgentOrder(p.services.store, key)
	if err != nil || a.Order != o.ID {
		return err
	}
	if wouldRepeat {
		return negotiation.ErrNeeded
	}
	agentOrders.Delete(b, key)
	return nil
}
