package sitetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"parley.example/parley/adapters"
)

// forgets is how many seconds of changes a Fake loses in a crash.
const forgets = 5

// Fake is a scheduler in memory that behaves as Slurm does: it books named
// nodes, and loses its last seconds in a crash.
type Fake struct {
	mu          sync.Mutex
	state       adapters.Survey
	history     []snapshot // the book before each change
	unreachable bool
}

type snapshot struct {
	at   int64
	book []adapters.Reservation
}

// NewFake returns a site with nodes named n1, n2 and so on.
func NewFake(nodes int, coresPerNode int64) *Fake {
	f := &Fake{state: adapters.Survey{Boot: time.Now().Unix(), Forgets: forgets}}
	for i := range nodes {
		f.state.Nodes = append(f.state.Nodes, adapters.Node{Name: fmt.Sprint("n", i+1), Cores: coresPerNode, Grain: 1})
	}
	return f
}

var errUnreachable = errors.New("unable to contact the controller")

// Survey implements adapters.Site.
func (f *Fake) Survey(context.Context) (*adapters.Survey, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unreachable {
		return nil, errUnreachable
	}
	s := f.state
	s.Nodes, s.Reservations = slices.Clone(s.Nodes), f.book()
	return &s, nil
}

// book returns a copy of the reservations that have not ended.
func (f *Fake) book() []adapters.Reservation {
	return slices.DeleteFunc(slices.Clone(f.state.Reservations), func(r adapters.Reservation) bool { return r.End <= time.Now().Unix() })
}

func (f *Fake) setBook(book []adapters.Reservation) {
	f.history = append(f.history, snapshot{time.Now().Unix(), f.state.Reservations})
	f.state.Reservations = book
}

// taken reports whether other reservations leave no room for the wanted one.
func (f *Fake) taken(book []adapters.Reservation, want adapters.Reservation) bool {
	var others []adapters.Claim
	for _, r := range book {
		if r.Key != want.Key && !slices.Contains(want.Replaces, r.Key) && r.Overlaps(want.Claim) {
			others = append(others, r.Claim)
		}
	}
	if len(others) == 0 || !want.Shared {
		return len(others) > 0
	}
	return !adapters.NewView(&adapters.Survey{Nodes: f.state.Nodes}, adapters.Policy{}, others, nil, 0).Fits(want.Claim)
}

// ShareNodes lets reservations have some of a node's cores.
func (f *Fake) ShareNodes() *Fake {
	f.Administer(func(s *adapters.Survey) {
		for i := range s.Nodes {
			s.Nodes[i].Parts.Cores = true
		}
	})
	return f
}

// Reserve implements adapters.Scheduler.
func (f *Fake) Reserve(_ context.Context, want adapters.Reservation, user adapters.User) (adapters.Reservation, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	book := f.book()
	switch i := slices.IndexFunc(book, func(r adapters.Reservation) bool { return r.Key == want.Key }); {
	case f.unreachable:
		return adapters.Reservation{}, errUnreachable
	case i >= 0:
		return book[i], nil
	case strings.Contains(user.Name, " "):
		return adapters.Reservation{}, fmt.Errorf("%w: there is no user %q", adapters.ErrDenied, user.Name)
	case f.taken(book, want):
		return adapters.Reservation{}, adapters.ErrBusy
	}
	want.Name = want.Key
	want.Replaces = nil
	f.setBook(append(book, want))
	return want, nil
}

// Amend implements adapters.Scheduler.
func (f *Fake) Amend(_ context.Context, want adapters.Reservation) (adapters.Reservation, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	book := f.book()
	i := slices.IndexFunc(book, func(r adapters.Reservation) bool { return r.Key == want.Key })
	switch {
	case f.unreachable:
		return adapters.Reservation{}, errUnreachable
	case i < 0:
		return adapters.Reservation{}, fmt.Errorf("%w: there is no such reservation", adapters.ErrDenied)
	case f.taken(book, want):
		return adapters.Reservation{}, adapters.ErrBusy
	}
	book[i].Claim = want.Claim
	f.setBook(book)
	return book[i], nil
}

// Release implements adapters.Scheduler.
func (f *Fake) Release(_ context.Context, key string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unreachable {
		return errUnreachable
	}
	f.setBook(slices.DeleteFunc(f.book(), func(r adapters.Reservation) bool { return r.Key == key }))
	return nil
}

// Book returns the site's reservations, even while it is unreachable.
func (f *Fake) Book() []adapters.Reservation {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.book()
}

// Administer lets a test change the site as its admin or its other users would.
func (f *Fake) Administer(change func(*adapters.Survey)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.setBook(f.book())
	change(&f.state)
}

// SetReachable cuts or restores the link to the site.
func (f *Fake) SetReachable(reachable bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unreachable = !reachable
}

// Crash restarts the site without the changes of its last seconds.
func (f *Fake) Crash() {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now().Unix()
	if i := slices.IndexFunc(f.history, func(s snapshot) bool { return s.at > now-forgets }); i >= 0 {
		f.state.Reservations = f.history[i].book
	}
	f.history, f.state.Boot = nil, now
}
