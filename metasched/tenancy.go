package metasched

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
)

// Tenant is a provider that has this one book blocks for its agreements, and
// decides itself what runs in them. It passes Advance, Describe and End on.
type Tenant interface {
	// Step takes in what the runs have reported, and starts others. It is called
	// when a run or a block changes, and at the time that it last returned. Done
	// completes the agreement.
	Step(ctx context.Context, t *Tenancy) (next int64, err error)
	// Vacate stops the runs of an agreement that is ending.
	Vacate(t *Tenancy) error
}

// Done is what a Step returns once nothing is left to do.
const Done int64 = 0

// Host makes a tenant of the provider of that name, before Recover.
func (p *Provider) Host(provider string, t Tenant) { p.tenants[provider] = t }

// Tenancy is a tenant's agreement during one step of its life.
type Tenancy struct{ a *live }

// Visit takes a step out of time, with act in place of the tenant's Step. It does
// nothing unless the agreement is in force and belongs to the provider.
func (p *Provider) Visit(ctx context.Context, provider, id string, act func(context.Context, *Tenancy) (next int64, err error)) error {
	ctx = context.WithoutCancel(ctx)
	return p.lifecycle.Update(ctx, id, func(record *negotiation.Record) (*negotiation.Change, error) {
		if record.State != api.Observed || record.Provider != provider {
			return nil, nil
		}
		a, err := p.load(record)
		if err != nil {
			return nil, err
		}
		a.visitor = act
		return a.step(ctx)
	})
}

// lodge lets the agreement's tenant, if it has one, take its step.
func (a *live) lodge(ctx context.Context) (*live, error) {
	tenant, step := a.tenants[a.record.Provider], a.visitor
	if tenant == nil {
		return a, nil
	} else if step == nil {
		step = tenant.Step
	}
	t := &Tenancy{a}
	next, err := step(ctx, t)
	if err != nil {
		return nil, err
	}
	if t.a.schedule.Wake = next; next == Done {
		for _, place := range t.Places() {
			t.Release(place)
		}
	}
	return t.a, nil
}

// Record returns the agreement.
func (t *Tenancy) Record() *negotiation.Record { return t.a.record }

// Now returns the time of the step.
func (t *Tenancy) Now() int64 { return t.a.now }

// Done reports whether the tenant's last step has said so.
func (t *Tenancy) Done() bool {
	return t.a.schedule.Wake == Done && t.a.record.State == api.Complete
}

// Change returns what the step will store. Rebook replaces it.
func (t *Tenancy) Change() *negotiation.Change { return t.a.change }

// Emit adds an event.
func (t *Tenancy) Emit(kind negotiation.EventType, format string, args ...any) {
	t.a.change.Events = append(t.a.change.Events, t.a.record.Event(kind, fmt.Sprintf(format, args...)))
}

// Judge gives a verdict on a guarantee.
func (t *Tenancy) Judge(guarantee string, state api.GuaranteeState, party, evidence string) {
	t.a.verdict(cmp.Or(guarantee, unwritten), state, party, evidence)
}

// Place is a block as it is booked, or one that is borrowed.
type Place struct {
	Name  string         `json:"name"`
	Site  string         `json:"site"`
	Claim adapters.Claim `json:"claim"`
	// Key is that of its reservation, and Reservation is the site's name for that.
	Key         string `json:"key"`
	Reservation string `json:"reservation"`
	// Trouble is set while the site does not keep it.
	Trouble  string `json:"-"`
	Borrowed bool   `json:"-"`
}

// Places returns the blocks that are not over.
func (t *Tenancy) Places() []Place {
	var all []Place
	for _, b := range t.a.tasks {
		if b.over(t.a.now) {
			continue
		}
		place := Place{Name: b.Name, Site: b.Site, Claim: b.Claim, Key: b.Reservation, Reservation: cmp.Or(b.ReservationName, b.Reservation)}
		if b.Lost || b.Fault != "" || t.a.runnerAt(b.Site) == nil {
			place.Trouble = cmp.Or(b.Reason, b.Site+" runs no programs")
		} else if len(b.Hosts) == 1 { // with more, a spare node may yet take over
			place.Trouble = t.a.troubleWith(b).reason
		}
		all = append(all, place)
	}
	return all
}

// Release gives up what is left of a block.
func (t *Tenancy) Release(place Place) {
	i := slices.IndexFunc(t.a.tasks, func(b *task) bool { return b.Name == place.Name })
	phase := api.Cancelled
	if b := t.a.tasks[i]; b.begun(t.a.now) {
		phase = api.Succeeded
	}
	t.a.finish(i, phase, "")
}

