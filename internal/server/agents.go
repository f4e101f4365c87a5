package server

import (
	"context"
	"net/http"

	"github.com/go-json-experiment/json"

	"parley.example/parley/adapters/agent"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/agreement"
	"parley.example/parley/internal/server/identity"
)

func (s *server) agentRoutes() []route {
	return []route{
		{"POST", agent.Folder + agent.Polls, agents, s.pollAgent},
		{"POST", agent.Folder + agent.Answers, agents, s.takeAnswer},
		{"POST", agent.MembersFolder + "{member}/" + agent.Polls, clients, s.pollAgent},
		{"POST", agent.MembersFolder + "{member}/" + agent.Answers, clients, s.takeAnswer},
	}
}

// link returns that of the caller's site or, for a worker, of the membership that it names.
func (s *server) link(c *call) (*agent.Link, error) {
	site := c.caller.Subject
	named := c.query.Get("site")
	switch {
	case c.caller.Role != identity.Agent:
		return s.Teams.Link(c.client, c.pathValue("member"))
	case site != named:
		return nil, agreement.Forbidden.Fault("the agent speaks for the site %s, not %.64q", site, named)
	case s.Agents[site] == nil:
		return nil, agreement.NotFound.Fault("the service has no site %s with the adapter agent", site)
	}
	return s.Agents[c.caller.Subject], nil
}

// isWorker reports whether a request is on the channel of one of the caller's memberships,
// and if so gives it the lane of that.
func (s *server) isWorker(c *call) bool {
	if c.pathValue("member") == "" {
		return false
	}
	if _, err := s.link(c); err == nil {
		c.member = c.pathValue("member")
	}
	return c.member != ""
}

// hearAgent reads an agent's or a worker's message, and returns its link.
func hearAgent[T agent.Poll | agent.Answer](s *server, c *call, message *T) (*agent.Link, error) {
	c.preferJSON()
	link, err := s.link(c)
	if err != nil {
		return nil, err
	}
	if err := json.UnmarshalRead(http.MaxBytesReader(c.writer, c.request.Body, wire.MaxMessage), message); err != nil {
		return nil, agreement.Malformed.Fault("the body is not an agent's message: %v", err)
	}
	return link, nil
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
	if err != nil {
		return err
	}
	c.send(http.StatusOK, jsonType, body)
	return nil
}

func (s *server) takeAnswer(c *call) error {
	var answer agent.Answer
	link, err := hearAgent(s, c, &answer)
	if err != nil {
		return err
	}
	link.Answer(answer)
	c.writer.WriteHeader(http.StatusNoContent)
	return nil
}
