package bag

import (
	"sync"
	"time"
)

const (
	// maxShelved bounds the bags on the shelf, and shelfLife how long each stays.
	maxShelved = 4
	shelfLife  = 30 * time.Second
)

// shelf keeps the bags that clients are reading, so that a list does not parse
// the whole table again for each page. A bag's terms never change.
type shelf struct {
	mu   sync.Mutex
	bags map[string]*shelved // by agreement
}

// shelved is a bag that nobody changes.
type shelved struct {
	*Bag
	rank []int // by task: its place in the order of merit
}

func (p *Provider) shelved(id string) (*shelved, error) {
	p.shelf.mu.Lock()
	s := p.shelf.bags[id]
	p.shelf.mu.Unlock()
	if s != nil {
		return s, nil
	}
	b, err := p.stored(id)
	if err != nil {
		return nil, err
	}
	s = &shelved{b, make([]int, b.size)}
	for i, task := range b.byMerit() {
		s.rank[task] = i
	}
	p.shelf.put(id, s)
	return s, nil
}

func (sh *shelf) put(id string, s *shelved) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.bags == nil || len(sh.bags) == maxShelved {
		sh.bags = map[string]*shelved{}
	}
	sh.bags[id] = s
	time.AfterFunc(shelfLife, func() {
		sh.mu.Lock()
		defer sh.mu.Unlock()
		delete(sh.bags, id)
	})
}
