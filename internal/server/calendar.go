package server

import (
	"cmp"
	"net/http"
	"strconv"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/server/ical"
	"parley.example/parley/internal/server/identity"
)

const (
	feedPath = "/v1/calendar.ics"
	maxSteps = 2000
)

func (s *server) calendarRoutes() []route {
	return []route{
		{"GET", "/v1/calendar", clients, s.getCalendar},
		{"GET", "/v1/usage", clients, s.getUsage},
		{"GET", feedPath, clients, s.getFeed},
		{"POST", "/v1/calendar/key", clients, s.issueLink(identity.Feed, feedPath+"?key=")},
		{"DELETE", "/v1/calendar/key", clients, func(c *call) error {
			return answer[struct{}](c, http.StatusOK)(struct{}{}, s.Tokens.EndFeed(&c.caller))
		}},
	}
}

func (s *server) getCalendar(c *call) error {
	within, err := c.comingSpan(s.Now())
	if err != nil {
		return err
	}
	steps, err := strconv.ParseInt(cmp.Or(c.take("steps"), "168"), 10, 64)
	if err != nil || steps < 1 || steps > maxSteps {
		return agreement.Malformed.In("steps", "it must be from 1 to %d", maxSteps)
	}
	return answer[api.Calendar](c, http.StatusOK)(s.Usage.Calendar(c.client.Name, within, steps))
}

func (s *server) getFeed(c *call) error {
	bookings, err := s.Usage.Bookings(c.client.Name)
	if err != nil {
		return err
	}
	c.writer.Header().Set("Cache-Control", "no-store")
	c.send(http.StatusOK, "text/calendar; charset=utf-8", ical.Write("Parley: "+c.client.Name, bookings, s.Now()))
	return nil
}
