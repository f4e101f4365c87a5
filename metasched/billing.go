package metasched

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
)

// Biller keeps the money for agreements.
type Biller interface {
	// Escrow moves more of a client's money into an agreement's escrow, or returns a Fault.
	Escrow(agreement, client string, amount api.Money) (*negotiation.Change, error)
	// Settle pays sites' owners out of an agreement's escrow, and refunds the rest.
	Settle(agreement, client string, payments map[string]api.Money) (*negotiation.Change, error)
	// Charge makes one client pay another, or owe what it lacks.
	Charge(payer, payee string, amount api.Money, memo string) (*negotiation.Change, error)
	// Has reports whether a client has an open account.
	Has(client string) bool
}

// Price is what one unit of a resource costs for an hour, in millionths. A core
// hour often costs less than a minor unit.
type Price int64

var priceForm = regexp.MustCompile(`^(\d{1,9})(?:\.(\d{1,6})0*)?$`)

// ParsePrice reads a price such as "0.025".
func ParsePrice(text string) (Price, error) {
	parts := priceForm.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%.40q is not a price with at most six decimals, such as 0.025", text)
	}
	n, err := strconv.ParseInt(parts[1]+(parts[2] + "000000")[:6], 10, 64)
	return Price(n), err
}

func (p Price) String() string {
	return fmt.Sprintf("%d.%02d", p/1e6, p%1e6/1e4) + strings.TrimRight(fmt.Sprintf("%04d", p%1e4), "0")
}

// Prices maps the names of resources to their prices. Memory's is for a gibibyte.
type Prices map[string]Price

// These turn a price, and a price times seconds, into money.
const (
	pricePerMinorUnit        = 10_000
	priceSecondsPerMinorUnit = 3600 * pricePerMinorUnit
)

// For returns about what an hourly price comes to in some seconds, rounded up.
func (p Price) For(seconds int64) api.Money {
	return api.Money(min(math.Ceil(float64(p)*float64(seconds)/priceSecondsPerMinorUnit), 1<<62))
}

// Hourly returns what a claim costs for an hour.
func (ps Prices) Hourly(c adapters.Claim) Price {
	var sum api.Money
	for name, price := range ps {
		amount := c.Amounts()[name]
		if name == api.Memory {
			amount = (amount + 1<<30 - 1) >> 30
		}
		sum = sum.Plus(api.Money(price).Times(amount))
	}
	return Price(sum) - ps[api.Cores]*Price(c.Spare)/100
}

// tariff is what a task pays, as fixed when it was placed.
type tariff struct {
	Hourly Price  `json:"hourly,omitzero"`
	Payee  string `json:"payee,omitempty"`
	// Wages, if set, divide Hourly among several payees.
	Wages []adapters.Wage `json:"wages,omitempty"`
	// BilledTo is the time up to which its use is in the schedule's Owed.
	BilledTo int64 `json:"billed_to,omitzero"`
}

// bill sums what is owed to each payee exactly, and rounds once.
type bill map[string]*big.Int

func (b bill) add(t *task, until int64) {
	seconds := max(0, min(t.End, until)-max(t.Start, t.BilledTo))
	if seconds > 0 && t.Payee != "" {
		b.addProduct(t.Payee, int64(t.Hourly), seconds)
	}
	for _, w := range t.Wages {
		b.addProduct(w.Payee, int64(w.Hourly)*pricePerMinorUnit, seconds)
	}
}

func (b bill) addProduct(payee string, x, y int64) {
	if b[payee] == nil {
		b[payee] = new(big.Int)
	}
	b[payee].Add(b[payee], new(big.Int).Mul(big.NewInt(x), big.NewInt(y)))
}

// payments rounds half up, and also returns the total.
func (b bill) payments() (map[string]api.Money, api.Money) {
	payments, total := make(map[string]api.Money, len(b)), api.Money(0)
	for payee, sum := range b {
		minor := new(big.Int).Add(sum, big.NewInt(priceSecondsPerMinorUnit/2))
		if payments[payee] = api.Overflow; minor.Div(minor, big.NewInt(priceSecondsPerMinorUnit)).IsInt64() {
			payments[payee] = api.Money(minor.Int64())
		}
		total = total.Plus(payments[payee])
	}
	return payments, total
}

// account is an agreement's money.
type account struct {
	Budget   *api.Money           `json:"budget,omitzero"`
	Escrowed api.Money            `json:"escrowed,omitzero"`
	Owed     map[string]api.Money `json:"owed,omitempty"`  // for use by tasks as they no longer are
	Spent    api.Money            `json:"spent,omitzero"`  // on leases
	Need     *Need                `json:"need,omitzero"`   // that is being bid for
	Rounds   int                  `json:"rounds,omitzero"` // of bidding that are over
}

// chargeable reports whether a task's time is paid for: not if its site failed it,
// or if it was given up before it began.
func (t *task) chargeable(now int64) bool {
	return !t.Lost && t.Fault != negotiation.ProviderParty && t.Redo != negotiation.ProviderParty && (!t.Phase.Final() || t.begun(now))
}

