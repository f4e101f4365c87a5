package negotiation

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
)

// FromNow is the position of a feed that wants no past events.
const FromNow = "now"

const (
	pageEvents = 512
	maxTypes   = 32 // in a filter
)

// Feed reads events from the store at its reader's pace, so no writer ever
// waits for one. It is for one goroutine.
type Feed struct {
	// Position is the id of the last event that was looked at.
	Position uint64

	service *Service
	client  string
	filter  api.EventFilter
}

// Feed returns the events that the client may see and the filter selects. After
// is an event's id, FromNow, or empty for all.
func (s *Service) Feed(client Client, filter api.EventFilter, after string) (*Feed, error) {
	last, err := readLastEvent(s.config.Store)
	f := &Feed{service: s, client: client.Name, filter: filter}
	switch {
	case err != nil:
		return nil, err
	case filter.Everyone && !client.Admin:
		return nil, agreement.Forbidden.Fault("only an admin may follow everyone's events")
	case len(filter.Types) > maxTypes || slices.ContainsFunc(filter.Types, func(t string) bool { return t == "" || len(t) > maxKey }):
		return nil, agreement.Malformed.In("type", "give up to %d prefixes, each of 1 to %d bytes", maxTypes, maxKey)
	case slices.ContainsFunc(filter.Types, unknownType):
		return nil, agreement.Malformed.In("type", "every type starts with one of %s", strings.Join(typeFamilies, " "))
	case after == FromNow:
		f.Position = last
	case after != "":
		if f.Position, err = strconv.ParseUint(after, 10, 64); err != nil {
			return nil, agreement.Malformed.Fault("%.40q is neither an event's id nor %q", after, FromNow)
		} else if f.Position > last {
			return nil, agreement.Invalid.Fault("there is no event %d to resume from: the last is %d", f.Position, last)
		}
	}
	if filter.Agreement != "" && !strings.Contains(filter.Agreement, "/") { // one with a slash names a public subject
		r, err := s.record(client, filter.Agreement)
		if err != nil {
			return nil, err
		}
		f.client, f.Position = r.Owner, max(f.Position, r.PriorEvent)
	}
	return f, nil
}

var typeFamilies = []string{"agreement.", "task.", "reservation.", "guarantee.", "run.", "bag.", "market.", "team."}

func unknownType(prefix string) bool {
	return !slices.ContainsFunc(typeFamilies, func(family string) bool {
		return strings.HasPrefix(family, prefix) || strings.HasPrefix(prefix, family)
	})
}

// Next returns one or more events, and waits for them if it must.
func (f *Feed) Next(ctx context.Context) ([]Event, error) {
	// Decoding is most of the cost, so what cannot be of the agreement is not decoded.
	mention := []byte(f.filter.Agreement)
	for ctx.Err() == nil {
		landed := f.service.landed.next()
		entries, err := f.service.config.Store.Scan(string(events), store.Range{After: eventKey(f.Position), Limit: pageEvents})
		if err != nil {
			return nil, err
		}
		var found []Event
		for _, entry := range entries {
			// Retention may have dropped events, so the next is not always one on.
			if f.Position, _ = strconv.ParseUint(entry.Key, 10, 64); !bytes.Contains(entry.Value, mention) {
				continue
			}
			var e Event
			if err := json.Unmarshal(entry.Value, &e); err != nil {
				return nil, err
			}
			if f.selects(e) {
				found = append(found, e)
			}
		}
		if len(found) > 0 {
			return found, nil
		} else if len(entries) < pageEvents {
			select {
			case <-landed:
			case <-ctx.Done():
			}
		}
	}
	return nil, ctx.Err()
}

func (f *Feed) selects(e Event) bool {
	named := slices.ContainsFunc(f.filter.Types, func(prefix string) bool { return strings.HasPrefix(string(e.Type), prefix) })
	switch {
	case f.filter.Agreement != "" && e.Agreement != f.filter.Agreement:
		return false
	case e.Owner == "":
		return named || f.filter.Agreement != "" && len(f.filter.Types) == 0
	}
	return (e.Owner == f.client || f.filter.Everyone) && (named || len(f.filter.Types) == 0)
}

// signal wakes any number of waiters, and costs nothing if there are none.
type signal struct {
	mu      sync.Mutex
	waiting chan struct{}
}

// next returns a channel that the next raise closes.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}
