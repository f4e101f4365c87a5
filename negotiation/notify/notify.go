// Package notify tells people, by email or in a chat, when their work starts, ends, is at risk or fails.
//
// Like a webhook, an address is a position in the event log, so having one adds nothing to the changes that
// it tells of. The position moves on only when a message has been delivered. After a restart a message may
// therefore come twice, but none is lost.
package notify

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/mail"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/background"
	"parley.example/parley/internal/egress"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
	"parley.example/parley/negotiation/feed"
)

const table store.Table[record] = "notifications" // by id

const (
	maxPerClient = 10
	maxAddress   = 2000
	codeLife     = 24 * time.Hour
	// A client may have so many codes sent at once, and then one in each interval, so that it cannot flood a stranger.
	codeBurst, codeInterval = 5, time.Hour
)

type record struct {
	api.Notification
	Owner    string `json:"owner"`
	Position uint64 `json:"position"`
	// Code is the digest of the one that confirms the address, until CodeExpires.
	Code        string `json:"code,omitempty"`
	CodeExpires int64  `json:"code_expires,omitzero"`
}

// public returns what the client is shown.
func (r *record) public() api.Notification {
	n := r.Notification
	if hook, err := url.Parse(n.Address); n.Medium == api.Chat && err == nil {
		n.Address = hook.Scheme + "://" + hook.Host + "/..."
	}
	return n
}

// Config is what a Service is made of.
type Config struct {
	Store      store.Store
	Agreements *negotiation.Service
	// Mail is nil if the service sends none.
	Mail *Mail
	// Allowed is where chat hooks may be, and Transport carries the calls to them.
	Allowed   egress.List
	Transport http.RoundTripper
	// URL is where people reach the service.
	URL   string
	Now   func() time.Time
	NewID func() string
	Log   *slog.Logger
}

// Service keeps the addresses. Each that is confirmed has a goroutine that tells it.
type Service struct {
	config Config
	web    *http.Client
	work   *background.Group

	mu         sync.Mutex
	recipients map[string]*recipient    // by id
	codes      map[string]*rate.Limiter // by client
}

type recipient struct {
	record // On, Position and Problem need Service.mu
	stop   context.CancelFunc
}

// Start resumes the messages to the stored addresses. The caller must Stop the service.
func Start(config Config) (*Service, error) {
	s := &Service{
		config:     config,
		web:        config.Allowed.Client(config.Transport),
		work:       background.NewGroup(),
		recipients: map[string]*recipient{},
		codes:      map[string]*rate.Limiter{},
	}
	err := table.Each(config.Store, store.Range{}, func(_ string, r *record) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.add(*r, strconv.FormatUint(r.Position, 10))
	})
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// Stop ends the deliveries, and waits for them.
func (s *Service) Stop() { s.work.Stop() }

// add takes in an address and, if it is confirmed, tells it of the events after a position. It needs s.mu.
func (s *Service) add(r record, after string) error {
	to := &recipient{record: r, stop: func() {}}
	if r.Confirmed {
		reader, err := s.config.Agreements.Feed(negotiation.Client{Name: r.Owner}, api.EventFilter{}, after)
		if err != nil {
			return err
		}
		to.Position = reader.Position
		var ctx context.Context
		ctx, to.stop = context.WithCancel(s.work.Context())
		s.work.Go(func(context.Context) {
			if err := s.follow(ctx, to, reader); ctx.Err() == nil {
				s.config.Log.Error("notifications have stopped", "id", r.ID, "error", err)
			}
		})
	}
	s.recipients[r.ID] = to
	return nil
}

// save needs s.mu.
func (s *Service) save(id string) store.Receipt {
	var b store.Batch
	table.Put(&b, id, &s.recipients[id].record)
	return s.config.Store.Submit(&b)
}

// check returns a request as it is stored, or the Fault that refuses it.
func (s *Service) check(request api.NotificationRequest) (api.NotificationRequest, error) {
	for _, occasion := range request.On {
		if !slices.Contains(api.Occasions, occasion) {
			return request, agreement.Invalid.In("on", "%.40q is not one of start, end, risk and failure", occasion)
		}
	}
	request.On = slices.DeleteFunc(slices.Clone(api.Occasions), func(o api.Occasion) bool {
		return len(request.On) > 0 && !slices.Contains(request.On, o)
	})
	request.Address = strings.TrimSpace(request.Address)
	if len(request.Address) > maxAddress {
		return request, agreement.Invalid.In("address", "it is longer than %d bytes", maxAddress)
	}
	switch request.Medium {
	case api.Chat:
		if s.config.Allowed.Check(request.Address) != nil {
			return request, agreement.Invalid.In("address", "it is not a URL that the admin has listed under allowed_addresses")
		}
		return request, nil
	case api.Email:
		if s.config.Mail == nil {
			return request, agreement.Forbidden.Fault("this service sends no email: its admin must name an SMTP server under mail")
		}
		// A name beside the address would be the client's own text in a header.
		if parsed, err := mail.ParseAddress(request.Address); err != nil || parsed.Address != request.Address {
			return request, agreement.Invalid.In("address", "%.100q is not a plain email address, such as ada@example.org", request.Address)
		}
		return request, nil
	}
	return request, agreement.Invalid.In("medium", "it must be email or chat")
}

