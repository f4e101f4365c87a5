package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation/feed"
)

const (
	// heartbeat keeps proxies from closing a quiet stream.
	heartbeat = 15 * time.Second
	// readerPatience is how long a write may wait for a reader, which can resume later.
	readerPatience = 30 * time.Second
)

func (s *server) eventReader(c *call) (reader *feed.Reader, err error) {
	filter := api.EventFilter{Types: strings.FieldsFunc(strings.Join(c.query["type"], ","), func(r rune) bool { return r == ',' })}
	c.query.Del("type")
	filter.Agreement = c.take("agreement")
	filter.Everyone, err = c.takeBool("everyone")
	if err != nil {
		return nil, err
	}
	after := cmp.Or(c.request.Header.Get("Last-Event-ID"), c.take("after"))
	if unknown := slices.Sorted(maps.Keys(c.query)); len(unknown) > 0 {
		return nil, agreement.Malformed.In(unknown[0], "there is no such parameter")
	}
	return s.Agreements.Feed(c.client, filter, after)
}

func (s *server) streamEvents(c *call) error {
	c.preferJSON()
	reader, err := s.eventReader(c)
	if err != nil {
		return err
	}
	if err := s.linger(c); err != nil {
		return err
	}
	control := http.NewResponseController(c.writer)
	ctx, cancel := context.WithCancel(c.context())
	defer cancel()
	// The deadline frees a write that waits for its reader, but lets the stream end cleanly.
	defer context.AfterFunc(s.Streams, func() {
		cancel()
		_ = control.SetWriteDeadline(time.Now().Add(time.Second))
	})()
	header := c.writer.Header()
	header.Set("Content-Type", "text/event-stream")
	header.Set("Cache-Control", "no-store")
	header.Set("Connection", "close") // no later request inherits the deadline
	header.Set("X-Accel-Buffering", "no")
	// A reader that is cut off before its first event still learns where to resume.
	for text := fmt.Appendf(nil, "id: %d\n\n", reader.Position); ctx.Err() == nil && text != nil && s.Directory.Current(&c.caller); text = s.nextEvents(ctx, reader) {
		_ = control.SetWriteDeadline(time.Now().Add(readerPatience)) // not every writer has deadlines
		if _, err := c.writer.Write(text); err != nil || control.Flush() != nil {
			break
		}
	}
	return nil
}

// nextEvents returns what to write next, or nil if the stream is over.
func (s *server) nextEvents(ctx context.Context, reader *feed.Reader) (text []byte) {
	wait, cancel := context.WithTimeout(ctx, heartbeat)
	defer cancel()
	events, err := reader.Next(wait)
	if errors.Is(err, context.DeadlineExceeded) {
		return []byte(":\n\n")
	}
	if err != nil && ctx.Err() == nil {
		s.Log.Error("cannot read events", "error", err)
	}
	for _, e := range events {
		data, _ := json.Marshal(e) // it was decoded from JSON
		text = fmt.Appendf(text, "id: %d\nevent: %s\ndata: %s\n\n", e.ID, e.Type, data)
	}
	return text
}

func (s *server) createWebhook(c *call) error {
	c.preferJSON()
	var request api.WebhookRequest
	if err := readJSON(c, &request); err != nil {
		return err
	}
	made, err := s.Webhooks.Create(c.client, request)
	if err != nil {
		return err
	}
	c.writer.Header().Set("Cache-Control", "no-store")
	return reply(c, http.StatusCreated, made, infallible(agreement.WebhookElement))
}

func (s *server) listWebhooks(c *call) error {
	c.preferJSON()
	return replyPage(c, s.Webhooks.List(c.client), nil, infallible(agreement.WebhookElement))
}

func (s *server) deleteWebhook(c *call) error {
	c.preferJSON()
	deleted, err := s.Webhooks.Delete(c.client, c.pathValue("id"))
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, deleted, infallible(agreement.WebhookElement))
}
