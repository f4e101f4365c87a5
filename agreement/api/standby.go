package api

import (
	"fmt"
	"time"
)

// Redundancy says how a standby uses a second site.
type Redundancy string

// The kinds of redundancy.
const (
	Single  Redundancy = ""
	Backup  Redundancy = "backup"  // it runs if the first fails
	Replica Redundancy = "replica" // both run, and the first result wins
)

// StandbyStatus is a standby's promise, the capacity that backs it, and the counts of its runs.
type StandbyStatus struct {
	Application string `json:"application"`
	// From and Until bound the triggers.
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	// Within is in seconds, and is zero if only the quality is promised.
	Within     float64     `json:"within,omitzero"`
	Redundancy Redundancy  `json:"redundancy,omitempty"`
	Provisions []Provision `json:"provisions"` // the first, and then any backup or replica
	Runs       int         `json:"runs"`
	Met        int         `json:"met"`
	Missed     int         `json:"missed"`
}

// Provision is where and how a standby's runs take place. Lengths are in seconds.
type Provision struct {
	Configuration string `json:"configuration"`
	Site          string `json:"site"`
	Quality       int64  `json:"quality"`
	// Share is a percentage of the time that one core has for applications. Zero means whole cores.
	Share int64 `json:"share,omitzero"`

	Dispatch float64 `json:"dispatch"`
	Eviction float64 `json:"eviction"`
	Staging  float64 `json:"staging"`
	Compute  float64 `json:"compute"`
	Margin   float64 `json:"margin"`

	// Confidence is the estimated chance that a run ends in time. Samples counts the runs behind
	// the estimate.
	Confidence float64 `json:"confidence"`
	Samples    int     `json:"samples"`
}

// Overhead returns the time in which a run does not compute.
func (p Provision) Overhead() float64 { return p.Dispatch + p.Eviction + p.Staging }

// Total returns how long after its trigger a run is promised to end.
func (p Provision) Total() float64 { return p.Overhead() + p.Compute + p.Margin }

func (s *StandbyStatus) remarks() []string {
	promise := "with no bound on their time"
	if s.Within > 0 {
		promise = fmt.Sprintf("each within %g s of its trigger", s.Within)
	}
	all := []string{fmt.Sprintf("Runs of %s from %s to %s, %s", s.Application, s.From.Format(time.RFC3339), s.Until.Format(time.RFC3339), promise)}
	for i, p := range s.Provisions {
		role := "Configuration"
		size := "whole cores"
		if i > 0 {
			role = "As a " + string(s.Redundancy) + ", configuration"
		}
		if p.Share > 0 {
			size = fmt.Sprintf("a share of %d%%", p.Share)
		}
		all = append(all,
			fmt.Sprintf("%s %s (quality %d) at %s on %s; confidence %.0f%% from %d runs", role, p.Configuration, p.Quality, p.Site, size, 100*p.Confidence, p.Samples),
			fmt.Sprintf("  dispatch %.2f + eviction %.2f + staging %.2f + compute %.2f + margin %.2f = %.2f s", p.Dispatch, p.Eviction, p.Staging, p.Compute, p.Margin, p.Total()))
	}
	if s.Runs > 0 {
		all = append(all, fmt.Sprintf("%d runs: %d met the guarantee, and %d missed it", s.Runs, s.Met, s.Missed))
	}
	return all
}

// Run is one use of a standby, wherever it takes place.
type Run struct {
	Number    int       `json:"number"`
	Phase     Phase     `json:"phase"`
	Triggered time.Time `json:"triggered"`
	// Outside says why the guarantee does not cover it, if it does not.
	Outside string    `json:"outside,omitempty"`
	Due     time.Time `json:"due,omitzero"`
	// Began and Ended are the times of the attempt whose result was taken.
	Began      time.Time   `json:"began,omitzero"`
	Ended      time.Time   `json:"ended,omitzero"`
	Site       string      `json:"site,omitempty"`
	ExitCode   *int        `json:"exit_code,omitzero"`
	Milestones []Milestone `json:"milestones,omitempty"`
	Verdict    RunVerdict  `json:"verdict,omitempty"`
	// Party and Cause say who is at fault if it missed or failed, and why.
	Party string `json:"party,omitempty"`
	Cause string `json:"cause,omitempty"`
}

// Milestone is a stage that a run reports by printing a text.
type Milestone struct {
	Name    string `json:"name"`
	Reached bool   `json:"reached"`
}

// RunVerdict says whether a run kept the guarantee.
type RunVerdict string

// The verdicts on a run.
const (
	Met    RunVerdict = "met"
	Missed RunVerdict = "missed"
	// Uncovered is for a run that was outside the guarantee, or was terminated in time.
	Uncovered RunVerdict = "uncovered"
)
