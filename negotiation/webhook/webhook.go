// Package webhook posts events to the addresses that clients register: signed,
// in order and at least once. A webhook is a position in the event log, so
// having one adds nothing to the changes that it tells of.
package webhook

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/egress"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/negotiation/feed"
)

const table store.Table[record] = "webhooks" // by id

const (
	maxPerClient = 10
	maxURL       = 2000
	secretPrefix = "whsec_"
)

type record struct {
	api.Webhook
	Owner string `json:"owner"`
	Admin bool   `json:"admin,omitzero"`
	Key   []byte `json:"key"`
}

// Config is what a Service is made of.
type Config struct {
	Store      store.Store
	Agreements *negotiation.Service
	Allowed    egress.List
	Transport  http.RoundTripper
	Now        func() time.Time
	NewID      func() string
	Log        *slog.Logger
}

// Service keeps the webhooks, each with a goroutine that delivers to it.
type Service struct {
	config Config
	client *http.Client
	ctx    context.Context // ends the deliveries
	group  sync.WaitGroup

	mu    sync.Mutex
	hooks map[string]*hook
}

type hook struct {
	record // Position and Problem need Service.mu
	stop   context.CancelFunc
}

// Start resumes the deliveries to the stored webhooks. They go on until ctx ends.
func Start(ctx context.Context, config Config) (*Service, error) {
	s := &Service{config: config, client: config.Allowed.Client(config.Transport), ctx: ctx, hooks: map[string]*hook{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s, table.Each(config.Store, store.Range{}, func(_ string, r *record) error {
		reader, err := config.Agreements.Feed(negotiation.Client{Name: r.Owner, Admin: r.Admin}, r.EventFilter, strconv.FormatUint(r.Position, 10))
		if err != nil {
			return err
		}
		s.start(*r, reader)
		return nil
	})
}

// Wait returns once Start's context has ended and the deliveries have stopped.
func (s *Service) Wait() {
	<-s.ctx.Done()
	s.group.Wait()
}

// start needs s.mu.
func (s *Service) start(r record, reader *feed.Reader) {
	ctx, stop := context.WithCancel(s.ctx)
	h := &hook{r, stop}
	s.hooks[r.ID] = h
	s.group.Go(func() {
		if err := s.follow(ctx, h, reader); ctx.Err() == nil {
			s.config.Log.Error("a webhook has stopped", "id", r.ID, "error", err)
		}
	})
}

// Create registers a webhook for the events from now on, and returns it with its secret.
func (s *Service) Create(client negotiation.Client, request api.WebhookRequest) (api.Webhook, error) {
	if len(request.URL) > maxURL {
		return api.Webhook{}, agreement.Invalid.In("url", "it is longer than %d bytes", maxURL)
	}
	if err := s.config.Allowed.Check(request.URL); err != nil {
		return api.Webhook{}, agreement.Invalid.In("url", "%v", err)
	}
	reader, err := s.config.Agreements.Feed(client, request.EventFilter, feed.FromNow)
	if err != nil {
		return api.Webhook{}, err
	}
	made := api.Webhook{ID: s.config.NewID(), WebhookRequest: request, Position: reader.Position}
	r := record{made, client.Name, client.Admin, make([]byte, 32)}
	rand.Read(r.Key)

	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.owned(client)) >= maxPerClient {
		return api.Webhook{}, agreement.TooMany.Fault("you have %d webhooks, which is the limit: delete one", maxPerClient)
	}
	if err := s.save(&r)(); err != nil {
		return api.Webhook{}, err
	}
	s.start(r, reader)
	made.Secret = secretPrefix + base64.StdEncoding.EncodeToString(r.Key)
	return made, nil
}

func (s *Service) save(r *record) store.Receipt {
	var b store.Batch
	table.Put(&b, r.ID, r)
	return s.config.Store.Submit(&b)
}

// List returns the client's webhooks, oldest first.
func (s *Service) List(client negotiation.Client) []api.Webhook {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.owned(client)
}

// owned needs s.mu.
func (s *Service) owned(client negotiation.Client) []api.Webhook {
	var all []api.Webhook
	for _, h := range s.hooks {
		if h.Owner == client.Name {
			all = append(all, h.Webhook)
		}
	}
	slices.SortFunc(all, func(a, b api.Webhook) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// Delete removes one of the client's webhooks, and returns it.
func (s *Service) Delete(client negotiation.Client, id string) (api.Webhook, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.hooks[id]
	if h == nil || h.Owner != client.Name && !client.Admin {
		return api.Webhook{}, agreement.NotFound.Fault("there is no webhook %.60q", id)
	}
	h.stop()
	delete(s.hooks, id)
	var b store.Batch
	table.Delete(&b, id)
	return h.Webhook, s.config.Store.Submit(&b)()
}
