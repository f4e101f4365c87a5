package negotiation

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/internal/store"
	"parley.example/parley/templates"
)

// Config is what a Service is made of.
type Config struct {
	Store     store.Store
	Templates *templates.Catalog
	// Providers are keyed by the part of a template's id before any slash. The
	// one for the default template also serves the ids that have none of their own.
	Providers map[string]Provider
	Now       func() time.Time
	NewID     func() string // ids must sort by time
	Log       *slog.Logger
}

// Client is who is asking.
type Client struct {
	Name  string
	Admin bool
}

// Service runs the lifecycle. It is safe for concurrent use.
type Service struct {
	config Config

	// mu makes checking a change and queueing its batch one step.
	mu        sync.Mutex
	live      map[string]head
	lastEvent uint64

	creating sync.Map // a channel for each idempotency key in use, closed when it is free

	alarm atomic.Int64 // when the agenda is next looked at
	wake  chan struct{}
}

// Open rebuilds the service and its providers from the store.
func Open(ctx context.Context, config Config) (*Service, error) {
	s := &Service{config: config, live: map[string]head{}, wake: make(chan struct{}, 1)}
	err := agenda.Each(config.Store, store.Range{}, func(key string, h *head) error {
		s.live[agendaID(key)] = *h
		return nil
	})
	if err != nil {
		return nil, err
	}
	if s.lastEvent, err = readLastEvent(config.Store); err != nil {
		return nil, err
	}
	for name, p := range config.Providers {
		if err := p.Recover(ctx, s); err != nil {
			return nil, fmt.Errorf("recover the %s provider: %w", name, err)
		}
	}
	return s, nil
}

// Run keeps the agreements' timers and runs the providers, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var group sync.WaitGroup
	for _, p := range s.config.Providers {
		group.Go(func() { p.Run(ctx) })
	}
	s.keepAgenda(ctx)
	group.Wait()
}

func (s *Service) now() int64 { return s.config.Now().Unix() }

func (s *Service) providerName(template string) string {
	if name, _, _ := strings.Cut(template, "/"); s.config.Providers[name] != nil {
		return name
	}
	return agreement.DefaultTemplate
}

func (s *Service) provider(r *Record) Provider { return s.config.Providers[r.Provider] }
