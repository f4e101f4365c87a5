package metasched

import (
	"context"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/negotiation"
)

// ConfirmHold tells each site that could drop a hold's reservation that the hold is accepted.
// It takes an agreement of any provider. The caller has the agreement's turn.
func (p *Provider) ConfirmHold(_ context.Context, record *negotiation.Record) error {
	tasks, err := timetable.ReadTasks(p.config.Store, record.ID)
	if err != nil {
		return err
	}
	confirmed := map[string]bool{}
	for _, task := range tasks {
		site := p.sites.Find(task.Site)
		if site == nil || confirmed[task.Reservation] {
			continue
		}
		confirmed[task.Reservation] = true
		if err := site.ConfirmHold(task.Reservation); err != nil {
			return agreement.Unavailable.In("site "+task.Site, "it has not confirmed the hold (%v): the hold stands, so accept it again", err)
		}
	}
	return nil
}
