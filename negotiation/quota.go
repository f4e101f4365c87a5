package negotiation

import "parley.example/parley/agreement"

// tally counts things by a key, and keeps no key that has none.
type tally[K comparable] map[K]int

func (t tally[K]) add(key K, n int) {
	if t[key] += n; t[key] == 0 {
		delete(t, key)
	}
}

// count adds a live agreement to the tallies, or takes it off. It needs s.mu.
func (s *Service) count(h head, n int) {
	s.open.add(h.Owner, n)
	s.inState.add(h.State, n)
}

// takePlace counts an offer as open while it is decided, so that offers at once cannot
// pass the client's limit together. The caller must call giveBack.
func (s *Service) takePlace(client Client) (giveBack func(), err error) {
	if client.Admin || s.config.MaxOpen == 0 {
		return func() {}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[client.Name] >= s.config.MaxOpen {
		return nil, agreement.TooMany.Fault("you have %d open agreements, which is the limit: end one, or put many tasks in one", s.config.MaxOpen)
	}
	s.open.add(client.Name, 1)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.open.add(client.Name, -1)
	}, nil
}
