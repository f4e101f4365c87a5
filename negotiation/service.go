package negotiation

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/agenda"
	"parley.example/parley/internal/egress"
	"parley.example/parley/internal/idempotency"
	"parley.example/parley/internal/keyed"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation/feed"
	"parley.example/parley/negotiation/outbox"
	"parley.example/parley/templates"
)

// Config is what a Service is made of.
type Config struct {
	Store     store.Store
	Templates *templates.Catalog
	// Providers are keyed by the part of a template's id before any slash. A template
	// with no provider of its own is served by the default template's provider or, if
	// neither the template nor the offer has a job, by MonitoredTemplate's. See also Claimant.
	Providers map[string]Provider
	// Settle, if set, returns the change that pays a penalty or a reward, or nil.
	// The change lands with the assessment or not at all; if it is undone, the same ID
	// may come again. The amount is whatever the offer said. Settle is not called for
	// monitored agreements, to which Parley is no party, and must not call the Service.
	Settle func(*Record, *api.Assessment) *Change
	// ConfirmHold, if set, is called before a hold is accepted, and its error refuses that. It
	// tells those who would otherwise drop what the hold has. It must not call the Service.
	ConfirmHold func(context.Context, *Record) error
	// Allowed is where callbacks may go, and Transport carries them.
	Allowed   egress.List
	Transport http.RoundTripper
	Now       func() time.Time
	NewID     func() string // ids must sort by time
	Log       *slog.Logger
	// MaxOpen bounds the live agreements of each client but an admin, unless it is zero.
	MaxOpen int
	// MaxTasks likewise bounds their tasks, as SizeOf counts them.
	MaxTasks int
	SizeOf   func(offer *agreement.Document) Size
}

// Client is who is asking.
type Client struct {
	Name  string
	Admin bool
	// Meter, if set, is charged before a call plans or reads much.
	Meter Meter
}

// Service runs the lifecycle. It is safe for concurrent use.
//
// Its locks are taken in this order: an idempotency key, an agreement's turn, any
// lock of a provider, the live set's, the event log's.
type Service struct {
	config  Config
	intake  intake
	live    *liveSet
	events  *feed.Log
	monitor *Monitor
	keys    *idempotency.Keys[keyResult]
	timers  *agenda.Agenda
	outbox  *outbox.Outbox

	turns     keyed.Locks   // by agreement; held for an update
	decisions keyed.Locks   // by owner; held while a large pending offer is decided
	forgotten atomic.Uint64 // counts the agreements that retention has dropped
}

// Open rebuilds the service and its providers from the store.
func Open(ctx context.Context, config Config) (*Service, error) {
	live, err := readLiveSet(config.Store)
	if err != nil {
		return nil, err
	}
	events, err := feed.Open(ctx, config.Store)
	if err != nil {
		return nil, err
	}
	s := &Service{
		config: config,
		intake: intake{config: &config},
		live:   live,
		events: events,
		keys:   idempotency.New[keyResult](config.Store, keysTable),
		timers: agenda.New(config.Store, string(heads), config.Now, config.Log),
		outbox: outbox.New(config.Store, config.Allowed.Client(config.Transport), config.Now, config.Log),
	}
	s.monitor = newMonitor(config, s, s.keys)
	for name, p := range config.Providers {
		if err := p.Recover(ctx, s); err != nil {
			return nil, fmt.Errorf("recover the %s provider: %w", name, err)
		}
	}
	return s, nil
}

// Monitor returns the part of the service that judges guarantees.
func (s *Service) Monitor() *Monitor { return s.monitor }

// Run keeps the agreements' timers and runs the providers, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var group sync.WaitGroup
	for _, p := range s.config.Providers {
		group.Go(func() { p.Run(ctx) })
	}
	group.Go(func() { s.outbox.Run(ctx) })
	group.Go(func() { s.monitor.run(ctx) })
	s.timers.Run(ctx, s.advance)
	group.Wait()
}

func (s *Service) now() int64 { return s.config.Now().Unix() }

func (s *Service) provider(r *Record) Provider { return s.config.Providers[r.Provider] }

// formatClock returns the service's time for a message, since a client's own clock may be wrong.
func formatClock(now time.Time) string { return now.UTC().Format(time.RFC3339) }
