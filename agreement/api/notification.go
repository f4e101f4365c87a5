package api

// Medium is how a person is told of their work.
type Medium string

// The media.
const (
	Email Medium = "email"
	Chat  Medium = "chat" // a hook that takes {"text": ...}, as Slack's do
)

// Occasion is something that a person may want to be told of.
type Occasion string

// The occasions.
const (
	OnStart   Occasion = "start"
	OnEnd     Occasion = "end"
	OnRisk    Occasion = "risk"
	OnFailure Occasion = "failure"
)

// Occasions lists them all.
var Occasions = []Occasion{OnStart, OnEnd, OnRisk, OnFailure}

// NotificationRequest says where a client wants to be told of its agreements.
type NotificationRequest struct {
	Medium Medium `json:"medium"`
	// Address is an email address, or a hook's URL. A URL is a secret, so answers have only its host.
	Address string `json:"address"`
	// On is empty for all occasions.
	On []Occasion `json:"on,omitempty"`
}

// Notification is an address at which a client is told of its agreements.
type Notification struct {
	ID string `json:"id"`
	NotificationRequest
	// Confirmed is false until the code that was sent to an email address has come back. Until then, nothing else is sent.
	Confirmed bool `json:"confirmed"`
	// Problem says why the last attempt failed.
	Problem string `json:"problem,omitempty"`
}

// Confirmation is the code that was sent to an email address.
type Confirmation struct {
	Code string `json:"code"`
}
