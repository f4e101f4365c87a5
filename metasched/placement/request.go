// Package placement turns a request and snapshots of the sites into a proposal:
// a place for each task, the reservations that it takes, and what it costs. If
// there is none, it says why, and what would fit instead.
//
// It is pure. It holds no lock, calls no site, reads no clock and changes none of its
// inputs, so a proposal may be stale by the time that it is claimed. Package plan does
// the search. This package decides what the planner may move, and what its result means.
package placement

import (
	"maps"
	"slices"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/metasched/workflow"
)

// Kind says why an agreement is being placed.
type Kind int

// The kinds of request. All but New have a Prior.
const (
	New         Kind = iota
	Renegotiate      // the client asks for other terms
	Rebook           // a tenant needs more blocks, or longer ones
	Repair           // some tasks cannot keep their places
	PullForward      // room has come free, so flexible tasks may start sooner
	Extend           // running programs need more time
	Roll             // a standing series needs its next date
)

// KeepsTerms reports whether the agreement keeps its tasks, and only their places change.
func (k Kind) KeepsTerms() bool { return k == Repair || k == PullForward || k == Extend }

// AskedFor reports whether the client has asked for the placement, and waits for the answer.
func (k Kind) AskedFor() bool { return k == New || k == Renegotiate }

// leavesFaults reports whether the tasks that have a fault stay as they are, unless Request.Repairs names them.
func (k Kind) leavesFaults() bool { return k == Repair || k == Extend || k == Roll }

// RepairLevel is how far a repair may go for one task. A new kind of repair is a new
// level: pinner.pinTask says what the level sets free, and the provider's diagnose when it is tried.
type RepairLevel int

// The levels of repair, from the mildest up.
const (
	NoRepair  RepairLevel = iota
	SpareNode             // other nodes in the same reservation
	SameTime              // any site, at the same time
	AnyTime               // any site and time that the task's terms allow
)

// Reading is the workflow that an offer becomes once its choices are made.
type Reading struct {
	Workflow  *workflow.Workflow
	Selection workflow.Selection
	// GateEnds is when each agreement that the workflow waits for is expected to end.
	GateEnds map[string]int64
}

// Request is what to place.
type Request struct {
	Kind       Kind
	ID, Client string // a quote has no ID
	// HeldUntil is set for a hold, to a time by which it is accepted or gone.
	HeldUntil int64
	// Offer is nil unless a client has sent terms that describe the tasks.
	Offer *agreement.Document
	// Options is how many options each open choice of the offer has. While there are
	// any, Reading has no Workflow.
	Options []int
	Reading
	// Read returns the reading that a selection makes of an offer.
	Read    func(*agreement.Document, workflow.Selection) (Reading, error)
	Effort  plan.Effort
	Account billing.Account
	Prior   *Prior

	// Repairs has the level for each task that a Repair is to place again, by name.
	Repairs map[string]RepairLevel
	// Extensions has the seconds that each task of an Extend is to gain, by name.
	Extensions map[string]int64
	// AgreedCost is what retries and overruns may add to the cost, since the client's terms ask for them.
	AgreedCost api.Money
	// ReadyOnly limits a PullForward to the programs that can start now, with no call to a site.
	ReadyOnly bool
	// Vacated are reservations that the snapshots still count, and whose room a ReadyOnly
	// pull may use. They are held at built-in sites, outside leases.
	Vacated []*sites.Reservation
	// QueuedBefore is for the snapshots' sites.Query.
	QueuedBefore int64

	// Excluded has the Faults of sites that must not be used, and Refused the claims
	// that sites have just refused. Both are by site.
	Excluded map[string]error
	Refused  map[string][]adapters.Claim
	// Abandoned, once it is closed, ends the search with context.Canceled.
	Abandoned <-chan struct{}
}

// Prior is the live agreement that is being placed again.
type Prior struct {
	*timetable.Timetable // with its Workflow
	// Reservation returns the reservation with a key, or nil if there is none.
	Reservation func(site, key string) *sites.Reservation
}

// Exclude rules a site out, and reports whether that is new.
func (r *Request) Exclude(site string, fault error) bool {
	if r.Excluded == nil {
		r.Excluded = map[string]error{}
	}
	isNew := r.Excluded[site] == nil
	r.Excluded[site] = fault
	return isNew
}

// smallWorkflow is the most tasks that are planned too quickly to keep anybody waiting.
const smallWorkflow = 4

