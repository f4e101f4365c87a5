package metasched

import (
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/metasched/plan"
)

// thinkingTime is how long, in seconds, an alternative stays bookable if nobody
// else takes its room.
const thinkingTime = 5 * 60

// refuse returns the fault for a plan that is late. Its alternative is the same
// offer with the deadlines moved just far enough.
func refuse(o *order, late sketch) error {
	task := &o.workflow.Tasks[late.Late]
	fault := agreement.DoesNotFit.In(task.Place(), "it would end at %s, after its deadline of %s",
		formatTime(late.Placements[late.Late].End), formatTime(task.Deadline))
	if o.Offer == nil {
		return fault // no client is asking
	}

	plans := []*plan.Plan{late.Plan}
	if late.Start < late.Now+thinkingTime {
		delayed := late.Request
		delayed.Now, delayed.Effort = late.Now+thinkingTime, plan.Default
		if later, err := plan.Pack(delayed); err == nil {
			plans = append(plans, later)
		}
	}
	ends, last := make(map[string]int64, len(o.workflow.Tasks)), int64(0)
	for _, p := range plans {
		for i, placed := range p.Placements {
			name := o.workflow.Tasks[i].Name
			ends[name] = max(ends[name], placed.End)
		}
		last = max(last, p.End)
	}

	draft := o.Offer.Draft()
	draft.MoveWindows(func(scope []string, w agreement.Window) agreement.Window {
		end := last
		if len(scope) > 0 {
			end = ends[slices.MaxFunc(scope, func(a, b string) int { return int(ends[a] - ends[b]) })]
		}
		if !w.Deadline.IsZero() && w.Deadline.Time.Unix() < end {
			w.Deadline = xsd.At(utc(end))
		}
		return w
	})
	if offer, err := draft.Offer(); err == nil {
		fault.Alternative = &agreement.Agreement{Offer: offer, Status: late.outline(o)}
	}
	return fault
}
