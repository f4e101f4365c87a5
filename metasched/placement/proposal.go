package placement

import (
	"reflect"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
)

// Proposal is a placement that can be claimed, held and committed.
type Proposal struct {
	Reading
	// Moves has every task if the terms are new, and otherwise the tasks whose place changes.
	Moves []Move
	// Removed has the prior tasks that the new terms leave out.
	Removed []*timetable.Task
	Changes sites.Changes
	// Serial is the agreement's count of reservations, with those in Changes.
	Serial int
	// Account is the agreement's once the Deposit has been added to its escrow.
	Account billing.Account
	Deposit api.Money
	// NeedsApproval is set if a site's admin must consent to the agreement.
	NeedsApproval bool
	// RetryAt, after a PullForward, is when the next task in line could start, or zero.
	RetryAt int64
	// Sites are the snapshots that the proposal was made on.
	Sites []*sites.Snapshot

	envelopes []*sites.Reservation // all that the tasks may share, new or not
	plan      *plan.Plan
}

// Move is a task in its new place.
type Move struct {
	Index int
	Task  *timetable.Task
	Was   *timetable.Task // nil for a new task
}

// Propose places the request. If stale is not nil, it is an earlier proposal that could
// not be claimed, and is fitted into the present snapshots if that is possible.
// The error is for Explain. A PullForward that gains nothing has no Moves.
func (p *Placer) Propose(stale *Proposal) (*Proposal, error) {
	if p.Kind == PullForward {
		return puller{placer: p}.propose()
	}
	if p.Kind == Extend {
		return p.extend()
	}
	if s, ok := p.retime(stale); ok {
		if proposal, err := p.proposalOf(s); err == nil {
			return proposal, nil
		}
	}
	s, err := p.withinBudget()
	if err != nil {
		return nil, err
	}
	return p.proposalOf(s)
}

// retime keeps the order and the sites of a stale proposal, which takes a single pass.
func (p *Placer) retime(stale *Proposal) (sketch, bool) {
	sameSite := func(a, b *sites.Snapshot) bool { return a.Name == b.Name && a.Leased == b.Leased }
	if stale == nil || !slices.EqualFunc(stale.Sites, p.Sites, sameSite) {
		return sketch{}, false
	}
	problem, err := p.problem(stale.Reading)
	if err != nil {
		return sketch{}, false
	}
	fresh := plan.Retime(problem, stale.plan)
	return sketch{Reading: stale.Reading, problem: problem, Plan: fresh}, fresh != nil
}

func (p *Placer) proposalOf(s sketch) (*Proposal, error) {
	a := p.newAssigner(s.Reading, s.Plan)
	for i, placed := range s.Placements {
		a.assign(i, placed)
	}
	return a.finish()
}

// Tasks returns all of the agreement's tasks as they would be. Prior is nil for a new agreement.
func (pr *Proposal) Tasks(prior *Prior) []*timetable.Task {
	tasks := make([]*timetable.Task, len(pr.Workflow.Tasks))
	if prior != nil {
		copy(tasks, prior.Tasks)
	}
	for _, move := range pr.Moves {
		tasks[move.Index] = move.Task
	}
	return tasks
}

// Envelopes describes the reservations that the tasks share. Foreign sites name them when they hold them.
func (pr *Proposal) Envelopes(tasks []*timetable.Task) []api.Envelope {
	return summarizeEnvelopes(tasks, pr.envelopes)
}

// price sets the proposal's Account and Deposit, or returns a Fault.
func (p *Placer) price(proposal *Proposal) error {
	account := p.Account
	account.Budget = proposal.Workflow.Budget
	if p.Kind == PullForward && !slices.ContainsFunc(proposal.Moves, Move.costsMore) {
		proposal.Account = account
		return nil
	}
	// A task that leaves its place is billed for its use so far, at the tariff that it had.
	left := slices.Clone(proposal.Removed)
	for _, move := range proposal.Moves {
		sameStart := move.Was != nil && move.Was.Start == move.Task.Start
		if move.Was == nil || sameStart && reflect.DeepEqual(move.Was.Tariff, move.Task.Tariff) {
			continue
		}
		left = append(left, move.Was)
		if sameStart {
			move.Task.BilledTo = p.Now
		}
	}
	if len(left) > 0 {
		account.Owed = account.Earnings(timetable.Charges(left, p.Now), p.Now)
	}
	cost := p.costOf(account.Owed, proposal.Tasks(p.Prior))
	if cost > account.Escrowed {
		if err := p.checkBudget(cost); err != nil {
			return err
		}
		proposal.Deposit = cost - account.Escrowed
		account.Escrowed = cost
	}
	proposal.Account = account
	return nil
}

func (m Move) costsMore() bool {
	return m.Task.Hourly.For(m.Task.Length()) > m.Was.Hourly.For(m.Was.Length())
}

// checkApproval sets the proposal's NeedsApproval. Only a new agreement can wait for an
// admin, so for a hold or a change that needs one it returns a *sites.PolicyError.
func (p *Placer) checkApproval(proposal *Proposal) error {
	if p.Kind == Roll {
		return nil // the series was approved, or needed no approval, with as many dates ahead
	}
	for _, site := range p.Sites {
		if site.Rules.ApprovalAbove == 0 || !proposal.Changes.Gains(site.Name) {
			continue
		}
		tasks := proposal.Tasks(p.Prior)
		switch {
		case !needsApproval(site, tasks):
		case p.Prior == nil && p.HeldUntil == 0:
			proposal.NeedsApproval = true
		case p.Prior == nil || coreSecondsAt(site, tasks) > coreSecondsAt(site, p.Prior.Tasks):
			fault := agreement.Forbidden.Fault("needs its admin's approval for more than %d core-hours (approval_above), which only a new booking can wait for", site.Rules.ApprovalAbove)
			return &sites.PolicyError{Site: site.Name, Fault: fault}
		}
	}
	return nil
}

func needsApproval(site *sites.Snapshot, tasks []*timetable.Task) bool {
	return coreSecondsAt(site, tasks) > site.Rules.ApprovalAbove*3600
}

func coreSecondsAt(site *sites.Snapshot, tasks []*timetable.Task) int64 {
	var sum int64
	for _, task := range tasks {
		if task.Site == site.Name && !task.Leased {
			sum += task.CoreSeconds()
		}
	}
	return sum
}
