package dispatch

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// loans has each loan by the key of its reservation.
const loans store.Table[Loan] = "loans"

// Place is held capacity in which programs can run.
type Place struct {
	Name  string         `json:"name"`
	Site  string         `json:"site"`
	Claim adapters.Claim `json:"claim"`
	// Key is the key of its reservation, and Reservation is the site's name for that.
	Key         string `json:"key"`
	Reservation string `json:"reservation"`
	// Fault is set while the site does not keep the place.
	Fault string `json:"-"`
	// Borrowed is set if the place is another agreement's.
	Borrowed bool `json:"-"`
}

// Loan is a place that best-effort work may use while its own agreement does not.
type Loan struct {
	Place  Place  `json:"place"`
	Lender string `json:"lender"` // a client
	// Recall, if set, is when the runs that have borrowed the place are killed.
	Recall int64 `json:"recall,omitzero"`
}

// Loans keeps the places that are lent. It is safe for concurrent use.
type Loans struct {
	notify func(agreement string)

	mu        sync.Mutex
	byKey     map[string]Loan
	borrowers map[string]bool // the agreements that want to hear of a new loan
}

func newLoans(notify func(string)) *Loans {
	return &Loans{notify: notify, byKey: map[string]Loan{}, borrowers: map[string]bool{}}
}

func (l *Loans) recover(r store.Reader) error {
	return loans.Each(r, store.Range{}, func(key string, loan *Loan) error {
		l.byKey[key] = *loan
		return nil
	})
}

func (l *Loans) get(key string) (Loan, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	loan, found := l.byKey[key]
	return loan, found
}

// Set lends a place, or recalls it. A second recall does not put off the first.
func (l *Loans) Set(change *negotiation.Change, loan Loan) {
	key, recalls := loan.Place.Key, loan.Recall != 0
	was, lent := l.get(key)
	if !lent && recalls {
		return
	}
	if lent && (was.Recall != 0) == recalls && was.Place.Claim.Equal(loan.Place.Claim) {
		return
	}
	loans.Put(&change.Writes, key, &loan)
	change.Merge(&negotiation.Change{After: func(context.Context) {
		l.mu.Lock()
		l.byKey[key] = loan
		borrowers := slices.Collect(maps.Keys(l.borrowers))
		l.mu.Unlock()
		if recalls {
			return
		}
		for _, id := range borrowers {
			l.notify(id)
		}
	}})
}

// End ends the loan of a reservation, if it is lent.
func (l *Loans) End(change *negotiation.Change, key string) {
	if _, lent := l.get(key); !lent {
		return
	}
	loans.Delete(&change.Writes, key)
	change.Merge(&negotiation.Change{After: func(context.Context) {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.byKey, key)
	}})
}

// Open returns the loans that can be used now. The agreement is notified of later ones, until it calls Leave.
func (l *Loans) Open(agreement string, now int64) []Loan {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.borrowers[agreement] = true
	var open []Loan
	for _, loan := range l.byKey {
		if loan.Recall == 0 && loan.Place.Claim.Start <= now && now < loan.Place.Claim.End {
			open = append(open, loan)
		}
	}
	slices.SortFunc(open, func(a, b Loan) int { return cmp.Compare(a.Place.Key, b.Place.Key) })
	return open
}

// Leave stops the notices to an agreement.
func (l *Loans) Leave(agreement string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.borrowers, agreement)
}

// recalled reports whether the runs in a loan must go.
func (l *Loans) recalled(key string, now int64) bool {
	loan, lent := l.get(key)
	return !lent || loan.Recall != 0 && loan.Recall <= now
}
