package market

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
)

// admit reads an offer as an order that its market would take, given room and backing.
func (s *Server) admit(r negotiation.Request) (*market, *Order, error) {
	if r.Prior != nil {
		return nil, nil, agreement.WrongState.Fault("an order cannot be renegotiated: withdraw it, and post another")
	}
	m, err := s.market(strings.TrimPrefix(r.Record.Template, Family+"/"))
	if err != nil {
		return nil, nil, err
	}
	t, err := readTicket(r.Offer)
	if err != nil {
		return nil, nil, err
	}
	switch st := m.current(); {
	case t.ID != "" || t.Trader != "":
		return nil, nil, agreement.Invalid.Fault("leave out id and trader: the market gives the one, and your token the other")
	case st.Closed:
		return nil, nil, m.errClosed()
	case !t.Period.IsZero() && !t.Period.Equal(st.Period):
		return nil, nil, agreement.WrongState.In("period", "the market is trading the one from %s", st.Period.Format(time.RFC3339))
	default:
		t.ID = cmp.Or(r.Record.ID, "new")
		t.Trader = r.Record.Owner
		t.Period = st.Period
	}
	m.inform(&t)
	if err := cmp.Or(m.checkTrader(t.Trader, t.Side), m.mechanism.Admit(&t.Order), s.checkSites(&t), t.checkAllOrNone()); err != nil {
		return nil, nil, err
	}
	return m, &Order{Ticket: t, Market: m.Name, Posted: instant(s.now()), Open: true, Escrow: m.mechanism.Exposure(&t.Order)}, nil
}

func (m *market) errClosed() error {
	return agreement.WrongState.Fault("the market %s is closed", m.Name)
}

func (s *Server) checkSites(t *Ticket) error {
	if (t.Side == auction.Ask) != (t.Site != "") || t.Side == auction.Ask && t.Sites != nil {
		return agreement.Invalid.Fault(`an ask names its "site", and a bid may name the "sites" that it takes`)
	}
	for _, site := range t.Sites {
		if !s.capacity.HasSite(site) {
			return agreement.UnknownSite.In("sites", "there is no site %.60q", site)
		}
	}
	for i := range t.Leaves() {
		if t.Side == auction.Ask && i == maxLots {
			return agreement.TooLarge.Fault("an ask has at most %d leaves", maxLots)
		}
	}
	return nil
}

func (t *Ticket) checkAllOrNone() error {
	if t.AllOrNone && (t.Xor == nil || slices.ContainsFunc(t.Xor, func(n auction.Node) bool { return n.Length == 0 || n.Span != "" })) {
		return agreement.Invalid.In("all_or_none", `it is for an "xor" of leaves that each have a "length" and no "span"`)
	}
	return nil
}

// inform fills in, from measured runs, what a ticket leaves out of its bargain.
func (m *market) inform(t *Ticket) {
	if t.Bargain == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if area := t.Bargain.Area; area != nil {
		area.Class = cmp.Or(area.Class, t.Site)
		area.Speed = cmp.Or(area.Speed, m.learned.Speed(area.Class))
	}
	if load := t.Bargain.Service; load != nil {
		given := load.Fitness
		load.Work = cmp.Or(load.Work, m.learned.Work(t.Workload))
		load.Fitness = m.learned.Fitness(t.Workload)
		maps.Copy(load.Fitness, given)
	}
}

// Check implements negotiation.Provider.
func (s *Server) Check(r negotiation.Request) error {
	_, _, err := s.admit(r)
	return err
}

