package webhook

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation/feed"
	"parley.example/parley/negotiation/outbox"
)

// follow delivers a feed until ctx ends or the store fails.
func (s *Service) follow(ctx context.Context, h *hook, reader *feed.Reader) error {
	for {
		events, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		for _, e := range events {
			if err := s.deliver(ctx, h, e); err != nil {
				return err
			}
		}
	}
}

// deliver sends an event until the receiver takes it.
func (s *Service) deliver(ctx context.Context, h *hook, e api.Event) error {
	body, err := json.Marshal(e)
	if err != nil {
		return err
	}
	for attempts := 1; ; attempts++ {
		m := outbox.Message{Address: h.URL, Body: body, Header: sign(h.Key, e.ID, s.config.Now(), body)}
		err := m.Send(ctx, s.client)
		s.note(h, e.ID, err)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(time.Duration(outbox.Pause(attempts)) * time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// note records how an attempt went. It does not wait for the store: if a position
// is lost, some events are only sent again.
func (s *Service) note(h *hook, event uint64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		h.Problem = strings.ToValidUTF8(err.Error(), "?")
		return
	}
	h.Position = event
	h.Problem = ""
	if s.hooks[h.ID] != nil { // a deleted webhook must not be stored again
		s.save(&h.record)
	}
}

// sign returns the headers of the Standard Webhooks convention.
func sign(key []byte, event uint64, now time.Time, body []byte) http.Header {
	id := strconv.FormatUint(event, 10)
	timestamp := strconv.FormatInt(now.Unix(), 10)
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return http.Header{
		"Content-Type": {"application/json"}, "Webhook-Id": {id}, "Webhook-Timestamp": {timestamp},
		"Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}
}
