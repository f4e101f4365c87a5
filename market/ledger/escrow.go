package ledger

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
)

// Escrow moves more of a client's money into an agreement's escrow. The calls
// for one agreement must take turns, as its changes do.
func (l *Ledger) Escrow(id, client string, amount api.Money) (*negotiation.Change, error) {
	if err := checkAmount(amount); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.checkSpending(client, amount, 0); err != nil {
		return nil, err
	}
	e := &Entry{Kind: Escrow, Memo: "agreement " + id}
	e.move(Purse(client), escrowOf(client, id), amount)
	return l.post(e), nil
}

// Settle pays accounts out of an agreement's escrow, and refunds the rest.
func (l *Ledger) Settle(id, client string, payments map[string]api.Money) (*negotiation.Change, error) {
	return l.payOut(id, client, payments, true)
}

// Disburse pays accounts out of an agreement's escrow, and leaves the rest there.
func (l *Ledger) Disburse(id, client string, payments map[string]api.Money) (*negotiation.Change, error) {
	return l.payOut(id, client, payments, false)
}

func (l *Ledger) payOut(id, client string, payments map[string]api.Money, refund bool) (*negotiation.Change, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	escrow := escrowOf(client, id)
	e := &Entry{Kind: Settlement, Memo: "agreement " + id}
	left := l.books.in(escrow)
	for _, payee := range slices.Sorted(maps.Keys(payments)) {
		amount := payments[payee]
		if amount < 0 || amount > left || !validName(payee) {
			return nil, fmt.Errorf("cannot pay %q %v out of the %v left in the escrow of %s", payee, amount, left, id)
		}
		e.move(escrow, Purse(payee), amount)
		left -= amount
	}
	if refund {
		e.move(escrow, Purse(client), left)
	}
	if len(e.Moves) == 0 {
		return &negotiation.Change{}, nil
	}
	return l.post(e), nil
}

// Charge makes one account pay another a penalty or a reward. What the payer
// lacks is recorded as owed, and its transfers to the payee pay that off.
func (l *Ledger) Charge(payer, payee string, amount api.Money, memo string) (*negotiation.Change, error) {
	if amount == 0 || payer == payee {
		return &negotiation.Change{}, nil
	}
	if err := checkAmount(amount); err != nil {
		return nil, err
	}
	if !validName(payer) || !validName(payee) {
		return nil, fmt.Errorf("cannot charge %q for %q: both must be clients' names", payer, payee)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	paid := min(amount, l.books.in(Purse(payer)))
	if amount-paid-l.books.in(debts) > maxMinted {
		return nil, agreement.OverLimit.Fault("all accounts together may owe at most %v", maxMinted)
	}
	e := &Entry{Kind: Charge, Memo: strings.ToValidUTF8(memo[:min(len(memo), maxText)], "")}
	e.move(Purse(payer), Purse(payee), paid)
	e.move(debts, debtOf(payer, payee), amount-paid)
	return l.post(e), nil
}

// Has reports whether a client has an open account.
func (l *Ledger) Has(client string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.open(client)
	return err == nil
}
