package placement

import (
	"cmp"
	"errors"
	"fmt"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/workflow"
)

// ThinkingTime is how many seconds an alternative stays bookable, if nobody else takes its room.
const ThinkingTime = 5 * 60

// lateError reports a plan that misses a deadline.
type lateError struct{ sketch }

func (*lateError) Error() string { return "the plan is late" }

// blockedError reports a task that cannot have its new size or length where it is.
type blockedError struct {
	task      *workflow.Task
	site      int
	start     int64
	latestEnd int64 // for its new size; start if that is not free at all
	overhead  int64 // the seconds of its place that the site needs to start it
}

func (e *blockedError) Error() string { return e.task.Place() + " does not fit in its place" }

// explainer words why a placer found no place for its request.
type explainer struct{ placer *Placer }

// Explain turns an error of Propose or Quote into the Fault for the client, with its
// cause and the nearest alternative. That takes another plan, so it is a step of its own.
func (p *Placer) Explain(err error) error {
	e := explainer{placer: p}
	if late, ok := errors.AsType[*lateError](err); ok {
		return e.explainLate(late.sketch)
	}
	if blocked, ok := errors.AsType[*blockedError](err); ok {
		return e.explainBlocked(blocked)
	}
	if noTime, ok := errors.AsType[*plan.NoTimeError](err); ok && (p.Kind.AskedFor() || p.Kind == Roll) {
		fault := *noTime.Fault
		fault.Cause += e.obstacles(noTime.Task, func(int) int64 { return max(p.Now, noTime.Task.NotBefore) }).Clauses()
		return &fault
	}
	return err
}

func (e explainer) explainLate(late sketch) error {
	p := e.placer
	task, placed := &late.problem.Workflow.Tasks[late.Late], late.Placements[late.Late]
	fault := agreement.DoesNotFit.In(task.Place(), "it would end at %s, after its deadline of %s", api.FormatTime(placed.End), api.FormatTime(task.Deadline))
	if placed.End <= task.Deadline {
		fault = agreement.DoesNotFit.In(task.Place(), "it would start at %s, not at %s", api.FormatTime(placed.Start), api.FormatTime(task.StartBy))
	}
	var delay api.Delay
	if p.Kind.AskedFor() || p.Kind == Roll {
		delay = e.causeOfDelay(late)
	}
	fault.Cause += delay.Clauses()
	if placed.End > task.Deadline {
		fault.Late = &api.Lateness{End: api.Time(placed.End), Deadline: api.Time(task.Deadline), Delay: delay}
	}
	if p.Offer != nil && task.Date == "" { // a later deadline would be for all the dates of a series
		fault.Alternative = p.alternative(e.withLaterDeadlines(late), late)
	}
	return fault
}

// alternative returns a draft with its plan, or nil if the draft is no valid offer.
func (p *Placer) alternative(draft *agreement.Draft, s sketch) *agreement.Agreement {
	offer, err := draft.Offer()
	if err != nil {
		return nil
	}
	return &agreement.Agreement{Offer: offer, Status: p.outline(s)}
}

// withLaterDeadlines returns the offer with its deadlines moved just far enough for a
// late plan, and for the plan that it would get after ThinkingTime.
func (e explainer) withLaterDeadlines(late sketch) *agreement.Draft {
	plans := []*plan.Plan{late.Plan}
	if late.Start < e.placer.Now+ThinkingTime {
		delayed := late.problem
		delayed.Now += ThinkingTime
		delayed.Effort = plan.Default
		if later, err := plan.Pack(delayed); err == nil {
			plans = append(plans, later)
		}
	}
	ends := make(map[string]int64, len(late.Placements))
	var last int64
	for _, candidate := range plans {
		for i, placed := range candidate.Placements {
			name := late.Workflow.Tasks[i].Name
			ends[name] = max(ends[name], placed.End)
		}
		last = max(last, candidate.End)
	}
	draft := e.placer.Offer.Draft()
	draft.MoveWindows(func(scope []string, w agreement.Window) agreement.Window {
		var end int64
		for _, name := range scope {
			end = max(end, ends[name])
		}
		if len(scope) == 0 {
			end = last
		}
		if !w.Deadline.IsZero() && w.Deadline.Time.Unix() < end {
			w.Deadline = xsd.At(api.Time(end))
		}
		return w
	})
	return draft
}

// explainBlocked words the refusal of a new size or length. Its alternative is the longest that fits.
func (e explainer) explainBlocked(b *blockedError) error {
	p := e.placer
	site, place := p.Sites[b.site], b.task.Place()
	if p.Kind != Renegotiate && p.Kind != Extend {
		return agreement.DoesNotFit.In(place, "%s has no spare node", site.Name)
	}
	if b.latestEnd == b.start && p.Kind == Extend {
		return agreement.DoesNotFit.In(place, "%s is taken after it", site.Name)
	}
	if b.latestEnd == b.start {
		return agreement.DoesNotFit.In(place, "its new size is not free at %s at %s: move it too", site.Name, api.FormatTime(b.start))
	}
	fault := agreement.DoesNotFit.In(place, "%s: the latest possible end is %s", obstacleAt(site, b.latestEnd, p.Now), api.FormatTime(b.latestEnd))
	if p.Offer == nil {
		return fault
	}
	draft := p.Offer.Draft()
	draft.SetLength(cmp.Or(b.task.Service, b.task.Name), b.latestEnd-b.start-b.overhead)
	offer, err := draft.Offer()
	if err != nil {
		return fmt.Errorf("draft an alternative: %w", err)
	}
	if status, err := p.quoteInstead(offer); err == nil {
		fault.Alternative = &agreement.Agreement{Offer: offer, Status: status}
	}
	return fault
}

// quoteInstead quotes an offer that differs from the request's in sizes, lengths or sites.
func (p *Placer) quoteInstead(offer *agreement.Document) (api.Status, error) {
	other := NewPlacer(p.Request, p.World)
	other.Offer = offer
	if len(other.Options) == 0 {
		var err error
		other.Reading, err = p.Read(offer, p.Selection)
		if err != nil {
			return api.Status{}, err
		}
	}
	return other.Quote()
}
