package standby

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched"
	"parley.example/parley/metasched/dispatch"
	"parley.example/parley/negotiation"
)

// The events of a run. Their details start with its number.
const (
	RunTriggered api.EventType = "run.triggered"
	RunEnded     api.EventType = "run.ended"
)

// A run is killed once it has had limitFactor times its slot, plus limitSeconds.
const limitFactor, limitSeconds = 10, 60

// run is one use of a standby.
type run struct {
	api.Run
	Values Values `json:"values,omitempty"`
	// Slot is until when the capacity is its own. It is zero while it waits for its turn.
	Slot     time.Time `json:"slot,omitzero"`
	Attempts []attempt `json:"attempts,omitempty"`
}

// attempt is a run at the site of one option.
type attempt struct {
	dispatch.Attempt
	Option int  `json:"option"`
	Over   bool `json:"over,omitzero"`
	Begun  bool `json:"begun,omitzero"`

	unheard bool // the service has restarted, and its site has not yet reported on it
}

// step is a standby during one step of its agreement.
type step struct {
	*Provider
	*metasched.Tenancy
	*standby
	id   string
	now  time.Time
	open []*run
}

// Step implements metasched.Tenant.
func (p *Provider) Step(_ context.Context, t *metasched.Tenancy) (int64, error) {
	s, err := p.begin(t)
	if err != nil {
		return 0, err
	}
	return s.finish(), nil
}

// Vacate implements metasched.Tenant.
func (p *Provider) Vacate(t *metasched.Tenancy) error {
	if t.Done() {
		return nil
	}
	s, err := p.begin(t)
	if err != nil {
		return err
	}
	for _, r := range s.open {
		if !r.Phase.Final() {
			s.cancel(r)
		}
	}
	s.save()
	return nil
}

// begin reads a standby, and takes in what its sites have reported.
func (p *Provider) begin(t *metasched.Tenancy) (s *step, err error) {
	s = &step{Provider: p, Tenancy: t, id: t.Record().ID, now: p.config.Now().UTC()}
	s.standby, err = standbys.Get(p.config.Store, s.id)
	if err != nil {
		return nil, err
	}
	for _, number := range s.Open {
		r, err := runs.Get(p.config.Store, runKey(s.id, number))
		if err != nil {
			return nil, err
		}
		s.follow(r)
		s.open = append(s.open, r)
	}
	return s, nil
}

// holder returns the run whose slot it is, or nil.
func (s *step) holder() *run {
	if i := slices.IndexFunc(s.open, func(r *run) bool { return !r.Phase.Final() && s.now.Before(r.Slot) }); i >= 0 {
		return s.open[i]
	}
	return nil
}

// slot returns how long a run has the capacity to itself.
func (s *step) slot() time.Duration { return duration(cmp.Or(s.Terms.Within, s.Options[0].Total())) }

// admit adds a run. One that comes too soon waits for its turn, outside the guarantee.
func (s *step) admit(triggered time.Time, values Values) (number int, err error) {
	r := &run{Run: api.Run{Number: s.standby.Runs + 1, Phase: api.Waiting, Triggered: triggered}, Values: values}
	switch holder := s.holder(); {
	case triggered.After(utc(s.Terms.Until)):
		return 0, agreement.WrongState.In("agreement "+s.id, "its window closed at %s", utc(s.Terms.Until).Format(time.RFC3339))
	case len(s.open) >= maxOpenRuns:
		return 0, agreement.TooMany.In("agreement "+s.id, "it has %d runs that have not ended", maxOpenRuns)
	case triggered.Unix() < s.Terms.From:
		r.Outside = "it came before the window, which opens at " + utc(s.Terms.From).Format(time.RFC3339)
	case holder != nil:
		r.Outside = fmt.Sprintf("it came too soon: run %d has the capacity until it ends, or %s", holder.Number, holder.Slot.Format(time.RFC3339))
	case s.Terms.Within > 0:
		r.Slot = triggered.Add(s.slot())
		r.Due = triggered.Add(s.slot())
	default:
		r.Slot = triggered.Add(s.slot())
	}
	s.standby.Runs = r.Number
	s.open = append(s.open, r)
	s.Emit(RunTriggered, "%d: %s", r.Number, cmp.Or(r.Outside, "it is within the guarantee"))
	return r.Number, nil
}

