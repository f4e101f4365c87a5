package agreement

import (
	"strconv"
	"strings"
	"time"

	"github.com/beevik/etree"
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
	// Remedy words what is owed besides, or instead of, an amount.
	Remedy string `json:"remedy,omitempty"`
	// Interval says what it was assessed for.
	Interval string `json:"interval"`
}

// Owed words what the payer owes.
func (a Assessment) Owed() string {
	if a.Amount == 0 && a.Remedy != "" {
		return a.Remedy
	}
	return strings.Join(strings.Fields(a.Amount.String()+" "+a.Unit+" "+a.Remedy), " ")
}

// Element returns the violation as a p:Violation.
func (v Violation) Element() *etree.Element {
	e := newFinding("Violation", v.ID, v.Guarantee, v.Time)
	e.CreateAttr("party", v.Party)
	if v.Importance != 0 {
		e.CreateAttr("importance", strconv.FormatInt(v.Importance, 10))
	}
	Parley.AddText(e, "Evidence", v.Evidence)
	for _, a := range v.Penalties {
		e.AddChild(a.Element())
	}
	return e
}

// Element returns the assessment as a p:Assessment.
func (a Assessment) Element() *etree.Element {
	e := newFinding("Assessment", a.ID, a.Guarantee, a.Time)
	e.CreateAttr("kind", string(a.Kind))
	e.CreateAttr("payer", a.Payer)
	e.CreateAttr("amount", a.Amount.String())
	e.CreateAttr("posted", a.Posted.String())
	setOptional(e, "unit", a.Unit)
	setOptional(e, "remedy", a.Remedy)
	e.CreateAttr("interval", a.Interval)
	return e
}

func newFinding(tag, id, guarantee string, at time.Time) *etree.Element {
	e := Parley.New(tag)
	e.CreateAttr("id", id)
	e.CreateAttr("guarantee", guarantee)
	setTime(e, "time", at)
	return e
}
