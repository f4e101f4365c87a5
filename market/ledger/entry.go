package ledger

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
)

const (
	journal   store.Table[Entry] = "ledger"           // by entryKey
	lines     store.Table[Line]  = "ledger-lines"     // by lineKey
	summaries store.Table[books] = "ledger-summaries" // under summaryKey
)

const summaryKey = "latest"

func entryKey(id uint64) string { return fmt.Sprintf("%020d", id) }

func lineKey(account string, id uint64) string { return account + "\x00" + entryKey(id) }

// Purse names one balance. "alice" is the money that she can spend, "alice/escrow/ID" backs an
// agreement, and "alice/owes/bob" is a debt.
type Purse string

// The ledger's own purses. They go below zero by as much as all other purses hold, so the sum is zero.
const (
	mint  Purse = "/mint"
	debts Purse = "/debts"
)

func escrowOf(client, id string) Purse { return Purse(client + "/escrow/" + id) }

func debtOf(debtor, creditor string) Purse { return Purse(debtor + "/owes/" + creditor) }

// owner is empty for the ledger's own purses.
func (p Purse) owner() string {
	owner, _, _ := strings.Cut(string(p), "/")
	return owner
}

func (p Purse) spendable() bool { return p.owner() == string(p) }

// backs returns the agreement whose escrow this is, if it is one.
func (p Purse) backs() (string, bool) { return strings.CutPrefix(string(p), p.owner()+"/escrow/") }

// Kind says why an entry was made.
type Kind string

// The kinds of entry.
const (
	Opening    Kind = "opening"
	Closing    Kind = "closing"
	Limiting   Kind = "limits"
	Deposit    Kind = "deposit"
	Reversal   Kind = "reversal"
	Withdrawal Kind = "withdrawal"
	Transfer   Kind = "transfer"
	Escrow     Kind = "escrow"
	Settlement Kind = "settlement"
	Charge     Kind = "charge"
)

// Entry is one step in the journal, and the receipt for it.
type Entry struct {
	ID    uint64    `json:"id"`
	Time  time.Time `json:"time"`
	Kind  Kind      `json:"kind"`
	Memo  string    `json:"memo,omitempty"`
	Moves []Move    `json:"moves,omitempty"`
	// Reverses is the receipt of the deposit that a reversal takes back.
	Reverses uint64 `json:"reverses,omitzero"`
	// Account names the account that the entry opens, closes or gives Limits.
	Account string `json:"account,omitempty"`
	Limits  Limits `json:"limits,omitzero"`
}

// Move is a debit and the equal credit.
type Move struct {
	From   Purse     `json:"from"`
	To     Purse     `json:"to"`
	Amount api.Money `json:"amount"`
}

func (e *Entry) move(from, to Purse, amount api.Money) {
	if amount > 0 {
		e.Moves = append(e.Moves, Move{from, to, amount})
	}
}

// books is the sum of the journal up to an entry.
type books struct {
	Through  uint64              `json:"through"`
	Accounts map[string]*holding `json:"accounts"`
}

// holding is all the purses of one owner. Empty purses are left out.
type holding struct {
	Closed bool                `json:"closed,omitzero"`
	Limits Limits              `json:"limits,omitzero"`
	Purses map[Purse]api.Money `json:"purses"`

	escrowed, owes api.Money // the sums of those purses, of which there may be very many
}

// count keeps the sums in step with a purse.
func (h *holding) count(p Purse, amount api.Money) {
	if _, escrow := p.backs(); escrow {
		h.escrowed += amount
	} else if !p.spendable() {
		h.owes += amount
	}
}

func (b *books) holding(owner string) *holding {
	if b.Accounts[owner] == nil {
		b.Accounts[owner] = &holding{Purses: map[Purse]api.Money{}}
	}
	return b.Accounts[owner]
}

func (b *books) in(p Purse) api.Money {
	if h := b.Accounts[p.owner()]; h != nil {
		return h.Purses[p]
	}
	return 0
}

// add opens the owner's account if need be, so that nobody's earnings are turned away.
func (b *books) add(p Purse, amount api.Money) {
	h := b.holding(p.owner())
	h.Purses[p] += amount
	if h.Purses[p] == 0 {
		delete(h.Purses, p)
	}
	h.count(p, amount)
	h.Closed = false
}

func (b *books) administer(e *Entry) {
	switch e.Kind {
	case Opening, Closing:
		b.holding(e.Account).Closed = e.Kind == Closing
	case Limiting:
		b.holding(e.Account).Limits = e.Limits
	}
}

func (b *books) enter(e *Entry) {
	b.Through = e.ID
	b.administer(e)
	for _, m := range e.Moves {
		b.add(m.From, -m.Amount)
		b.add(m.To, m.Amount)
	}
}

var errEnough = errors.New("read far enough")

// tally adds to the stored summary the entries that follow it, up to last.
func tally(r store.Reader, last uint64) (*books, error) {
	b, err := summaries.Get(r, summaryKey)
	if errors.Is(err, store.ErrNotFound) {
		b = &books{Accounts: map[string]*holding{}}
	} else if err != nil {
		return nil, err
	}
	for _, h := range b.Accounts {
		for p, amount := range h.Purses {
			h.count(p, amount)
		}
	}
	err = journal.Each(r, store.Range{After: entryKey(b.Through)}, func(_ string, e *Entry) error {
		if e.ID > last {
			return errEnough
		}
		b.enter(e)
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return b, err
}