// Quote implements negotiation.Provider. Only a clearing can say what an order gets.
func (s *Server) Quote(_ context.Context, r negotiation.Request) (api.Status, error) {
	m, o, err := s.admit(r)
	if err != nil {
		return api.Status{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return s.describe(o), m.book.check(o)
}

// Counter implements negotiation.Provider. A market's counter-offers are its quotes.
func (s *Server) Counter(context.Context, negotiation.Request) ([]negotiation.Counter, error) {
	return nil, nil
}

// Prepare implements negotiation.Provider: it backs an order, which stays Pending.
func (s *Server) Prepare(ctx context.Context, r negotiation.Request) (*negotiation.Change, api.Status, error) {
	if e, ok := ctx.Value(errandKey{}).(errand); ok && e.commission != nil {
		return s.prepareCommission(ctx, r, e.commission)
	}
	m, o, err := s.admit(r)
	if err != nil {
		return nil, api.Status{}, err
	}
	m.mu.Lock()
	err = m.book.check(o)
	if err == nil {
		m.book.reserve(o)
	}
	m.mu.Unlock()
	if err != nil {
		return nil, api.Status{}, err
	}
	c := negotiation.ChangeOf(r.Record)
	c.Undo = func(context.Context) { m.put(&Order{Ticket: o.Ticket}) }
	if err := s.back(c, m, o); err != nil {
		c.Undo(ctx)
		return nil, api.Status{}, err
	}
	recordErrand(ctx, c, o)
	m.save(c, o)
	c.Merge(&negotiation.Change{After: func(context.Context) {
		m.mu.Lock()
		m.arrived++
		m.mu.Unlock()
		signal(m.wake)
	}})
	return c, s.describe(o), nil
}

// back adds to a change the escrow of a bid, or the lots of an ask.
func (s *Server) back(c *negotiation.Change, m *market, o *Order) error {
	if o.Escrow > 0 {
		return into(c)(s.config.Ledger.Escrow(o.ID, o.Trader, o.Escrow))
	}
	if o.Side == auction.Bid {
		return nil
	}
	for i, leaf := range o.Leaves() {
		if err := into(c)(s.capacity.SetAside(o.lot(i), o.Site, o.Trader, m.block(o.Period, leaf, leaf.Units, leaf.From, leaf.To))); err != nil {
			return err
		}
	}
	return nil
}

// into returns a function that merges a call's change into c, or passes on its error.
func into(c *negotiation.Change) func(*negotiation.Change, error) error {
	return func(part *negotiation.Change, err error) error {
		if err == nil {
			c.Merge(part)
		}
		return err
	}
}

// save adds an order to a change, and to the book once that is durable.
func (m *market) save(c *negotiation.Change, o *Order) {
	orders.Put(&c.Writes, o.ID, o)
	if o.Open {
		c.Writes.Put(openOrders, o.ID, nil)
	} else {
		c.Writes.Delete(openOrders, o.ID)
	}
	c.Merge(&negotiation.Change{After: func(context.Context) { m.put(o) }})
}

func (m *market) put(o *Order) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.book.put(o)
}

// Describe implements negotiation.Provider. Each deal shows as a task.
func (s *Server) Describe(r *negotiation.Record) (api.Status, error) {
	o, err := orders.Get(s.config.Store, r.ID)
	if errors.Is(err, store.ErrNotFound) { // it was refused before it was an order
		return api.Status{}, nil
	}
	if err != nil {
		return api.Status{}, err
	}
	return s.describe(o), nil
}

func (s *Server) describe(o *Order) (status api.Status) {
	now := s.config.Now()
	for i, d := range o.Deals {
		task := api.TaskStatus{
			Name: fmt.Sprint("lease-", i+1), Service: service, State: api.NotReady,
			Site: d.Site, Start: d.Start, End: d.End, Resources: d.Amounts,
		}
		if !now.Before(d.End) {
			task.State = api.Completed
		} else if !now.Before(d.Start) {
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
		status.Cost = new(o.Total())
	} else if len(o.Deals) > 0 {
		status.Notes = append(status.Notes, fmt.Sprintf("sold for %v", o.Total()))
	}
	if o.Open && o.Escrow > 0 {
		status.Notes = append(status.Notes, fmt.Sprintf("backed by %v in escrow", o.Escrow))
	}
	return status
}

// Advance implements negotiation.Provider. An order is due when its last lease ends.
func (s *Server) Advance(ctx context.Context, r *negotiation.Record) (*negotiation.Change, error) {
	if r.Template == peersTemplate && !r.State.Agreed() {
		return s.followCommission(ctx, r)
	}
	r.State = api.Complete
	return negotiation.ChangeOf(r), nil
}

// End implements negotiation.Provider: it withdraws what has not traded. It
// waits for a clearing that is under way, whose trades stand.
func (s *Server) End(r *negotiation.Record) (*negotiation.Change, error) {
	if r.Template == peersTemplate {
		return nil, agreement.WrongState.Fault("a bid at another Parley is withdrawn by cancelling the agreement that it is for, and a trade is final")
	}
	m, err := s.market(strings.TrimPrefix(r.Template, Family+"/"))
	if err != nil {
		return nil, err
	}
	m.turn.Lock()
	defer m.turn.Unlock()
	o, err := orders.Get(s.config.Store, r.ID)
	switch {
	case err != nil:
		return nil, err
	case len(m.current().Unsettled) > 0:
		return nil, agreement.WrongState.Fault("the market is settling a clearing: try again")
	case !o.Open && r.State == api.Terminated:
		return nil, agreement.WrongState.Fault("it has traded, and a trade is final")
	case !o.Open:
		return negotiation.ChangeOf(r), nil
	}
	m.mu.Lock()
	_, listed := m.book.orders[o.ID]
	delete(m.book.orders, o.ID)
	m.mu.Unlock()
	if !listed { // the change that posted it has yet to run its After
		return nil, negotiation.ErrStale
	}
	c := negotiation.ChangeOf(r)
	c.Undo = func(context.Context) {
		m.put(o)
		signal(m.wake)
	}
	if err := s.retire(c, m, *o, nil); err != nil {
		c.Undo(context.Background())
		return nil, err
	}
	return c, nil
}

// retire adds to a change the end of an order's trading. A bid makes its
// payments and gets the rest of its escrow back, and an ask what it did not sell.
func (s *Server) retire(c *negotiation.Change, m *market, o Order, payments map[string]api.Money) error {
	o.Open = false
	m.save(c, &o)
	if o.Side == auction.Bid {
		return into(c)(s.config.Ledger.Settle(o.ID, o.Trader, payments))
	}
	for i := range o.Leaves() {
		if err := into(c)(s.capacity.Withdraw(o.lot(i))); err != nil {
			return err
		}
	}
	return nil
}
