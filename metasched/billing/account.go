package billing

import (
	"iter"
	"maps"
	"math/big"
	"slices"

	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// Use is time that a client pays for, at one tariff.
type Use struct {
	Tariff
	slottable.Span
}

// Account is the money of one agreement.
type Account struct {
	Budget *api.Money `json:"budget,omitzero"`
	// Escrowed is what the ledger has set aside for the agreement's sites.
	Escrowed api.Money `json:"escrowed,omitzero"`
	// Owed is what each payee has earned from places that tasks have since left.
	Owed map[string]api.Money `json:"owed,omitempty"`
	// Spent is what has been paid already: for leases, and for the past dates of a standing series.
	Spent api.Money `json:"spent,omitzero"`
	// Need is set while a lease is being bid for. Rounds counts the earlier bids.
	Need   *Need `json:"need,omitzero"`
	Rounds int   `json:"rounds,omitzero"`
}

// Earnings returns what each payee has earned by a time: from the uses, and from earlier ones.
func (a Account) Earnings(uses iter.Seq[Use], until int64) map[string]api.Money {
	sums := exactSums{}
	for payee, amount := range a.Owed {
		sums.add(payee, int64(amount), priceSecondsPerMinorUnit)
	}
	for use := range uses {
		seconds := min(use.End, until) - max(use.Start, use.BilledTo)
		if seconds <= 0 {
			continue
		}
		if use.Payee != "" {
			sums.add(use.Payee, int64(use.Hourly), seconds)
		}
		for _, wage := range use.Wages {
			sums.add(wage.Payee, int64(wage.Hourly)*pricePerMinorUnit, seconds)
		}
	}
	return sums.rounded()
}

// Cost returns what the sites have earned in all by a time.
func (a Account) Cost(uses iter.Seq[Use], until int64) api.Money {
	var total api.Money
	for _, amount := range a.Earnings(uses, until) {
		total = total.Plus(amount)
	}
	return total
}

// Payments returns what to pay out of the escrow when the agreement ends. They
// never exceed the escrow, which rounding or a run's last second could make them do.
func (a Account) Payments(uses iter.Seq[Use], until int64) map[string]api.Money {
	earnings := a.Earnings(uses, until)
	payments := map[string]api.Money{}
	left := a.Escrowed
	for _, payee := range slices.Sorted(maps.Keys(earnings)) {
		amount := min(earnings[payee], left)
		if amount > 0 {
			payments[payee] = amount
			left -= amount
		}
	}
	return payments
}

// PayOwed returns the payments for the places that tasks have left, and the account once they are made.
func (a Account) PayOwed() (map[string]api.Money, Account) {
	payments := a.Payments(slices.Values([]Use{}), 0)
	for _, amount := range payments {
		a.Escrowed -= amount
		a.Spent = a.Spent.Plus(amount)
	}
	a.Owed = nil
	return payments, a
}

// exactSums holds price-seconds by payee, so that each payee's bill is rounded only once.
type exactSums map[string]*big.Int

func (s exactSums) add(payee string, price, seconds int64) {
	if s[payee] == nil {
		s[payee] = new(big.Int)
	}
	product := new(big.Int).Mul(big.NewInt(price), big.NewInt(seconds))
	s[payee].Add(s[payee], product)
}

// rounded rounds half up.
func (s exactSums) rounded() map[string]api.Money {
	amounts := make(map[string]api.Money, len(s))
	for payee, sum := range s {
		minorUnits := new(big.Int).Add(sum, big.NewInt(priceSecondsPerMinorUnit/2))
		minorUnits.Div(minorUnits, big.NewInt(priceSecondsPerMinorUnit))
		amounts[payee] = api.Overflow
		if minorUnits.IsInt64() {
			amounts[payee] = api.Money(minorUnits.Int64())
		}
	}
	return amounts
}
