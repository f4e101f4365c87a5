package app

import (
	"slices"

	"parley.example/parley/metasched/sites"
	"parley.example/parley/negotiation"
	"parley.example/parley/registry"
	"parley.example/parley/registry/team"
	"parley.example/parley/templates"
)

// openTeams makes a site of each team, now and as they are founded.
func openTeams(parts Parts, catalog *templates.Catalog, directory *registry.Registry, allSites *sites.Directory) (*team.Service, error) {
	return team.Open(team.Config{
		Store: parts.Store, Templates: catalog, Now: parts.Now, Log: parts.Log, Changed: allSites.Resurvey, MaxTeams: parts.MaxTeams,
		Founded: func(t *team.Site) {
			allSites.Add(sites.Spec{Name: t.SiteName(), Kind: "team", Adapter: t, Executor: t, Speed: 1, Team: true})
		},
		Registered: func(client string) bool {
			agent, err := directory.Agent(negotiation.Client{Name: client}, client)
			return err == nil && slices.Contains(agent.Roles, registry.Provider)
		},
	})
}
