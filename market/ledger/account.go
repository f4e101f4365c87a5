package ledger

import (
	"context"
	"maps"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/idempotency"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// Account is how a client's money stands. It has the client's name.
type Account struct {
	Name     string    `json:"name"`
	Balance  api.Money `json:"balance"` // what can be spent
	Escrowed api.Money `json:"escrowed"`
	Owes     api.Money `json:"owes"`
	Closed   bool      `json:"closed,omitzero"`
	Limits   Limits    `json:"limits,omitzero"`
}

// Limits bound an account. A nil limit is not set.
type Limits struct {
	// Balance is the most that deposits and transfers may bring the account to, counting its escrows.
	Balance *api.Money `json:"balance,omitzero"`
	// Transfer is the most that one transfer, withdrawal or escrow may take from the account.
	Transfer *api.Money `json:"transfer,omitzero"`
}

func (h *holding) account(name string) Account {
	return Account{Name: name, Balance: h.Purses[Purse(name)], Escrowed: h.escrowed, Owes: h.owes, Closed: h.Closed, Limits: h.Limits}
}

func noAccount(name string) error {
	return agreement.NotFound.Fault("there is no account %.70q", name)
}

// open returns an account that is not closed. It needs l.mu.
func (l *Ledger) open(name string) (*holding, error) {
	h := l.books.Accounts[name]
	if h == nil || name == "" {
		return nil, noAccount(name)
	}
	if h.Closed {
		return nil, agreement.WrongState.Fault("the account %s is closed", name)
	}
	return h, nil
}

func sees(client negotiation.Client, name string) bool {
	return name != "" && (client.Admin || client.Name == name)
}

// Account returns the client's own account or, to an admin, anyone's.
func (l *Ledger) Account(client negotiation.Client, name string) (Account, error) {
	l.mu.Lock()
	h := l.books.Accounts[name]
	if h == nil || !sees(client, name) {
		l.mu.Unlock()
		return Account{}, noAccount(name)
	}
	a := h.account(name)
	l.mu.Unlock()
	// Memory has the debits of payments that a crash could still undo, so wait for those to land.
	return a, l.store.Submit(&store.Batch{})()
}

// Accounts returns the accounts that the client may see, by name.
func (l *Ledger) Accounts(client negotiation.Client) (all []Account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(l.books.Accounts)) {
		if sees(client, name) {
			all = append(all, l.books.Accounts[name].account(name))
		}
	}
	return all
}

func validName(name string) bool { return agreement.IsName(name, "_.@-") }

// OpenAccount opens the client's own account or, for an admin, anyone's. Opening an open
// account changes nothing.
func (l *Ledger) OpenAccount(ctx context.Context, client negotiation.Client, name string) (Account, error) {
	if !validName(name) {
		return Account{}, agreement.Invalid.In("name", "%.70q is not a client's name", name)
	}
	if !sees(client, name) {
		return Account{}, agreement.Forbidden.Fault("only an admin may open another client's account")
	}
	return l.administer(ctx, client, &Entry{Kind: Opening, Account: name}, func() error { return nil })
}

// CloseAccount closes an account that holds and owes nothing. Its statement stays.
func (l *Ledger) CloseAccount(ctx context.Context, client negotiation.Client, name string) (Account, error) {
	return l.administer(ctx, client, &Entry{Kind: Closing, Account: name}, func() error {
		h := l.books.Accounts[name]
		if h == nil || !sees(client, name) {
			return noAccount(name)
		}
		if a := h.account(name); len(h.Purses) > 0 || l.incoming[name] > 0 {
			return agreement.WrongState.Fault("the account %s is not empty: it has %v, and %v in escrow, and owes %v", name, a.Balance+l.incoming[name], a.Escrowed, a.Owes)
		}
		return nil
	})
}

// SetLimits replaces an account's limits. Only an admin may.
func (l *Ledger) SetLimits(ctx context.Context, client negotiation.Client, name string, limits Limits) (Account, error) {
	if !client.Admin {
		return Account{}, agreement.Forbidden.Fault("only an admin may set limits")
	}
	if limits.Balance != nil && *limits.Balance < 0 || limits.Transfer != nil && *limits.Transfer < 0 {
		return Account{}, agreement.Invalid.Fault("a limit cannot be negative")
	}
	return l.administer(ctx, client, &Entry{Kind: Limiting, Account: name, Limits: limits}, func() error {
		_, err := l.open(name)
		return err
	})
}

func (l *Ledger) administer(ctx context.Context, client negotiation.Client, e *Entry, check func() error) (Account, error) {
	if err := l.commit(ctx, e, idempotency.Attempt[keyResult]{}, check); err != nil {
		return Account{}, err
	}
	return l.Account(client, e.Account)
}
