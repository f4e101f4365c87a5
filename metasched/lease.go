package metasched

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

const (
	lots   store.Table[Lot]        = "lots"   // by id, until each is withdrawn
	leases store.Table[leaseEntry] = "leases" // by taskKey of their lot
)

// Lot is capacity at a built-in site that its owner has put up for sale.
type Lot struct {
	ID     string `json:"id"`
	Site   string `json:"site"`
	Seller string `json:"seller"`
	slottable.Span
	// Amounts has cores, which come with their share of memory, and named resources.
	Amounts api.Amounts `json:"amounts"`
}

// Lease is a part of a lot that only its buyer can book.
type Lease struct {
	Buyer string `json:"buyer"`
	// Need, if set, is what it was bought for. Nothing else books it while that is Wanted.
	Need string `json:"need,omitempty"`
	slottable.Span
	Amounts api.Amounts `json:"amounts"`
}

type leaseEntry struct {
	Lease
	Lot    string `json:"lot"`
	Site   string `json:"site"`
	Abroad bool   `json:"abroad,omitzero"` // another Parley has sold it, and keeps its lot
}

// openLot is a lot that has not been withdrawn. The site counts all of it, and
// none of its leases.
type openLot struct {
	Lot
	site   *site
	unsold adapters.View
	sold   []*Lease
	serial int
}

// forever ends just short of the time at which a view is asked for its capacity.
var forever = slottable.Span{End: adapters.Idle - 1}

// claimOf returns what amounts take of the site's pool.
func (s *site) claimOf(span slottable.Span, amounts api.Amounts) adapters.Claim {
	c := adapters.Claim{Span: span, Cores: amounts[api.Cores]}
	c.Memory = c.Cores * (s.pool.MemoryPerNode / s.pool.CoresPerNode)
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		if name != api.Cores && name != api.Memory {
			c.Resources = append(c.Resources, agreement.Resource{Name: name, Amount: amounts[name]})
		}
	}
	return c
}

// emptyView returns a view of the site's shape in which nothing is free yet. Of the
// site's policy it has only the longest reservation: the site's own view counts the cores.
func (s *site) emptyView() adapters.View {
	view := adapters.NewView(&adapters.Survey{Pool: s.pool}, adapters.Policy{MaxDuration: s.Policy.MaxDuration}, nil, nil, 0)
	all := s.claimOf(forever, view.Free(adapters.Instant(adapters.Idle)))
	all.Memory = s.pool.Nodes * s.pool.MemoryPerNode
	view.Occupy(all)
	return view
}

// leasedSite returns what a client has leased at a site, as a site of its own.
// It needs p.mu.
func (p *Provider) leasedSite(parent *site, client string) *site {
	for _, s := range p.leased[client] {
		if s.Name == parent.Name {
			return s
		}
	}
	s := parent.leasedBy(client)
	p.leased[client] = append(p.leased[client], s)
	return s
}

func (s *site) leasedBy(client string) *site {
	leased := &site{Site: s.Site, lessee: client, host: s, pool: s.leasePool(), runner: s.runner, barred: s.barred, opening: s.opening}
	leased.Clients, leased.Prices = nil, nil // it is paid for
	if leased.view = leased.emptyView(); s.foreign() {
		// Its reservations are in its host's book, and are reconciled with the rest.
		leased.scheduler, leased.book, leased.unconfirmed = s.scheduler, s.book, s.unconfirmed
		leased.rules.MaxReservations = s.Policy.MaxReservations
	}
	return leased
}

// sitesFor returns the sites with a client's leases, and any more, among them. The
// planner gives a tie to the first. A lease is paid for, so it comes before priced
// sites, and after free ones, which leaves it to the tasks that need it. It needs p.mu.
func (p *Provider) sitesFor(client string, more ...*site) []*site {
	if len(p.leased[client])+len(more) == 0 {
		return p.sites()
	}
	var free, priced []*site
	for _, s := range p.sites() {
		if !s.priced() {
			free = append(free, s)
		} else {
			priced = append(priced, s)
		}
	}
	return slices.Concat(free, p.leased[client], more, priced)
}

