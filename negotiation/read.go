package negotiation

import (
	"iter"
	"slices"
	"strings"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
)

// A page of a list ends at whichever of these it reaches first.
const (
	pageAgreements = 100
	pageTasks      = 5000
)

// record returns an agreement that the client may see. Another client's does
// not exist.
func (s *Service) record(client Client, id string) (*Record, error) {
	r, err := ReadRecord(s.config.Store, id)
	if err == nil && r.Owner != client.Name && !client.Admin {
		return nil, notFound(id)
	}
	return r, err
}

// ProviderOf returns the name of the provider of one of the client's agreements.
func (s *Service) ProviderOf(client Client, id string) (string, error) {
	r, err := s.record(client, id)
	if err != nil {
		return "", err
	}
	return r.Provider, nil
}

// Get says how one of the client's agreements stands.
func (s *Service) Get(client Client, id string) (api.Status, error) {
	r, err := s.record(client, id)
	for err == nil {
		status, describeErr := s.describe(r)
		if describeErr == nil {
			status, describeErr = s.present(r, status)
		}
		// The provider's records agree with ours if no change landed in between.
		described := r.Version
		if r, err = ReadRecord(s.config.Store, id); err == nil && r.Version == described {
			return status, describeErr
		}
	}
	return api.Status{}, err
}

// Offer returns the offer from which one of the client's agreements was made.
func (s *Service) Offer(client Client, id string) (*agreement.Document, error) {
	if _, err := s.record(client, id); err != nil {
		return nil, err
	}
	return ReadOffer(s.config.Store, id)
}

// Query selects a page of agreements.
type Query struct {
	After    string // the last id of the page before
	Live     bool   // only those that have not ended
	Everyone bool   // not only the client's own; for admins
	Newest   bool   // first
}

// ids yields those in a table's keys after a prefix, in the query's order.
func (q Query) ids(r store.Reader, table, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		within := store.Range{Prefix: prefix}
		if !q.Newest {
			within.After = prefix + q.After
		}
		var older []string // a store is read only forwards
		for entry, err := range store.All(r, table, within) {
			if id := strings.TrimPrefix(entry.Key, prefix); err != nil || !q.Newest {
				if !yield(id, err) {
					return
				}
			} else if q.After == "" || id < q.After {
				older = append(older, id)
			}
		}
		for _, id := range slices.Backward(older) {
			if !yield(id, nil) {
				return
			}
		}
	}
}

// List returns a page of agreements, by default oldest first, and whether more follow.
func (s *Service) List(client Client, q Query) (page []api.Status, more bool, err error) {
	table, prefix := owned, ownedKey(client.Name, "")
	if q.Everyone {
		if !client.Admin {
			return nil, false, agreement.Forbidden.Fault("only an admin may list everyone's agreements")
		}
		table, prefix = string(records), ""
	}
	tasks := 0
	for id, err := range q.ids(s.config.Store, table, prefix) {
		if err != nil {
			return nil, false, err
		} else if q.Live && !s.isLive(id) {
			continue
		}
		if len(page) == pageAgreements || tasks >= pageTasks {
			return page, true, nil
		}
		status, err := s.Get(client, id)
		if agreement.CodeOf(err) == agreement.NotFound { // it has just been forgotten
			continue
		} else if err != nil {
			return nil, false, err
		}
		page, tasks = append(page, status), tasks+len(status.Tasks)
	}
	return page, false, nil
}

func (s *Service) describe(r *Record) (api.Status, error) {
	if r.Undecided {
		return api.Status{}, nil
	}
	return s.provider(r).Describe(r)
}

func (s *Service) isLive(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, live := s.live[id]
	return live
}
