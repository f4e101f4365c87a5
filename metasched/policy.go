package metasched

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
)

// approvalPatience is the longest, in seconds, that capacity waits for an admin's approval.
const approvalPatience = 7 * 24 * 60 * 60

// tally is what a site's policy counts for each client. Provider.mu guards it.
type tally struct {
	weekly map[string]adapters.Usage // by client
	holds  map[string]*reservation   // by key: those that were made for holds that may be open
}

func (t *tally) usage(client string) adapters.Usage {
	if t.weekly == nil {
		t.weekly, t.holds = map[string]adapters.Usage{}, map[string]*reservation{}
	}
	if t.weekly[client] == nil {
		t.weekly[client] = adapters.Usage{}
	}
	return t.weekly[client]
}

// count counts a reservation in if by is 1, and out again if it is -1.
func (t *tally) count(r *reservation, by int64) {
	used := t.usage(r.Client)
	if r.State == intended || r.State == held {
		r.each(func(c adapters.Claim) { used.Add(c, by) })
	}
	if delete(t.holds, r.Key); by > 0 && r.HeldUntil > 0 && !r.State.tombstone() {
		t.holds[r.Key] = r
	}
}

// openHolds returns the ids of a client's holds.
func (t *tally) openHolds(client string) map[string]bool {
	ids := map[string]bool{}
	for _, r := range t.holds {
		if r.Client == client {
			ids[r.Owner] = true
		}
	}
	return ids
}

// forgetAccepted takes the client's holds that have become agreements out of the tallies.
func (p *Provider) forgetAccepted(client string) {
	for _, s := range p.sites() {
		p.mu.Lock()
		ids := s.openHolds(client)
		p.mu.Unlock()
		maps.DeleteFunc(ids, func(id string, _ bool) bool {
			record, err := negotiation.ReadRecord(p.config.Store, id)
			return err != nil || record.Hold != nil
		})
		p.mu.Lock()
		maps.DeleteFunc(s.holds, func(_ string, r *reservation) bool { return ids[r.Owner] })
		p.mu.Unlock()
	}
}

func (s *site) tooManyHolds() error {
	return agreement.TooMany.Fault("allows a client %d open holds (max_open_holds)", s.rules.MaxOpenHolds)
}

// vet checks a booking that is in the tallies against the rules that planning
// only approximates, and returns the site that refuses it, if any. Concurrent
// bookings are in them too, so none can get round a cap.
func (p *Provider) vet(o *order, b *booking) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.sites() {
		here := func(r *reservation) bool { return r.Site == s.Name && r.Lessee == "" }
		if s.rules.CoreHoursPerWeek+s.rules.MaxOpenHolds+s.rules.ApprovalAbove == 0 || !slices.ContainsFunc(slices.Concat(b.made, b.amended), here) {
			continue
		}
		var err error
		switch isHold, needs := o.Record.Hold != nil, s.needsApproval(b.tasks); {
		case s.overspent(o.Record.Owner, b, here, p.now()):
			err = agreement.NeverFits.Fault("allows %s", s.rules.WeeklyRule())
		case isHold && s.rules.MaxOpenHolds > 0 && int64(len(s.openHolds(o.Record.Owner))) > s.rules.MaxOpenHolds:
			err = s.tooManyHolds()
		case needs && (isHold || o.prior != nil && coreSeconds(s, b.tasks) > coreSeconds(s, o.prior.tasks)):
			err = agreement.Forbidden.Fault("needs its admin's approval for more than %d core-hours (approval_above), which only a new booking can wait for", s.rules.ApprovalAbove)
		case needs && o.prior == nil:
			b.unapproved = append(b.unapproved, s.Name)
		}
		if err != nil {
			return s.Name, err
		}
	}
	return "", nil
}

// overspent reports whether a booking adds to a week that is then past the client's quota.
func (s *site) overspent(client string, b *booking, here func(*reservation) bool, now int64) bool {
	added, returned := adapters.Usage{}, adapters.Usage{}
	for _, r := range slices.Concat(b.made, b.amended, b.dropped) {
		switch week := adapters.Week(r.Start); {
		case !here(r) || !r.State.occupies():
		case slices.Contains(b.made, r):
			added.Add(r.Claim, +1)
		default:
			if returned[week] += r.CoreSeconds() - r.bygone(now); r.Pending != nil {
				added.Add(*r.Pending, +1)
			}
		}
	}
	for week, more := range added {
		if quota := s.rules.CoreHoursPerWeek * 3600; quota > 0 && more > returned[week] && s.usage(client)[week]-returned[week] > quota {
			return true
		}
	}
	return false
}

func coreSeconds(s *site, all []*task) (sum int64) {
	for _, t := range all {
		if t.at(s) {
			sum += t.CoreSeconds()
		}
	}
	return sum
}

func (s *site) needsApproval(all []*task) bool {
	return s.rules.ApprovalAbove > 0 && coreSeconds(s, all) > s.rules.ApprovalAbove*3600
}

// awaitApproval keeps a new agreement Pending, with all that it needs, until an admin accepts it.
func (p *Provider) awaitApproval(record *negotiation.Record, b *booking) {
	until := p.now() + approvalPatience
	for _, t := range b.tasks {
		until = min(until, t.End)
	}
	record.State, record.Hold = api.Pending, &negotiation.Hold{Until: until, Approval: true}
}

// withRules adds to a refusal the sites' rules that may have caused it.
func (p *Provider) withRules(o *order, fault *agreement.Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.sites() {
		for _, rule := range s.rules.Rules(p.now()) {
			if (o.workflow == nil || o.mayUse(s)) && !strings.Contains(fault.Cause, rule) {
				fault.Cause += fmt.Sprintf("; %s allows %s", s.Name, rule)
			}
		}
	}
}
