package metasched

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/agenda"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// movable has an empty value for each agreement with a task that could start
// sooner, under the agenda.Key of the first such start.
const movable = "movable"

// The bounds on pulling work forward.
const (
	maxOpenings   = 8  // that a site remembers between passes
	maxCandidates = 16 // agreements that one opening is offered to
	passPause     = 100 * time.Millisecond
	// restPerPass keeps a site's passes to a fifth of one core.
	restPerPass = 4
	// foreignGain is the fewest seconds that a move must gain to be worth a call to a site.
	foreignGain = 2 * 60
)

func indexMovable(b *store.Batch, record *negotiation.Record, s *schedule, all []*task, now int64) {
	var first int64
	for _, t := range all {
		if t.Movable && t.Start > now && !t.over(now) && !record.State.Final() {
			first = min(cmp.Or(first, t.Start), t.Start)
		}
	}
	if first == s.Movable {
		return
	}
	if s.Movable != 0 {
		b.Delete(movable, agenda.Key(s.Movable, record.ID))
	}
	if s.Movable = first; first != 0 {
		b.Put(movable, agenda.Key(first, record.ID), nil)
	}
}

// opened notes that room has come free at the site. It needs Provider.mu.
func (s *site) opened(span slottable.Span, now int64) {
	if at := max(span.Start, now); span.End > now && !slices.Contains(s.openings, at) {
		s.openings = append(s.openings, at)
		slices.Sort(s.openings)
		s.openings = s.openings[:min(len(s.openings), maxOpenings)]
		s.fresh = time.Time{} // queued jobs have first call on it
		signal(s.opening)
	}
}

// fill offers the room that comes free at a site to the agreements that follow
// it, until ctx ends. Each move leaves an opening for the next pass.
func (p *Provider) fill(ctx context.Context, s *site) {
	for {
		select {
		case <-s.opening:
		case <-ctx.Done():
			return
		}
		began := p.config.Now()
		p.mu.Lock()
		openings := s.openings
		s.openings = nil
		p.mu.Unlock()
		p.logFailure(p.pass(ctx, openings), "")
		pause := max(passPause, restPerPass*p.config.Now().Sub(began))
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

func (p *Provider) pass(ctx context.Context, openings []int64) error {
	offered := map[string]bool{}
	var errs []error
	for _, at := range openings {
		candidates, err := p.config.Store.Scan(movable, store.Range{After: agenda.Key(at+1, ""), Limit: maxCandidates})
		errs = append(errs, err)
		for _, entry := range candidates {
			if _, id := agenda.Split(entry.Key); !offered[id] {
				offered[id] = true
				errs = append(errs, p.lifecycle.Update(ctx, id, func(r *negotiation.Record) (*negotiation.Change, error) {
					return nil, p.offerRoom(ctx, r)
				}))
			}
		}
	}
	return errors.Join(errs...)
}

func (p *Provider) offerRoom(ctx context.Context, record *negotiation.Record) error {
	if record.State != api.Observed {
		return nil
	}
	a, err := p.load(record)
	if err == nil {
		_, err = a.pullForward(ctx)
	}
	return err
}

// outlook is a site's view without the jobs that were queued after an agreement.
type outlook struct {
	adapters.View
	// It holds for as long as the site has these.
	survey *adapters.Survey
	clock  uint64
}

// lookAhead lets an order pass the jobs that came after its agreement.
func (p *Provider) lookAhead(o *order) {
	later := func(j adapters.Job) bool { return j.Submitted > o.Record.Created }
	o.ahead = map[*site]outlook{}
	for _, s := range p.sites() {
		p.mu.Lock()
		seen, others, rules := outlook{survey: s.survey, clock: s.clock}, s.others, s.rules
		var ours []adapters.Claim
		passes := s.survey != nil && o.mayUse(s) && slices.ContainsFunc(s.survey.Queued, later)
		if passes {
			ours = claimsIn(s.book)
		}
		p.mu.Unlock()
		if passes {
			earlier := *seen.survey
			earlier.Queued = slices.DeleteFunc(slices.Clone(earlier.Queued), later)
			seen.View = adapters.NewView(&earlier, rules, others, ours, p.now())
			o.ahead[s] = seen
		}
	}
}

// viewOf returns the view that the order must fit in. It needs Provider.mu.
func (o *order) viewOf(s *site) adapters.View {
	if seen, ok := o.ahead[s]; ok && seen.survey == s.survey && seen.clock == s.clock {
		return seen.View
	}
	return s.view
}

// pullForward moves the agreement's flexible tasks earlier, if there is room. It
// returns the agreement as it then stands.
func (a *live) pullForward(ctx context.Context) (*live, error) {
	o, err := a.reorder()
	if err != nil {
		return nil, err
	}
	o.thrifty = true
	for _, unanswered := range a.freshen(ctx, o.mayUse) {
		o.close(unanswered.site, errNotHeard)
	}
	a.lookAhead(o)
	a.mu.Lock()
	request := a.views(o, o.workflow)
	for i, s := range o.sites {
		request.Sites[i].View = o.limit(s, o.viewOf(s), o.workflow, a.now)
	}
	fork(request)
	o.prior.open(request, o.sites)
	a.mu.Unlock()
	o.prior.keepOut(request)
	current := make([]plan.Placement, len(a.tasks))
	request.Fixed = make([]*plan.Placement, len(a.tasks))
	for i, t := range a.tasks {
		site := slices.IndexFunc(o.sites, t.at)
		if current[i] = (plan.Placement{Site: site, Claim: t.Claim}); site < 0 {
			return a, nil
		}
		if !t.Movable || t.Start <= a.now || t.Phase.Final() || t.Reason != "" || request.Sites[site].Closed != nil {
			request.Fixed[i] = &current[i]
		}
	}
	sooner := plan.PullForward(afterGates(request, o.gates), current)
	if sooner == nil {
		return a, nil
	}
	a.mu.Lock()
	b := a.take(o, sooner)
	a.mu.Unlock()
	if b == nil {
		return a, nil // somebody else got there first
	}
	if _, refusal := a.vet(o, b); refusal != nil || a.escrow(o, b) != nil {
		return a, a.abort(ctx, b)
	}
	if failures, err := a.hold(ctx, b); err != nil {
		return nil, err
	} else if len(failures) > 0 {
		return a, a.abort(ctx, b)
	}
	return a.apply(ctx, func() (*negotiation.Change, error) { return a.commitMove(o, b, nil), nil })
}
