// Package billing works out what an agreement costs, who is paid, and who pays a penalty.
//
// It is pure: it reads no clock, holds no lock and moves no money. The provider
// hands its results to the ledger. Rates.Tariff fixes what a task pays for an hour,
// at the moment when the task is placed. Account.Earnings adds up its time.
package billing

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
)

// Price is what one unit of a resource costs for an hour, in millionths of the
// currency. Money is too coarse for it: a core-hour often costs less than a cent.
type Price int64

const (
	pricePerMinorUnit        = 10_000
	priceSecondsPerMinorUnit = 3600 * pricePerMinorUnit
	gibibyte                 = 1 << 30
)

var priceForm = regexp.MustCompile(`^(\d{1,9})(?:\.(\d{1,6})0*)?$`)

// ParsePrice reads a price such as "0.025".
func ParsePrice(text string) (Price, error) {
	parts := priceForm.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%.40q is not a price with at most six decimals, such as 0.025", text)
	}
	millionths := (parts[2] + "000000")[:6]
	n, err := strconv.ParseInt(parts[1]+millionths, 10, 64)
	return Price(n), err
}

// String writes at least two decimals, and more if they are needed.
func (p Price) String() string {
	fractionOfCent := strings.TrimRight(fmt.Sprintf("%04d", p%1e4), "0")
	return fmt.Sprintf("%d.%02d%s", p/1e6, p%1e6/1e4, fractionOfCent)
}

// For estimates what an hourly price comes to in some seconds, rounded up.
func (p Price) For(seconds int64) api.Money {
	minorUnits := math.Ceil(float64(p) * float64(seconds) / priceSecondsPerMinorUnit)
	return api.Money(min(minorUnits, 1<<62))
}

// Prices maps the names of resources to their prices. Memory is priced by the gibibyte.
type Prices map[string]Price

// Hourly returns what a claim costs for an hour.
func (ps Prices) Hourly(c adapters.Claim) Price {
	if len(ps) == 0 {
		return 0
	}
	amounts := c.Amounts()
	var sum api.Money // Money's arithmetic stops at Overflow, where an integer's would wrap
	for name, price := range ps {
		amount := amounts[name]
		if name == api.Memory {
			amount = (amount + gibibyte - 1) / gibibyte
		}
		sum = sum.Plus(api.Money(price).Times(amount))
	}
	leftToOthers := ps[api.Cores] * Price(c.Spare) / 100
	return Price(sum) - leftToOthers
}

// Rates is what a site charges, and for whom.
type Rates struct {
	Prices Prices
	// Owner is the client who is paid the Prices.
	Owner string
	// Wages lists, by node, who is paid for a machine that has an owner of its own.
	Wages map[string][]adapters.Wage
}

// Priced reports whether anything at the site costs money.
func (r Rates) Priced() bool { return len(r.Prices) > 0 || len(r.Wages) > 0 }

// Tariff returns what a claim costs, and who is paid.
func (r Rates) Tariff(c adapters.Claim) Tariff {
	tariff := Tariff{Hourly: r.Prices.Hourly(c)}
	if tariff.Hourly > 0 {
		tariff.Payee = r.Owner
	}
	for _, host := range c.Hosts {
		for _, wage := range r.Wages[host] {
			tariff.Wages = append(tariff.Wages, wage)
			tariff.Hourly += Price(wage.Hourly * pricePerMinorUnit)
		}
	}
	return tariff
}

// Tariff is what a task pays. It is stored with the task, so a later change of
// the site's prices does not alter an agreement.
type Tariff struct {
	Hourly Price  `json:"hourly,omitzero"`
	Payee  string `json:"payee,omitempty"`
	// Wages, if set, divide Hourly among several payees.
	Wages []adapters.Wage `json:"wages,omitempty"`
	// BilledTo is the time before which nothing more is charged. That time is in its account's Owed already, or was waived.
	BilledTo int64 `json:"billed_to,omitzero"`
}
