package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"parley.example/parley/adapters"
)

// Desk is the tools of a scheduler that numbers its reservations itself, and
// lets several have one name. Its arguments have passed CheckRequest.
type Desk interface {
	adapters.Site
	// Find returns the reservations whose name is key.
	Find(ctx context.Context, key string) ([]Entry, error)
	// Create asks for a reservation once. Its error is from Refusals.Classify.
	Create(ctx context.Context, want adapters.Reservation, user adapters.User) error
	// Delete asks for a reservation and its jobs to end, which may take a while.
	Delete(ctx context.Context, name string) error
	// Examine looks at the version and our rights, and changes nothing.
	Examine(ctx context.Context) []adapters.Finding
}

// Retimer is a Desk that can give a reservation other times, in place.
type Retimer interface {
	Retime(ctx context.Context, was, want adapters.Reservation) error
}

// Entry is a reservation, or a request for one.
type Entry struct {
	adapters.Reservation
	User      adapters.User // whom it is for
	Undecided bool          // the scheduler has yet to answer
}

// NewEntry returns the entry that a scheduler knows as id, and its maker as name.
func NewEntry(id, name string) Entry {
	e := Entry{Reservation: adapters.Reservation{Name: id}}
	if adapters.IsKey(name) {
		e.Key = name
	}
	return e
}

// Granted returns the reservations among entries.
func Granted(entries []Entry) []adapters.Reservation {
	var all []adapters.Reservation
	for _, e := range entries {
		if !e.Undecided {
			all = append(all, e.Reservation)
		}
	}
	return all
}

// Refusals are the phrases in which a scheduler says no.
type Refusals struct{ Busy, Denied []string }

// Classify wraps a tool's error, if any, in ErrBusy, ErrDenied or ErrOutcomeUnknown.
func (r Refusals) Classify(err error) error {
	if err == nil || errors.Is(err, adapters.ErrOutcomeUnknown) {
		return err
	} else if said := saying(err, r.Busy); said != nil {
		return fmt.Errorf("%w: %w", adapters.ErrBusy, said)
	} else if said := saying(err, r.Denied); said != nil {
		return fmt.Errorf("%w: %w", adapters.ErrDenied, said)
	}
	return fmt.Errorf("%w: %w", adapters.ErrOutcomeUnknown, err)
}

// ErrNotFound reports that a site has no reservation under a key.
var ErrNotFound = errors.New("the reservation is not there")

// Outcome says how a request ended, from the errors of the request and of looking
// its key up afterwards. The lookup decides, since an answer can be lost, and a
// repeated request is refused as if somebody else held the nodes.
func Outcome(refusal, lookup error) error {
	switch {
	case lookup == nil:
		return nil
	case refusal != nil && errors.Is(lookup, ErrNotFound):
		return refusal
	}
	return fmt.Errorf("%w: %w", adapters.ErrOutcomeUnknown, lookup)
}

// Book makes a Scheduler of a Desk.
type Book struct{ Desk Desk }

var (
	_ adapters.Scheduler = Book{}
	_ adapters.Checker   = Book{}
)

// Survey implements adapters.Site.
func (b Book) Survey(ctx context.Context) (*adapters.Survey, error) { return b.Desk.Survey(ctx) }

// lookUp returns the reservation under key, passing over those with certain names.
func (b Book) lookUp(ctx context.Context, key string, except ...string) (adapters.Reservation, error) {
	found, err := b.Desk.Find(ctx, key)
	found = slices.DeleteFunc(found, func(e Entry) bool { return slices.Contains(except, e.Name) })
	switch granted := Granted(found); {
	case err != nil:
		return adapters.Reservation{}, err
	case len(granted) > 0:
		return granted[0], nil
	case len(found) > 0:
		return adapters.Reservation{}, errors.New("the scheduler has yet to decide")
	}
	return adapters.Reservation{}, ErrNotFound
}

// Reserve implements adapters.Scheduler.
func (b Book) Reserve(ctx context.Context, want adapters.Reservation, user adapters.User) (adapters.Reservation, error) {
	if err := CheckRequest(want, user); err != nil {
		return adapters.Reservation{}, err
	}
	if held, err := b.lookUp(ctx, want.Key); !errors.Is(err, ErrNotFound) {
		return held, Outcome(nil, err)
	}
	refusal := b.Desk.Create(ctx, want, user)
	held, err := b.lookUp(ctx, want.Key)
	return held, Outcome(refusal, err)
}

