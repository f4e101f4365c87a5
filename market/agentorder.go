package market

import (
	"context"
	"errors"
	"fmt"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// agentOrders is by buyKey or sellKey.
const agentOrders store.Table[agentOrder] = "errands"

func buyKey(need string) string { return "buy/" + need }

func sellKey(site, market string, period time.Time) string {
	return fmt.Sprintf("sell/%s/%s/%d", site, market, period.Unix())
}

// agentOrder records the order that an agent last posted for one purpose. It is stored
// in the order's own change, so no crash leaves an order that its agent forgets.
type agentOrder struct {
	key   string
	Order string `json:"order,omitempty"`

	// The other fields are the buying agent's.
	Until     int64             `json:"until,omitzero"`    // when it stops looking for asks
	Bids      map[string]int    `json:"bids,omitempty"`    // how many bids it has posted, by market
	RaiseAt   int64             `json:"raise_at,omitzero"` // the clearing after which an unmatched bid is replaced
	Excluded  map[string]string `json:"shunned,omitempty"` // why it bids no more in a peer's market, by market
	Abandoned bool              `json:"abandoned,omitzero"`
}

// readAgentOrder returns the record under a key, which is empty if there is none yet.
// The order is nil if none has been posted.
func readAgentOrder(r store.Reader, key string) (*agentOrder, *Order, error) {
	a, err := agentOrders.Get(r, key)
	if errors.Is(err, store.ErrNotFound) {
		return &agentOrder{key: key}, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	a.key = key
	if a.Order == "" {
		return a, nil, nil
	}
	o, err := orders.Get(r, a.Order)
	return a, o, err
}

// creation returns a request for an order that prepare backs. The order's change stores a too.
func (a agentOrder) creation(prepare negotiation.PrepareFunc) negotiation.Creation {
	return negotiation.Creation{Prepare: func(ctx context.Context, r negotiation.Request) (*negotiation.Change, api.Status, error) {
		c, status, err := prepare(ctx, r)
		if err != nil {
			return nil, status, err
		}
		a.Order = r.Record.ID
		agentOrders.Put(&c.Writes, a.key, &a)
		return c, status, nil
	}}
}

// postForAgent posts a ticket in a client's name, and stores an agent's record of it.
// Need is empty unless the ticket is the buying agent's bid.
func (x *Exchange) postForAgent(ctx context.Context, a agentOrder, client, market string, t *Ticket, need string) error {
	creation := a.creation(func(ctx context.Context, r negotiation.Request) (*negotiation.Change, api.Status, error) {
		return x.prepare(ctx, r, need)
	})
	_, err := x.post(ctx, negotiation.Client{Name: client}, market, marketTemplate(market), t, creation)
	return err
}
