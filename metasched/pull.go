package metasched

import (
	"context"
	"slices"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/placement"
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
	if len(s.freed) > 0 {
		if err := s.save(ctx); err != nil {
			return false, err
		}
	}
	if table.Open() > pullAllUpTo && table.Runs > 0 && table.Finished < table.Open() {
		moved, err := pl.pull(ctx, true)
		if err != nil || moved || table.PullAt != 0 || pl.isBusy() {
			return moved, err
		}
	}
	table.Finished = 0
	return pl.pull(ctx, false)
}

// isBusy reports whether a program of the agreement is running, or about to.
func (pl puller) isBusy() bool {
	s := pl.step
	return slices.ContainsFunc(s.table.Current(s.now), func(i int) bool {
		task := s.table.Tasks[i]
		return task.Phase.Active() || task.Phase == api.Waiting && task.Start <= s.now && !s.table.Blocked(i)
	})
}

// pull books one move earlier, of all tasks or only of those that can start now.
func (pl puller) pull(ctx context.Context, readyOnly bool) (moved bool, err error) {
	s := pl.step
	r, err := s.requestAgain(ctx, placement.PullForward)
	if agreement.CodeOf(err) != "" {
		s.table.PullAt = s.now + pullRetry
		return false, nil
	}
	if err != nil {
		return false, err
	}
	r.ReadyOnly = readyOnly
	if !readyOnly {
		r.QueuedBefore = s.record.Created
	}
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
	if !readyOnly { // those that start now announce that instead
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
