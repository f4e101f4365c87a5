package metasched

import (
	"context"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/placement"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/negotiation"
)

const (
	// pullAllUpTo is the most open tasks for which every pull moves all of them.
	pullAllUpTo = 16
	// pullRetry is how many seconds later a pull is tried again if a site has a change under way.
	pullRetry = 5
)

// puller moves one agreement's tasks into room that has come free, as a part of a step.
type puller struct{ step *step }

// run moves the agreement's flexible tasks earlier, and reports whether any has moved.
//
// Moving all the waiting tasks whenever one ends would cost a large workflow the square of
// its size. Such a workflow therefore moves only the programs that can start now. All are
// moved when as many have ended as are left, or when nothing else would happen.
func (pl puller) run(ctx context.Context) (moved bool, err error) {
	s := pl.step
	table := s.table
	if table.FirstMovable(s.now) == 0 {
		table.PullAt = 0
		return false, nil
	}
	hasFreed := len(s.freed) > 0
	if table.Open() > pullAllUpTo && table.Runs > 0 && table.Finished < table.Open() {
		moved, err := pl.startReady(ctx)
		if err != nil || moved || table.PullAt != 0 || pl.isBusy() {
			return moved, err
		}
	}
	if hasFreed {
		if err := s.save(ctx); err != nil {
			return false, err
		}
	}
	table.Finished = 0
	return pl.pull(ctx, func(r *request) { r.QueuedBefore = s.record.Created })
}

// startReady moves the programs that can start now. Where it can, it gives them the room of
// the tasks that have just ended, so that the ends and the starts need only one write to the store.
func (pl puller) startReady(ctx context.Context) (moved bool, err error) {
	s := pl.step
	vacated, err := s.dropFreed()
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(vacated, cannotHandOver) {
		vacated = nil
		if err := s.save(ctx); err != nil {
			return false, err
		}
	}
	return pl.pull(ctx, func(r *request) {
		r.ReadyOnly = true
		r.Vacated = vacated
	})
}

// cannotHandOver reports whether a reservation's end must be durable before its room is planned again.
func cannotHandOver(r *sites.Reservation) bool {
	return r.Foreign() || r.Lessee != "" || r.State != sites.Held
}

// isBusy reports whether a program of the agreement is running, or about to.
func (pl puller) isBusy() bool {
	s := pl.step
	return slices.ContainsFunc(s.table.Current(s.now), func(i int) bool {
		task := s.table.Tasks[i]
		return task.Phase.Active() || task.Phase == api.Waiting && task.Start <= s.now && !s.table.Blocked(i)
	})
}

// pull books one move earlier. The caller completes the request for it.
func (pl puller) pull(ctx context.Context, complete func(*request)) (moved bool, err error) {
	s := pl.step
	r, err := s.requestAgain(ctx, placement.PullForward)
	if agreement.CodeOf(err) != "" {
		s.table.PullAt = s.now + pullRetry
		return false, nil
	}
	if err != nil {
		return false, err
	}
	complete(r)
	s.table.PullAt = 0
	b, err := s.provider.booker.book(ctx, &r.Request)
	if agreement.CodeOf(err) != "" {
		return false, nil // the tasks keep the places that were agreed
	}
	if err != nil {
		return false, err
	}
	s.table.PullAt = b.RetryAt
	if len(b.Moves) == 0 {
		return false, nil
	}
	s.now = s.provider.now()
	s.commit(r, b)
	if !r.ReadyOnly { // those that start now announce that instead
		s.announceMoves(b.Moves, "room was freed")
	}
	return true, nil
}

// offerRoom lets an agreement move into room that has come free.
func (p *Provider) offerRoom(ctx context.Context, id string) error {
	return p.lifecycle.Update(ctx, id, func(record *negotiation.Record) (*negotiation.Change, error) {
		if record.State != api.Observed {
			return nil, nil
		}
		s, err := p.begin(record)
		if err != nil {
			return nil, err
		}
		pullAt := s.table.PullAt
		moved, err := puller{step: s}.run(ctx)
		if err != nil {
			return nil, err
		}
		if moved || s.table.PullAt != pullAt {
			return s.close()
		}
		s.cache()
		return nil, nil
	})
}
