package api

import (
	"fmt"
	"time"
)

// BagStatus is how a bag stands.
type BagStatus struct {
	Tally
	// Groups is set if the table names any.
	Groups []GroupTally `json:"groups,omitempty"`
	// Points is set in a quote. It lists the plans that no other plan beats in both end and cost.
	Points []Point `json:"points,omitempty"`
}

// Tally counts a bag's tasks by outcome. Any task that no other field counts is waiting.
type Tally struct {
	Tasks     int `json:"tasks"`
	Running   int `json:"running"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Skipped   int `json:"skipped"` // for lack of money or time, or since the agreement ended
}

// Open returns how many tasks are waiting or running.
func (t Tally) Open() int { return t.Tasks - t.Succeeded - t.Failed - t.Skipped }

// GroupTally counts the tasks of one group.
type GroupTally struct {
	Name string `json:"name"`
	Tally
}

// Point is the end and the cost of one way to run a bag.
type Point struct {
	End  time.Time `json:"end"`
	Cost Money     `json:"cost"`
}

func (t Tally) String() string {
	return fmt.Sprintf("%d tasks: %d waiting, %d running, %d succeeded, %d failed, %d skipped", t.Tasks, t.Open()-t.Running, t.Running, t.Succeeded, t.Failed, t.Skipped)
}

func (b *BagStatus) remarks() []string {
	all := []string{b.String()}
	for _, g := range b.Groups {
		all = append(all, fmt.Sprintf("Group %s has %s", g.Name, g.Tally))
	}
	for _, p := range b.Points {
		all = append(all, fmt.Sprintf("It can end by %s for %s", p.End.Format(time.RFC3339), p.Cost))
	}
	return all
}

// BagTask is how one task of a bag stands.
type BagTask struct {
	Name     string `json:"name"`
	Group    string `json:"group,omitempty"`
	Phase    Phase  `json:"phase"`
	Site     string `json:"site,omitempty"`
	Attempts int    `json:"attempts"`
	ExitCode *int   `json:"exit_code,omitzero"`
	Reason   string `json:"reason,omitempty"`
}
