package server

import (
	"context"
	"net/http"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters/agent"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/agreement"
)

func (s *server) agentRoutes() []route {
	return []route{
		{"POST", agent.PollPath, agents, s.pollAgent},
		{"POST", agent.AnswerPath, agents, s.takeAnswer},
	}
}

// hearAgent reads an agent's message, and returns the link of its site.
func hearAgent[T agent.Poll | agent.Answer](s *server, c *call, message *T) (*agent.Link, error) {
	c.preferJSON()
	site, named := c.caller.Subject, c.take("site")
	switch {
	case site != named:
		return nil, agreement.Forbidden.Fault("the agent speaks for the site %s, not %.64q", site, named)
	case s.Agents[site] == nil:
		return nil, agreement.NotFound.Fault("the service has no site %s with the adapter agent", site)
	}
	if err := json.UnmarshalRead(http.MaxBytesReader(c.writer, c.request.Body, wire.MaxMessage), message); err != nil {
		return nil, agreement.Malformed.Fault("the body is not an agent's message: %v", err)
	}
	return s.Agents[site], nil
}

func (s *server) pollAgent(c *call) error {
	var poll agent.Poll
	link, err := hearAgent(s, c, &poll)
	if err != nil {
		return err
	}
	if s.Polls.Err() != nil {
		return agreement.Unavailable.Fault("the service is stopping")
	}
	ctx, cancel := context.WithCancel(c.context())
	defer cancel()
	defer context.AfterFunc(s.Polls, cancel)()
	body, err := json.Marshal(link.Next(ctx, poll))
	if err == nil {
		c.send(http.StatusOK, jsonType, body)
	}
	return err
}

func (s *server) takeAnswer(c *call) error {
	var answer agent.Answer
	link, err := hearAgent(s, c, &answer)
	if err == nil {
		link.Answer(answer)
		c.writer.WriteHeader(http.StatusNoContent)
	}
	return err
}
