package market

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/fitness"
	"parley.example/parley/negotiation"
)

// The markets' tables, by name.
const (
	specs  store.Table[spec]  = "markets"
	states store.Table[state] = "market-states"
)

// The events of a market. They have no owner, name no trader, and have the
// market's template id in place of an agreement's.
const (
	Opened  api.EventType = "market.opened"
	Quoted  api.EventType = "market.quoted"  // a clearing made no trades
	Cleared api.EventType = "market.cleared" // it made some
	Closed  api.EventType = "market.closed"
)

// spec is the part of a market that never changes.
type spec struct {
	Description
	Opener  string `json:"opener"`
	ByAdmin bool   `json:"by_admin,omitzero"`
}

// state is the part of a market that its clearings change.
type state struct {
	Period    time.Time       `json:"period"` // the start of the period that is being traded
	Closed    bool            `json:"closed,omitzero"`
	Clearings int64           `json:"clearings"`
	Cleared   int64           `json:"cleared"` // when it last cleared, or opened
	Rounds    auction.Rounds  `json:"rounds"`
	Quotes    []auction.Quote `json:"quotes,omitempty"`
	Measured  []fitness.Run   `json:"measured,omitempty"`
	// Unsettled is the trades of a clearing that is under way.
	Unsettled []auction.Trade `json:"unsettled,omitempty"`
}

// market is one auction, and its book.
type market struct {
	spec
	mechanism auction.Mechanism
	wake      chan struct{}

	// turn is held to clear, to settle, and to take an order off the book.
	turn sync.Mutex

	mu      sync.Mutex // never held across I/O
	state   state
	learned *fitness.Estimator
	book    book
	arrived int // orders, since the last clearing
}

func newMarket(c spec, st state) (*market, error) {
	m := &market{spec: c, state: st, wake: make(chan struct{}, 1)}
	m.book = newBook(&m.Description)
	var err error
	m.mechanism, err = c.build()
	if err != nil {
		return nil, err
	}
	m.learned, err = learn(slices.Concat(c.Runs, st.Measured))
	return m, err
}

// readMarket returns a stored market, with an empty book.
func readMarket(r store.Reader, name string) (*market, error) {
	c, err := specs.Get(r, name)
	if err != nil {
		return nil, err
	}
	st, err := states.Get(r, name)
	if err != nil {
		return nil, err
	}
	return newMarket(*c, *st)
}

// finished reports whether the market has closed, and has nothing left to settle.
func (m *market) finished() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.Closed && len(m.state.Unsettled) == 0 && m.book.count[auction.Bid]+m.book.count[auction.Ask] == 0
}

func (m *market) current() state {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

// changeState returns the change that gives the market a new state. It needs m.turn.
func (m *market) changeState(st state, events ...api.Event) *negotiation.Change {
	c := &negotiation.Change{Events: events, After: func(context.Context) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.state = st
	}}
	states.Put(&c.Writes, m.Name, &st)
	return c
}

func (m *market) event(kind api.EventType, format string, args ...any) api.Event {
	return api.Event{Type: kind, Agreement: marketTemplate(m.Name), Detail: fmt.Sprintf(format, args...)}
}

// closes returns when trading for a period ends.
func (d *Description) closes(period time.Time) int64 { return period.Unix() - d.LeadSeconds }

func (m *market) administeredBy(client negotiation.Client) bool {
	return client.Admin || client.Name == m.Opener
}

// checkTrader refuses a client that may not take a side in a market with this description and opener.
func (d *Description) checkTrader(opener, client string, side auction.Side) error {
	switch {
	case client == opener:
	case len(d.Traders) > 0 && !slices.Contains(d.Traders, client):
		return agreement.Forbidden.Fault("%s is not among the traders of the market %s", client, d.Name)
	case d.Kind == Forward && side == auction.Ask, d.Kind == Reverse && side == auction.Bid:
		return agreement.Forbidden.Fault("%s is a %s auction, in which only its opener may %s", d.Name, d.Kind, side)
	}
	return nil
}

// Status is how a market stands. Only its opener and admins see names in it.
type Status struct {
	Description
	Opener    string          `json:"opener,omitempty"`
	Template  string          `json:"template"`
	Closed    bool            `json:"closed"`
	Period    time.Time       `json:"period"`
	Closes    time.Time       `json:"closes"`
	Round     int             `json:"round,omitzero"` // how many rounds have been played
	Clearings int64           `json:"clearings"`
	Bids      int             `json:"bids"`
	Asks      int             `json:"asks"`
	Quotes    []auction.Quote `json:"quotes"`

	openedByAdmin bool
}

// status returns how the market stands, with the names that only its opener sees.
func (m *market) status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	st := &m.state
	status := Status{
		Description: m.Description, Opener: m.Opener, Template: marketTemplate(m.Name), Closed: st.Closed,
		Period: st.Period, Closes: instant(m.closes(st.Period)), Round: st.Rounds.Played, Clearings: st.Clearings,
		Bids: m.book.stored[auction.Bid], Asks: m.book.stored[auction.Ask], Quotes: st.Quotes, openedByAdmin: m.ByAdmin,
	}
	status.Runs = slices.Concat(m.Runs, st.Measured)
	return status
}

// statusFor returns as much of the market's status as a client may see.
func (m *market) statusFor(client negotiation.Client) Status {
	status := m.status()
	if !m.administeredBy(client) {
		status.Opener = ""
		status.Traders = nil
		status.Runs = nil
	}
	return status
}

// Measure adds measured runs to a fitness market, which estimates from them the figures that
// later orders leave out.
func (x *Exchange) Measure(ctx context.Context, client negotiation.Client, name string, runs []fitness.Run) (Status, error) {
	return x.administer(ctx, client, name, func(ctx context.Context, m *market) error {
		if m.Mechanism != Fitness {
			return agreement.Invalid.Fault("runs are for the fitness auction")
		}
		st := m.current()
		if st.Closed {
			return m.errClosed()
		}
		st.Measured = slices.Concat(st.Measured, runs)
		learned, err := learn(slices.Concat(m.Runs, st.Measured))
		if err != nil {
			return err
		}
		if err := x.lifecycle.Apply(ctx, m.changeState(st)); err != nil {
			return err
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.learned = learned
		return nil
	})
}
