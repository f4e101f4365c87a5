package sites

import (
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
)

// anyone stands for every client in the list of those that a machine works for.
const anyone = "*"

// team is a foreign site whose nodes are its members' machines.
type team struct{ *foreign }

func (t team) knows(client string) bool {
	survey := t.site.survey.Load()
	return survey != nil && worksFor(survey.Clients, client)
}

func worksFor(clients []string, client string) bool {
	return slices.Contains(clients, client) || slices.Contains(clients, anyone)
}

func (t team) describe(snapshot *Snapshot, client string, now int64) {
	snapshot.Closed = nil
	if !t.gone() && !t.site.Admits(client) {
		snapshot.Closed = agreement.Forbidden.Fault("has no machine that works for the client %s", client)
	}
	t.foreign.describe(snapshot, client, now)
	snapshot.Unlisted = true
	snapshot.Nodes = nil // machines share nothing, so there are no envelopes
	snapshot.TakeOut(func(n adapters.Node) bool { return !worksFor(n.Clients, client) })
}

// wagesOf returns who is paid for each node that has an owner of its own.
func wagesOf(nodes []adapters.Node) map[string][]adapters.Wage {
	wages := map[string][]adapters.Wage{}
	for _, n := range nodes {
		if len(n.Wages) > 0 {
			wages[n.Name] = n.Wages
		}
	}
	return wages
}
