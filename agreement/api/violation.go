package api

import (
	"strings"
	"time"
)

// The parties to a guarantee.
const (
	ProviderParty = "ServiceProvider"
	ConsumerParty = "ServiceConsumer"
)

// Violation is the record of one time that a guarantee was broken.
type Violation struct {
	ID         string       `json:"id"`
	Time       time.Time    `json:"time"`
	Guarantee  string       `json:"guarantee"`
	Importance int64        `json:"importance,omitzero"`
	Party      string       `json:"party"` // at fault
	Evidence   string       `json:"evidence"`
	Penalties  []Assessment `json:"penalties,omitempty"`
}

// AssessmentKind tells penalties from rewards.
type AssessmentKind string

// The kinds of assessment.
const (
	Penalty AssessmentKind = "penalty"
	Reward  AssessmentKind = "reward"
)

// Assessment is a penalty or a reward that has fallen due.
type Assessment struct {
	ID        string         `json:"id"` // unique in the service
	Time      time.Time      `json:"time"`
	Guarantee string         `json:"guarantee"`
	Kind      AssessmentKind `json:"kind"`
	Payer     string         `json:"payer"` // a party
	Amount    Money          `json:"amount"`
	Unit      string         `json:"unit,omitempty"`
	// Posted is how much of it the ledger has charged.
	Posted Money `json:"posted,omitzero"`
	// Remedy describes anything that is owed besides, or instead of, an amount.
	Remedy string `json:"remedy,omitempty"`
	// Interval describes the period or the occurrences for which it was assessed.
	Interval string `json:"interval"`
}

// Owed describes the amount and the remedy that the payer owes.
func (a Assessment) Owed() string {
	if a.Amount == 0 && a.Remedy != "" {
		return a.Remedy
	}
	return strings.Join(strings.Fields(a.Amount.String()+" "+a.Unit+" "+a.Remedy), " ")
}
