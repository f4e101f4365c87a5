package market

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/market/auction"
	"parley.example/parley/market/fitness"
	"parley.example/parley/negotiation"
)

// The markets' tables, by name.
const (
	charters store.Table[charter] = "markets"
	states   store.Table[state]   = "market-states"
)

// The events of a market. They have no owner, name no trader, and have the
// market's template id in place of an agreement's.
const (
	Opened  negotiation.EventType = "market.opened"
	Quoted  negotiation.EventType = "market.quoted"  // a clearing made no trades
	Cleared negotiation.EventType = "market.cleared" // it made some
	Closed  negotiation.EventType = "market.closed"
)

// charter is what does not change in a market.
type charter struct {
	Description
	Opener  string `json:"opener"`
	ByAdmin bool   `json:"by_admin,omitzero"`
}

// state is what does.
type state struct {
	Period    time.Time       `json:"period"` // the start of the one that is traded
	Closed    bool            `json:"closed,omitzero"`
	Clearings int64           `json:"clearings"`
	Cleared   int64           `json:"cleared"` // when it last cleared, or opened
	Rounds    auction.Rounds  `json:"rounds"`
	Quotes    []auction.Quote `json:"quotes,omitempty"`
	Measured  []fitness.Run   `json:"measured,omitempty"`
	// Unsettled is the trades of a clearing that is under way.
	Unsettled []auction.Trade `json:"unsettled,omitempty"`
}

type market struct {
	charter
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

func newMarket(c charter, st state) (*market, error) {
	m := &market{charter: c, state: st, wake: make(chan struct{}, 1)}
	m.book = newBook(&m.Description)
	var err error
	m.mechanism, err = c.build()
	if err != nil {
		return nil, err
	}
	m.learned, err = learn(slices.Concat(c.Runs, st.Measured))
	return m, err
}

func (m *market) current() state {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

// become returns the change that gives the market a new state. It needs m.turn.
func (m *market) become(st state, events ...negotiation.Event) *negotiation.Change {
	c := &negotiation.Change{Events: events, After: func(context.Context) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.state = st
	}}
	states.Put(&c.Writes, m.Name, &st)
	return c
}

func (m *market) event(kind negotiation.EventType, format string, args ...any) negotiation.Event {
	return negotiation.Event{Type: kind, Agreement: m.templateID(), Detail: fmt.Sprintf(format, args...)}
}

// closes returns when trading for a period ends.
func (m *market) closes(period time.Time) int64 { return period.Unix() - m.LeadSeconds }

func (m *market) governedBy(client negotiation.Client) bool {
	return client.Admin || client.Name == m.Opener
}

// checkTrader refuses a client that may not take a side.
func (m *market) checkTrader(name string, side auction.Side) error {
	switch {
	case name == m.Opener:
	case len(m.Traders) > 0 && !slices.Contains(m.Traders, name):
		return agreement.Forbidden.Fault("%s is not among the traders of the market %s", name, m.Name)
	case m.Kind == Forward && side == auction.Ask, m.Kind == Reverse && side == auction.Bid:
		return agreement.Forbidden.Fault("%s is a %s auction, in which only its opener may %s", m.Name, m.Kind, side)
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
	Round     int             `json:"round,omitzero"` // how many have been played
	Clearings int64           `json:"clearings"`
	Bids      int             `json:"bids"`
	Asks      int             `json:"asks"`
	Quotes    []auction.Quote `json:"quotes"`
}

func (m *market) status(client negotiation.Client) Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	st := &m.state
	status := Status{
		Description: m.Description, Opener: m.Opener, Template: m.templateID(), Closed: st.Closed,
		Period: st.Period, Closes: instant(m.closes(st.Period)), Round: st.Rounds.Played, Clearings: st.Clearings,
		Bids: m.book.count[auction.Bid], Asks: m.book.count[auction.Ask], Quotes: st.Quotes,
	}
	status.Runs = slices.Concat(m.Runs, st.Measured)
	if !m.governedBy(client) {
		status.Opener = ""
		status.Traders = nil
		status.Runs = nil
	}
	return status
}

// Measure adds runs, from which a fitness market learns what later orders leave out.
func (s *Server) Measure(ctx context.Context, client negotiation.Client, name string, runs []fitness.Run) (Status, error) {
	return s.govern(ctx, client, name, func(ctx context.Context, m *market) error {
		if m.Mechanism != Fitness {
			return agreement.Invalid.Fault("runs are for the fitness auction")
		}
		st := m.current()
		st.Measured = slices.Concat(st.Measured, runs)
		learned, err := learn(slices.Concat(m.Runs, st.Measured))
		if err != nil {
			return err
		}
		if err := s.lifecycle.Apply(ctx, m.become(st)); err != nil {
			return err
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		m.learned = learned
		return nil
	})
}
