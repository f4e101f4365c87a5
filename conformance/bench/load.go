package bench

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"parley.example/parley/metasched/workflow/importer"
)

// clients is how many call the service at once.
const clients = 32

// Rate is how fast a run of calls was answered, by the clock on the wall.
type Rate struct {
	PerSecond float64 `json:"per_second"`
	Median    float64 `json:"median_ms"`
	P99       float64 `json:"p99_ms"`
	// Latencies has the time of each call, shortest first.
	Latencies []time.Duration `json:"-"`
}

// drive has some callers make n calls between them, and stops at the first error.
func drive(ctx context.Context, callers, n int, call func(ctx context.Context, i int) error) (Rate, error) {
	if n == 0 {
		return Rate{}, nil
	}
	latencies := make([]time.Duration, n)
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for range callers {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				sent := time.Now()
				if err := call(ctx, i); err != nil {
					return err
				}
				latencies[i] = time.Since(sent)
			}
			return nil
		})
	}
	err := group.Wait()
	perSecond := float64(n) / time.Since(began).Seconds()
	slices.Sort(latencies)
	return Rate{perSecond, millis(latencies[n/2]), millis(latencies[n*99/100]), latencies}, err
}

// randomOffers returns one-task offers in XML, for up to 128 cores and for 10 minutes to 12 hours.
func randomOffers() ([]string, error) {
	offers := make([]string, 4096)
	random := splitMix(7)
	for i := range offers {
		offer, err := importer.Import(nil, importer.Options{Cores: random.upTo(units), For: time.Duration(599+random.upTo(longest-599)) * time.Second})
		if err != nil {
			return nil, err
		}
		offers[i] = string(offer.XML())
	}
	return offers, nil
}

func (s Service) post(ctx context.Context, path string, offers []string, i int) (http.Header, error) {
	return s.call(ctx, http.MethodPost, path, []byte(offers[i%len(offers)]))
}

// Flood has 32 clients book n of the offers.
func (s Service) Flood(ctx context.Context, offers []string, n int) (Rate, error) {
	return drive(ctx, clients, n, func(ctx context.Context, i int) error {
		_, err := s.post(ctx, "/v1/agreements", offers, i)
		return err
	})
}
