package negotiation

import (
	"errors"
	"fmt"
	"time"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
)

const (
	events   store.Table[Event]  = "events" // by eventKey
	counters store.Table[uint64] = "counters"
)

type (
	// EventType says what an event is about.
	EventType = api.EventType
	// Event is something that happened. One with no Owner is public.
	Event = api.Event
)

// Event returns an event about the agreement. It gets its ID and Time when its
// change is applied.
func (r *Record) Event(kind EventType, detail string) Event {
	return Event{Type: kind, Agreement: r.ID, Owner: r.Owner, Detail: detail}
}

func eventKey(id uint64) string { return fmt.Sprintf("%020d", id) }

func readLastEvent(r store.Reader) (uint64, error) {
	last, err := counters.Get(r, string(events))
	if errors.Is(err, store.ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return *last, nil
}

// latestEvent returns an id that all events yet to be logged are above.
func (s *Service) latestEvent() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastEvent
}

// logEvents needs s.mu.
func (s *Service) logEvents(b *store.Batch, happened []Event, now int64) {
	for _, e := range happened {
		s.lastEvent++
		e.ID, e.Time = s.lastEvent, time.Unix(now, 0).UTC()
		events.Put(b, eventKey(e.ID), &e)
	}
	if len(happened) > 0 {
		counters.Put(b, string(events), &s.lastEvent)
	}
}
