package server

import (
	"net/http"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/slottable"
)

func (s *server) siteAdminRoutes() []route {
	return []route{
		{"GET", "/v1/sites/{name}/check", admins, s.atSite(checkSite)},
		{"POST", "/v1/sites/{name}/selftest", admins, s.atSite(testSite)},
		{"PUT", "/v1/sites/{name}/pause", admins, s.atSite(s.setPaused)},
		{"DELETE", "/v1/sites/{name}/pause", admins, s.atSite(s.setPaused)},
		{"GET", "/v1/sites/{name}/audit", admins, overPeriod(s.Usage.Stays)},
		{"GET", "/v1/sites/{name}/report", admins, overPeriod(s.Usage.Report)},
		{"GET", "/v1/sites/{name}/strays", admins, s.atSite(strays)},
		{"DELETE", "/v1/sites/{name}/strays", admins, s.atSite(strays)},
		{"GET", "/v1/approvals", admins, func(c *call) error { return answerAll[api.Status](c)(s.Agreements.Holds().Approvals(c.client)) }},
		{"POST", "/v1/reload", admins, s.reload},
	}
}

func answerAll[T any](c *call) func([]T, error) error {
	return func(items []T, err error) error {
		if err != nil {
			return err
		}
		return answerList(c, items)
	}
}

func overPeriod[T any](list func(site string, within slottable.Span) ([]T, error)) func(*call) error {
	return func(c *call) error {
		from, to, err := c.period()
		if err != nil {
			return err
		}
		return answerAll[T](c)(list(c.pathValue("name"), slottable.Span{Start: from, End: to}))
	}
}

// atSite returns a handler for the site that the path names.
func (s *server) atSite(handle func(*call, *sites.Site) error) func(*call) error {
	return func(c *call) error {
		site, err := s.Sites.Get(c.pathValue("name"))
		if err != nil {
			return err
		}
		return handle(c, site)
	}
}

func checkSite(c *call, site *sites.Site) error { return answerList(c, site.Check(c.context())) }

func testSite(c *call, site *sites.Site) error {
	return answerAll[adapters.Finding](c)(site.Test(c.context(), c.client.Name))
}

func (s *server) setPaused(c *call, site *sites.Site) error {
	if err := site.SetPaused(c.context(), c.request.Method == http.MethodPut); err != nil {
		return err
	}
	return s.listSites(c)
}

func strays(c *call, site *sites.Site) error {
	var remove []string
	if c.request.Method == http.MethodDelete {
		remove = c.query["reservation"]
	}
	return answerAll[api.Stay](c)(site.Strays(c.context(), remove))
}

func (s *server) reload(c *call) error {
	if s.Reload == nil {
		return agreement.WrongState.Fault("this service has no configuration file")
	}
	if err := s.Reload(); err != nil {
		return agreement.Invalid.Fault("the configuration stays as it was: %v", err)
	}
	return answer[struct{}](c, http.StatusAccepted)(struct{}{}, nil)
}
