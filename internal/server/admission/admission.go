// Package admission decides which requests are worked on now, which wait and
// which are turned away, so that memory is bounded and no client starves another.
package admission

import (
	"context"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"parley.example/parley/agreement"
)

// Limits are described in docs/limits.md. One that is zero does not bind.
type Limits struct {
	// Of each client.
	Rate, Burst, AtOnce, MediumAtOnce, Waiting, Streams int
	// Of all together.
	TotalAtOnce, TotalLargeAtOnce, TotalWaiting int
	// Patience is how long a request may wait for its turn.
	Patience time.Duration
}

const (
	// maxPace is how long a request is held back to keep its client's rate. A script that
	// calls in a loop is thus slowed, and never refused.
	maxPace = 250 * time.Millisecond
	// A lap above maxLap is a stall, and a rest below minRest is within the noise of small requests.
	maxLap, minRest = 100 * time.Millisecond, 5 * time.Millisecond
	// minLanes is how many lanes there may be before idle ones are dropped.
	minLanes = 1024
)

// Gate admits requests. Clients that wait take turns, however many requests each has.
//
// Once there are more requests than cores, each goes once round Go's queue of goroutines that
// can run before the next is let in. That takes no time while requests wait for disks or sites.
// While they compute, it keeps the backlog here, where it is fair, and not in that queue,
// where refusals and light clients would stand behind it.
type Gate struct {
	limits Limits
	cores  int
	large  *semaphore.Weighted // the service's places for large requests
	lap    time.Duration       // a running mean; only the request that is circling uses it

	mu       sync.Mutex
	lanes    map[Client]*lane
	tidyAt   int     // how many lanes call for dropping the idle
	turns    []*lane // those with a request that waits, next first
	current  Load
	circling bool // a request is on its way round
}

// Client is whom a request counts against. One that is Exempt is bound only by the totals.
type Client struct {
	Name   string
	Exempt bool
}

// Load is how many requests are in each condition.
type Load struct{ Working, Waiting, Streams int }

type lane struct {
	Client
	bucket           *rate.Limiter
	medium, large    *semaphore.Weighted // its places for such requests
	working, streams int
	waiting          []chan bool // each is told at its turn whether to circle
}

// New returns a gate that nothing has entered.
func New(limits Limits) *Gate {
	for _, limit := range []*int{&limits.AtOnce, &limits.MediumAtOnce, &limits.TotalLargeAtOnce, &limits.Waiting, &limits.Streams, &limits.TotalAtOnce, &limits.TotalWaiting} {
		if *limit == 0 {
			*limit = math.MaxInt
		}
	}
	if limits.Patience == 0 {
		limits.Patience = math.MaxInt64
	}
	return &Gate{
		limits: limits, cores: runtime.GOMAXPROCS(0), large: semaphore.NewWeighted(int64(limits.TotalLargeAtOnce)),
		lanes: map[Client]*lane{}, tidyAt: minLanes,
	}
}

// Load returns the present load.
func (g *Gate) Load() Load {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.current
}

// lane needs g.mu.
func (g *Gate) lane(client Client) *lane {
	if l := g.lanes[client]; l != nil {
		return l
	}
	if len(g.lanes) >= g.tidyAt {
		for other, l := range g.lanes {
			if l.working+l.streams+len(l.waiting) == 0 && (l.bucket == nil || l.bucket.Tokens() >= float64(l.bucket.Burst())) {
				delete(g.lanes, other)
			}
		}
		g.tidyAt = max(minLanes, 2*len(g.lanes))
	}
	l := &lane{Client: client, medium: semaphore.NewWeighted(int64(g.limits.MediumAtOnce)), large: semaphore.NewWeighted(1)}
	g.lanes[client] = l
	if g.limits.Rate > 0 && !client.Exempt {
		l.bucket = rate.NewLimiter(rate.Limit(g.limits.Rate), max(1, g.limits.Burst))
	}
	return l
}

