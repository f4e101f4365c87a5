// Package registry is where markets, services and partners are found. Agents
// advertise, and ask typed questions whose answers are ranked; SPARQL sees the
// same advertisements, and the ontologies that give their types a meaning.
//
// Memory holds an advertisement twice, both times compactly: as a row that
// queries scan, and as triples. The whole record is read from the store only
// for the few that are in an answer. Memory changes once the store has.
package registry

import (
	"context"
	"log/slog"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"parley.example/parley/internal/idempotency"
	"parley.example/parley/internal/keyed"
	"parley.example/parley/internal/store"
	"parley.example/parley/registry/ontology"
	"parley.example/parley/registry/rdf"
)

// Config is what a Registry is made of.
type Config struct {
	Store store.Store
	Peers []Peer
	Web   *http.Client // carries the calls to peers, if they are allowed
	Now   func() time.Time
	NewID func() string
	Log   *slog.Logger
}

// Registry is safe for concurrent use. Its locks are taken in the order of its fields.
type Registry struct {
	config  Config
	classes atomic.Pointer[ontology.Hierarchy]
	keys    *idempotency.Keys[keyResult]

	polling sync.Mutex
	sources map[string]*source

	// changing is held across a write. A write of a single advertisement takes it for reading, and
	// then takes that advertisement's lock in turns. Every other write takes it for writing.
	changing sync.RWMutex
	turns    keyed.Locks

	// linking guards the triples, so that a long SPARQL query delays only other such queries.
	linking sync.RWMutex
	graph   rdf.Graph
	claims  map[string]rdf.Claim // by an advertisement's id, or by a path such as /agents/alice

	// queueing guards unlinked, which has the changes to the triples that came while a query was
	// reading them.
	queueing sync.Mutex
	unlinked map[string][]rdf.Triple

	mu      sync.RWMutex
	index   index
	own     map[string]*Advertisement // those of sources, by id
	parties map[string]*party
	due     int64 // when an advertisement next expires, or earlier
}

// Open rebuilds the registry from its store.
func Open(config Config) (*Registry, error) {
	r := &Registry{
		config: config, keys: idempotency.New[keyResult](config.Store, keysTable),
		sources: map[string]*source{}, claims: map[string]rdf.Claim{}, unlinked: map[string][]rdf.Triple{},
		index: newIndex(), own: map[string]*Advertisement{}, parties: map[string]*party{}, due: math.MaxInt64,
	}
	if err := r.loadGraphs(); err != nil {
		return nil, err
	}
	err := agents.Each(config.Store, store.Range{}, func(_ string, a *Agent) error {
		r.enterAgent(a)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r, advertisements.Each(config.Store, store.Range{}, func(_ string, a *Advertisement) error {
		r.enter(a, false)
		return nil
	})
}

func (r *Registry) now() int64 { return r.config.Now().Unix() }

func (r *Registry) lock(ctx context.Context, id string) (func(), error) {
	r.changing.RLock()
	unlock, err := r.turns.Lock(ctx, id)
	if err != nil {
		r.changing.RUnlock()
		return nil, err
	}
	return func() { unlock(); r.changing.RUnlock() }, nil
}

// link replaces the triples that are held under a key. It never waits for a query. If a query
// is under way, the next reader or writer applies the change.
func (r *Registry) link(key string, triples []rdf.Triple) {
	r.queueing.Lock()
	r.unlinked[key] = triples
	r.queueing.Unlock()
	if r.linking.TryLock() {
		defer r.linking.Unlock()
		r.catchUp()
	}
}

// catchUp needs r.linking for writing.
func (r *Registry) catchUp() {
	r.queueing.Lock()
	changes := r.unlinked
	r.unlinked = map[string][]rdf.Triple{}
	r.queueing.Unlock()
	for key, triples := range changes {
		r.graph.Remove(r.claims[key])
		r.claims[key] = r.graph.Add(triples)
		if len(triples) == 0 {
			delete(r.claims, key)
		}
	}
}

// readTriples locks them for reading, once they have all changes so far.
func (r *Registry) readTriples() (unlock func()) {
	r.queueing.Lock()
	behind := len(r.unlinked) > 0
	r.queueing.Unlock()
	if behind {
		r.linking.Lock()
		r.catchUp()
		r.linking.Unlock()
	}
	r.linking.RLock()
	return r.linking.RUnlock
}

// enter puts an advertisement in memory, in place of any with its id.
func (r *Registry) enter(a *Advertisement, own bool) {
	r.link(a.ID, a.triples())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.index.remove(a.ID)
	r.index.add(a, r.party(a.Owner))
	if own {
		r.own[a.ID] = a
	} else {
		r.due = min(r.due, a.Expires.Unix())
	}
}

func (r *Registry) leave(id string) {
	r.link(id, nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.index.remove(id)
	delete(r.own, id)
}

// idsWhere returns the ids of the stored advertisements that pass a test.
func (r *Registry) idsWhere(test func(*entry) bool) (ids []string) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, shelf := range r.index.shelves {
		for i := range shelf {
			if e := &shelf[i]; e.revision > 0 && test(e) {
				ids = append(ids, e.id)
			}
		}
	}
	return ids
}

// sweep deletes the advertisements that have expired. Typed queries skip those anyway, so only
// SPARQL queries and writers call it.
func (r *Registry) sweep() error {
	r.mu.RLock()
	now := r.now()
	due := r.due
	r.mu.RUnlock()
	if now < due {
		return nil
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	due = math.MaxInt64
	expired := r.idsWhere(func(e *entry) bool {
		if e.expires > now {
			due = min(due, e.expires)
		}
		return e.expires <= now
	})
	if err := r.drop(&store.Batch{}, expired...); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.due = due
	return nil
}