// Amend implements adapters.Scheduler. Unless the Desk can do it in place, it
// makes a second reservation and only then deletes the first. If it is cut short
// between the two, a later Amend or Release clears up.
func (b Book) Amend(ctx context.Context, want adapters.Reservation) (adapters.Reservation, error) {
	if err := CheckRequest(want); err != nil {
		return adapters.Reservation{}, err
	}
	found, err := b.Desk.Find(ctx, want.Key)
	if err != nil {
		return adapters.Reservation{}, err
	} else if len(found) == 0 {
		return adapters.Reservation{}, fmt.Errorf("%w: %w", adapters.ErrDenied, ErrNotFound)
	}
	// One that was to begin at once may have begun a second later, and that has passed.
	if began := found[0].Start; began <= time.Now().Unix() && want.Start < began && began < want.End {
		want.Start = began
	}
	was := found[max(0, slices.IndexFunc(found, func(e Entry) bool { return !e.Undecided && e.Covers(want.Claim) }))]
	if was.Undecided {
		return adapters.Reservation{}, fmt.Errorf("%w: the scheduler has yet to decide", adapters.ErrOutcomeUnknown)
	}
	if len(found) > 1 {
		if err := b.remove(ctx, want.Key, was.Name); err != nil {
			return was.Reservation, err
		}
	}
	retimer, inPlace := b.Desk.(Retimer)
	sameHosts := slices.Equal(slices.Sorted(slices.Values(was.Hosts)), slices.Sorted(slices.Values(want.Hosts)))
	switch {
	case inPlace && sameHosts && was.Span != want.Span:
		if err := retimer.Retime(ctx, was.Reservation, want); err != nil {
			return was.Reservation, err
		}
		return b.lookUp(ctx, want.Key)
	case was.Covers(want.Claim): // to give a part back would be to risk the rest
		return was.Reservation, nil
	}
	return b.replace(ctx, was, want)
}

func (b Book) replace(ctx context.Context, was Entry, want adapters.Reservation) (adapters.Reservation, error) {
	s, err := b.Desk.Survey(ctx)
	switch {
	case err != nil:
		return was.Reservation, err
	case slices.ContainsFunc(s.Reservations, func(r adapters.Reservation) bool { return r.Key != want.Key && r.Overlaps(want.Claim) }):
		return was.Reservation, adapters.ErrBusy
	case was.Overlaps(want.Widened(s.Gap)):
		return was.Reservation, fmt.Errorf("%w: it cannot change one in place, so choose times or nodes apart from those held", adapters.ErrDenied)
	case slices.ContainsFunc(s.Running, func(j adapters.Job) bool { return j.Reservation == want.Key }):
		return was.Reservation, fmt.Errorf("%w: moving it would delete the jobs in it", adapters.ErrDenied)
	}
	refusal := b.Desk.Create(ctx, want, was.User)
	held, err := b.lookUp(ctx, want.Key, was.Name)
	if err := Outcome(refusal, err); err != nil {
		return was.Reservation, err
	}
	if !held.Covers(want.Claim) {
		return was.Reservation, cmp.Or(b.remove(ctx, want.Key, was.Name), adapters.ErrBusy)
	}
	return held, b.remove(ctx, want.Key, held.Name)
}

// Release implements adapters.Scheduler.
func (b Book) Release(ctx context.Context, key string) error {
	if err := CheckKey(key); err != nil {
		return err
	}
	return b.remove(ctx, key, "")
}

// remove deletes all that is under key but the one to keep, and sees it go.
func (b Book) remove(ctx context.Context, key, keep string) error {
	refusals := map[string]error{} // a deletion may be refused because another is under way
	return Await(ctx, func() (done bool, err error) {
		found, err := b.Desk.Find(ctx, key)
		if err != nil {
			return true, err
		}
		for _, e := range found {
			if e.Name == keep {
				continue
			}
			if _, asked := refusals[e.Name]; !asked {
				refusals[e.Name] = b.Desk.Delete(ctx, e.Name)
			}
			err = cmp.Or(refusals[e.Name], fmt.Errorf("reservation %s has not ended yet", e.Name))
		}
		return err == nil, err
	})
}

// Jobs take a moment to leave a reservation after they are cancelled.
const (
	patience   = 10 * time.Second
	firstPause = 10 * time.Millisecond
	longPause  = 250 * time.Millisecond
)

// Await calls try until it is done, or for some seconds, and returns its last error.
func Await(ctx context.Context, try func() (done bool, err error)) error {
	deadline := time.Now().Add(patience)
	for pause := firstPause; ; pause = min(4*pause, longPause) {
		if done, err := try(); done || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
