package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/app"
)

// Sample is how the service stood during one part of a run.
type Sample struct {
	Seconds float64 `json:"seconds"`
	// These are calls a second.
	Served  float64 `json:"served"`
	Refused float64 `json:"refused"`
	// Refusal times the refusals. Bystander times the quotes of a light client, which sends one at a time.
	Refusal   Rate `json:"refusal,omitzero"`
	Bystander Rate `json:"bystander,omitzero"`

	HeapMB     float64 `json:"heap_mb"`
	ResidentMB float64 `json:"resident_mb"`
	StoreMB    float64 `json:"store_mb"`
	Goroutines int     `json:"goroutines"`
}

// samples is how many parts a run has.
const samples = 10

// meter gathers what the callers of a run see.
type meter struct {
	mu                  sync.Mutex
	served              int
	refusals, bystander []time.Duration
}

func (m *meter) note(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func rateOf(latencies []time.Duration, over time.Duration) Rate {
	n := len(latencies)
	slices.Sort(latencies)
	if n == 0 {
		return Rate{}
	}
	return Rate{PerSecond: float64(n) / over.Seconds(), Median: millis(latencies[n/2]), P99: millis(latencies[n*99/100])}
}

// watch runs some callers, each in a loop, for a while, and reports samples as they come.
func (s Service) watch(ctx context.Context, length time.Duration, m *meter, callers []func(context.Context) error, report func(Sample)) error {
	group, ctx := errgroup.WithContext(ctx)
	var over atomic.Bool
	for _, call := range callers {
		group.Go(func() (err error) {
			for err == nil && !over.Load() {
				err = call(ctx)
			}
			return err
		})
	}
	group.Go(func() error {
		defer over.Store(true)
		for began, last, i := time.Now(), time.Now(), 1; i <= samples; i++ {
			select {
			case <-time.After(time.Until(began.Add(length * time.Duration(i) / samples))):
			case <-ctx.Done():
				return ctx.Err()
			}
			sample, err := s.footprint(ctx)
			if err != nil {
				return err
			}
			m.note(func() {
				part := time.Since(last)
				sample.Refusal = rateOf(m.refusals, part)
				sample.Bystander = rateOf(m.bystander, part)
				sample.Seconds = time.Since(began).Seconds()
				sample.Served = float64(m.served) / part.Seconds()
				sample.Refused = sample.Refusal.PerSecond
				m.served = 0
				m.refusals = nil
				m.bystander = nil
				last = time.Now()
			})
			report(sample)
		}
		return nil
	})
	return group.Wait()
}

// metrics reads the service's metrics.
func (s Service) metrics(ctx context.Context) (map[string]float64, error) {
	// Compressing them would now and then allocate a megabyte.
	_, body, err := s.exchange(ctx, http.MethodGet, "/metrics", http.Header{"Accept-Encoding": {"identity"}}, nil)
	values := map[string]float64{}
	for line := range strings.Lines(string(body)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[name], _ = strconv.ParseFloat(value, 64) // those that are wanted have no labels
	}
	return values, err
}

func (s Service) footprint(ctx context.Context) (Sample, error) {
	values, err := s.metrics(ctx)
	if err != nil {
		return Sample{}, err
	}
	file, err := os.Stat(app.StoreFile(s.data))
	if err != nil {
		return Sample{}, err
	}
	return Sample{
		HeapMB: values["go_memstats_next_gc_bytes"] / 1e6, ResidentMB: values["process_resident_memory_bytes"] / 1e6,
		StoreMB: float64(file.Size()) / 1e6, Goroutines: int(values["go_goroutines"]),
	}, nil
}

// as returns the service as a new subject sees it.
func (s Service) as(ctx context.Context, subject, role string) (Service, error) {
	token, err := client.New(s.URL, s.Token).CreateToken(ctx, subject, role)
	s.Token = token.Token
	return s, err
}

// shortRetention lets a run reach its steady state within seconds.
const shortRetention = "\nretention: {agreements: 2s, audit: 2s}"

// MeasureSoak has clients book, read and end agreements for a while, under the default limits.
func MeasureSoak(ctx context.Context, binary string, length time.Duration, report func(Sample)) error {
	offers, err := randomOffers()
	if err != nil {
		return err
	}
	_, err = withService(ctx, binary, "[{name: full, nodes: 128}]"+shortRetention, func(admin Service) error {
		var m meter
		var serial atomic.Int64
		var callers []func(context.Context) error
		for i := range 8 {
			s, err := admin.as(ctx, fmt.Sprint("client", i), "client")
			if err != nil {
				return err
			}
			// It sends an idempotency key with each booking, and follows its events.
			service := client.New(s.URL, s.Token)
			go func() {
				if events, err := service.Download(ctx, "/v1/events"); err == nil {
					_, _ = io.Copy(io.Discard, events) // until the service ends
					_ = events.Close()
				}
			}()
			callers = append(callers, func(ctx context.Context) error {
				// A reservation that has begun stays in its site's history for the week.
				later := time.Now().UTC().Add(time.Hour).Format(time.RFC3339)
				defer m.note(func() { m.served += 3 })
				made, err := service.Book(ctx, client.Offer{Document: []byte(offers[int(serial.Add(1))%len(offers)]), Parameters: map[string][]string{"not_before": {later}}})
				if err != nil {
					return err
				}
				if _, err := service.Get(ctx, made.ID); err != nil {
					return err
				}
				_, err = service.Terminate(ctx, made.ID)
				return err
			})
		}
		return admin.watch(ctx, length, &m, callers, report)
	})
	return err
}

// MeasureOverload has some heavy clients ask for quotes of a workflow, at a multiple of the
// rate that the service can serve, which it measures first and returns.
func MeasureOverload(ctx context.Context, binary string, length time.Duration, heavy, times int, report func(Sample)) (capacity float64, err error) {
	offers, err := randomOffers()
	if err != nil {
		return 0, err
	}
	workflow := chain(overloadTasks)
	_, err = withService(ctx, binary, "[{name: full, nodes: 128}]", func(admin Service) error {
		served, err := drive(ctx, clients, 10*clients, func(ctx context.Context, _ int) error {
			_, err := admin.call(ctx, http.MethodPost, "/v1/quotes", workflow)
			return err
		})
		bystander, bystanderErr := admin.as(ctx, "bystander", "client")
		monitor, monitorErr := admin.as(ctx, "monitor", "monitor")
		if err := errors.Join(err, bystanderErr, monitorErr); err != nil {
			return err
		}
		capacity = served.PerSecond
		var m meter
		callers := []func(context.Context) error{func(ctx context.Context) error {
			time.Sleep(10 * time.Millisecond)
			sent := time.Now()
			_, err := bystander.post(ctx, "/v1/quotes", offers, 0)
			m.note(func() { m.bystander = append(m.bystander, time.Since(sent)) })
			return err
		}}
		for i := range heavy {
			s, err := admin.as(ctx, fmt.Sprint("heavy", i), "client")
			if err != nil {
				return err
			}
			callers = append(callers, s.press(&m, workflow, capacity*float64(times)/float64(heavy), maxUnderWay/heavy))
		}
		return monitor.watch(ctx, length, &m, callers, report)
	})
	return capacity, err
}

const (
	// overloadTasks makes a quote cost the service far more than it costs to send, so that one machine can overload it.
	overloadTasks = 200
	// maxUnderWay bounds the calls that the load generator has open. It is well above the number
	// that the service lets wait.
	maxUnderWay = 2000
)

func chain(tasks int) []byte {
	text := []byte(`{"tasks": [{"name": "t0", "cores": 8, "seconds": 3600}`)
	for i := 1; i < tasks; i++ {
		text = fmt.Appendf(text, `, {"name": "t%d", "cores": 8, "seconds": 3600, "after": [{"task": "t%d"}]}`, i, i/2)
	}
	return append(text, "]}"...)
}

// press returns a caller that sends at a steady rate, whatever becomes of its earlier calls.
func (s Service) press(m *meter, workflow []byte, perSecond float64, underWay int) func(context.Context) error {
	places := make(chan struct{}, underWay)
	failed := make(chan error, 1)
	next := time.Now()
	return func(ctx context.Context) error {
		next = next.Add(time.Duration(float64(time.Second) / perSecond))
		time.Sleep(time.Until(next))
		select {
		case err := <-failed:
			return err
		case places <- struct{}{}:
		}
		go func() {
			defer func() { <-places }()
			sent := time.Now()
			switch header, err := s.call(ctx, http.MethodPost, "/v1/quotes", workflow); {
			case err == nil:
				m.note(func() { m.served++ })
			case header.Get("Retry-After") != "":
				m.note(func() { m.refusals = append(m.refusals, time.Since(sent)) })
			default:
				select {
				case failed <- err:
				default:
				}
			}
		}()
		return nil
	}
}
