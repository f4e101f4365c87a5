package ledger

import (
	"fmt"
	"maps"
	"math"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// Audit checks a store at rest: no entry overdraws anyone, the summary sums to
// zero and agrees with the journal, as the statements do, and each escrow backs
// a live agreement of its owner. It returns the escrows, by agreement.
func Audit(r store.Reader) (map[string]api.Money, error) {
	replayed := &books{Accounts: map[string]*holding{}}
	err := journal.Each(r, store.Range{}, func(_ string, e *Entry) error {
		replayed.enter(e)
		for _, m := range e.Moves {
			if m.Amount <= 0 || m.From.owner() != "" && replayed.in(m.From) < 0 {
				return fmt.Errorf("entry %d takes %v from %s, and leaves %v", e.ID, m.Amount, m.From, replayed.in(m.From))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	summary, err := tally(r, math.MaxUint64)
	if err != nil {
		return nil, err
	}
	var total api.Money
	escrows := map[string]api.Money{}
	for name, h := range summary.Accounts {
		if want := replayed.holding(name).Purses; !maps.Equal(h.Purses, want) {
			return nil, fmt.Errorf("the summary has %v, and the journal %v", h.Purses, want)
		}
		for purse, amount := range h.Purses {
			total += amount
			if id, escrow := purse.backs(); escrow {
				escrows[id] = amount
			}
		}
		if err := auditAccount(r, name, h); err != nil {
			return nil, err
		}
	}
	if total != 0 {
		return nil, fmt.Errorf("the ledger sums to %v", total)
	}
	return escrows, nil
}

func auditAccount(r store.Reader, name string, h *holding) error {
	for purse, amount := range h.Purses {
		if id, escrow := purse.backs(); escrow {
			record, err := negotiation.ReadRecord(r, id)
			if err != nil {
				return fmt.Errorf("%s holds %v: %w", purse, amount, err)
			}
			if record.State.Final() || record.Owner != name {
				return fmt.Errorf("%s holds %v, and that agreement is %s's and %s", purse, amount, record.Owner, record.State)
			}
		}
	}
	rest := h.account(name)
	err := lines.Each(r, store.Range{Prefix: name + "\x00"}, func(_ string, line *Line) error {
		rest.Balance -= line.Amount
		rest.Escrowed -= line.Escrowed
		rest.Owes -= line.Owes
		return nil
	})
	if err != nil {
		return err
	}
	if name != "" && rest.Balance|rest.Escrowed|rest.Owes != 0 {
		return fmt.Errorf("the statement of %s is out by %+v", name, rest)
	}
	return nil
}
