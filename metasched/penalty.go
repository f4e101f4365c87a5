package metasched

import (
	"cmp"
	"errors"
	"iter"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

// penaltyPoster decides who owes a penalty or a reward, and posts it to the ledger.
type penaltyPoster struct {
	config Config
	sites  *sites.Directory
}

// liableFor returns who pays if a task's site fails it.
func (poster *penaltyPoster) liableFor(task *timetable.Task) string {
	owner := ""
	if site := poster.sites.Find(task.Site); site != nil {
		owner = site.Owner
	}
	return cmp.Or(task.Guarantor(owner), poster.config.Penalties.Operator)
}

// liableForAll returns who pays for a fault that cannot be traced to one task: the owner of
// the site that failed last or else, if all the agreement's sites have one owner, that owner.
func (poster *penaltyPoster) liableForAll(table *timetable.Timetable) string {
	if table.LastLiable != "" {
		return table.LastLiable
	}
	sole := ""
	for _, task := range table.Tasks {
		owner := poster.liableFor(task)
		if sole != "" && owner != sole {
			return ""
		}
		sole = owner
	}
	return sole
}

// Post returns the change that pays an agreement's penalty or reward, or nil if the
// ledger has no part in it. It notes in both of its arguments how much is paid.
func (p *Provider) Post(record *negotiation.Record, assessment *api.Assessment) *negotiation.Change {
	ledger, penalties := p.config.Ledger, p.config.Penalties
	isOurs := record.Provider == agreement.DefaultTemplate || p.tenants[record.Provider] != nil
	if !isOurs || !penalties.Posts(assessment.Unit) || !ledger.Has(record.Owner) {
		return nil
	}
	change, err := p.penalties.post(record, assessment)
	if err != nil {
		p.config.Log.Warn("an assessment was not posted", "assessment", assessment.ID, "error", err)
		return nil
	}
	if assessment.Payer == api.ProviderParty {
		record.Compensated += assessment.Posted
	}
	return change
}

func (poster *penaltyPoster) post(record *negotiation.Record, assessment *api.Assessment) (*negotiation.Change, error) {
	parties := billing.Parties{Client: record.Owner, Liable: record.Liable[assessment.Guarantee], Compensated: record.Compensated}
	table, err := timetable.Load(poster.config.Store, record.ID)
	if err == nil {
		parties.Liable = cmp.Or(parties.Liable, poster.liableForAll(table))
		parties.Earnings = table.Account.Earnings(agreedUses(table.Tasks), adapters.Idle)
		parties.Escrowed = table.Account.Escrowed
	} else if !errors.Is(err, store.ErrNotFound) { // an agreement that is not stored yet has earned nobody anything
		return nil, err
	}
	transfer := poster.config.Penalties.Transfer(assessment, parties)
	change, err := poster.config.Ledger.Charge(transfer.Payer, transfer.Payee, transfer.Amount, string(assessment.Kind)+" "+assessment.ID)
	if err != nil {
		return nil, err
	}
	assessment.Posted = transfer.Amount
	return change, nil
}

// agreedUses yields the time of all tasks, whatever has become of them.
func agreedUses(tasks []*timetable.Task) iter.Seq[billing.Use] {
	return func(yield func(billing.Use) bool) {
		for _, task := range tasks {
			if !yield(task.Use()) {
				return
			}
		}
	}
}
