package server

import (
	"net/http"
	"net/url"

	"parley.example/parley/agreement"
)

func (s *server) measure(c *call) error {
	c.preferJSON()
	body, err := s.document(c)
	if err != nil {
		return err
	}
	status, err := s.Agreements.Monitor().Measure(c.context(), c.client, c.pathValue("id"), c.idempotencyKey(), body)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, status, s.properties(c, nil))
}

func (s *server) listViolations(c *call) error {
	page, more, err := s.Agreements.Monitor().Violations(c.client, c.pathValue("id"), c.take("after"))
	if err != nil {
		return err
	}
	var next url.Values
	if more {
		next = url.Values{"after": {page[len(page)-1].ID}}
	}
	return replyPage(c, page, next, infallible(agreement.ViolationElement))
}

func (s *server) listAssessments(c *call) error {
	page, more, err := s.Agreements.Monitor().Assessments(c.client, c.pathValue("id"), c.take("after"))
	if err != nil {
		return err
	}
	var next url.Values
	if more {
		next = url.Values{"after": {page[len(page)-1].ID}}
	}
	return replyPage(c, page, next, infallible(agreement.AssessmentElement))
}
