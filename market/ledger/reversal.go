package ledger

import (
	"context"
	"errors"
	"fmt"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/idempotency"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

// reversals has the receipt of each reversal, by the entryKey of its deposit.
const reversals store.Table[uint64] = "ledger-reversals"

// ReversalRequest names a deposit that was made by mistake.
type ReversalRequest struct {
	Receipt uint64 `json:"receipt"`
}

// Reverse takes a deposit back, and returns the receipt for that. Only an admin may, and only
// while the account can pay. A repeated request gives the first receipt again.
func (l *Ledger) Reverse(ctx context.Context, client negotiation.Client, account string, r ReversalRequest) (*Entry, error) {
	if !client.Admin {
		return nil, agreement.Forbidden.Fault("only an admin may reverse a deposit")
	}
	deposit, err := l.Receipt(client, account, r.Receipt)
	if err != nil {
		return nil, err
	}
	if deposit.Kind != Deposit {
		return nil, agreement.Invalid.In("receipt", "%d is not the receipt of a deposit", r.Receipt)
	}

	l.reversing.Lock()
	defer l.reversing.Unlock()
	earlier, err := reversals.Get(l.store, entryKey(deposit.ID))
	if err == nil {
		return journal.Get(l.store, entryKey(*earlier))
	}
	if !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	amount := deposit.Moves[0].Amount
	e := &Entry{Kind: Reversal, Reverses: deposit.ID, Memo: fmt.Sprint("of the deposit with the receipt ", deposit.ID)}
	e.move(Purse(account), mint, amount)
	return e, l.commit(ctx, e, idempotency.Attempt[keyResult]{}, func() error {
		if balance := l.books.in(Purse(account)); balance < amount {
			return agreement.InsufficientFunds.Fault("the deposit was %v, and %s has only %v left", amount, account, balance)
		}
		return nil
	})
}
