package negotiation

import (
	"context"
	"errors"
	"sync"
	"time"

	"parley.example/parley/internal/store"
)

const (
	// maxAdvancing bounds the agreements that are advanced at once. Their changes
	// share syncs.
	maxAdvancing = 256
	// maxSleep bounds how long a step of the clock goes unnoticed.
	maxSleep = time.Minute
	// retryPause follows an Advance that failed.
	retryPause = 5 * time.Second
)

var errStop = errors.New("stop")

// wakeBy makes sure that the agenda is looked at by the given time.
func (s *Service) wakeBy(due int64) {
	if due < s.alarm.Load() {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

// keepAgenda advances each agreement when it falls due. Those that are not due
// cost nothing.
func (s *Service) keepAgenda(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	advancing, finished := map[string]bool{}, make(chan string, maxAdvancing)
	for ctx.Err() == nil {
		s.alarm.Store(NotDue) // a change that lands during the scan must wake us
		now, next := s.now(), NotDue
		err := agenda.Each(s.config.Store, store.Range{Limit: 2 * maxAdvancing}, func(key string, h *head) error {
			if h.Due > now {
				next = h.Due
				return errStop
			}
			if id := agendaID(key); !advancing[id] && len(advancing) < maxAdvancing {
				advancing[id] = true
				group.Go(func() {
					s.advance(ctx, id)
					finished <- id
				})
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStop) {
			s.config.Log.Error("cannot read the agenda", "error", err)
		}
		s.alarm.Store(next)
		select {
		case id := <-finished:
			for delete(advancing, id); len(finished) > 0; {
				delete(advancing, <-finished)
			}
		case <-time.After(time.Unix(min(next, now+int64(maxSleep.Seconds())), 0).Sub(s.config.Now())):
		case <-s.wake:
		case <-ctx.Done():
		}
	}
}

func (s *Service) advance(ctx context.Context, id string) {
	err := s.Update(ctx, id, func(r *Record) (*Change, error) {
		if r.Due > s.now() {
			return nil, nil
		}
		return s.provider(r).Advance(r)
	})
	if err != nil && ctx.Err() == nil {
		s.config.Log.Error("cannot advance an agreement", "agreement", id, "error", err)
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
		}
	}
}
