package bench

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// Agreements is how fast a system books, with some bookings made already.
type Agreements struct {
	System string `json:"system"`
	Booked int    `json:"booked"`
	Rate   `json:",inline"`
	PeakMB float64 `json:"peak_mb,omitzero"`
	// Workflow is how long the booking of a workflow took, in the midst of the others.
	Workflow float64 `json:"workflow_ms,omitzero"`
}

// MeasureAgreements starts a parley binary with one site, fills it, and times
// further bookings. If there is a workflow, it is booked halfway through them.
func MeasureAgreements(ctx context.Context, binary string, booked, measured int, workflow []byte) (Agreements, error) {
	result := Agreements{System: "parley", Booked: booked}
	offers, err := randomOffers()
	if err != nil {
		return result, err
	}
	peak, err := withService(ctx, binary, "[{name: full, nodes: 128}]", func(s Service) (err error) {
		if _, err := s.Flood(ctx, offers, booked); err != nil {
			return err
		}
		var aside errgroup.Group
		result.Rate, err = drive(ctx, clients, measured, func(flood context.Context, i int) error {
			if i == measured/2 && workflow != nil {
				aside.Go(func() error {
					began := time.Now()
					_, err := s.call(ctx, http.MethodPost, "/v1/agreements", workflow)
					result.Workflow = millis(time.Since(began))
					return err
				})
			}
			_, err := s.post(flood, "/v1/agreements", offers, booked+i)
			return err
		})
		return errors.Join(err, aside.Wait())
	})
	result.PeakMB = float64(peak) / 1e6
	return result, err
}

// History is the median time of each call, with some agreements finished.
type History struct {
	Finished int     `json:"finished"`
	Quote    float64 `json:"quote_ms"`
	Booking  float64 `json:"booking_ms"`
	Slots    float64 `json:"slots_ms"`
}

// MeasureHistory makes bookings on ten sites, and times calls before and after
// many other agreements have been made and ended.
func MeasureHistory(ctx context.Context, binary string, booked, finished int) ([]History, error) {
	offers, err := randomOffers()
	if err != nil {
		return nil, err
	}
	var sites []string
	for i := range 10 {
		sites = append(sites, fmt.Sprintf("{name: site%d, nodes: 128}", i))
	}
	results := []History{{}, {Finished: finished}}
	_, err = withService(ctx, binary, "["+strings.Join(sites, ",")+"]", func(s Service) error {
		if _, err := s.Flood(ctx, offers, booked); err != nil {
			return err
		}
		for i := range results {
			if _, err := drive(ctx, clients, results[i].Finished, func(ctx context.Context, i int) error {
				made, err := s.post(ctx, "/v1/agreements", offers, i)
				if err != nil {
					return err
				}
				return s.terminate(ctx, made)
			}); err != nil {
				return err
			}
			if err := s.probe(ctx, offers, min(booked, 500), &results[i]); err != nil {
				return err
			}
		}
		return nil
	})
	return results, err
}

func (s Service) terminate(ctx context.Context, made http.Header) error {
	_, err := s.call(ctx, http.MethodDelete, "/v1/agreements/"+path.Base(made.Get("Location")), nil)
	return err
}

// probe times n of each call from one client, and ends the agreements that it makes.
func (s Service) probe(ctx context.Context, offers []string, n int, h *History) error {
	made := make([]http.Header, n)
	for _, c := range []struct {
		median *float64
		call   func(ctx context.Context, i int) error
	}{
		{&h.Quote, func(ctx context.Context, i int) error {
			_, err := s.post(ctx, "/v1/quotes", offers, i)
			return err
		}},
		{&h.Slots, func(ctx context.Context, i int) error {
			_, err := s.call(ctx, http.MethodGet, fmt.Sprintf("/v1/sites/site%d/slots", i%10), nil)
			return err
		}},
		{&h.Booking, func(ctx context.Context, i int) (err error) {
			made[i], err = s.post(ctx, "/v1/agreements", offers, i)
			return err
		}},
		{new(float64), func(ctx context.Context, i int) error { return s.terminate(ctx, made[i]) }},
	} {
		rate, err := drive(ctx, 1, n, c.call)
		if err != nil {
			return err
		}
		*c.median = rate.Median
	}
	return nil
}