// finish starts what can start, stores the step, and returns when to take the next.
func (s *step) finish() (next int64) {
	next = s.Terms.Until + 1
	if s.Now() < s.Terms.From {
		next = s.Terms.From
	} else if s.Now() >= next {
		next = negotiation.NotDue
	}
	for _, r := range s.open {
		if r.Slot.IsZero() && !r.Phase.Final() && s.Now() >= s.Terms.From && s.holder() == nil {
			r.Slot = s.now.Add(s.slot())
		}
		if !r.Slot.IsZero() && !r.Phase.Final() {
			next = min(next, s.pursue(r))
		}
	}
	s.save()
	if len(s.Open) == 0 && s.Now() > s.Terms.Until {
		return metasched.Done
	}
	for _, place := range s.Places() {
		switch {
		case place.Fault != "":
			s.Recall(place, s.Now())
		case len(s.Open) == 0 && s.Now() >= s.Terms.From:
			s.Lend(place)
		case place.Claim.Start > s.Now():
			next = min(next, place.Claim.Start)
		}
	}
	return max(next, s.Now()+1)
}

func (s *step) save() {
	s.Open = nil
	for _, r := range s.open {
		runs.Put(&s.Change().Writes, runKey(s.id, r.Number), r)
		if !r.Phase.Final() {
			s.Open = append(s.Open, r.Number)
		}
	}
	standbys.Put(&s.Change().Writes, s.id, s.standby)
}

// pursue starts the attempts that a run with a slot should have, and returns when to look at it again.
func (s *step) pursue(r *run) int64 {
	begun := r.Slot.Add(-s.slot())
	first := s.Options[0]
	// A backup steps in if the first attempt has failed, or has not begun in the time allowed.
	overdue := begun.Add(duration(first.Overhead() + 1))
	waits := false
	for i := range s.Options {
		healthy := slices.ContainsFunc(r.Attempts, func(at attempt) bool { return !at.Over && (at.Begun || s.now.Before(overdue)) })
		if slices.ContainsFunc(r.Attempts, func(at attempt) bool { return at.Option == i }) || s.Terms.Redundancy == api.Backup && (healthy || waits) {
			continue
		}
		waits = s.launch(r, i, begun) || waits
	}
	if !waits && !slices.ContainsFunc(r.Attempts, func(at attempt) bool { return !at.Over }) {
		s.conclude(r, api.Failed, s.now)
		return s.Now() + 1
	}
	if slices.ContainsFunc(r.Attempts, func(at attempt) bool { return at.unheard }) {
		return s.Now() + 1 // it may have ended in time
	}
	if s.now.After(r.Due) && !r.Due.IsZero() && r.Verdict == "" {
		s.judge(r, s.now)
	}
	if waits || r.Phase != api.Running {
		return s.Now() + 1
	}
	if s.now.Before(r.Slot) {
		return r.Slot.Unix() + 1
	}
	return s.Now() + limitSeconds
}

// launch orders an attempt at an option's site. It reports whether that must wait, for those who have borrowed the place to leave.
func (s *step) launch(r *run, index int, begun time.Time) (waits bool) {
	o := s.Options[index]
	places := s.Places()
	i := slices.IndexFunc(places, func(place dispatch.Place) bool { return place.Site == o.Site })
	user, err := s.user(o.Site, &s.standby.Application, s.Record().Owner)
	if i < 0 || places[i].Fault != "" || err != nil {
		r.Party = api.ProviderParty
		r.Cause = fmt.Sprintf("%s no longer has a place for it", o.Site)
		return false
	}
	place := places[i]
	evicted := begun.Add(duration(o.Eviction))
	s.Recall(place, evicted.Unix())
	if s.Now() < place.Claim.Start || s.Now() < evicted.Unix() && s.Borrowed(place) > 0 {
		return true
	}
	steps, _ := o.Installed.programs(r.Values) // Trigger has tried it
	order := adapters.Run{
		Task: fmt.Sprint("run-", r.Number), User: user, Claim: place.Claim, Before: steps.before, Program: steps.main, After: steps.after,
		Deadline: s.Now() + limitFactor*seconds(s.slot().Seconds()) + limitSeconds,
	}
	order.Claim.Cores = o.Installed.Cores
	if s.host.Sites().Find(o.Site).Foreign() {
		order.Deadline = min(order.Deadline, place.Claim.End)
	} else if o.Percent > 0 {
		order.Share = &adapters.Share{Percent: o.Percent, Until: r.Slot}
	}
	r.Attempts = append(r.Attempts, attempt{Attempt: s.Start(place, order), Option: index})
	if r.Phase == api.Waiting {
		r.Phase = api.Starting
		r.Site = o.Site
	}
	return false
}

