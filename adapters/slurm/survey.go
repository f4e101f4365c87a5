package slurm

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"parley.example/parley/adapters"
)

// saveInterval is how often the controller writes its state, in seconds.
const saveInterval = 5

// Survey implements adapters.Site. It also does what Parley's reservations need as
// their time comes: see tend.go.
func (c *Cluster) Survey(ctx context.Context) (*adapters.Survey, error) {
	before, err := c.readSettings(ctx)
	if err != nil {
		return nil, err
	}
	// BOOT_TIME counts seconds, so a restart shows only once that one is over.
	time.Sleep(min(time.Second, time.Until(time.Unix(before.boot()+1, 0))))
	var (
		group        errgroup.Group
		l            *layout
		reservations []listed
		jobs         []anyJob
	)
	group.Go(func() (err error) {
		l, err = c.readLayout(ctx, before)
		return err
	})
	group.Go(func() (err error) {
		reservations, err = c.readReservations(ctx)
		return err
	})
	group.Go(func() (err error) {
		jobs, err = c.readQueue(ctx)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	// What a restart lost must never be put down to the admin.
	after, err := c.readSettings(ctx)
	if err != nil {
		return nil, err
	}
	if after.boot() != before.boot() {
		return nil, errors.New("the controller restarted while it was being read")
	}
	s, err := l.survey(reservations, jobs, c.config.Users, time.Now().Unix())
	if err != nil {
		return nil, err
	}
	c.wake(ctx, l, l.byName, s.Reservations)
	c.shortenBlockedJobs(ctx, s, jobs)
	return s, nil
}

func (l *layout) survey(reservations []listed, jobs []anyJob, users map[string]adapters.User, now int64) (*adapters.Survey, error) {
	s := &adapters.Survey{Cluster: l.settings.cluster(), Boot: l.settings.boot(), Forgets: saveInterval, Partitions: l.describePartitions(users)}
	for _, r := range reservations {
		entry := adapters.Reservation{Name: r.name}
		if adapters.IsKey(r.name) {
			entry.Key = r.name
		}
		claims, err := l.claims(r)
		if err != nil && entry.Key != "" {
			return nil, err
		}
		for _, claim := range claims {
			if r.flagged("TIME_FLOAT") {
				s.Floating = append(s.Floating, claim)
				continue
			}
			entry.Claim = claim
			s.Reservations = append(s.Reservations, entry)
		}
	}
	s.Running, s.Queued = l.sortJobs(jobs, s.Reservations, now)
	s.Nodes, s.Neighbours = l.describeAll(s.Queued)
	if note := l.threadsNote(s.Nodes); note != "" {
		s.Notes = append(s.Notes, note)
	}
	s.Notes = append(s.Notes, l.unread...)
	return s, nil
}
