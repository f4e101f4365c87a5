package server

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/standby"
)

func (s *server) applicationRoutes() []route {
	const run = "/v1/agreements/{id}/runs/{number:[0-9]+}"
	return []route{
		{"GET", "/v1/applications", clients, func(c *call) error { return answerList(c, s.Standbys.Applications(c.client)) }},
		{"GET", "/v1/applications/{name}", clients, func(c *call) error {
			return answer[*standby.Application](c, http.StatusOK)(s.Standbys.Application(c.client, c.pathValue("name")))
		}},
		{"PUT", "/v1/applications/{name}", clients, s.publishApplication},
		{"DELETE", "/v1/applications/{name}", clients, func(c *call) error {
			return answer[*standby.Application](c, http.StatusOK)(s.Standbys.Withdraw(c.context(), c.client, c.pathValue("name")))
		}},
		{"POST", "/v1/agreements/{id}/runs", holders, s.own(s.trigger)},
		{"GET", "/v1/agreements/{id}/runs", holders, s.own(s.listRuns)},
		{"GET", run, holders, s.own(func(c *call, id string) error {
			return answer[api.Run](c, http.StatusOK)(s.Standbys.Progress(c.context(), id, c.runNumber()))
		})},
		{"DELETE", run, holders, s.own(func(c *call, id string) error {
			return answer[api.Run](c, http.StatusOK)(s.Standbys.Terminate(c.context(), id, c.runNumber()))
		})},
		{"GET", run + "/output", holders, s.own(func(c *call, id string) error {
			return c.sendText(s.Standbys.Output(c.context(), id, c.runNumber()))
		})},
		{"GET", "/v1/agreements/{id}/tasks", holders, s.listBagTasks},
	}
}

// own returns a handler for a part of an agreement that is the client's.
func (s *server) own(handle func(c *call, id string) error) func(*call) error {
	return func(c *call) error {
		if _, err := s.Agreements.ProviderOf(c.client, c.pathValue("id")); err != nil {
			return err
		}
		return handle(c, c.pathValue("id"))
	}
}

func (c *call) runNumber() int {
	n, _ := strconv.Atoi(c.pathValue("number")) // one out of range is not found
	return n
}

func (c *call) sendText(text []byte, err error) error {
	if err != nil {
		return err
	}
	c.send(http.StatusOK, "text/plain; charset=utf-8", text)
	return nil
}

func (s *server) publishApplication(c *call) error {
	a := &standby.Application{Name: c.pathValue("name")}
	if err := readJSON(c, a); err != nil {
		return err
	}
	if a.Name != c.pathValue("name") {
		return agreement.Invalid.In("name", "the document says %.60q and the address says %.60q", a.Name, c.pathValue("name"))
	}
	created, err := s.Standbys.Publish(c.context(), c.client, a)
	return answer[*standby.Application](c, map[bool]int{true: http.StatusCreated, false: http.StatusOK}[created])(a, err)
}

func (s *server) trigger(c *call, id string) error {
	var request struct {
		Parameters standby.Values `json:"parameters"`
	}
	if err := readJSON(c, &request); err != nil && c.request.ContentLength != 0 {
		return err
	}
	run, err := s.Standbys.Trigger(c.context(), id, c.idempotencyKey(), request.Parameters)
	if err != nil {
		return err
	}
	c.writer.Header().Set("Location", "/v1/agreements/"+id+"/runs/"+strconv.Itoa(run.Number))
	return answer[api.Run](c, http.StatusCreated)(run, nil)
}

func (s *server) listRuns(c *call, id string) error {
	return answerCounted(c, func(after int) ([]api.Run, bool, error) { return s.Standbys.Runs(id, after) })
}

func (s *server) listBagTasks(c *call) error {
	status, err := s.Agreements.Get(c.client, c.pathValue("id"))
	if err != nil {
		return err
	}
	if status.Bag == nil {
		return agreement.WrongState.In("agreement "+status.ID, "it is not a bag: its tasks are in the agreement itself")
	}
	return answerCounted(c, func(after int) ([]api.BagTask, bool, error) { return s.Bags.Tasks(status, after) })
}

// answerCounted answers with a page of a list whose items count from 1.
func answerCounted[T any](c *call, read func(after int) (page []T, more bool, err error)) error {
	after, err := strconv.ParseUint(cmp.Or(c.take("after"), "0"), 10, 30)
	if err != nil {
		return agreement.Malformed.In("after", "it must be a whole number")
	}
	page, more, err := read(int(after))
	if err != nil {
		return err
	}
	var next url.Values
	c.request.Header.Set("Accept", jsonType)
	if more {
		next = url.Values{"after": {strconv.Itoa(int(after) + len(page))}}
	}
	return replyPage(c, page, next, nil)
}
