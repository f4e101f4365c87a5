package ledger_test

import (
	"math"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/market/ledger"
	"parley.example/parley/negotiation"
)

var admin, alice = negotiation.Client{Name: "admin", Admin: true}, negotiation.Client{Name: "alice"}

// bank is a ledger in which alice has 100.00, and bob an empty account.
type bank struct {
	*ledger.Ledger
	t     *testing.T
	store store.Store
}

func newBank(t *testing.T) *bank {
	t.Helper()
	s, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	b := &bank{t: t, store: s}
	b.Ledger, err = ledger.Open(s, time.Now)
	b.want("", err)
	for _, name := range []string{"alice", "bob"} {
		_, err = b.OpenAccount(t.Context(), admin, name)
		b.want("", err)
	}
	b.want("", b.pay(admin, ledger.Deposit, "", 10000, ""))
	return b
}

func (b *bank) want(code agreement.Code, err error) {
	b.t.Helper()
	if agreement.CodeOf(err) != code || code == "" && err != nil {
		b.t.Fatalf("got %v, want %q", err, code)
	}
}

func (b *bank) pay(client negotiation.Client, kind ledger.Kind, to string, amount api.Money, key string) error {
	_, err := b.Pay(b.t.Context(), client, kind, "alice", ledger.Payment{To: to, Amount: amount, Memo: "=1+1"}, key)
	return err
}

// has checks alice's account in memory and after a restart.
func (b *bank) has(balance, owes api.Money) {
	b.t.Helper()
	reopened, err := ledger.Open(b.store, time.Now)
	b.want("", err)
	for _, l := range []*ledger.Ledger{b.Ledger, reopened} {
		if a, _ := l.Account(alice, "alice"); a.Balance != balance || a.Owes != owes || a.Escrowed != 0 {
			b.t.Fatalf("got %+v", a)
		}
	}
	_, err = ledger.Audit(b.store)
	b.want("", err)
}

func TestRacingTransfersNeverOverdraw(t *testing.T) {
	b := newBank(t)
	var paid atomic.Int64
	var group sync.WaitGroup
	for range 500 {
		group.Go(func() {
			for range 21 {
				if b.pay(alice, ledger.Transfer, "bob", 1, "") == nil {
					paid.Add(1)
				}
			}
		})
	}
	group.Wait()
	c, err := b.Charge("alice", "bob", 7, "late")
	b.want("", err)
	b.want("", b.store.Submit(&c.Writes)())
	c.After(t.Context())
	b.want("", b.Summarise())
	b.has(0, 7)
	if paid.Load() != 10000 {
		t.Errorf("%d transfers were made", paid.Load())
	}
}

func TestKeysLimitsAndClosing(t *testing.T) {
	b := newBank(t)
	b.want("", b.pay(alice, ledger.Transfer, "bob", 100, "k"))
	b.want("", b.pay(alice, ledger.Transfer, "bob", 100, "k"))
	b.want(agreement.KeyReused, b.pay(alice, ledger.Transfer, "bob", 200, "k"))
	_, err := b.SetLimits(t.Context(), admin, "alice", ledger.Limits{Balance: new(api.Money(10000)), Transfer: new(api.Money(5000))})
	b.want("", err)
	b.want(agreement.OverLimit, b.pay(admin, ledger.Deposit, "", 101, ""))
	b.want(agreement.OverLimit, b.pay(alice, ledger.Withdrawal, "", 5001, ""))
	b.want("", b.pay(alice, ledger.Withdrawal, "", 5000, ""))
	_, err = b.CloseAccount(t.Context(), alice, "alice")
	b.want(agreement.WrongState, err)
	b.want("", b.pay(alice, ledger.Withdrawal, "", 4900, ""))
	_, err = b.CloseAccount(t.Context(), alice, "alice")
	b.want("", err)
	b.want(agreement.WrongState, b.pay(admin, ledger.Deposit, "", 1, ""))
	b.has(0, 0)

	var text strings.Builder
	s, err := b.Statement(alice, "alice", 0, math.MaxInt64)
	b.want("", err)
	if s.WriteCSV(&text) != nil || !strings.Contains(text.String(), ",transfer,bob,-1.00,99.00,0.00,0.00,'=1+1\n") {
		t.Errorf("got %s", &text)
	}
	_, err = b.Receipt(negotiation.Client{Name: "bob"}, "bob", s.Rows[0].Receipt)
	b.want(agreement.NotFound, err)
}

func TestShortfallIsOwed(t *testing.T) {
	b := newBank(t)
	c, err := b.Charge("alice", "bob", 12000, "late")
	b.want("", err)
	b.want("", b.store.Submit(&c.Writes)())
	c.After(t.Context())
	b.has(0, 2000)
	b.want("", b.pay(admin, ledger.Deposit, "", 3000, ""))
	b.want(agreement.InsufficientFunds, b.pay(alice, ledger.Withdrawal, "", 1001, ""))
	b.want(agreement.InsufficientFunds, b.pay(alice, ledger.Transfer, "admin", 1001, ""))
	_, err = b.Escrow("x", "alice", 1001)
	b.want(agreement.InsufficientFunds, err)
	b.want("", b.pay(alice, ledger.Transfer, "bob", 2500, ""))
	b.has(500, 0)
}

func TestUndoAndAuditOfAnEscrow(t *testing.T) {
	b := newBank(t)
	c, err := b.Escrow("x", "alice", 10000)
	b.want("", err)
	b.want(agreement.InsufficientFunds, b.pay(alice, ledger.Withdrawal, "", 1, ""))
	c.Undo(t.Context())
	b.has(10000, 0)
	b.want("", b.store.Submit(&c.Writes)())
	if _, err := ledger.Audit(b.store); err == nil {
		t.Error("an escrow with no agreement passed")
	}
}
