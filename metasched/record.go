package metasched

import (
	"fmt"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// The provider's tables.
const (
	schedules    store.Table[schedule]    = "schedules"    // by agreement id
	tasks        store.Table[task]        = "tasks"        // by taskKey
	reservations store.Table[reservation] = "reservations" // by key
	runs         store.Table[run]         = "runs"         // by key, until each has ended
	checkpoints  store.Table[checkpoint]  = "checkpoints"  // by site
)

// schedule is what an agreement has besides its tasks.
type schedule struct {
	Selection workflow.Selection `json:"selection,omitzero"`
	Chosen    []string           `json:"chosen,omitempty"`
	Declined  []string           `json:"declined,omitempty"`
	Promises  []workflow.Promise `json:"promises,omitempty"`
	Notes     []string           `json:"notes,omitempty"`
	Serial    int                `json:"serial"`        // counts the reservations that it has ever had
	Runs      int                `json:"runs,omitzero"` // and its attempts
	Account   account            `json:"account,omitzero"`
	Bars      []bar              `json:"bars,omitempty"`
	Envelopes []api.Envelope     `json:"envelopes,omitempty"`
	// Announced is when it last told of bare tasks that began or ended.
	Announced int64 `json:"announced"`
	// Movable is its time in the table of that name, or zero.
	Movable int64 `json:"movable,omitzero"`
	// Blocks are what a tenant has asked for, and Wake is when it wants its next step.
	Blocks []Block `json:"blocks,omitempty"`
	Wake   int64   `json:"wake,omitzero"`
}

func newSchedule(w *workflow.Workflow, selection workflow.Selection) *schedule {
	s := &schedule{Selection: selection, Chosen: w.Chosen, Declined: w.Declined, Promises: w.Promises, Notes: w.Notes}
	if len(selection.Skipped) > 0 {
		s.Notes = append(slices.Clip(s.Notes), "dates left out, since they do not fit: "+strings.Join(selection.Skipped, ", "))
	}
	return s
}

// bar is a site and a time that an agreement must keep out of.
type bar struct {
	Site string `json:"site"`
	slottable.Span
}

// readReservations returns each reservation that the tasks point to, once.
func readReservations(r store.Reader, of []*task) ([]*reservation, error) {
	var all []*reservation
	seen := map[string]bool{}
	for _, t := range of {
		if seen[t.Reservation] {
			continue
		}
		seen[t.Reservation] = true
		found, err := reservations.Get(r, t.Reservation)
		if err != nil {
			return nil, fmt.Errorf("task %q: %w", t.Name, err)
		}
		all = append(all, found)
	}
	return all, nil
}

// reservation is capacity that we hold, mean to hold or have held at a site. At
// a built-in site it is only ever held.
type reservation struct {
	Key    string `json:"key"`
	Site   string `json:"site"`
	Owner  string `json:"owner"` // an agreement's id
	Client string `json:"client"`
	// HeldUntil is set if it was made for a hold, which by then is accepted or gone.
	HeldUntil int64  `json:"held_until,omitzero"`
	Lessee    string `json:"lessee,omitempty"` // set if it is within that client's lease
	State     state  `json:"state"`
	adapters.Claim
	// Pending is what the site may hold in place of Claim, while it is being
	// amended. Until that is settled, both count.
	Pending *adapters.Claim `json:"pending,omitzero"`

	// At a foreign site only.
	User adapters.User `json:"user,omitzero"`
	Name string        `json:"name,omitempty"` // the site's own
	Made int64         `json:"made,omitzero"`  // when the site last confirmed making it

	// Kept is until when the site keeps it, if that could not shorten it.
	Kept int64 `json:"kept,omitzero"`
	// Strays are claims that were given up, and that a late call may bring back.
	// Reach is the latest end among all that were.
	Strays []adapters.Claim `json:"strays,omitempty"`
	Reach  int64            `json:"reach,omitzero"`

	changed uint64 // the site's clock at the last change; not stored
}

func (r *reservation) foreign() bool { return adapters.IsKey(r.Key) }

// claims returns what the reservation counts for in our view of the site.
func (r *reservation) claims() []adapters.Claim {
	var all []adapters.Claim
	r.each(func(c adapters.Claim) { all = append(all, c) })
	return all
}

func claimsIn(book map[string]*reservation) (all []adapters.Claim) {
	for _, r := range book {
		all = append(all, r.claims()...)
	}
	return all
}

func (r *reservation) each(visit func(adapters.Claim)) {
	if r.State.occupies() {
		if visit(r.Claim); r.Pending != nil {
			visit(*r.Pending)
		}
		if rest := r.Claim; r.Kept > r.End {
			rest.Span = slottable.Span{Start: r.End, End: r.Kept}
			visit(rest)
		}
	}
}

func (r *reservation) lastEnd() int64 {
	if r.Pending != nil {
		return max(r.End, r.Kept, r.Pending.End)
	}
	return max(r.End, r.Kept)
}

func (r reservation) confirmed() reservation {
	r.HeldUntil = 0
	return r
}

// settled returns a copy that holds just the given claim.
func (r reservation) settled(c adapters.Claim) *reservation {
	if c.Start != r.Start {
		r.Kept = 0
	}
	r.Claim, r.Pending = c, nil
	return &r
}

// state is how far a reservation has come. It never goes back.
type state string

const (
	intended  state = "intended"  // recorded; the site may have it
	held      state = "held"      // committed with its agreement
	lost      state = "lost"      // removed or changed by the site's admin
	releasing state = "releasing" // a tombstone; the site may still have it
	released  state = "released"  // a tombstone; a late call could still bring it back
)

var stateOrder = map[state]int{intended: 0, held: 1, lost: 2, releasing: 3, released: 4}

// occupies reports whether the reservation counts against our view of the site.
func (s state) occupies() bool { return s != lost && s != released }

func (s state) tombstone() bool { return s == releasing || s == released }
