package market

import (
	"errors"
	"fmt"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
)

// The two sides of a trade are forgotten at different times, so Audit needs the sums of those that are gone.
const bygones store.Table[turnover] = "market-bygones" // under bygoneKey

const bygoneKey = "turnover"

type turnover struct {
	Paid     api.Money `json:"paid"`
	Received api.Money `json:"received"`
}

func (t *turnover) add(o *Order) {
	switch {
	case o.abroad(): // its ask is in another ledger
	case o.Side == auction.Bid:
		t.Paid += o.Total()
	default:
		t.Received += o.Total()
	}
}

func readBygones(r store.Reader) (*turnover, error) {
	t, err := bygones.Get(r, bygoneKey)
	if errors.Is(err, store.ErrNotFound) {
		return &turnover{}, nil
	}
	return t, err
}

func buyKey(need string) string { return "buy/" + need }

func sellKey(site, market string, period time.Time) string {
	return fmt.Sprintf("sell/%s/%s/%d", site, market, period.Unix())
}

// Forget implements negotiation.Forgetter. The ledger and the history of prices stay.
func (s *Server) Forget(r *negotiation.Record, b *store.Batch) error {
	o, err := orders.Get(s.config.Store, r.ID)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	st := state{}
	key := buyKey(o.Need)
	if !o.abroad() {
		st = s.marketOf(o).current()
	}
	if o.Side == auction.Ask {
		key = sellKey(o.Site, o.Market, o.Period)
	}
	e, _, err := s.errand(key)
	if err == nil && s.forgotten == nil {
		s.forgotten, err = readBygones(s.config.Store)
	}
	// An agent that forgot its order would post another.
	mayRepeat := o.Need != "" && !s.orphaned(o) || o.Side == auction.Ask && !st.Closed && !o.Period.Before(st.Period)
	switch {
	case err != nil:
		return err
	case len(st.Unsettled) > 0 || e.Order == o.ID && mayRepeat:
		return negotiation.ErrNeeded
	case e.Order == o.ID:
		errands.Delete(b, key)
	}
	orders.Delete(b, o.ID)
	commissions.Delete(b, o.ID)
	s.forgotten.add(o)
	bygones.Put(b, bygoneKey, s.forgotten)
	return nil
}