// HasSite reports whether there is a site of that name.
func (p *Provider) HasSite(name string) bool { return p.site(name) != nil }

// deliver lets a lease's buyer book it, or earmarks it while its need is wanted.
func (p *Provider) deliver(l *leaseEntry) {
	p.mu.Lock()
	p.earmarked[l.Need] = append(p.earmarked[l.Need], l)
	p.mu.Unlock()
	// Asked only now, so that an agreement that ends meanwhile leaves nothing earmarked.
	if l.Need == "" || !p.Wanted(l.Need) {
		p.redeem(l.Need)
	}
}

// redeem lets the client book what was bought for a need.
func (p *Provider) redeem(need string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.earmarked[need] {
		s := p.leasedSite(p.site(l.Site), l.Buyer)
		s.view.Release(s.claimOf(l.Span, l.Amounts))
	}
	delete(p.earmarked, need)
}

// SetAside takes a lot out of what its site can book, or returns a Fault.
func (p *Provider) SetAside(lot Lot) (*negotiation.Change, error) {
	s, place := p.site(lot.Site), "site "+lot.Site
	switch {
	case s == nil:
		return nil, agreement.UnknownSite.Fault("there is no site %.60q", lot.Site)
	case s.Owner != lot.Seller:
		return nil, agreement.Forbidden.In(place, "only its owner can sell it")
	case s.pool == nil:
		return nil, agreement.Invalid.In(place, "only a built-in site can be sold")
	case lot.Start >= lot.End || lot.End <= p.now():
		return nil, agreement.BadWindow.In(place, "the time to sell is empty, or has passed")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	capacity := s.view.Free(adapters.Instant(adapters.Idle))
	for name, amount := range lot.Amounts {
		if amount < 0 || amount > capacity[name] {
			return nil, agreement.NeverFits.In(place, "it has %d %s, not %d", capacity[name], name, amount)
		}
	}
	claim := s.claimOf(lot.Span, lot.Amounts)
	if !s.view.Fits(from(p.now(), claim)) {
		return nil, agreement.DoesNotFit.In(place, "only %v is free from %s to %s", s.view.Free(lot.Span), formatTime(lot.Start), formatTime(lot.End))
	}
	if p.lots[lot.ID] != nil {
		return nil, fmt.Errorf("the lot %s is set aside already", lot.ID)
	}
	p.openLot(s, lot)
	change := &negotiation.Change{Undo: func(context.Context) { p.closeLot(lot.ID) }}
	lots.Put(&change.Writes, lot.ID, &lot)
	return change, nil
}

// openLot needs p.mu.
func (p *Provider) openLot(s *site, lot Lot) {
	claim, unsold := s.claimOf(lot.Span, lot.Amounts), s.emptyView()
	s.view.Occupy(claim)
	unsold.Release(claim)
	p.lots[lot.ID] = &openLot{Lot: lot, site: s, unsold: unsold}
}

// closeLot has the site count a lot's leases in its place.
func (p *Provider) closeLot(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if lot := p.lots[id]; lot != nil {
		for _, l := range lot.sold {
			lot.site.view.Occupy(lot.site.claimOf(l.Span, l.Amounts))
		}
		lot.site.view.Release(lot.site.claimOf(lot.Span, lot.Amounts))
		lot.site.opened(lot.Span, p.now())
		delete(p.lots, id)
	}
}

// Lease carves leases out of a lot. Their buyers can book them once the change is durable.
func (p *Provider) Lease(lotID string, sold []Lease) (*negotiation.Change, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	lot := p.lots[lotID]
	if lot == nil {
		return nil, fmt.Errorf("there is no open lot %s", lotID)
	}
	s, unsold, change := lot.site, lot.unsold.Fork(), &negotiation.Change{}
	var carved []*Lease
	for i, l := range sold {
		claim := s.claimOf(l.Span, l.Amounts)
		if l.Start >= l.End || !unsold.Fits(claim) {
			return nil, fmt.Errorf("the lot %s does not have %v from %d to %d", lotID, l.Amounts, l.Start, l.End)
		}
		unsold.Occupy(claim)
		carved = append(carved, &l)
		leases.Put(&change.Writes, taskKey(lotID, lot.serial+i), &leaseEntry{Lease: l, Lot: lotID, Site: s.Name})
	}
	lot.unsold, lot.sold, lot.serial = unsold, append(lot.sold, carved...), lot.serial+len(sold)
	change.Undo = func(context.Context) {
		p.mu.Lock()
		defer p.mu.Unlock()
		lot.sold = slices.DeleteFunc(lot.sold, func(l *Lease) bool { return slices.Contains(carved, l) })
		for _, l := range carved {
			lot.unsold.Release(s.claimOf(l.Span, l.Amounts))
		}
	}
	change.After = func(context.Context) {
		for _, l := range carved {
			p.deliver(&leaseEntry{Lease: *l, Lot: lotID, Site: s.Name})
		}
	}
	return change, nil
}

// Withdraw gives what has not been leased of a lot back to its site.
func (p *Provider) Withdraw(lotID string) (*negotiation.Change, error) {
	change := &negotiation.Change{After: func(context.Context) { p.closeLot(lotID) }}
	lots.Delete(&change.Writes, lotID)
	return change, nil
}

// recoverLeases rebuilds the lots and the leases, and adds to b the removal of
// those leases that are over.
func (p *Provider) recoverLeases(b *store.Batch) error {
	sellable := func(name string) *site {
		if s := p.site(name); s != nil && s.pool != nil {
			return s
		}
		return nil
	}
	err := lots.Each(p.config.Store, store.Range{}, func(_ string, lot *Lot) error {
		if s := sellable(lot.Site); s != nil {
			p.openLot(s, *lot)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return leases.Each(p.config.Store, store.Range{}, func(key string, l *leaseEntry) error {
		s, lot := sellable(l.Site), p.lots[l.Lot]
		if l.End <= p.now() && lot == nil {
			leases.Delete(b, key)
			return nil
		} else if l.Abroad && p.serves(l) {
			p.deliver(l)
		}
		if s == nil || l.Abroad {
			return nil
		}
		claim := s.claimOf(l.Span, l.Amounts)
		if p.deliver(l); lot == nil {
			s.view.Occupy(claim)
			return nil
		}
		lot.unsold.Occupy(claim)
		n, err := strconv.Atoi(strings.TrimPrefix(key, l.Lot+"."))
		lot.sold, lot.serial = append(lot.sold, &l.Lease), n+1
		return err
	})
}

// warnOfStrandedLeases logs each lease that its site, as now configured, cannot serve.
func (p *Provider) warnOfStrandedLeases() error {
	return leases.Each(p.config.Store, store.Range{}, func(_ string, l *leaseEntry) error {
		if l.End > p.now() && !p.serves(l) {
			p.config.Log.Warn("a paid lease no longer fits its site: restore the site, or have its owner refund the buyer",
				"site", l.Site, "buyer", l.Buyer, "from", formatTime(l.Start), "to", formatTime(l.End), "amounts", l.Amounts)
		}
		return nil
	})
}

func (p *Provider) serves(l *leaseEntry) bool {
	s := p.site(l.Site)
	if s == nil || s.foreign() != l.Abroad || s.leasePool() == nil {
		return false
	} else if l.Abroad {
		return true
	}
	view, claim := s.view.Fork(), from(p.now(), s.claimOf(l.Span, l.Amounts))
	view.Release(claim)
	return view.Fits(claim)
}
