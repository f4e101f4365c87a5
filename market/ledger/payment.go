package ledger

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"unicode/utf8"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

const keys store.Table[keyUse] = "ledger-keys" // by client and idempotency key

// maxText bounds a memo and an idempotency key, in bytes.
const maxText = 255

// keyUse is what an idempotency key was first used for.
type keyUse struct {
	key    string
	Entry  uint64            `json:"entry"`
	Digest [sha256.Size]byte `json:"digest"`
}

// Payment is a request to move money.
type Payment struct {
	To     string    `json:"to,omitempty"` // of a transfer
	Amount api.Money `json:"amount"`
	Memo   string    `json:"memo,omitempty"`
}

// Pay makes a Deposit to an account, or a Withdrawal or Transfer from it, and
// returns the receipt. A client's repeated key gives the first receipt again.
func (l *Ledger) Pay(ctx context.Context, client negotiation.Client, kind Kind, account string, p Payment, key string) (*Entry, error) {
	if err := p.check(client, kind, account, key); err != nil {
		return nil, err
	}
	var use *keyUse
	if key != "" {
		use = &keyUse{key: client.Name + "\x00" + key, Digest: sha256.Sum256(fmt.Appendf(nil, "%s %q %q", kind, account, p))}
		unlock, err := l.keys.Lock(ctx, use.key)
		if err != nil {
			return nil, err
		}
		defer unlock()
		switch first, err := keys.Get(l.store, use.key); {
		case errors.Is(err, store.ErrNotFound):
		case err != nil:
			return nil, err
		case first.Digest != use.Digest:
			return nil, agreement.KeyReused.In("Idempotency-Key", "it was used for another payment, with the receipt %d: use a new key", first.Entry)
		default:
			return journal.Get(l.store, entryKey(first.Entry))
		}
	}
	e := &Entry{Kind: kind, Memo: p.Memo}
	return e, l.commit(ctx, e, use, func() error { return l.draw(e, account, p) })
}

func (p Payment) check(client negotiation.Client, kind Kind, account, key string) error {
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
	case max(len(p.Memo), len(key)) > maxText || !utf8.ValidString(p.Memo):
		return agreement.Invalid.Fault("a memo and an idempotency key are text of at most %d bytes", maxText)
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
	debt, repaid := debtOf(account, p.To), api.Money(0)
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

// commit makes an entry that belongs to no agreement durable, if check, which
// runs under l.mu, allows it.
func (l *Ledger) commit(ctx context.Context, e *Entry, use *keyUse, check func() error) error {
	l.mu.Lock()
	if err := check(); err != nil {
		l.mu.Unlock()
		return err
	}
	c := l.post(e)
	if use != nil {
		use.Entry = e.ID
		keys.Put(&c.Writes, use.key, use)
	}
	// Queued under the lock, so that no entry lands before the opening of its account.
	receipt := l.store.Submit(&c.Writes)
	l.mu.Unlock()
	if err := receipt(); err != nil {
		return err
	}
	c.After(ctx)
	return nil
}
