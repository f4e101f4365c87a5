package metasched

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"parley.example/parley/internal/store"
)

const loans store.Table[loan] = "loans" // by the reservation's key

// loan is a block that others may use while its tenant does not.
type loan struct {
	Place  Place  `json:"place"`
	Lender string `json:"lender"`
	// Recall, if set, is when the runs that have borrowed it are killed.
	Recall int64 `json:"recall,omitzero"`
}

func (p *Provider) recoverLoans() error {
	return loans.Each(p.config.Store, store.Range{}, func(key string, l *loan) error {
		p.loans[key] = l
		return nil
	})
}

// Lend offers a place to best-effort work.
func (t *Tenancy) Lend(place Place) {
	t.a.setLoan(place.Key, &loan{Place: place, Lender: t.a.record.Owner})
}

// Recall lets no more work into a place that was lent, and has what is there killed at a time.
func (t *Tenancy) Recall(place Place, at int64) {
	t.a.setLoan(place.Key, &loan{Place: place, Lender: t.a.record.Owner, Recall: at})
}

// setLoan stores a loan or, for nil, removes it. A second recall does not put off the first.
func (a *live) setLoan(key string, l *loan) {
	a.mu.Lock()
	was := a.loans[key]
	a.mu.Unlock()
	switch {
	case was == nil && (l == nil || l.Recall != 0):
		return
	case l == nil:
		loans.Delete(&a.change.Writes, key)
	case was != nil && (was.Recall == 0) == (l.Recall == 0) && was.Place.Claim.Equal(l.Place.Claim):
		return
	default:
		loans.Put(&a.change.Writes, key, l)
	}
	a.after(func(context.Context) {
		a.mu.Lock()
		borrowers := slices.Collect(maps.Keys(a.borrowers))
		if a.loans[key] = l; l == nil {
			delete(a.loans, key)
		}
		a.mu.Unlock()
		if l != nil && l.Recall == 0 {
			for _, id := range borrowers {
				a.nudge(id)
			}
		}
	})
}

// recalled reports whether the runs in a loan must go.
func (p *Provider) recalled(key string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.loans[key]
	return l == nil || l.Recall != 0 && l.Recall <= p.now()
}

// Borrowed returns how many cores of a place are in use by others' runs.
func (t *Tenancy) Borrowed(place Place) (cores int64) {
	rn := t.a.runnerAt(place.Site)
	if rn == nil {
		return 0
	}
	rn.orders.Lock()
	defer rn.orders.Unlock()
	for _, o := range rn.byKey {
		if o.Loan == place.Key && !o.Over() {
			cores += o.Claim.Cores
		}
	}
	return cores
}

// Loans returns the places that the agreement may borrow now, and has it take a
// step when there are more. A scheduler lets only its owner into a reservation.
func (t *Tenancy) Loans() []Place {
	a, client := t.a, t.a.record.Owner
	a.mu.Lock()
	defer a.mu.Unlock()
	a.borrowers[a.record.ID] = true
	var all []Place
	for _, l := range a.loans {
		s := a.site(l.Place.Site)
		if _, err := s.runsAs(client); err != nil || !s.admits(client) || s.foreign() && l.Lender != client {
			continue
		}
		if place := l.Place; l.Recall == 0 && place.Claim.Start <= a.now && a.now < place.Claim.End {
			place.Name, place.Borrowed = place.Key, true
			all = append(all, place)
		}
	}
	slices.SortFunc(all, func(a, b Place) int { return cmp.Compare(a.Key, b.Key) })
	return all
}

// vacate lets the tenant of an agreement that is ending stop its runs.
func (a *live) vacate() error {
	tenant := a.tenants[a.record.Provider]
	if tenant == nil {
		return nil
	}
	a.mu.Lock()
	delete(a.borrowers, a.record.ID)
	a.mu.Unlock()
	return tenant.Vacate(&Tenancy{a})
}
