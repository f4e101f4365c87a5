package server

import (
	"net/http"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

func (s *server) siteAdminRoutes() []route {
	return []route{
		{"GET", "/v1/sites/{name}/check", admins, func(c *call) error {
			return answerAll[adapters.Finding](c)(s.Sites.CheckSite(c.context(), c.pathValue("name")))
		}},
		{"POST", "/v1/sites/{name}/selftest", admins, func(c *call) error {
			return answerAll[adapters.Finding](c)(s.Sites.TestSite(c.context(), c.pathValue("name"), c.client.Name))
		}},
		{"PUT", "/v1/sites/{name}/pause", admins, s.setPaused},
		{"DELETE", "/v1/sites/{name}/pause", admins, s.setPaused},
		{"GET", "/v1/sites/{name}/audit", admins, overPeriod(s.Sites.Stays)},
		{"GET", "/v1/sites/{name}/report", admins, overPeriod(s.Sites.Report)},
		{"GET", "/v1/sites/{name}/strays", admins, s.strays},
		{"DELETE", "/v1/sites/{name}/strays", admins, s.strays},
		{"GET", "/v1/approvals", admins, func(c *call) error { return answerAll[api.Status](c)(s.Agreements.Approvals(c.client)) }},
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

func (s *server) setPaused(c *call) error {
	if err := s.Sites.SetPaused(c.context(), c.pathValue("name"), c.request.Method == http.MethodPut); err != nil {
		return err
	}
	return s.listSites(c)
}

func (s *server) strays(c *call) error {
	var remove []string
	if c.request.Method == http.MethodDelete {
		remove = c.query["reservation"]
	}
	return answerAll[api.Stay](c)(s.Sites.Strays(c.context(), c.pathValue("name"), remove))
}

func (s *server) reload(c *call) error {
	if s.Reload == nil {
		return agreement.WrongState.Fault("this service has no configuration file")
	} else if err := s.Reload(); err != nil {
		return agreement.Invalid.Fault("the configuration stays as it was: %v", err)
	}
	return answer[struct{}](c, http.StatusAccepted)(struct{}{}, nil)
}
