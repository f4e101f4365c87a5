package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"iter"
	"net/url"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// Measure sends a batch of measurements, and says how the agreement then stands.
func (c *Client) Measure(ctx context.Context, id string, batch ...agreement.Measurement) (api.Status, error) {
	body, err := json.Marshal(batch)
	if err != nil {
		return api.Status{}, err
	}
	return call[api.Status](ctx, c, request{method: "POST", path: agreementPath(id) + "/measurements", body: body, key: uuid.NewString()})
}

// Violations yields an agreement's violations, oldest first.
func (c *Client) Violations(ctx context.Context, id string) iter.Seq2[api.Violation, error] {
	return list[api.Violation](ctx, c, agreementPath(id)+"/violations", nil)
}

// Assessments yields the penalties and rewards that have fallen due, oldest first.
func (c *Client) Assessments(ctx context.Context, id string) iter.Seq2[api.Assessment, error] {
	return list[api.Assessment](ctx, c, agreementPath(id)+"/assessments", nil)
}

const (
	// A stream that breaks is opened again after reconnectPause, at most maxReconnects times in a row.
	reconnectPause = time.Second
	maxReconnects  = 60
	maxEvent       = 4 << 20
)

// Events yields events until ctx ends. After is an event's id, "now", or empty
// for all. A stream that breaks is resumed, so none is missed or repeated.
func (c *Client) Events(ctx context.Context, filter api.EventFilter, after string) iter.Seq2[api.Event, error] {
	return func(yield func(api.Event, error) bool) {
		query := url.Values{"agreement": {filter.Agreement}, "type": filter.Types, "everyone": {strconv.FormatBool(filter.Everyone)}, "after": {after}}
		// The first connection gets no second chance: the address may be wrong.
		for chances := 0; ; chances-- {
			response, err := c.open(ctx, request{method: "GET", path: "/v1/events", query: query})
			if problem, ok := errors.AsType[*agreement.Problem](err); ok && problem.Status < 500 && problem.Code != agreement.TooMany {
				chances = 0
			}
			if err == nil {
				more := readEvents(bufio.NewScanner(response.Body), query, yield)
				response.Body.Close()
				if !more {
					return
				}
				chances = maxReconnects
			}
			if chances > 0 {
				select {
				case <-time.After(reconnectPause):
					continue
				case <-ctx.Done():
					err = ctx.Err()
				}
			}
			yield(api.Event{}, err)
			return
		}
	}
}

// readEvents yields a stream's events, keeps the position in query, and reports
// whether the caller wants more.
func readEvents(lines *bufio.Scanner, query url.Values, yield func(api.Event, error) bool) bool {
	lines.Buffer(nil, maxEvent)
	var id string
	var data []byte
	for lines.Scan() {
		switch field, value, _ := bytes.Cut(lines.Bytes(), []byte(": ")); string(field) {
		case "id":
			id = string(value)
		case "data":
			data = append(data, value...)
		case "": // only now is the event known to be whole
			query.Set("after", id)
			if len(data) == 0 {
				continue
			}
			var e api.Event
			if err := json.Unmarshal(data, &e); !yield(e, err) || err != nil {
				return false
			}
			data = data[:0]
		}
	}
	return true
}
