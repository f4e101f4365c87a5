package market

import (
	"context"
	"errors"

	"parley.example/parley/internal/store"
	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
)

const errands store.Table[errand] = "errands" // by what the agent was asked to do

// errand is the order that an agent has posted for one purpose. It is stored in
// the order's own change, so no crash leaves an order that its agent forgets.
type errand struct {
	key, need  string
	commission *commission // if the order is to be posted at a peer
	Order      string      `json:"order,omitempty"`

	// Of the buying agent only.
	Until     int64             `json:"until,omitzero"`    // when it stops looking for asks
	Bids      map[string]int    `json:"bids,omitempty"`    // how many it has posted, by market
	RaiseAt   int64             `json:"raise_at,omitzero"` // the clearing after which an unmatched bid is replaced
	Shunned   map[string]string `json:"shunned,omitempty"` // why it bids no more in a peer's market, by market
	Abandoned bool              `json:"abandoned,omitzero"`
}

// errandKey carries an errand through the lifecycle, from an agent to Prepare.
type errandKey struct{}

func (s *Server) run(ctx context.Context, e errand, client string, m *market, t *Ticket) error {
	template := m.templateID()
	if e.commission != nil {
		template = peersTemplate
		if err := s.publish(template, auction.OneCPU); err != nil {
			return err
		}
	}
	_, err := s.post(context.WithValue(ctx, errandKey{}, e), negotiation.Client{Name: client}, m.Name, template, t, "")
	return err
}

func recordErrand(ctx context.Context, c *negotiation.Change, o *Order) {
	if e, ok := ctx.Value(errandKey{}).(errand); ok {
		e.Order = o.ID
		o.Need = e.need
		errands.Put(&c.Writes, e.key, &e)
	}
}

// errand returns the order that was posted under a key, if any was.
func (s *Server) errand(key string) (*errand, *Order, error) {
	e, err := errands.Get(s.config.Store, key)
	if errors.Is(err, store.ErrNotFound) {
		return &errand{}, nil, nil
	}
	if err != nil || e.Order == "" {
		return e, nil, err
	}
	o, err := orders.Get(s.config.Store, e.Order)
	return e, o, err
}

func (s *Server) saveErrand(ctx context.Context, key string, e *errand) error {
	var c negotiation.Change
	errands.Put(&c.Writes, key, e)
	return s.lifecycle.Apply(ctx, &c)
}
