package server

import (
	"bytes"
	"math"
	"net/http"
	"strconv"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/market/ledger"
)

func (s *server) accountRoutes() []route {
	return []route{
		{"POST", "/v1/accounts", clients, s.openAccount},
		{"GET", "/v1/accounts", clients, func(c *call) error { return answerList(c, s.Ledger.Accounts(c.client)) }},
		{"GET", "/v1/accounts/{name}", clients, func(c *call) error {
			return answer[ledger.Account](c, http.StatusOK)(s.Ledger.Account(c.client, c.pathValue("name")))
		}},
		{"DELETE", "/v1/accounts/{name}", clients, func(c *call) error {
			return answer[ledger.Account](c, http.StatusOK)(s.Ledger.CloseAccount(c.context(), c.client, c.pathValue("name")))
		}},
		{"PUT", "/v1/accounts/{name}/limits", clients, s.setLimits},
		{"POST", "/v1/accounts/{name}/deposits", clients, s.pay(ledger.Deposit)},
		{"POST", "/v1/accounts/{name}/withdrawals", clients, s.pay(ledger.Withdrawal)},
		{"POST", "/v1/accounts/{name}/transfers", clients, s.pay(ledger.Transfer)},
		{"POST", "/v1/accounts/{name}/reversals", admins, s.reverseDeposit},
		{"GET", "/v1/accounts/{name}/receipts/{id:[0-9]+}", clients, s.getReceipt},
		{"GET", "/v1/accounts/{name}/statement", clients, s.getStatement},
	}
}

// answer returns a function that replies with a call's result, on a route that
// speaks only JSON.
func answer[T any](c *call, status int) func(T, error) error {
	return func(value T, err error) error {
		if err != nil {
			return err
		}
		c.request.Header.Set("Accept", jsonType)
		return reply(c, status, value, nil)
	}
}

func answerList[T any](c *call, items []T) error {
	return answer[api.Page[T]](c, http.StatusOK)(api.Page[T]{Items: items}, nil)
}

// period returns the parameters from and to, which by default take in all time.
func (c *call) period() (from, to int64, err error) { return c.periodOr(0, math.MaxInt64) }

// periodOr is period with other defaults.
func (c *call) periodOr(defaultFrom, defaultTo int64) (from, to int64, err error) {
	from, err = c.timeParameter("from", defaultFrom)
	if err != nil {
		return from, to, err
	}
	to, err = c.timeParameter("to", defaultTo)
	if err != nil {
		return from, to, err
	}
	if to <= from {
		return from, to, agreement.Malformed.In("to", "it must be after from")
	}
	return from, to, nil
}

func (s *server) openAccount(c *call) error {
	request := struct {
		Name string `json:"name"`
	}{c.client.Name}
	if err := readJSON(c, &request); err != nil && c.request.ContentLength != 0 {
		return err
	}
	return answer[ledger.Account](c, http.StatusCreated)(s.Ledger.OpenAccount(c.context(), c.client, request.Name))
}

func (s *server) setLimits(c *call) error {
	var limits ledger.Limits
	if err := readJSON(c, &limits); err != nil {
		return err
	}
	return answer[ledger.Account](c, http.StatusOK)(s.Ledger.SetLimits(c.context(), c.client, c.pathValue("name"), limits))
}

func (s *server) pay(kind ledger.Kind) func(*call) error {
	return func(c *call) error {
		var p ledger.Payment
		if err := readJSON(c, &p); err != nil {
			return err
		}
		return answer[*ledger.Entry](c, http.StatusCreated)(s.Ledger.Pay(c.context(), c.client, kind, c.pathValue("name"), p, c.idempotencyKey()))
	}
}

func (s *server) reverseDeposit(c *call) error {
	var reversal ledger.ReversalRequest
	if err := readJSON(c, &reversal); err != nil {
		return err
	}
	return answer[*ledger.Entry](c, http.StatusCreated)(s.Ledger.Reverse(c.context(), c.client, c.pathValue("name"), reversal))
}

func (s *server) getReceipt(c *call) error {
	id, _ := strconv.ParseUint(c.pathValue("id"), 10, 64) // one out of range is not found
	return answer[*ledger.Entry](c, http.StatusOK)(s.Ledger.Receipt(c.client, c.pathValue("name"), id))
}

func (s *server) getStatement(c *call) error {
	from, to, err := c.period()
	if err != nil {
		return err
	}
	statement, err := s.Ledger.Statement(c.client, c.pathValue("name"), from, to)
	if err != nil || !strings.Contains(c.request.Header.Get("Accept"), "text/csv") {
		return answer[*ledger.Statement](c, http.StatusOK)(statement, err)
	}
	var text bytes.Buffer
	if err := statement.WriteCSV(&text); err != nil {
		return err
	}
	c.send(http.StatusOK, "text/csv; charset=utf-8", text.Bytes())
	return nil
}
