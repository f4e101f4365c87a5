package server

import (
	"net/http"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

// usagePeriod is how many seconds back a client's usage goes by default.
const usagePeriod = 30 * 24 * 60 * 60

func (s *server) getUsage(c *call) error {
	now := s.Now().Unix()
	from, to, err := c.periodOr(now-usagePeriod, now+1)
	if err != nil {
		return err
	}
	usage := api.Usage{Client: c.client.Name, From: api.Time(from), To: api.Time(to)}
	usage.Sites, err = s.Usage.Of(c.client.Name, slottable.Span{Start: from, End: to})
	if err != nil {
		return err
	}
	usage.Money, err = s.Ledger.Spending(c.client, from, to)
	if err != nil && agreement.CodeOf(err) != agreement.NotFound {
		return err
	}
	stored, err := s.Files.Quota(c.client.Name)
	usage.Quotas = slices.Concat(s.Sites.Quotas(c.client.Name), s.Agreements.Quotas(c.client), []api.Quota{stored})
	return answer[api.Usage](c, http.StatusOK)(usage, err)
}
