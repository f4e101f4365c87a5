package negotiation

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/agenda"
	"parley.example/parley/internal/store"
)

// liveSet is what memory holds of the agreements that have not ended. It is ahead
// of the store by the batches that are queued.
type liveSet struct {
	// mu makes checking a change and queueing its batch one step.
	mu       sync.Mutex
	heads    map[string]head
	holds    map[string]map[string]bool // the ids of open holds, by owner
	byOwner  counts[string]             // live agreements, and offers that are being decided
	tasks    counts[string]             // their sizes, by owner
	byState  counts[api.State]
	deciding counts[string] // large pending offers that wait or are being planned, by owner
}

// counts keeps no key whose count is zero.
type counts[K comparable] map[K]int

func (c counts[K]) add(key K, n int) {
	c[key] += n
	if c[key] == 0 {
		delete(c, key)
	}
}

func readLiveSet(r store.Reader) (*liveSet, error) {
	l := &liveSet{
		heads: map[string]head{}, holds: map[string]map[string]bool{},
		byOwner: counts[string]{}, tasks: counts[string]{}, byState: counts[api.State]{}, deciding: counts[string]{},
	}
	err := heads.Each(r, store.Range{}, func(key string, h *head) error {
		_, id := agenda.Split(key)
		l.add(id, *h)
		return nil
	})
	return l, err
}

// add needs l.mu.
func (l *liveSet) add(id string, h head) {
	l.heads[id] = h
	l.byOwner.add(h.Owner, 1)
	l.tasks.add(h.Owner, h.Size)
	l.byState.add(h.State, 1)
	if h.Holder == "" {
		return
	}
	if l.holds[h.Holder] == nil {
		l.holds[h.Holder] = map[string]bool{}
	}
	l.holds[h.Holder][id] = true
}

// remove needs l.mu.
func (l *liveSet) remove(id string, h head) {
	delete(l.heads, id)
	l.byOwner.add(h.Owner, -1)
	l.tasks.add(h.Owner, -h.Size)
	l.byState.add(h.State, -1)
	delete(l.holds[h.Holder], id)
}

// transition is a record whose state a change alters.
type transition struct {
	record *Record
	from   api.State
}

// commit checks a change's records, enters them here and in the change's writes,
// and calls submit. All of that is one step, so batches are queued in the order in
// which they were checked. Submit must not block.
func (l *liveSet) commit(c *Change, submit func([]transition) store.Receipt) (store.Receipt, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range c.Records {
		if err := l.validate(r); err != nil {
			return nil, err
		}
	}
	var transitions []transition
	for _, r := range c.Records {
		if from := l.heads[r.ID].State; from != r.State {
			transitions = append(transitions, transition{r, from})
		}
		l.enter(&c.Writes, r)
	}
	return submit(transitions), nil
}

// validate refuses a record that cannot follow the one before it. It needs l.mu.
func (l *liveSet) validate(r *Record) error {
	was := l.heads[r.ID]
	switch {
	case was.Version != r.Version-1:
		return fmt.Errorf("%s: %w", r.ID, ErrStale)
	case !was.State.CanBecome(r.State):
		return fmt.Errorf("%s cannot go from %q to %q", r.ID, was.State, r.State)
	case was.Version == 0 && r.Hold != nil && len(l.holds[r.Owner]) >= MaxOpenHolds:
		return errTooManyHolds()
	}
	return nil
}

// enter brings memory and the stored indexes up to date with a record. It needs l.mu.
func (l *liveSet) enter(b *store.Batch, r *Record) {
	was, existed := l.heads[r.ID]
	if existed {
		heads.Delete(b, agenda.Key(was.Due, r.ID))
		l.remove(r.ID, was)
	}
	// A hold joins its owner's list of agreements once it is accepted. A hold that
	// waits for approval was asked for as an agreement, so it is listed at once.
	listed := r.Hold == nil || r.Hold.Approval
	if listed && (!existed || was.Holder != "") {
		b.Put(owned, ownedKey(r.Owner, r.ID), nil)
	}
	if !r.State.Final() {
		h := r.head()
		l.add(r.ID, h)
		heads.Put(b, agenda.Key(h.Due, r.ID), &h)
	}
}

// reserve counts an offer as open while it is decided, so that concurrent offers
// cannot pass the owner's limit together. The caller must call release.
func (l *liveSet) reserve(owner string, limit int) (release func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byOwner[owner] >= limit {
		return nil, agreement.TooMany.Fault("you have %d open agreements, which is the limit: end one, or put many tasks in one", limit)
	}
	l.byOwner.add(owner, 1)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.byOwner.add(owner, -1)
	}, nil
}

// reserveTasks is reserve for an offer's tasks.
func (l *liveSet) reserveTasks(owner string, tasks, limit int) (release func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if open := l.tasks[owner]; open+tasks > limit {
		return nil, agreement.TooMany.Fault("your open agreements have %d tasks, and %d more would pass the limit of %d: end one", open, tasks, limit)
	}
	l.tasks.add(owner, tasks)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.tasks.add(owner, -tasks)
	}, nil
}

// countDeciding adds to an owner's pending offers that are being decided, and returns how many they then are.
func (l *liveSet) countDeciding(owner string, n int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deciding.add(owner, n)
	return l.deciding[owner]
}

func (l *liveSet) has(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, live := l.heads[id]
	return live
}

// holdsOf returns the ids of an owner's open holds, oldest first.
func (l *liveSet) holdsOf(owner string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.holds[owner]))
}

// allHolds returns the ids of all open holds, oldest first.
func (l *liveSet) allHolds() (ids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, open := range l.holds {
		ids = slices.AppendSeq(ids, maps.Keys(open))
	}
	slices.Sort(ids)
	return ids
}

// countByState always has an entry for Pending and for Observed.
func (l *liveSet) countByState() map[api.State]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	counted := map[api.State]int{api.Pending: 0, api.Observed: 0}
	maps.Copy(counted, l.byState)
	return counted
}

// countsOf returns how many live agreements a client has, and how many tasks they come to.
func (l *liveSet) countsOf(owner string) (agreements, tasks int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byOwner[owner], l.tasks[owner]
}