// Outlooks is the Provider's, with the sites closed whose admins have taken a block away.
func (t *Tenancy) Outlooks(ctx context.Context) []Outlook {
	all := t.a.Outlooks(ctx, t.a.record)
	for _, b := range t.a.schedule.Bars {
		if i := slices.IndexFunc(all, func(o Outlook) bool { return o.Name == b.Site }); i >= 0 && b.End > t.a.now {
			all[i].Closed = agreement.SiteRefused.Fault("has taken a reservation away")
		}
	}
	return all
}

// Blocks returns a copy of all that have been asked for.
func (t *Tenancy) Blocks() []Block { return slices.Clone(t.a.schedule.Blocks) }

// Rebook stores the step so far, and then has blocks added or lengthened. They
// cost no more than the budget or, without one, than was agreed. A Fault leaves
// the blocks as they were.
func (t *Tenancy) Rebook(ctx context.Context, blocks []Block) error {
	a, err := t.a.apply(ctx, t.a.flush)
	if err != nil {
		return err
	}
	t.a = a
	o, err := a.reorder()
	if err != nil {
		return err
	}
	o.blocks, o.workflow = blocks, workflowOf(blocks, o.workflow.Budget)
	b, err := a.book(ctx, o)
	if err != nil {
		return err
	}
	change, _ := a.commit(o, b)
	if a, err = a.apply(ctx, func() (*negotiation.Change, error) { return change, nil }); err == nil {
		t.a = a
	}
	return err
}

// Attempt is a run that has been ordered. The tenant stores it.
type Attempt struct {
	attempt
	Task     string `json:"task"`
	Deadline int64  `json:"deadline"`
}

func (at Attempt) run(id string) adapters.Run {
	r := adapters.Run{Key: at.Key, Agreement: id, Task: at.Task, User: at.User, Deadline: at.Deadline}
	if at.Host != "" {
		r.Claim.Hosts = []string{at.Host}
	}
	return r
}

// Start orders a run in a place, once the step is stored. The caller says what
// it runs, as whom, on what part of the place and until when.
func (t *Tenancy) Start(place Place, order adapters.Run) Attempt {
	a := t.a
	r := &run{Site: place.Site, Run: order}
	r.Key, r.Agreement, r.Reservation = fmt.Sprint(a.record.ID, "-", a.schedule.Runs), a.record.ID, place.Reservation
	if a.schedule.Runs++; place.Borrowed {
		r.Loan = place.Key
	}
	a.send(a.change, r)
	return Attempt{attempt{Key: r.Key, Site: r.Site, User: r.User, Host: r.Claim.Host(), Ordered: a.now}, r.Task, r.Deadline}
}

// Prolong gives a run that was ordered in an earlier step a later deadline.
func (t *Tenancy) Prolong(at *Attempt, deadline int64) error {
	r, err := runs.Get(t.a.config.Store, at.Key)
	if err == nil {
		at.Deadline, r.Deadline = deadline, deadline
		t.a.send(t.a.change, r)
	}
	return err
}

// Stop ends a run, of which nothing more is then heard.
func (t *Tenancy) Stop(at Attempt) {
	t.a.send(t.a.change, &run{Site: at.Site, Run: at.run(t.a.record.ID), Cancelled: true})
}

// Outcome is how a run stands.
type Outcome struct {
	adapters.Progress
	// Party and Reason are set if it is over and has not succeeded.
	Party, Reason string
}

// Follow returns how a run stands. Once that is Over, it must not be asked again.
// A run that was killed is blamed on the provider, unless the caller knows better.
func (t *Tenancy) Follow(at Attempt) Outcome {
	seen, over := t.a.hear(at.run(t.a.record.ID), at.Site)
	if !over {
		return Outcome{Progress: seen.Progress}
	}
	if !seen.Over() {
		seen.Stage = adapters.Vanished
	}
	party, reason := seen.blame(at.Site)
	return Outcome{seen.Progress, party, reason}
}

// Output returns what a run of an agreement has printed.
func (p *Provider) Output(ctx context.Context, id string, at Attempt) ([]byte, error) {
	runner := p.runnerAt(at.Site)
	if runner == nil {
		return nil, agreement.WrongState.In(fmt.Sprintf("task %q", at.Task), "Parley has not run it, so it has no log")
	}
	files, err := runner.executor.Files(new(at.run(id)))
	if err != nil {
		return nil, err
	}
	return files.Log(ctx)
}