// follow takes in what the sites have said of a run's attempts. The first success wins.
func (s *step) follow(r *run) {
	for i := range r.Attempts {
		at := &r.Attempts[i]
		if at.Over || r.Phase.Final() {
			continue
		}
		outcome := s.Follow(at.Attempt)
		at.Over = outcome.Over()
		if outcome.Stage >= adapters.Running && !at.Begun {
			at.Begun = true
			r.Phase = api.Running
			r.Began = cmp.Or(r.Began, s.now)
		}
		if !at.Over {
			at.unheard = at.Begun && outcome.Stage < adapters.Running
			continue
		}
		ended := s.now
		if outcome.Ended != 0 {
			r.Began = time.UnixMilli(outcome.Began).UTC()
			ended = time.UnixMilli(outcome.Ended).UTC()
		}
		r.Site = at.Site
		r.ExitCode = nil
		if outcome.Stage == adapters.Exited && outcome.Code >= 0 {
			r.ExitCode = &outcome.Code
		}
		if outcome.Party != "" {
			r.Party = outcome.Party
			r.Cause = outcome.Cause
			continue
		}
		o := s.Options[at.Option]
		s.learn(&s.Change().Writes, experienceKey(s.standby.Application.Name, &o.Installed), max(0, ended.Sub(r.Began).Seconds()-o.Staging)/o.Compute)
		s.conclude(r, api.Succeeded, ended)
	}
}

func (s *step) cancel(r *run) {
	if r.Verdict == "" && (r.Due.IsZero() || !s.now.After(r.Due)) {
		r.Verdict = api.Uncovered
	}
	s.conclude(r, api.Cancelled, s.now)
}

// conclude ends a run, and any attempt at it that goes on.
func (s *step) conclude(r *run, phase api.Phase, ended time.Time) {
	for i := range r.Attempts {
		if at := &r.Attempts[i]; !at.Over {
			at.Over = true
			s.Stop(at.Attempt)
		}
	}
	r.Phase = phase
	r.Ended = ended
	if r.Verdict == "" {
		s.judge(r, ended)
	}
	s.Emit(RunEnded, "%d %s (%s)", r.Number, phase, r.Verdict)
}

// judge gives a run its verdict, once it has ended or is late.
func (s *step) judge(r *run, at time.Time) {
	switch late := !r.Due.IsZero() && at.After(r.Due); {
	case r.Outside != "":
		r.Verdict = api.Uncovered
	case r.Phase == api.Succeeded && !late:
		r.Verdict = api.Met
		r.Party = ""
		r.Cause = ""
		s.Met++
		s.Judge(s.Terms.Guarantee, api.Fulfilled, "", "")
	default:
		if r.Cause == "" {
			r.Cause = s.delay(r, at)
			r.Party = api.ProviderParty
		}
		r.Verdict = api.Missed
		s.Missed++
		s.Judge(s.Terms.Guarantee, api.Violated, r.Party, fmt.Sprintf("run %d: %s", r.Number, r.Cause))
	}
}

// delay says where the time of a late run went.
func (s *step) delay(r *run, at time.Time) string {
	o := s.Options[0]
	if r.Began.IsZero() {
		return fmt.Sprintf("%s had not started it by its bound", cmp.Or(r.Site, o.Site))
	}
	if waited := r.Began.Sub(r.Triggered).Seconds(); waited > o.Overhead()+o.Margin/2 {
		return fmt.Sprintf("it began %.2f s after its trigger, where %.2f s were allowed", waited, o.Overhead())
	}
	return fmt.Sprintf("it had computed for %.2f s, where %.2f s were expected", at.Sub(r.Began).Seconds(), o.Compute)
}
