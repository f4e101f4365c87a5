package metasched

import (
	"maps"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
)

// Penalties says which penalties and rewards are posted to the ledger.
type Penalties struct {
	// Operator is the provider of an agreement that costs nothing.
	Operator string
	// Currency is the ledger's unit. An amount in any other is only recorded.
	Currency string
	// MaxPenalty is the most that a provider pays on one agreement, unless that
	// costs more. The client wrote the amounts, so there must be a limit.
	MaxPenalty api.Money
}

// Post returns the change that pays a workflow's penalty or reward, or nil, and
// notes in both of its arguments how much that is. The provider is the owner who
// earns the most from the agreement.
func (p *Provider) Post(record *negotiation.Record, a *api.Assessment) *negotiation.Change {
	terms := p.config.Penalties
	if record.Provider != agreement.DefaultTemplate && p.tenants[record.Provider] == nil || a.Unit != "" && !strings.EqualFold(a.Unit, terms.Currency) || !p.biller.Has(record.Owner) {
		return nil
	}
	provider, limit := terms.Operator, terms.MaxPenalty
	if stored, err := p.load(record); err == nil { // a new agreement has earned nobody anything
		for _, t := range stored.tasks {
			t.progress, t.setback = progress{}, setback{} // as it was agreed
		}
		earnings, _ := stored.schedule.Account.owed(stored.tasks, stored.now, adapters.Idle)
		for _, owner := range slices.Sorted(maps.Keys(earnings)) {
			if earnings[owner] > earnings[provider] {
				provider = owner
			}
		}
		limit = max(limit, stored.schedule.Account.Escrowed)
	}
	payer, payee, amount := record.Owner, provider, a.Amount
	if a.Payer == negotiation.ProviderParty {
		payer, payee, amount = provider, record.Owner, max(0, min(amount, limit-record.Compensated))
	}
	change, err := p.biller.Charge(payer, payee, amount, string(a.Kind)+" "+a.ID)
	if err != nil {
		p.config.Log.Warn("an assessment was not posted", "assessment", a.ID, "error", err)
		return nil
	}
	if a.Posted = amount; a.Payer == negotiation.ProviderParty {
		record.Compensated += amount
	}
	return change
}
