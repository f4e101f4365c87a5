package timetable

import (
	"iter"
	"slices"
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// Schedule is what an agreement has besides its tasks.
type Schedule struct {
	Terms
	State
}

// Terms is the part of a schedule that only a booking changes. It can be as large as the workflow.
type Terms struct {
	Selection workflow.Selection `json:"selection,omitzero"`
	Chosen    []string           `json:"chosen,omitempty"`
	Declined  []string           `json:"declined,omitempty"`
	Promises  []workflow.Promise `json:"promises,omitempty"`
	Notes     []string           `json:"notes,omitempty"`
	Envelopes []api.Envelope     `json:"envelopes,omitempty"`
	// Blocks is the capacity that a tenant has asked for.
	Blocks []Block `json:"blocks,omitempty"`
}

// NewTerms returns the terms of a workflow that was read with a selection.
func NewTerms(w *workflow.Workflow, selection workflow.Selection) Terms {
	terms := Terms{Selection: selection, Chosen: w.Chosen, Declined: w.Declined, Promises: w.Promises, Notes: w.Notes}
	if len(selection.Skipped) > 0 && !selection.Standing {
		note := "dates left out, since they do not fit: " + strings.Join(selection.Skipped, ", ")
		terms.Notes = append(slices.Clip(terms.Notes), note)
	}
	return terms
}

// State is the small part of a schedule that any step may change.
type State struct {
	// Serial and Runs count the reservations and the runs that the agreement has ever had.
	Serial  int             `json:"serial"`
	Runs    int             `json:"runs,omitzero"`
	Account billing.Account `json:"account,omitzero"`
	Bars    []Bar           `json:"bars,omitempty"`
	// Announced is the time up to which the starts and ends of bare tasks have been announced.
	Announced int64 `json:"announced"`
	// Movable is the time under which the agreement is in the index of movable ones, or zero.
	Movable int64 `json:"movable,omitzero"`
	// Wake is when a tenant wants its next step, or zero.
	Wake int64 `json:"wake,omitzero"`
	// PullAt is when to try to move tasks earlier, or zero. It is stored with the
	// change that frees the room, so a crash cannot leave the agreement waiting.
	PullAt int64 `json:"pull_at,omitzero"`
	// RollAt is when a standing series next looks for dates to book. It is zero if there will be none.
	RollAt int64 `json:"roll_at,omitzero"`
	// Missed has the coming dates of a standing series that did not fit when they were last tried.
	Missed []MissedDate `json:"missed,omitempty"`
	// Finished counts the tasks that have ended since all waiting tasks were last moved earlier.
	Finished int `json:"finished,omitzero"`
	// RepairFrom is the task at which an unfinished round of repairs goes on, or zero.
	RepairFrom int `json:"repair_from,omitzero"`
	// LastLiable is the owner of the site that last failed the agreement. That owner
	// answers for a delay that cannot be traced to one task.
	LastLiable string `json:"last_liable,omitempty"`
}

// MissedDate is a date of a standing series that is not booked.
type MissedDate struct {
	Date  string `json:"date"`
	Cause string `json:"cause"`
}

func (m MissedDate) String() string { return m.Date + " is not booked: " + m.Cause }

// Bar is a site and a time that an agreement must keep out of.
type Bar struct {
	Site string `json:"site"`
	slottable.Span
}

// Bar keeps the agreement from a site during a span that the site's admin has taken from
// it. If forGood is set, it is kept from the site from then on.
func (s *State) Bar(site string, span slottable.Span, forGood bool) {
	if forGood {
		span.End = adapters.Idle - 1
	}
	if bar := (Bar{Site: site, Span: span}); !slices.Contains(s.Bars, bar) {
		s.Bars = append(s.Bars, bar)
	}
}

// Block is capacity that a tenant wants. It is booked as a bare task is.
type Block struct {
	Name   string          `json:"name"`
	Sites  []string        `json:"sites"`
	Demand adapters.Demand `json:"demand"`
	// Window is where it may lie.
	Window slottable.Span `json:"window"`
	// Seconds is its length. If Scaled is set, that is divided by the site's speed.
	Seconds int64 `json:"seconds"`
	Scaled  bool  `json:"scaled,omitzero"`
}

// WorkflowOf returns a workflow with one bare task for each block.
func WorkflowOf(blocks []Block, budget *api.Money) *workflow.Workflow {
	w := &workflow.Workflow{Budget: budget}
	for i, block := range blocks {
		task := workflow.Task{Name: block.Name, Sites: block.Sites, Demand: block.Demand, NotBefore: block.Window.Start, Deadline: block.Window.End}
		if block.Scaled {
			task.Runtimes = []agreement.Runtime{{Seconds: block.Seconds}}
		} else {
			task.Fixed = block.Seconds
		}
		w.Tasks = append(w.Tasks, task)
		w.Groups = append(w.Groups, []int{i})
	}
	return w
}

// Charges yields the time of the tasks that the client pays for.
func Charges(tasks []*Task, now int64) iter.Seq[billing.Use] {
	return func(yield func(billing.Use) bool) {
		for _, task := range tasks {
			if task.Hourly > 0 && task.Chargeable(now) && !yield(task.Use()) {
				return
			}
		}
	}
}
