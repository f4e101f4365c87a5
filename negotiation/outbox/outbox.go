// Package outbox delivers HTTP messages at least once. A message is written in
// the same batch as the change that it tells of, and is sent until its receiver
// takes it.
package outbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"parley.example/parley/internal/agenda"
	"parley.example/parley/internal/egress"
	"parley.example/parley/internal/store"
)

const table store.Table[Message] = "outbox" // by agenda.Key

const (
	timeout  = 10 * time.Second
	maxPause = 5 * 60 // seconds
)

// Message is a POST.
type Message struct {
	Address  string      `json:"address"`
	Header   http.Header `json:"header"`
	Body     []byte      `json:"body"`
	Attempts int         `json:"attempts,omitzero"`
}

// Send makes one attempt. Only a 2xx counts as delivered.
func (m *Message) Send(ctx context.Context, client *http.Client) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.Address, bytes.NewReader(m.Body))
	if err != nil {
		return err
	}
	request.Header = m.Header
	// A redirect would turn the POST into a GET, and lose the message.
	once := *client
	once.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := once.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return egress.Explain(failed.Err) // the URL may be the receiver's secret
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %s", response.Status)
	}
	return nil
}

// Pause returns the seconds to wait after so many attempts have failed.
func Pause(attempts int) int64 { return min(int64(1)<<min(attempts-1, 16), maxPause) }

// Outbox is the messages that have not been delivered.
type Outbox struct {
	store  store.Store
	client *http.Client
	now    func() time.Time
	log    *slog.Logger
	agenda *agenda.Agenda
}

// New returns the outbox of a store.
func New(s store.Store, client *http.Client, now func() time.Time, log *slog.Logger) *Outbox {
	return &Outbox{s, client, now, log, agenda.New(s, string(table), now, log)}
}

// Put adds a message, under an id of its own, to a batch. Call Wake once that is durable.
func (o *Outbox) Put(b *store.Batch, id string, m *Message) { table.Put(b, agenda.Key(0, id), m) }

// Wake has new messages sent.
func (o *Outbox) Wake() { o.agenda.WakeBy(0) }

// Run delivers messages until ctx ends.
func (o *Outbox) Run(ctx context.Context) { o.agenda.Run(ctx, o.deliver) }

func (o *Outbox) deliver(ctx context.Context, key string) error {
	m, err := table.Get(o.store, key)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	var b store.Batch
	table.Delete(&b, key)
	if err := m.Send(ctx, o.client); err != nil {
		_, id := agenda.Split(key)
		m.Attempts++
		o.log.Warn("a message was not delivered, and will be sent again", "id", id, "attempts", m.Attempts, "error", err)
		table.Put(&b, agenda.Key(o.now().Unix()+Pause(m.Attempts), id), m)
	}
	return o.store.Submit(&b)()
}
