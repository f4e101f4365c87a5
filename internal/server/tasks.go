package server

import (
	"cmp"
	"net/http"
	"strconv"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

func (s *server) getEnvironment(c *call) error {
	status, err := s.Agreements.Get(c.client, c.pathValue("id"))
	if err != nil {
		return err
	}
	env, err := s.Workflows.Environment(c.context(), status, c.take("site"), c.take("task"))
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, env, infallible(agreement.EnvironmentElement))
}

func (s *server) getLog(c *call) error {
	status, err := s.Agreements.Get(c.client, c.pathValue("id"))
	if err != nil {
		return err
	}
	if status.Bag != nil {
		return c.sendText(s.Bags.Log(c.context(), status.ID, c.pathValue("task")))
	}
	return c.sendText(s.Workflows.Log(c.context(), status.ID, c.pathValue("task")))
}

func (s *server) finishTask(c *call) error {
	code, err := strconv.ParseUint(cmp.Or(c.take("exit_code"), "0"), 10, 8)
	if err != nil {
		return agreement.Malformed.In("exit_code", "it must be from 0 to 255")
	}
	status, err := s.Agreements.Get(c.client, c.pathValue("id"))
	if err != nil {
		return err
	}
	if err := s.Workflows.Finish(c.context(), status.ID, c.pathValue("task"), int(code)); err != nil {
		return err
	}
	return s.getAgreement(c)
}

func (s *server) attachTask(c *call) error {
	status, err := s.Agreements.Get(c.client, c.pathValue("id"))
	if err != nil {
		return err
	}
	if err := s.Workflows.Attach(c.context(), status.ID, c.pathValue("task")); err != nil {
		return err
	}
	return s.getAgreement(c)
}

func (s *server) listDependencies(c *call, id string) error {
	return answerAll[api.Dependency](c)(s.Workflows.Dependencies(id))
}
