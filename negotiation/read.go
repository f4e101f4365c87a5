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

// record is ownRecord, once the client may do work of the agreement's size.
func (s *Service) record(client Client, id string) (*Record, error) {
	r, err := s.ownRecord(client, id)
	if err != nil {
		return nil, err
	}
	return r, client.Charge(r.Size)
}

// ownRecord returns an agreement that the client may see. Another client's agreement is
// reported as not found.
func (s *Service) ownRecord(client Client, id string) (*Record, error) {
	r, err := ReadRecord(s.config.Store, id)
	if err == nil && r.Owner != client.Name && !client.Admin {
		return nil, notFound(id)
	}
	return r, err
}

// ProviderOf returns the name of the provider of one of the client's agreements.
func (s *Service) ProviderOf(client Client, id string) (string, error) {
	r, err := s.ownRecord(client, id)
	if err != nil {
		return "", err
	}
	return r.Provider, nil
}

// Get says how one of the client's agreements stands.
func (s *Service) Get(client Client, id string) (api.Status, error) {
	r, err := s.record(client, id)
	if err != nil {
		return api.Status{}, err
	}
	return s.latestStatus(r)
}

// latestStatus says how an agreement stands, given a record of it that may be out of date.
func (s *Service) latestStatus(r *Record) (api.Status, error) {
	for {
		status, statusErr := s.status(r)
		latest, err := ReadRecord(s.config.Store, r.ID)
		if err != nil {
			return api.Status{}, err
		}
		// The provider's records agree with r only if no change landed in between.
		if latest.Version == r.Version {
			return status, statusErr
		}
		r = latest
	}
}

func (s *Service) status(r *Record) (api.Status, error) {
	status, err := s.describe(r)
	if err != nil {
		return status, err
	}
	return s.monitor.present(r, status)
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
	Newest   bool   // the newest first
	Named    string // if set, only those that go by this; see GoesBy
	Search   string // if set, only those that go by this, or whose name has each of its words in any case
}

// shortestSuffix is how many characters of an id's end are needed to name an agreement.
const shortestSuffix = 4

// GoesBy reports whether some text is the name of an agreement, or the end of its id.
func GoesBy(text, id, name string) bool {
	return text == name || len(text) >= shortestSuffix && strings.HasSuffix(id, text)
}

// selects reports whether a query is for an agreement.
func (s *Service) selects(q Query, id string) bool {
	if q.Live && !s.live.has(id) {
		return false
	}
	if q.Named == "" && q.Search == "" {
		return true
	}
	r, err := ReadRecord(s.config.Store, id)
	if err != nil {
		return true // listing it reports the error
	}
	if q.Named != "" && !GoesBy(q.Named, id, r.Name) {
		return false
	}
	return GoesBy(strings.TrimSpace(q.Search), id, r.Name) || hasWords(r.Name, q.Search)
}

// hasWords reports whether each word of a search is a part of a name, in any case.
func hasWords(name, search string) bool {
	name = strings.ToLower(name)
	for word := range strings.FieldsSeq(strings.ToLower(search)) {
		if !strings.Contains(name, word) {
			return false
		}
	}
	return true
}

// ids yields the agreement ids that follow a prefix in a table's keys, in the query's order.
func (q Query) ids(r store.Reader, table, prefix string) iter.Seq2[string, error] {
	if q.Newest {
		return newestFirst(r, table, prefix, q.After)
	}
	return func(yield func(string, error) bool) {
		for entry, err := range store.All(r, table, store.Range{Prefix: prefix, After: prefix + q.After}) {
			if !yield(strings.TrimPrefix(entry.Key, prefix), err) {
				return
			}
		}
	}
}

// newestFirst yields the ids that are older than before, or all if that is empty.
// It collects them first, since a store is read only forwards.
func newestFirst(r store.Reader, table, prefix, before string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		var ids []string
		for entry, err := range store.All(r, table, store.Range{Prefix: prefix}) {
			if err != nil {
				yield("", err)
				return
			}
			id := strings.TrimPrefix(entry.Key, prefix)
			if before != "" && id >= before {
				break
			}
			ids = append(ids, id)
		}
		for _, id := range slices.Backward(ids) {
			if !yield(id, nil) {
				return
			}
		}
	}
}

// List returns a page of agreements, by default oldest first, and whether more follow.
func (s *Service) List(client Client, q Query) (page []api.Status, more bool, err error) {
	table := owned
	prefix := ownedKey(client.Name, "")
	if q.Everyone {
		if !client.Admin {
			return nil, false, agreement.Forbidden.Fault("only an admin may list everyone's agreements")
		}
		table = string(records)
		prefix = ""
	}
	tasks := 0
	for id, err := range q.ids(s.config.Store, table, prefix) {
		if err != nil {
			return nil, false, err
		}
		if !s.selects(q, id) {
			continue
		}
		if len(page) == pageAgreements || tasks >= pageTasks {
			return page, true, nil
		}
		status, size, err := s.listed(client, id, tasks)
		if agreement.CodeOf(err) == agreement.NotFound { // it has just been forgotten
			continue
		}
		if err != nil {
			return nil, false, err
		}
		page = append(page, status)
		tasks += size
	}
	return page, false, nil
}

// listed returns the status and the size of an agreement that is to join a page of some tasks.
func (s *Service) listed(client Client, id string, tasks int) (api.Status, int, error) {
	r, err := s.ownRecord(client, id)
	if err != nil {
		return api.Status{}, 0, err
	}
	if err := client.Charge(tasks + r.Size); err != nil {
		return api.Status{}, 0, err
	}
	status, err := s.latestStatus(r)
	return status, max(r.Size, len(status.Tasks)), err
}

func (s *Service) describe(r *Record) (api.Status, error) {
	if r.Undecided {
		return api.Status{}, nil
	}
	return s.provider(r).Describe(r)
}
