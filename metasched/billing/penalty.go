package billing

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
)

// Penalties says which penalties and rewards are posted to the ledger.
type Penalties struct {
	// Operator is the client who stands for the service itself, and for a site with no owner.
	Operator string
	// Currency is the ledger's unit. An amount in any other unit is only recorded.
	Currency string
	// MaxPenalty is the most that providers pay on one agreement, unless the agreement
	// costs more. The client writes the amounts, so there must be a limit.
	MaxPenalty api.Money
}

// Parties is what an assessment's payer and payee are chosen from.
type Parties struct {
	Client string
	// Liable is the owner of the site that failed. It is empty if the fault was no site's.
	Liable string
	// Earnings is what each site's owner earns from the agreement, as it was agreed.
	Earnings map[string]api.Money
	// Escrowed is what the agreement costs, and Compensated what the client has had in penalties.
	Escrowed, Compensated api.Money
}

// Transfer is a payment from one client to another.
type Transfer struct {
	Payer, Payee string
	Amount       api.Money
}

// Posts reports whether amounts in a unit go to the ledger.
func (p Penalties) Posts(unit string) bool {
	return unit == "" || strings.EqualFold(unit, p.Currency)
}

// Transfer returns the payment for an assessment. A provider's penalty is paid by
// the owner of the site that failed. A client pays the owner who earns the most.
func (p Penalties) Transfer(a *api.Assessment, parties Parties) Transfer {
	if a.Payer != api.ProviderParty {
		return Transfer{Payer: parties.Client, Payee: p.mainEarner(parties.Earnings), Amount: a.Amount}
	}
	room := max(p.MaxPenalty, parties.Escrowed) - parties.Compensated
	return Transfer{
		Payer:  cmp.Or(parties.Liable, p.Operator),
		Payee:  parties.Client,
		Amount: max(0, min(a.Amount, room)),
	}
}

func (p Penalties) mainEarner(earnings map[string]api.Money) string {
	earner := p.Operator
	for _, owner := range slices.Sorted(maps.Keys(earnings)) {
		if earnings[owner] > earnings[earner] {
			earner = owner
		}
	}
	return earner
}

// Guarantor returns who answers for the failure of a place with this tariff: the
// owner of the machine if it has its own, and otherwise the owner of the site.
func (t Tariff) Guarantor(siteOwner string) string {
	if len(t.Wages) == 0 {
		return cmp.Or(t.Payee, siteOwner)
	}
	highest := slices.MaxFunc(t.Wages, func(a, b adapters.Wage) int { return cmp.Compare(a.Hourly, b.Hourly) })
	return highest.Payee
}
