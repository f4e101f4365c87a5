package bag

import (
	"time"
)

// The bags that clients are reading are cached, so that a list does not parse the whole
// table again for each page. A bag's terms never change, but a large one takes much memory.
const (
	maxCachedBags = 4
	cacheLife     = 30 * time.Second
)

// rankedBag is a bag as the cache keeps it. Its readers share it, and must not change it.
type rankedBag struct {
	*Bag
	rank []int // by task: its place in the order of merit
}

// ranked returns an agreement's bag, from the cache if it is there.
func (p *Provider) ranked(id string) (*rankedBag, error) {
	if cached, ok := p.bags.Get(id); ok {
		return cached, nil
	}
	b, err := p.stored(id)
	if err != nil {
		return nil, err
	}
	ranked := &rankedBag{b, make([]int, b.size)}
	for i, task := range b.byMerit() {
		ranked.rank[task] = i
	}
	p.bags.Put(id, ranked, 1)
	time.AfterFunc(cacheLife, func() { p.bags.Remove(id) })
	return ranked, nil
}
