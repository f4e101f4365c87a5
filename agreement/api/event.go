package api

import (
	"time"
)

// EventType says what an event is about.
type EventType string

// StateChanged is the event whose Detail is an agreement's new state.
const StateChanged EventType = "agreement.state"

// Event is something that happened. IDs count up from 1, in the order in which
// changes landed. An event with no Owner is public.
type Event struct {
	ID        uint64    `json:"id"`
	Time      time.Time `json:"time"`
	Type      EventType `json:"type"`
	Agreement string    `json:"agreement"`
	Owner     string    `json:"owner"`
	Detail    string    `json:"detail,omitempty"`
	// Task and Phase are set in the events of a task. The phase is the one that it then had.
	Task  string `json:"task,omitempty"`
	Phase Phase  `json:"phase,omitempty"`
	// Guarantee is set in an event that gives a guarantee's new state.
	Guarantee  *GuaranteeStatus `json:"guarantee,omitzero"`
	Violation  *Violation       `json:"violation,omitzero"`
	Assessment *Assessment      `json:"assessment,omitzero"`
}

// Ends reports whether the event is the end of its agreement.
func (e Event) Ends() bool { return e.Type == StateChanged && State(e.Detail).Final() }

// EventFilter selects events. The zero value selects all of the client's own.
type EventFilter struct {
	Agreement string `json:"agreement,omitempty"`
	// Types are prefixes of event types. A public event is selected only if a prefix matches it.
	Types []string `json:"types,omitempty"`
	// Everyone selects other clients' events too. It is for admins.
	Everyone bool `json:"everyone,omitzero"`
}

// WebhookRequest says which events are to be posted where.
type WebhookRequest struct {
	URL string `json:"url"`
	EventFilter
}

// Webhook is an address to which events are posted.
type Webhook struct {
	ID string `json:"id,omitempty"`
	WebhookRequest
	// Secret signs the deliveries. It is shown once, when the webhook is made.
	Secret string `json:"secret,omitempty"`
	// Position is the id of the last event that was delivered. All earlier events were delivered too.
	Position uint64 `json:"position"`
	// Problem says why the last attempt failed.
	Problem string `json:"problem,omitempty"`
}
