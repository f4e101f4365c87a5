package metasched

import (
	"context"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/sites"
)

// Environment returns the settings that point a client's own workflow engine at the
// reservation of one task. Site and name, either of which may be empty, say which task.
func (p *Provider) Environment(ctx context.Context, status api.Status, siteName, name string) (api.Environment, error) {
	task, err := chooseTask(status, siteName, name)
	if err != nil {
		return api.Environment{}, err
	}
	claim := adapters.Claim{Cores: task.Resources[api.Cores], Hosts: task.Hosts}
	claim.Start = task.Start.Unix()
	claim.End = task.End.Unix()
	env := api.Environment{Task: task, Variables: workspace.Settings(status.ID, task.Name, claim)}
	own, err := p.askSettings(ctx, task.Site, adapters.Reservation{Name: task.Reservation, Claim: claim}, status.Owner)
	if err != nil {
		return api.Environment{}, agreement.Unavailable.In("site "+task.Site, "it has not said how jobs get into the reservation (%v)", err)
	}
	if site := p.sites.Find(task.Site); site != nil && isScheduler(site) {
		env.Variables = append(env.Variables, api.Setting{Name: "PARLEY_RESERVATION", Value: task.Reservation})
		// An agent names its own scheduler.
		if !slices.ContainsFunc(own, func(s api.Setting) bool { return s.Name == adapters.SchedulerVariable }) {
			env.Variables = append(env.Variables, api.Setting{Name: adapters.SchedulerVariable, Value: site.Kind})
		}
	}
	env.Variables = append(env.Variables, api.Setting{Name: "PARLEY_SITE", Value: task.Site})
	env.Variables = append(env.Variables, own...)
	return env, nil
}

func isScheduler(site *sites.Site) bool {
	_, ok := site.Adapter.(adapters.Scheduler)
	return ok
}

// askSettings returns the variables with which a site's own tools are pointed at a reservation, if it has any.
func (p *Provider) askSettings(ctx context.Context, siteName string, r adapters.Reservation, client string) ([]api.Setting, error) {
	site := p.sites.Find(siteName)
	if site == nil {
		return nil, nil
	}
	switch adapter := site.Adapter.(type) {
	case adapters.Environment:
		return adapter.Environment(r, site.UserFor(client)), nil
	case adapters.RemoteEnvironment:
		return adapter.AskEnvironment(ctx, r, site.UserFor(client))
	}
	return nil, nil
}

// chooseTask returns the one task that has its reservation and matches a site and a name,
// either of which may be empty. Of the dates of a series, it returns the next.
func chooseTask(status api.Status, site, name string) (api.TaskStatus, error) {
	place := "agreement " + status.ID
	matching := slices.DeleteFunc(slices.Clone(status.Tasks), func(t api.TaskStatus) bool {
		return site != "" && t.Site != site || name != "" && t.Name != name && t.Service != name
	})
	if len(matching) == 0 {
		return api.TaskStatus{}, agreement.Invalid.In(place, "it has no such task or site: its sites are %s", strings.Join(sitesOf(status.Tasks), ", "))
	}
	last := matching[len(matching)-1]
	matching = slices.DeleteFunc(matching, func(t api.TaskStatus) bool { return t.ReservationState != api.Held })
	if len(matching) == 0 {
		return api.TaskStatus{}, agreement.WrongState.In(place, "it is %s, and the reservation of %q, until %s, is %s",
			status.State, last.Name, api.FormatTime(last.End.Unix()), last.ReservationState)
	}
	if !status.State.Agreed() {
		return api.TaskStatus{}, agreement.WrongState.In(place, "it is %s: accept it first", status.State)
	}
	next := slices.MinFunc(matching, func(a, b api.TaskStatus) int { return a.Start.Compare(b.Start) })
	isOther := func(t api.TaskStatus) bool {
		return t.Name != next.Name && (t.Service == "" || t.Service != next.Service)
	}
	switch spanned := sitesOf(matching); {
	case !slices.ContainsFunc(matching, isOther):
		return next, nil
	case len(spanned) > 1:
		return api.TaskStatus{}, agreement.Invalid.In(place, "it spans %s: say which site", strings.Join(spanned, ", "))
	}
	return api.TaskStatus{}, agreement.Invalid.In(place, "it has %d reservations at %s: say which task, such as %q", len(matching), next.Site, next.Name)
}

func sitesOf(tasks []api.TaskStatus) []string {
	var names []string
	for _, t := range tasks {
		names = append(names, t.Site)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
