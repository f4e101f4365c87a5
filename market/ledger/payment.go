package ledger

import (
	"context"
	"fmt"
	"unicode/utf8"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/idempotency"
	"parley.example/parley/negotiation"
)

const keysTable = "ledger-keys"

// maxText bounds a memo, in bytes.
const maxText = 255

// keyResult is the entry that a payment with an idempotency key made.
type keyResult struct {
	Entry uint64 `json:"entry"`
}

func (k keyResult) String() string { return fmt.Sprint("the receipt ", k.Entry) }

// Payment is a request to move money.
type Payment struct {
	To     string    `json:"to,omitempty"` // of a transfer
	Amount api.Money `json:"amount"`
	Memo   string    `json:"memo,omitempty"`
}

// Pay makes a Deposit to an account, or a Withdrawal or Transfer from it, and
// returns the receipt. A client's repeated key gives the first receipt again.
func (l *Ledger) Pay(ctx context.Context, client negotiation.Client, kind Kind, account string, p Payment, key string) (*Entry, error) {
	if err := p.check(client, kind, account); err != nil {
		return nil, err
	}
	// Digests of this text are stored, so its form must not change.
	request := fmt.Appendf(nil, "%s %q %q", kind, account, p)
	attempt, err := l.keys.Begin(ctx, client.Name, key, request)
	if err != nil {
		return nil, err
	}
	defer attempt.End()
	if attempt.Earlier != nil {
		return journal.Get(l.store, entryKey(attempt.Earlier.Entry))
	}
	e := &Entry{Kind: kind, Memo: p.Memo}
	return e, l.commit(ctx, e, attempt, func() error { return l.draw(e, account, p) })
}

func (p Payment) check(client negotiation.Client, kind Kind, account string) error {
	switch {
	case !sees(client, account):
		return noAccount(account)
	case kind == Deposit && !client.Admin:
		return agreement.Forbidden.Fault("only an admin may make a deposit")
	case kind != Deposit && client.Name != account:
		return agreement.Forbidden.Fault("only %.70s may spend from that account", account)
	case (kind == Transfer) != (p.To != ""):
		return agreement.Invalid.In("to", "a transfer names the account that is paid, and nothing else does")
	case p.To == account:
		return agreement.Invalid.In("to", "an account cannot pay itself")
	case len(p.Memo) > maxText || !utf8.ValidString(p.Memo):
		return agreement.Invalid.Fault("a memo is text of at most %d bytes", maxText)
	}
	return checkAmount(p.Amount)
}

// draw writes a payment's moves into its entry. It needs l.mu.
func (l *Ledger) draw(e *Entry, account string, p Payment) error {
	if e.Kind == Deposit {
		if p.Amount-l.books.in(mint) > maxMinted {
			return agreement.OverLimit.Fault("all accounts together may hold at most %v", maxMinted)
		}
		e.move(mint, Purse(account), p.Amount)
		return l.checkReceiving(account, p.Amount)
	}
	debt := debtOf(account, p.To)
	repaid := api.Money(0)
	if e.Kind == Transfer {
		repaid = min(p.Amount, l.books.in(debt))
	}
	if err := l.checkSpending(account, p.Amount, repaid); err != nil {
		return err
	}
	if e.Kind == Withdrawal {
		e.move(Purse(account), mint, p.Amount)
		return nil
	}
	e.move(Purse(account), Purse(p.To), p.Amount)
	e.move(debt, debts, repaid)
	return l.checkReceiving(p.To, p.Amount)
}

// checkReceiving needs l.mu.
func (l *Ledger) checkReceiving(name string, amount api.Money) error {
	h, err := l.open(name)
	if err != nil || h.Limits.Balance == nil {
		return err
	}
	if a := h.account(name); a.Balance+a.Escrowed+l.incoming[name]+amount > *h.Limits.Balance {
		return agreement.OverLimit.Fault("%v more would take the account %s past its limit", amount, name)
	}
	return nil
}

// commit stores an entry that belongs to no agreement. It first calls check under l.mu, and
// stores nothing if that fails.
func (l *Ledger) commit(ctx context.Context, e *Entry, attempt idempotency.Attempt[keyResult], check func() error) error {
	l.mu.Lock()
	if err := check(); err != nil {
		l.mu.Unlock()
		return err
	}
	c := l.post(e)
	attempt.Record(&c.Writes, keyResult{e.ID})
	// Queued under the lock, so that no entry lands before the opening of its account.
	receipt := l.store.Submit(&c.Writes)
	l.mu.Unlock()
	if err := receipt(); err != nil {
		return err
	}
	c.After(ctx)
	return nil
}
