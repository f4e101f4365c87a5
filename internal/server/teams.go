package server

import (
	"context"
	"net/http"

	"parley.example/parley/agreement"
	"parley.example/parley/metasched/workflow/importer"
	"parley.example/parley/registry/team"
)

func (s *server) teamRoutes() []route {
	return []route{
		{"GET", "/v1/teams", clients, func(c *call) error { return answerList(c, s.Teams.Teams(c.client)) }},
		{"GET", "/v1/teams/{name}", clients, func(c *call) error {
			return answer[team.Status](c, http.StatusOK)(s.Teams.Team(c.client, c.pathValue("name")))
		}},
		{"PUT", "/v1/teams/{name}", clients, s.foundTeam},
		{"DELETE", "/v1/teams/{name}", clients, func(c *call) error {
			return answer[team.Status](c, http.StatusOK)(s.Teams.Disband(c.context(), c.client, c.pathValue("name")))
		}},
		{"POST", "/v1/tenders", clients, s.tender},
	}
}

func (s *server) foundTeam(c *call) error {
	d := team.Default(c.pathValue("name"))
	if err := readJSON(c, &d); err != nil && c.request.ContentLength != 0 {
		return err
	}
	if d.Name != c.pathValue("name") {
		return agreement.Invalid.In("name", "the document says %.60q and the address says %.60q", d.Name, c.pathValue("name"))
	}
	return answer[team.Status](c, http.StatusOK)(s.Teams.Found(c.client, d))
}

func (s *server) tender(c *call) error {
	weights := c.take("weights")
	job, err := s.offer(c)
	if err != nil {
		return err
	}
	return answer[team.Tender](c, http.StatusOK)(s.Teams.Tender(c.context(), c.client, weights, func(ctx context.Context, site string) (agreement.Agreement, error) {
		offer, err := importer.Import(job.XML(), importer.Options{Sites: []string{site}})
		if err != nil {
			return agreement.Agreement{}, err
		}
		return s.Agreements.Quote(ctx, c.client, offer, "")
	}))
}
