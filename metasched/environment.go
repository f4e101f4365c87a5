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
	env.Variables = append(env.Variables, api.Setting{Name: "PARLEY_SITE", Value: task.Site})
	site := p.sites.Find(task.Site)
	if site == nil {
		return env, nil
	}
	settings, err := schedulerSettings(ctx, site, adapters.Reservation{Name: task.Reservation, Claim: claim}, site.UserFor(status.Owner))
	if err != nil {
		return api.Environment{}, agreement.Unavailable.In("site "+site.Name, "it has not said how jobs get into the reservation (%v)", err)
	}
	env.Variables = append(env.Variables, settings...)
	return env, nil
}

// schedulerSettings returns the variables that name a site's scheduler and the reservation there.
func schedulerSettings(ctx context.Context, site *sites.Site, r adapters.Reservation, user adapters.User) ([]api.Setting, error) {
	if _, foreign := site.Adapter.(adapters.Scheduler); !foreign {
		return nil, nil
	}
	var settings []api.Setting
	var err error
	switch adapter := site.Adapter.(type) {
	case adapters.Environment:
		settings = adapter.Environment(r, user)
	case adapters.RemoteEnvironment:
		settings, err = adapter.AskEnvironment(ctx, r, user)
	}
	if !slices.ContainsFunc(settings, func(s api.Setting) bool { return s.Name == adapters.SchedulerVariable }) {
		settings = append(settings, api.Setting{Name: adapters.SchedulerVariable, Value: site.Kind})
	}
	return append(settings, api.Setting{Name: "PARLEY_RESERVATION", Value: r.Name}), err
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
