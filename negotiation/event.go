package negotiation

import (
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/negotiation/feed"
)

// Event returns an event about the agreement. The event gets its ID and Time when
// its change is applied.
func (r *Record) Event(kind api.EventType, detail string) api.Event {
	return api.Event{Type: kind, Agreement: r.ID, Owner: r.Owner, Detail: detail}
}

// Feed returns a reader of the events that the client may see and the filter
// selects. After is an event's id, feed.FromNow, or empty for all.
func (s *Service) Feed(client Client, filter api.EventFilter, after string) (*feed.Reader, error) {
	if filter.Everyone && !client.Admin {
		return nil, agreement.Forbidden.Fault("only an admin may follow everyone's events")
	}
	if filter.Agreement == "" || feed.IsPublicSubject(filter.Agreement) {
		return s.events.Reader(client.Name, filter, after)
	}
	r, err := s.ownRecord(client, filter.Agreement)
	if err != nil {
		return nil, err
	}
	filter.Everyone = false // one agreement has one owner
	reader, err := s.events.Reader(r.Owner, filter, after)
	if err != nil {
		return nil, err
	}
	reader.Position = max(reader.Position, r.PriorEvent)
	return reader, nil
}
