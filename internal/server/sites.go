package server

import (
	"net/url"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/workflow/importer"
	"parley.example/parley/slottable"
)

// defaultSlots is how far the slots reach if the request does not say, in seconds.
const defaultSlots = 7 * 24 * 60 * 60

func (s *server) listSites(c *call) error {
	return replyPage(c, s.Sites.Statuses(c.context(), c.client), nil, infallible(agreement.SiteElement))
}

func (s *server) listLeases(c *call) error {
	return answerAll[api.Lease](c)(s.Sites.Leases().Of(c.client.Name))
}

func (s *server) listSlots(c *call) error {
	within, err := c.comingSpan(s.Now())
	if err != nil {
		return err
	}
	slots, err := s.Sites.Slots(c.context(), c.pathValue("name"), within)
	if err != nil {
		return err
	}
	var next url.Values
	if last := slots[len(slots)-1].End; last.Unix() < within.End {
		next = url.Values{"from": {last.Format(time.RFC3339)}, "to": {time.Unix(within.End, 0).UTC().Format(time.RFC3339)}}
	}
	return replyPage(c, slots, next, infallible(agreement.SlotElement))
}

// comingSpan returns the parameters from and to, which by default take in a week from now.
func (c *call) comingSpan(now time.Time) (span slottable.Span, err error) {
	span.Start, err = c.timeParameter("from", now.Unix())
	if err != nil {
		return span, err
	}
	span.End, err = c.timeParameter("to", span.Start+defaultSlots)
	if err != nil {
		return span, err
	}
	if span.End <= span.Start {
		return span, agreement.Malformed.In("to", "it must be after from")
	}
	return span, nil
}

func (c *call) timeParameter(name string, otherwise int64) (int64, error) {
	text := c.take(name)
	if text == "" {
		return otherwise, nil
	}
	t, err := importer.ParseQueryTime(text)
	if err != nil {
		return 0, agreement.Malformed.In(name, "%v", err)
	}
	if !t.Zoned {
		return 0, agreement.Malformed.In(name, "%s has no time zone: add Z or an offset", t)
	}
	return t.Time.Unix(), nil
}
