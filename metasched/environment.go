package metasched

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation"
)

// Environment returns the settings that point a client's own workflow engine at
// the reservation of one bare task. Site and name, either of which may be empty,
// say which; of several at one site, it is the next.
func (p *Provider) Environment(status api.Status, siteName, name string) (api.Environment, error) {
	var sites []string
	var matching []api.TaskStatus
	for _, t := range status.Tasks {
		if sites = append(sites, t.Site); (siteName == "" || t.Site == siteName) && (name == "" || t.Name == name) {
			matching = append(matching, t)
		}
	}
	slices.Sort(sites)
	place := "agreement " + status.ID
	if len(matching) == 0 {
		return api.Environment{}, agreement.Invalid.In(place, "it has no such task or site: its sites are %s", strings.Join(slices.Compact(sites), ", "))
	}
	last := matching[len(matching)-1]
	matching = slices.DeleteFunc(matching, func(t api.TaskStatus) bool { return t.ReservationState != api.Held })
	switch {
	case len(matching) == 0:
		return api.Environment{}, agreement.WrongState.In(place, "it is %s, and the reservation of %q, until %s, is %s",
			status.State, last.Name, formatTime(last.End.Unix()), last.ReservationState)
	case !status.State.Agreed():
		return api.Environment{}, agreement.WrongState.In(place, "it is %s: accept it first", status.State)
	case slices.ContainsFunc(matching, func(t api.TaskStatus) bool { return t.Site != matching[0].Site }):
		return api.Environment{}, agreement.Invalid.In(place, "it spans %s: say which site", strings.Join(slices.Compact(sites), ", "))
	}
	t := slices.MinFunc(matching, func(a, b api.TaskStatus) int { return a.Start.Compare(b.Start) })
	claim := adapters.Claim{Cores: t.Resources[api.Cores], Hosts: t.Hosts}
	claim.Start, claim.End = t.Start.Unix(), t.End.Unix()
	env := api.Environment{Task: t, Variables: append(workspace.Settings(status.ID, t.Name, claim), api.Setting{Name: "PARLEY_SITE", Value: t.Site})}
	if s := p.site(t.Site); s != nil {
		if scheduler, ok := s.Adapter.(adapters.Environment); ok {
			env.Variables = append(env.Variables, scheduler.Environment(adapters.Reservation{Name: t.Reservation, Claim: claim}, s.userFor(status.Owner))...)
		}
	}
	return env, nil
}

// Attach notes that the owner's own work has begun in a bare task, which from then
// on succeeds only through Finish.
func (p *Provider) Attach(ctx context.Context, id, name string) error {
	return p.changeBare(ctx, id, name, func(a *live, i int) { a.tasks[i].Attached, a.touched[i] = true, true })
}

// Finish ends a bare task whose owner has done its work, with the exit code of
// that, and releases what is left of its reservation. Repeating it changes nothing.
func (p *Provider) Finish(ctx context.Context, id, name string, exitCode int) error {
	return p.changeBare(ctx, id, name, func(a *live, i int) {
		if a.tasks[i].ExitCode = &exitCode; exitCode == 0 {
			a.finish(i, api.Succeeded, "")
		} else {
			a.fail(i, negotiation.ConsumerParty, fmt.Sprint("its work exited with ", exitCode))
		}
	})
}

func (p *Provider) changeBare(ctx context.Context, id, name string, change func(a *live, i int)) error {
	return p.lifecycle.Update(context.WithoutCancel(ctx), id, func(record *negotiation.Record) (*negotiation.Change, error) {
		if record.State != api.Observed || record.Provider != agreement.DefaultTemplate {
			return nil, agreement.WrongState.In("agreement "+id, "it has no task that is under way")
		}
		a, err := p.load(record)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(a.tasks, func(t *task) bool { return t.Name == name })
		switch {
		case i < 0:
			return nil, agreement.NotFound.Fault("the agreement has no task %.60q", name)
		case a.tasks[i].over(a.now):
			return nil, nil
		case a.tasks[i].Runs || !a.tasks[i].begun(a.now):
			return nil, agreement.WrongState.In(fmt.Sprintf("task %q", name), "this is only for a bare reservation that has begun")
		}
		change(a, i)
		return a.step(ctx)
	})
}
