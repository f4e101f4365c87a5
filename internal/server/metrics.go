package server

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"parley.example/parley/agreement"
)

// metrics has no label that a client chooses, so their number is bounded.
type metrics struct {
	http.Handler
	requests, refusals *prometheus.CounterVec
	seconds            *prometheus.HistogramVec
}

func (s *server) newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	m := &metrics{
		Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "parley_requests_total", Help: "Requests that were answered."},
			[]string{"method", "route", "status"}),
		refusals: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "parley_refusals_total", Help: "Requests that were refused."}, []string{"code"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "parley_request_duration_seconds", Help: "Time to answer a request that got its turn, waiting included.", Buckets: prometheus.ExponentialBuckets(0.001, 3, 11),
		}, []string{"method", "route"}),
	}
	registry.MustRegister(m.requests, m.refusals, m.seconds, prometheus.CollectorFunc(s.collect),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) observe(r route, status int, refusal agreement.Code, took time.Duration, timed bool) {
	method := cmp.Or(r.method, "other")
	path := cmp.Or(r.path, "other")
	m.requests.WithLabelValues(method, path, strconv.Itoa(status)).Inc()
	if refusal != "" {
		m.refusals.WithLabelValues(string(refusal)).Inc()
	}
	if timed {
		m.seconds.WithLabelValues(method, path).Observe(took.Seconds())
	}
}

var (
	workingMetric   = prometheus.NewDesc("parley_requests_working", "Requests that have their turn.", nil, nil)
	waitingMetric   = prometheus.NewDesc("parley_requests_waiting", "Requests that wait for their turn.", nil, nil)
	streamsMetric   = prometheus.NewDesc("parley_streams", "Event streams, agents' polls and other requests that take no turn.", nil, nil)
	liveMetric      = prometheus.NewDesc("parley_agreements_live", "Agreements that have not ended.", []string{"state"}, nil)
	eventsMetric    = prometheus.NewDesc("parley_events_total", "Events that the store has ever had.", nil, nil)
	forgottenMetric = prometheus.NewDesc("parley_agreements_forgotten_total", "Finished agreements that retention has dropped.", nil, nil)
	healthyMetric   = prometheus.NewDesc("parley_site_healthy", "1 if the site answered when it was last asked.", []string{"site"}, nil)
)

// collect reads only memory, so a scrape waits for no site.
func (s *server) collect(out chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), labels...)
	}
	load := s.gate.Load()
	census := s.Agreements.Census()
	gauge(workingMetric, load.Working)
	gauge(waitingMetric, load.Waiting)
	gauge(streamsMetric, load.Streams)
	for state, n := range census.Live {
		gauge(liveMetric, n, string(state))
	}
	out <- prometheus.MustNewConstMetric(eventsMetric, prometheus.CounterValue, float64(census.Events))
	out <- prometheus.MustNewConstMetric(forgottenMetric, prometheus.CounterValue, float64(census.Forgotten))
	for site, healthy := range s.Sites.Health() {
		gauge(healthyMetric, map[bool]int{true: 1}[healthy], site)
	}
}

func (s *server) getMetrics(c *call) error {
	s.metrics.ServeHTTP(c.writer, c.request)
	return nil
}
