package metasched

import (
	"context"
	"sync"

	"parley.example/parley/internal/background"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/negotiation"
	"parley.example/parley/slottable"
)

// The events of reconciliation.
const (
	ReservationLost   = "reservation.lost"
	ReservationRemade = "reservation.remade"
)

// owners is the door through which the sites reach the agreements.
type owners struct{ provider *Provider }

var _ sites.Owners = owners{}

func (o owners) Apply(ctx context.Context, change *negotiation.Change) error {
	return o.provider.lifecycle.Apply(ctx, change)
}

func (o owners) LeaseEnded(change *negotiation.Change, r *sites.Reservation) {
	o.provider.usage.ArchiveLease(change, r)
}

func (o owners) Notify(id string) { o.provider.nudger.nudge(id) }

func (o owners) SiteGone(ctx context.Context, name string) error {
	o.provider.booker.turns.Delete(name)
	return o.provider.dispatcher.RemoveSite(ctx, name)
}

// Attend runs the site's programs, and offers the room that comes free there.
func (o owners) Attend(ctx context.Context, site *sites.Site) {
	p := o.provider
	select {
	case <-p.sites.Guard.Confirmed():
	case <-ctx.Done():
		return
	}
	var runner sync.WaitGroup
	defer runner.Wait()
	if site.Executor != nil {
		runner.Go(func() { p.dispatcher.Serve(ctx, site.Name, site.GuardedExecutor()) })
	}
	(&sweeper{provider: p, site: site}).run(ctx)
}

func (o owners) Mend(ctx context.Context, id string, mend func(isHold bool) (*sites.Finding, error)) error {
	return o.provider.lifecycle.Update(ctx, id, func(record *negotiation.Record) (*negotiation.Change, error) {
		finding, err := mend(record.Hold != nil)
		if finding == nil || err != nil {
			return nil, err
		}
		s, err := o.provider.beginLinked(record)
		if err != nil {
			return nil, err
		}
		s.takeIn(finding)
		return s.close()
	})
}

// takeIn records what reconciliation has found of a reservation, and has the agreement take a step.
func (s *step) takeIn(finding *sites.Finding) {
	r, lost := finding.Reservation, finding.Reservation.State == sites.Lost
	for i, task := range s.table.Tasks {
		if task.Reservation != r.Key || task.Freed || task.Over(s.now) {
			continue
		}
		task.ReservationName = r.Name
		if lost {
			task.Lost = true
			task.Reason = finding.Detail
			// With no deadline and no leave to move, the task has no other time either.
			asked := &s.table.Workflow.Tasks[i]
			s.table.Bar(r.Site, r.Span, !asked.Flexible && asked.Deadline == slottable.Never)
		}
		s.table.Changed(i)
	}
	s.change.Merge(finding.Change)
	if lost {
		s.announce(ReservationLost, finding.Detail)
	} else {
		s.announce(ReservationRemade, finding.Detail)
	}
	s.dueNow = true
}

// nudger has agreements take a step soon, whether or not they are due. Nudges that
// arrive before the step begins count as one.
type nudger struct {
	work *background.Group
	// step calls begun once it has the agreement's turn, or never if it fails before that.
	step func(ctx context.Context, id string, begun func())

	mu      sync.Mutex
	waiting map[string]bool
}

func newNudger(work *background.Group, step func(context.Context, string, func())) *nudger {
	return &nudger{work: work, step: step, waiting: map[string]bool{}}
}

func (n *nudger) nudge(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.waiting[id] {
		return
	}
	n.waiting[id] = true
	n.work.Go(func(ctx context.Context) {
		begun := sync.OnceFunc(func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			delete(n.waiting, id)
		})
		defer begun()
		n.step(ctx, id, begun)
	})
}
