package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
)

// Amend implements adapters.Scheduler.
func (c *Cluster) Amend(ctx context.Context, want adapters.Reservation) (adapters.Reservation, error) {
	if err := checkRequest(want); err != nil {
		return adapters.Reservation{}, err
	}
	l, err := c.knownLayout(ctx)
	if err != nil {
		return adapters.Reservation{}, err
	}
	all, err := c.readReservations(ctx)
	if err != nil {
		return adapters.Reservation{}, err
	}
	was, err := find(all, want.Key)
	if err != nil {
		return adapters.Reservation{}, fmt.Errorf("%w: %w", adapters.ErrDenied, err)
	}
	claims, err := l.claims(was)
	if err != nil {
		return adapters.Reservation{}, err
	}
	a := amendment{Cluster: c, layout: l, was: was, had: claims[0], want: want, neighbours: l.neighbours(all, want)}
	return a.apply(ctx)
}

// amendment is a change to one reservation. Slurm can give whole nodes other times
// and nodes, but a part of a node only other times, and those it does not check.
// Any other change deletes the reservation and makes it again, which takes one without jobs.
type amendment struct {
	*Cluster
	layout     *layout
	was        listed
	had        adapters.Claim
	want       adapters.Reservation
	neighbours []neighbour
}

func (a amendment) apply(ctx context.Context) (adapters.Reservation, error) {
	wasByCore := a.layout.byCore(a.was, a.had.Hosts)
	if !wasByCore && !a.want.Shared {
		return a.updateNodes(ctx)
	}
	retimed := a.had
	retimed.Span = a.want.Span
	suffices := retimed.Covers(a.want.Claim)
	if wasByCore && suffices && a.had.Cores-a.want.Cores < a.layout.slack(a.had) {
		held, err := a.updateTimes(ctx)
		if !errors.Is(err, adapters.ErrBusy) {
			return held, err
		}
	}
	held, err := a.remake(ctx)
	switch {
	case !errors.Is(err, errHasJobs):
		return held, err
	case !wasByCore: // it stays larger than it need be
		return a.updateNodes(ctx)
	case suffices:
		return a.updateTimes(ctx)
	}
	return held, err
}

// slack returns by how many cores Slurm may round a part of a node up.
func (l *layout) slack(c adapters.Claim) int64 {
	n := l.byName[c.Host()]
	if n == nil {
		return 1
	}
	if len(c.Resources) > 0 {
		return n.sockets * n.cpusPerCore
	}
	return n.cpusPerCore / l.cpusPerUnit(n)
}

// updateArgs leaves out a start that stays, since Slurm refuses any start for a
// reservation that has begun.
func (a amendment) updateArgs() []string {
	args := []string{"update", "ReservationName=" + a.want.Key, "EndTime=" + timestamp(a.want.End)}
	if a.want.Start != a.was.Start && max(a.want.Start, a.was.Start) > time.Now().Unix() {
		args = append(args, "StartTime="+timestamp(a.want.Start))
	}
	return args
}

func (a amendment) updateNodes(ctx context.Context) (adapters.Reservation, error) {
	if !a.had.Covers(a.want.Claim) && slices.ContainsFunc(a.neighbours, func(n neighbour) bool { return n.byCore }) {
		return adapters.Reservation{}, errCoresReserved
	}
	args := append(a.updateArgs(), "Nodes="+foldHosts(a.want.Hosts))
	if partitions := a.layout.offering(a.want.Hosts...); len(partitions) > 0 {
		args = append(args, "PartitionName="+partitions[0].name)
	}
	if err := a.book(ctx, a.want, args); err != nil {
		return adapters.Reservation{}, refusals.Classify(err)
	}
	return a.readBack(ctx, a.layout, a.want.Key)
}

// updateTimes moves a reservation of cores, if nobody else can have those cores then.
func (a amendment) updateTimes(ctx context.Context) (adapters.Reservation, error) {
	grows := a.want.Start < a.was.Start || a.want.End > a.was.End
	if grows && slices.ContainsFunc(a.neighbours, func(n neighbour) bool { return a.was.mayCollide(n, a.had.Host()) }) {
		return adapters.Reservation{}, errCoresReserved
	}
	// A job that runs now may have the cores until the reservation's present start, but no longer.
	if max(a.want.Start, time.Now().Unix()) < a.was.Start {
		_, others, err := a.jobsInTheWay(ctx, a.want)
		if err != nil {
			return adapters.Reservation{}, err
		}
		if others > 0 {
			return adapters.Reservation{}, fmt.Errorf("%w: a running job may have the cores", adapters.ErrBusy)
		}
	}
	if _, err := a.tools.Run(ctx, "scontrol", append(a.updateArgs(), "Flags=IGNORE_JOBS")...); err != nil {
		return adapters.Reservation{}, refusals.Classify(err)
	}
	return a.readBack(ctx, a.layout, a.want.Key)
}

var errHasJobs = fmt.Errorf("%w: Slurm cannot give a part of a node other cores while jobs are in it", adapters.ErrBusy)

// remake deletes the reservation and makes the wanted one. If that is refused, it puts the old one back.
func (a amendment) remake(ctx context.Context) (adapters.Reservation, error) {
	_, err := a.tools.Run(ctx, "scontrol", "delete", "ReservationName="+a.want.Key)
	if command.Says(err, "is in use") {
		return adapters.Reservation{}, errHasJobs
	}
	if err != nil {
		return adapters.Reservation{}, err
	}
	// From here on a caller that gives up must not leave the client with nothing.
	ctx = context.WithoutCancel(ctx)
	fromNow := func(r adapters.Reservation) adapters.Reservation {
		r.Start = min(max(r.Start, time.Now().Unix()), r.End-1)
		return r
	}
	held, refusal := a.create(ctx, a.layout, fromNow(a.want), a.was.owners())
	if !errors.Is(refusal, adapters.ErrBusy) && !errors.Is(refusal, adapters.ErrDenied) {
		return held, refusal
	}
	if _, err := a.create(ctx, a.layout, fromNow(adapters.Reservation{Key: a.want.Key, Claim: a.had}), a.was.owners()); err != nil {
		return adapters.Reservation{}, fmt.Errorf("%w: Slurm refused the change, and then the reservation as it was: %s", adapters.ErrOutcomeUnknown, err.Error())
	}
	return adapters.Reservation{}, refusal
}
