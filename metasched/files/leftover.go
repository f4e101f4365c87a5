package files

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/store"
)

// leftovers has each Leftover until its site has deleted it.
const leftovers store.Table[Leftover] = "leftovers"

const (
	// discardTime bounds one call that deletes folders, and tasksPerDiscard how many it names.
	discardTime, tasksPerDiscard = 2 * time.Minute, 1000
	// discardPatience is for how long a site that cannot be reached is asked again.
	discardPatience = 30 * 24 * time.Hour
)

// Leftover is what Parley has put in one place for some tasks that their agreement no longer has:
// their logs, and the copies of their inputs. It is never what their programs wrote.
type Leftover struct {
	Agreement string   `json:"agreement"`
	Place     Place    `json:"place"`
	Tasks     []string `json:"tasks"`
	// Before is a time, in Unix seconds, before which none of the tasks that remain has left anything.
	Before int64 `json:"before"`
	// Dropped is when the agreement dropped the tasks.
	Dropped int64 `json:"dropped"`
}

// Discard adds to a batch that a leftover is to be deleted. The service may be nil.
func (s *Service) Discard(b *store.Batch, l Leftover) {
	if s.Available() != nil {
		return
	}
	for tasks := range slices.Chunk(l.Tasks, tasksPerDiscard) {
		part := l
		part.Tasks = tasks
		leftovers.Put(b, taskKey(l.Agreement, tasks[0])+digest(l.Place.Site, l.Place.Host, l.Place.User.Name), &part)
	}
}

// SweepSites has the sites delete the leftovers. Those that fail are left for the next call.
func (s *Service) SweepSites(ctx context.Context) error {
	all := map[string]*Leftover{}
	err := leftovers.Each(s.config.Store, store.Range{}, func(key string, l *Leftover) error {
		all[key] = l
		return nil
	})
	errs := []error{err}
	var b store.Batch
	silent := map[string]bool{} // the machines that have failed in this sweep
	for key, l := range all {
		machine := l.Place.Site + "/" + l.Place.Host
		if silent[machine] {
			continue
		}
		err := s.discard(ctx, l)
		errs = append(errs, err)
		mayPass := err != nil && !errors.Is(err, adapters.ErrStaging)
		if mayPass && s.config.Now().Sub(time.Unix(l.Dropped, 0)) < discardPatience {
			silent[machine] = true
			continue
		}
		leftovers.Delete(&b, key)
	}
	return errors.Join(append(errs, s.config.Store.Submit(&b)())...)
}

func (s *Service) discard(ctx context.Context, l *Leftover) error {
	ctx, cancel := context.WithTimeout(ctx, discardTime)
	defer cancel()
	request := adapters.FolderRequest{Op: adapters.DiscardTasks, Tasks: l.Tasks, Age: s.config.Now().Unix() - l.Before}
	_, err := s.call(ctx, l.Place.Site, l.Place.run(l.Agreement, l.Tasks[0], ""), request, adapters.Stream{})
	if err != nil {
		return fmt.Errorf("clean up after %q in %s: %w", l.Tasks[0], l.Agreement, err)
	}
	return nil
}