// Enter waits for a request's turn, or returns a Fault. The caller must call leave, once.
func (g *Gate) Enter(ctx context.Context, client Client) (leave func(), err error) {
	if err := g.pace(client); err != nil {
		return nil, err
	}
	l, turn, err := g.join(client)
	if err != nil {
		return nil, err
	}
	if len(turn) == 0 {
		select {
		case circle := <-turn:
			turn <- circle
		case <-time.After(g.limits.Patience):
		case <-ctx.Done():
		}
	}
	if len(turn) == 0 && g.giveUp(l, turn) {
		return nil, errBusy()
	}
	if <-turn {
		g.circle()
	}
	return func() {
		g.pass(func() {
			l.working--
			g.current.Working--
		})
	}, nil
}

// circle lets the next request in once this one has been round. The queue is also short for a moment
// when all wait for a lock or the collector, so after slow laps a quick one counts for little.
func (g *Gate) circle() {
	began := time.Now()
	runtime.Gosched()
	lap := time.Since(began)
	g.lap += (min(lap, maxLap) - g.lap) / 16
	next := func() { g.pass(func() { g.circling = false }) }
	if rest := g.lap - lap; rest > minRest {
		time.AfterFunc(rest, next)
	} else {
		next()
	}
}

func (g *Gate) pace(client Client) error {
	g.mu.Lock()
	bucket := g.lane(client).bucket
	now := time.Now()
	early := time.Duration(0)
	if bucket != nil {
		slot := bucket.ReserveN(now, 1)
		early = slot.DelayFrom(now)
		if early > maxPace {
			slot.CancelAt(now)
		}
	}
	g.mu.Unlock()
	if early > maxPace {
		return agreement.TooMany.Fault("you are past your limit of %d requests a second: slow down", g.limits.Rate)
	}
	time.Sleep(early)
	return nil
}

func (g *Gate) join(client Client) (l *lane, turn chan bool, err error) {
	turn = make(chan bool, 1)
	g.mu.Lock()
	defer g.mu.Unlock()
	l = g.lane(client)
	switch {
	case g.hasRoom(l):
		g.start(l, turn)
		return l, turn, nil
	case len(l.waiting) == 0: // whatever the total, since others may have filled the queue
		g.turns = append(g.turns, l)
	case len(l.waiting) >= g.limits.Waiting && !l.Exempt:
		return nil, nil, agreement.TooMany.Fault("you have %d requests under way, which is the limit: send fewer at once", l.working+len(l.waiting))
	case g.current.Waiting >= g.limits.TotalWaiting:
		return nil, nil, errBusy()
	}
	l.waiting = append(l.waiting, turn)
	g.current.Waiting++
	return l, turn, nil
}

func errBusy() error {
	return agreement.Unavailable.Fault("the service is too busy; nothing has changed, so try again")
}

func (g *Gate) hasRoom(l *lane) bool {
	return !g.circling && g.current.Working < g.limits.TotalAtOnce && (l.Exempt || l.working < g.limits.AtOnce)
}

func (g *Gate) start(l *lane, turn chan bool) {
	l.working++
	g.current.Working++
	g.circling = g.current.Working > g.cores
	turn <- g.circling
}

// giveUp reports false if the turn has come after all.
func (g *Gate) giveUp(l *lane, turn chan bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(l.waiting, turn)
	if i < 0 {
		return false
	}
	g.current.Waiting--
	l.waiting = slices.Delete(l.waiting, i, i+1)
	if len(l.waiting) == 0 {
		g.turns = slices.DeleteFunc(g.turns, func(other *lane) bool { return other == l })
	}
	return true
}

// pass makes room, and gives it to the next lanes that may take it.
func (g *Gate) pass(makeRoom func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	makeRoom()
	for i := slices.IndexFunc(g.turns, g.hasRoom); i >= 0; i = slices.IndexFunc(g.turns, g.hasRoom) {
		next := g.turns[i]
		g.start(next, next.waiting[0])
		g.current.Waiting--
		next.waiting = next.waiting[1:]
		g.turns = slices.Delete(g.turns, i, i+1)
		if len(next.waiting) > 0 {
			g.turns = append(g.turns, next)
		}
	}
}

// Stream admits a request that mostly waits, and so takes no turn. The caller must call leave, once.
func (g *Gate) Stream(client Client) (leave func(), err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.lane(client)
	if l.streams >= g.limits.Streams && !l.Exempt {
		return nil, agreement.TooMany.Fault("you have %d streams open, which is the limit: one can follow all your agreements", l.streams)
	}
	l.streams++
	g.current.Streams++
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		l.streams--
		g.current.Streams--
	}, nil
}
