package market

import (
	"context"
	"slices"
	"time"

	"parley.example/parley/market/auction"
	"parley.example/parley/negotiation"
)

// Pauses of a market's own work, in seconds.
const (
	maxPause   = 30 // bounds how long a step of the clock, or a site's new idle time, goes unnoticed
	retryPause = 2
)

// keep runs a market until it has closed, and its last order has ended.
func (x *Exchange) keep(ctx context.Context, m *market, beforeStep func(context.Context, Status)) {
	for ctx.Err() == nil {
		beforeStep(ctx, m.status())
		next, err := x.step(ctx, m)
		if err != nil && ctx.Err() == nil {
			x.log.Error("a market cannot go on, and will try again", "market", m.Name, "error", err)
			next = x.now() + retryPause
		}
		if m.finished() {
			x.deactivate(m)
			return
		}
		wakeAt := instant(min(next, x.now()+maxPause))
		select {
		case <-time.After(wakeAt.Sub(x.clock())):
		case <-m.wake:
		case <-ctx.Done():
		}
	}
}

// progress returns the market's state, and how many orders have arrived since its last clearing.
func (m *market) progress() (st state, arrived int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state, m.arrived
}

// step does what is due in a market, and says when to look again.
func (x *Exchange) step(ctx context.Context, m *market) (next int64, err error) {
	m.turn.Lock()
	defer m.turn.Unlock()
	if err := x.settle(ctx, m); err != nil {
		return 0, err
	}
	st, arrived := m.progress()
	if st.Closed {
		return negotiation.NotDue, nil
	}
	next = m.closes(st.Period)
	// A round is played on time even if no order has arrived, since a round without change ends the rounds.
	waiting := arrived > 0 || st.Rounds.Played > 0
	if interval := m.Clearing.Seconds; interval > 0 && waiting {
		next = min(next, (st.Cleared/interval+1)*interval)
	}
	now := x.now()
	enoughOrders := m.Clearing.Orders > 0 && arrived >= m.Clearing.Orders
	if now < next && !enoughOrders {
		return next, nil
	}
	return now, x.clear(ctx, m)
}

// Clear clears a market now, or plays a round of it.
func (x *Exchange) Clear(ctx context.Context, client negotiation.Client, name string) (Status, error) {
	return x.administer(ctx, client, name, x.clear)
}

// Close ends a market without clearing it. The trades that it has made stand.
func (x *Exchange) Close(ctx context.Context, client negotiation.Client, name string) (Status, error) {
	return x.administer(ctx, client, name, func(ctx context.Context, m *market) error {
		st := m.current()
		if st.Closed {
			return nil
		}
		st.Closed = true
		st.Quotes = nil
		if err := x.lifecycle.Apply(ctx, m.changeState(st, m.event(Closed, "it was closed"))); err != nil {
			return err
		}
		return x.settle(ctx, m)
	})
}

// clear decides who trades, stores that, and settles it. It needs m.turn.
func (x *Exchange) clear(ctx context.Context, m *market) error {
	st, arrived := m.progress()
	now := x.now()
	if st.Closed {
		return m.errClosed()
	}
	// Once the period has begun, as after an outage, its slots are no longer whole.
	current := m.orders(func(o *Order) bool { return o.Period.Equal(st.Period) && now <= st.Period.Unix() })
	f := newFloor(m, slices.DeleteFunc(current, x.orphaned), x.capacity.Serves)
	outcome, final, err := f.play(&st.Rounds)
	if err != nil {
		return err
	}
	last := now >= m.closes(st.Period) || final
	if last || m.Clearing.Rounds == 0 {
		st.Unsettled = outcome.Trades
	}
	st.Clearings++
	st.Cleared = now
	st.Quotes = outcome.Quotes
	c := &negotiation.Change{}
	if len(f.orders) > 0 {
		f.report(c, &st)
	}
	if last {
		m.endPeriod(c, &st, now)
	}
	c.Merge(m.changeState(st))
	if err := x.lifecycle.Apply(ctx, c); err != nil {
		return err
	}
	m.mu.Lock()
	m.arrived -= arrived
	m.mu.Unlock()
	return x.settle(ctx, m)
}

// endPeriod moves a state on to the next period that can still be traded.
func (m *market) endPeriod(c *negotiation.Change, st *state, now int64) {
	st.Rounds = auction.Rounds{}
	st.Quotes = nil
	st.Closed = !m.Repeat
	if st.Closed {
		c.Events = append(c.Events, m.event(Closed, "its period has been traded"))
		return
	}
	length := m.periodSeconds()
	st.Period = instant(st.Period.Unix() + (max(0, now-m.closes(st.Period))/length+1)*length)
}
