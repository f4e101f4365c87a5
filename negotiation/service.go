package negotiation

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/agenda"
	"parley.example/parley/internal/egress"
	"parley.example/parley/internal/keyed"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation/outbox"
	"parley.example/parley/templates"
)

// Config is what a Service is made of.
type Config struct {
	Store     store.Store
	Templates *templates.Catalog
	// Providers are keyed by the part of a template's id before any slash. An id
	// with none of its own is served by the default template's or, if neither the
	// template nor the offer has a job, by MonitoredTemplate's.
	Providers map[string]Provider
	// Settle, if set, returns the change that pays a penalty or a reward, or nil.
	// That lands with the assessment or not at all; if it is undone, the same ID may
	// come again. The amount is whatever the offer said. Settle is not called for
	// monitored agreements, to which Parley is no party, and must not call the Service.
	Settle func(*Record, *api.Assessment) *Change
	// Allowed is where callbacks may go, and Transport carries them.
	Allowed   egress.List
	Transport http.RoundTripper
	Now       func() time.Time
	NewID     func() string // ids must sort by time
	Log       *slog.Logger
	// MaxOpen bounds the live agreements of each client but an admin, unless it is zero.
	MaxOpen int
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
	holds     map[string]map[string]bool // the ids of open holds, by owner
	open      tally[string]              // live agreements and offers under way, by owner
	inState   tally[api.State]
	lastEvent uint64

	updating keyed.Locks // by agreement
	creating keyed.Locks // by idempotency key
	agenda   *agenda.Agenda
	outbox   *outbox.Outbox

	reviewing *agenda.Agenda
	compiled  termCache
	landed    signal // raised when a change is durable
	forgotten atomic.Uint64
}

// Open rebuilds the service and its providers from the store.
func Open(ctx context.Context, config Config) (*Service, error) {
	s := &Service{
		config: config, live: map[string]head{}, holds: map[string]map[string]bool{},
		open: tally[string]{}, inState: tally[api.State]{},
		agenda:    agenda.New(config.Store, string(heads), config.Now, config.Log),
		reviewing: agenda.New(config.Store, reviews, config.Now, config.Log),
		compiled:  termCache{entries: map[revisionKey]*terms{}},
		outbox:    outbox.New(config.Store, config.Allowed.Client(config.Transport), config.Now, config.Log),
	}
	err := heads.Each(config.Store, store.Range{}, func(key string, h *head) error {
		_, id := agenda.Split(key)
		s.remember(id, *h)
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
	group.Go(func() { s.outbox.Run(ctx) })
	group.Go(func() { s.reviewing.Run(ctx, s.reviewDue) })
	s.agenda.Run(ctx, s.advance)
	group.Wait()
}

func (s *Service) now() int64 { return s.config.Now().Unix() }

// BagProvider serves the offers that have a bag of tasks, on any template for workflows.
const BagProvider = "bag"

func (s *Service) providerName(template *templates.Template, offer *agreement.Document) string {
	name, _, _ := strings.Cut(template.ID, "/")
	own := s.config.Providers[name] != nil
	if (!own || name == agreement.DefaultTemplate) && s.config.Providers[BagProvider] != nil && agreement.BagTerm(offer.Terms) != nil {
		return BagProvider
	} else if own {
		return name
	}
	if s.config.Providers[MonitoredTemplate] != nil && !describesWork(template.Document) && !describesWork(offer) {
		return MonitoredTemplate
	}
	return agreement.DefaultTemplate
}

func describesWork(d *agreement.Document) bool {
	for term := range agreement.TermsOf[*agreement.Description](d.Terms) {
		if agreement.JSDL.Has(term.Content()) || term.TimeConstraint() != nil {
			return true
		}
	}
	return false
}

func (s *Service) provider(r *Record) Provider { return s.config.Providers[r.Provider] }

// clock words the service's time, for a client whose own may be wrong.
func (s *Service) clock() string { return s.config.Now().UTC().Format(time.RFC3339) }
