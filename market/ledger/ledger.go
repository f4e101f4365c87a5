// Package ledger keeps accounts by double entry, in integer minor units.
//
// The store holds a journal, and balances are its sum. An entry debits memory
// when it is made and credits it once it is durable, so entries may land in any
// order and never overdraw anyone. A caller that is given a change must have it
// applied, or run its Undo.
package ledger

import (
	"context"
	"math"
	"sync"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/idempotency"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

const (
	// MaxAmount bounds one payment.
	MaxAmount api.Money = 1_000_000_000_000_000
	// maxMinted bounds all money together, and all debt, so that no sum overflows.
	maxMinted api.Money = 1 << 60
	// summaryStride is how many entries may follow the summary before it is renewed.
	summaryStride = 10_000
)

// Ledger is the accounts. It is safe for concurrent use.
type Ledger struct {
	store store.Store
	now   func() time.Time
	keys  *idempotency.Keys[keyResult]

	// reversing is held across a reversal's write, so that a deposit is reversed once. It is taken before mu.
	reversing sync.Mutex

	mu         sync.Mutex
	books      *books
	unsettled  map[uint64]bool      // the entries that may yet land
	incoming   map[string]api.Money // what those will credit, by owner
	summarised uint64
}

// Open rebuilds the ledger from a store.
func Open(s store.Store, now func() time.Time) (*Ledger, error) {
	b, err := tally(s, math.MaxUint64)
	if err != nil {
		return nil, err
	}
	return &Ledger{
		store:     s,
		now:       now,
		keys:      idempotency.New[keyResult](s, keysTable),
		books:     b,
		unsettled: map[uint64]bool{},
		incoming:  map[string]api.Money{},
	}, nil
}

// post makes an entry that the caller has checked. It needs l.mu.
func (l *Ledger) post(e *Entry) *negotiation.Change {
	l.books.Through++
	e.ID = l.books.Through
	e.Time = l.now().UTC().Truncate(time.Second)
	l.unsettled[e.ID] = true
	l.books.administer(e)
	for _, m := range e.Moves {
		l.books.add(m.From, -m.Amount)
		// An escrow is credited at once. Only its own agreement draws on it, and the lifecycle keeps
		// that agreement's changes in order.
		if _, escrow := m.To.backs(); escrow {
			l.books.add(m.To, m.Amount)
		}
		l.incoming[m.To.owner()] += m.Amount
	}
	c := &negotiation.Change{
		After: func(context.Context) { l.conclude(e, true) },
		Undo:  func(context.Context) { l.conclude(e, false) },
	}
	journal.Put(&c.Writes, entryKey(e.ID), e)
	if e.Kind == Reversal {
		reversals.Put(&c.Writes, entryKey(e.Reverses), &e.ID)
	}
	for account, line := range e.lines() {
		lines.Put(&c.Writes, lineKey(account, e.ID), line)
	}
	return c
}

func (l *Ledger) conclude(e *Entry, landed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.unsettled, e.ID)
	for _, m := range e.Moves {
		l.incoming[m.To.owner()] -= m.Amount
		if !landed {
			l.books.add(m.From, m.Amount)
		}
		if _, escrow := m.To.backs(); escrow && !landed {
			l.books.add(m.To, -m.Amount)
		} else if !escrow && landed {
			l.books.add(m.To, m.Amount)
		}
	}
}

// Summarise stores the balances if the journal has grown much, so that start-up
// need not read all of it. It must not be called twice at once.
func (l *Ledger) Summarise() error {
	l.mu.Lock()
	last := l.books.Through
	for id := range l.unsettled {
		last = min(last, id-1)
	}
	l.mu.Unlock()
	if last < l.summarised+summaryStride {
		return nil
	}
	b, err := tally(l.store, last)
	if err != nil {
		return err
	}
	var batch store.Batch
	summaries.Put(&batch, summaryKey, b)
	l.summarised = last
	return l.store.Submit(&batch)()
}

func checkAmount(amount api.Money) error {
	if amount <= 0 || amount > MaxAmount {
		return agreement.Invalid.In("amount", "%v is not from 0.01 to %v", amount, MaxAmount)
	}
	return nil
}

// checkSpending refuses an amount that an account cannot or may not pay. Repaid is the part of
// it that pays off a debt. The rest must leave enough to pay the remaining debts. It needs
// l.mu.
func (l *Ledger) checkSpending(name string, amount, repaid api.Money) error {
	h, err := l.open(name)
	if err != nil {
		return agreement.InsufficientFunds.Fault("this takes %v, and %s has no account: open one, and ask an admin for a deposit", amount, name)
	}
	if most := h.Limits.Transfer; most != nil && amount > *most {
		return agreement.OverLimit.Fault("%v is more than the %v that %s may pay at once", amount, *most, name)
	}
	switch a := h.account(name); {
	case amount > a.Balance:
		return agreement.InsufficientFunds.Fault("this takes %v, and %s has %v", amount, name, a.Balance)
	case amount > repaid && a.Balance-amount < a.Owes-repaid:
		return agreement.InsufficientFunds.Fault("%s has %v and owes %v: pay that first, with a transfer to the creditor", name, a.Balance, a.Owes)
	}
	return nil
}