// Create adds an address, or gives one that the client has other occasions. An email address that is
// not yet confirmed is sent a code.
func (s *Service) Create(ctx context.Context, client negotiation.Client, request api.NotificationRequest) (api.Notification, error) {
	request, err := s.check(request)
	if err != nil {
		return api.Notification{}, err
	}
	code := rand.Text()
	made, err := s.register(client.Name, request, code)
	if err != nil || made.Confirmed {
		return made, err
	}
	if err := s.config.Mail.send(ctx, request.Address, confirmation(client.Name, s.config.URL, code)); err != nil {
		s.config.Log.Warn("cannot send a confirmation", "error", err)
		return made, agreement.SiteRefused.Fault("the code could not be sent: %v", err)
	}
	return made, nil
}

func (s *Service) register(client string, request api.NotificationRequest, code string) (api.Notification, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	owned := s.owned(client)
	at := slices.IndexFunc(owned, func(to *recipient) bool { return to.Address == request.Address })
	if at >= 0 && owned[at].Confirmed {
		owned[at].On = request.On
		return owned[at].public(), s.save(owned[at].ID)()
	}
	r := record{Notification: api.Notification{NotificationRequest: request, Confirmed: request.Medium == api.Chat}, Owner: client}
	switch {
	case at >= 0:
		r.ID = owned[at].ID
	case len(owned) >= maxPerClient:
		return api.Notification{}, agreement.TooMany.Fault("you are told at %d addresses, which is the limit: remove one", maxPerClient)
	default:
		r.ID = s.config.NewID()
	}
	if !r.Confirmed {
		if !s.maySendCode(client) {
			return api.Notification{}, agreement.TooMany.Fault("you have had too many codes sent: try again in an hour")
		}
		r.Code = digest(code)
		r.CodeExpires = s.config.Now().Add(codeLife).Unix()
	}
	if err := s.add(r, feed.FromNow); err != nil {
		return api.Notification{}, err
	}
	return r.public(), s.save(r.ID)()
}

// maySendCode needs s.mu.
func (s *Service) maySendCode(client string) bool {
	if s.codes[client] == nil {
		s.codes[client] = rate.NewLimiter(rate.Every(codeInterval), codeBurst)
	}
	return s.codes[client].Allow()
}

func digest(code string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.ToUpper(strings.TrimSpace(code)))))
}

// Confirm starts the messages to the client's email address to which a code was sent.
func (s *Service) Confirm(client negotiation.Client, code string) (api.Notification, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, to := range s.owned(client.Name) {
		if to.Code != digest(code) || to.CodeExpires < s.config.Now().Unix() {
			continue
		}
		if to.Confirmed { // the call is being repeated
			return to.public(), nil
		}
		r := to.record
		r.Confirmed = true
		if err := s.add(r, feed.FromNow); err != nil {
			return api.Notification{}, err
		}
		return r.public(), s.save(r.ID)()
	}
	return api.Notification{}, agreement.Invalid.In("code", "it is not the last that was sent to an address of yours, or it is more than a day old")
}

// List returns the client's addresses, oldest first.
func (s *Service) List(client negotiation.Client) []api.Notification {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []api.Notification
	for _, to := range s.owned(client.Name) {
		all = append(all, to.public())
	}
	return all
}

// owned needs s.mu.
func (s *Service) owned(client string) []*recipient {
	var all []*recipient
	for _, to := range s.recipients {
		if to.Owner == client {
			all = append(all, to)
		}
	}
	slices.SortFunc(all, func(a, b *recipient) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// Delete removes one of the client's addresses, which is named by its id or by itself, and returns it.
func (s *Service) Delete(client negotiation.Client, name string) (api.Notification, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	to := s.recipients[name]
	for _, own := range s.owned(client.Name) {
		if own.Address == name {
			to = own
		}
	}
	if to == nil || to.Owner != client.Name && !client.Admin {
		return api.Notification{}, agreement.NotFound.Fault("you are not told at %.60q", name)
	}
	var b store.Batch
	table.Delete(&b, to.ID)
	for entry, err := range store.All(s.config.Store, string(memories), store.Range{Prefix: memoryKey(to.ID, "")}) {
		if err != nil {
			return api.Notification{}, err
		}
		memories.Delete(&b, entry.Key)
	}
	to.stop()
	delete(s.recipients, to.ID)
	return to.public(), s.config.Store.Submit(&b)()
}