// owed returns what the tasks' time up to until costs, with what is owed already.
func (acc account) owed(all []*task, now, until int64) (map[string]api.Money, api.Money) {
	b := bill{}
	for payee, amount := range acc.Owed {
		b.addProduct(payee, int64(amount), priceSecondsPerMinorUnit)
	}
	for _, t := range all {
		if t.chargeable(now) {
			b.add(t, until)
		}
	}
	return b.payments()
}

// cost returns what an agreement will have cost, or nil if nothing has a price.
func (acc account) cost(all []*task, record *negotiation.Record, now int64) *api.Money {
	until := adapters.Idle
	if record.State.Final() {
		until = now
	}
	_, total := acc.owed(all, now, until)
	if record.ID != "" {
		total = min(total, acc.Escrowed)
	}
	if total = total.Plus(acc.Spent); total == 0 && acc.Escrowed == 0 {
		return nil
	}
	return &total
}

// carriedOver returns the account of an agreement whose tasks change. Those that
// do are billed for their use so far, at the tariff that they had.
func (acc account) carriedOver(before, after []*task, now int64) account {
	next := make(map[string]*task, len(after))
	for _, t := range after {
		next[t.Name] = t
	}
	var changed []*task
	for _, was := range before {
		t := next[was.Name]
		if t != nil && t.Start == was.Start && reflect.DeepEqual(t.tariff, was.tariff) {
			continue
		}
		if changed = append(changed, was); t != nil && t.Start == was.Start {
			t.BilledTo = now
		}
	}
	acc.Owed, _ = acc.owed(changed, now, now)
	return acc
}

// ceiling returns the most that an order's sites may charge. A move that the
// client did not ask for costs no more than it has agreed to.
func (o *order) ceiling() api.Money {
	switch budget := o.workflow.Budget; {
	case budget != nil && !o.thrifty:
		return *budget - o.account.Spent
	case o.Prior == nil && o.prior != nil: // a change that the client did not ask for
		return o.account.Escrowed
	}
	return api.Overflow
}

// withinBudget plans without the dearest site, again and again, until the plan is
// cheap enough.
func (p *Provider) withinBudget(o *order) (sketch, error) {
	s, err := p.settle(o)
	var refusal error
	for err == nil {
		all := s.tasks(o)
		_, cost := o.account.owed(all, p.now(), adapters.Idle)
		if cost <= o.ceiling() {
			return s, nil
		}
		refusal = cmp.Or[error](refusal, agreement.OverBudget.Fault("it would cost %s, and may cost %s", cost, o.ceiling()))
		if !o.closeDearest(all) {
			return sketch{}, refusal
		}
		s, err = p.settle(o)
	}
	return sketch{}, cmp.Or(refusal, err)
}

// closeDearest rules out the site at which a core costs the tasks most, and reports whether that is new.
func (o *order) closeDearest(all []*task) bool {
	dearest := slices.MaxFunc(all, func(a, b *task) int {
		return cmp.Compare(a.Hourly/Price(max(1, a.Cores)), b.Hourly/Price(max(1, b.Cores)))
	})
	return o.close(dearest.Site, agreement.NeverFits.Fault("costs too much"))
}

// escrow sets aside what a booking costs beyond what is set aside already.
func (p *Provider) escrow(o *order, b *booking) error {
	if b.account = o.account; o.prior != nil {
		b.account = o.account.carriedOver(o.prior.tasks, b.tasks, p.now())
	}
	b.account.Budget = o.workflow.Budget
	_, cost := b.account.owed(b.tasks, p.now(), adapters.Idle)
	switch {
	case cost <= b.account.Escrowed:
		return nil
	case cost > o.ceiling():
		return agreement.OverBudget.Fault("it would cost %s, and may cost %s", cost, o.ceiling())
	case p.biller == nil:
		return errors.New("a site has prices, and there is no ledger")
	}
	var err error
	b.payment, err = p.biller.Escrow(o.Record.ID, o.Record.Owner, cost-b.account.Escrowed)
	b.account.Escrowed = cost
	return err
}

// settleAccount adds the payments of an agreement that is ending to its change.
func (a *live) settleAccount() error {
	acc := a.schedule.Account
	if acc.Escrowed == 0 {
		return nil
	}
	until := a.now
	if a.record.Hold != nil {
		until = 0
	}
	payments, _ := acc.owed(a.tasks, a.now, until)
	left := acc.Escrowed // rounding, and a run's last second, must not take more
	for _, payee := range slices.Sorted(maps.Keys(payments)) {
		if payments[payee] = min(payments[payee], left); payments[payee] == 0 {
			delete(payments, payee)
		}
		left -= payments[payee]
	}
	settlement, err := a.biller.Settle(a.record.ID, a.record.Owner, payments)
	if err == nil {
		a.change.Merge(settlement)
	}
	return err
}