// Quick reports whether placing the request takes next to no time.
func (r *Request) Quick() bool {
	if r.ReadyOnly {
		return true
	}
	if len(r.Options) > 0 || r.Effort == plan.Best || r.Workflow.Repeat != nil || r.ceiling() != api.Overflow {
		return false
	}
	return len(r.Workflow.Tasks) <= smallWorkflow && len(r.Workflow.Groups) == len(r.Workflow.Tasks)
}

// Uses returns a function that reports whether any task could be placed at a site, or is there now.
func (r *Request) Uses() func(*sites.Site) bool {
	if len(r.Options) > 0 {
		return func(*sites.Site) bool { return true }
	}
	var wanted, had workflow.Reach
	if r.Prior != nil {
		had = r.Prior.Reach
	}
	if !r.Kind.KeepsTerms() {
		wanted = r.Workflow.Reach()
	}
	return func(s *sites.Site) bool {
		return wanted.Named[s.Name] || had.Named[s.Name] || (wanted.Anywhere || had.Anywhere) && !s.Team
	}
}

// ceiling returns the most that the sites may charge. A change that the client did
// not ask for costs no more than it has agreed to, and time alone is worth no money.
func (r *Request) ceiling() api.Money {
	switch {
	case r.Workflow.Budget != nil && r.Kind != PullForward:
		return *r.Workflow.Budget - r.Account.Spent
	case !r.Kind.AskedFor() && r.Kind != Roll:
		return r.Account.Escrowed.Plus(r.AgreedCost)
	}
	return api.Overflow
}

// World is what a request is placed in.
type World struct {
	Sites []*sites.Snapshot
	Now   int64
	// Bandwidth gives the bytes a second between two sites.
	Bandwidth func(from, to string) float64
	// NewKey returns a key for a reservation at a foreign site.
	NewKey func() string
}

// Placer places one request in one world. It remembers the choices that it has made,
// so that a refusal can be explained afterwards. It is not safe for concurrent use.
type Placer struct {
	Request
	World
	priorIndex map[string]int // of the prior tasks, by name; nil until it is needed
	envelopes  envelopeSet
	makesWay   bool // for an Extend: whether the agreement's waiting programs make way
}

// NewPlacer returns a placer, which has its own copy of the request.
func NewPlacer(r Request, w World) *Placer {
	r.Excluded = maps.Clone(r.Excluded)
	p := &Placer{Request: r, World: w}
	p.envelopes.placer = p
	if r.Prior != nil {
		p.addMissingSites()
	}
	return p
}

// addMissingSites stands in for the sites that a live agreement has used or named, and
// that no longer exist. Its other tasks can then still be placed.
func (p *Placer) addMissingSites() {
	for _, name := range slices.Concat(p.Prior.Sites(), slices.Sorted(maps.Keys(p.Prior.Reach.Named))) {
		if p.siteIndex(name, false) < 0 {
			missing := plan.Site{Name: name, Speed: 1, Unlisted: true, Closed: agreement.NeverFits.Fault("no longer exists")}
			p.Sites = append(slices.Clip(p.Sites), &sites.Snapshot{Site: missing})
		}
	}
}

// siteIndex returns the index of a site's snapshot, or of its lease's, or -1.
func (p *Placer) siteIndex(name string, leased bool) int {
	return slices.IndexFunc(p.Sites, func(s *sites.Snapshot) bool { return s.Name == name && s.Leased == leased })
}

// siteOf returns the index of the snapshot in which a prior task lies.
func (p *Placer) siteOf(task *timetable.Task) int {
	if i := p.siteIndex(task.Site, task.Leased); i >= 0 {
		return i
	}
	return p.siteIndex(task.Site, false) // a lease that was withdrawn
}

// priorTask returns the prior task with a name and what it asked for, or nils.
func (p *Placer) priorTask(name string) (*timetable.Task, *workflow.Task) {
	if p.Prior == nil {
		return nil, nil
	}
	if p.priorIndex == nil {
		p.priorIndex = make(map[string]int, len(p.Prior.Tasks))
		for i, task := range p.Prior.Tasks {
			p.priorIndex[task.Name] = i
		}
	}
	i, found := p.priorIndex[name]
	if !found {
		return nil, nil
	}
	return p.Prior.Tasks[i], &p.Prior.Workflow.Tasks[i]
}

// reservationOf returns the reservation that a prior task still holds, or nil.
func (p *Placer) reservationOf(task *timetable.Task) *sites.Reservation {
	if task.Freed {
		return nil
	}
	return p.Prior.Reservation(task.Site, task.Reservation)
}
