package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/internal/fence"
)

// The service's routes. An agent's are in Folder, and its parameter site must be
// the token's. A worker's are in MembersFolder, below its membership's id.
const (
	Folder        = "/v1/agent/"
	MembersFolder = Folder + "members/"
	Polls         = "polls"
	Answers       = "answers"
)

const (
	// pollTime is how long a poll stays open: less than proxies allow by default.
	pollTime = 25 * time.Second
	// absence is how long an agent may be between polls and still count as connected.
	absence = 5 * time.Second
	// commandTime is how long a command may take, with all the tools that it runs.
	commandTime = 90 * time.Second
)

// Poll asks for the next command.
type Poll struct {
	// Working lists the commands that are not yet answered. Any other that was sent is lost.
	Working []string `json:"working"`
}

// Command answers a Poll. It has no ID if there was nothing to do.
type Command struct {
	ID      string       `json:"id,omitzero"`
	Request wire.Request `json:"request,omitzero"`
	Fence   fence.Token  `json:"fence,omitzero"`
	// Sent is the service's clock, and Waited is how long it kept the poll, in milliseconds.
	Sent   int64 `json:"sent"`
	Waited int64 `json:"waited"`
}

// Answer is the outcome of a Command.
type Answer struct {
	ID       string        `json:"id"`
	Response wire.Response `json:"response"`
}

// Link is the service's adapter for a site that is behind an agent.
type Link struct {
	wire.Caller
	waiting chan *call
	fence   fence.Token

	streams   sync.Map // of adapters.Stream, by id
	launches  launchBatches
	surveyed  atomic.Bool
	execution atomic.Pointer[wire.Execution] // from the last survey; nil if the agent runs no programs

	mu       sync.Mutex
	sent     map[string]*call
	polls    int                // how many are open
	left     time.Time          // when the last one ended
	displace context.CancelFunc // ends the newest
}

type call struct {
	id      string
	request wire.Request
	done    chan wire.Response // has room for the one response
}

// NewLink returns a link to which no agent has connected yet.
func NewLink() *Link {
	l := &Link{waiting: make(chan *call), sent: map[string]*call{}, displace: func() {}}
	l.Caller = l.call
	return l
}

// SetFence implements adapters.Fenced.
func (l *Link) SetFence(token fence.Token) { l.fence = token }

var (
	errAbsent = errors.New("its agent is not connected")
	errLost   = fmt.Errorf("its agent did not answer: %w", adapters.ErrOutcomeUnknown)
)

func (l *Link) call(ctx context.Context, request wire.Request) (wire.Response, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, commandTime+absence, errLost)
	defer cancel()
	c := &call{rand.Text(), request, make(chan wire.Response, 1)}
	defer l.Answer(Answer{ID: c.id}) // forgets it
	for queue, gone := l.waiting, errAbsent; ; {
		select {
		case queue <- c:
			queue, gone = nil, errLost
		case response := <-c.done:
			return response, nil
		case <-time.After(absence):
			if !l.connected() {
				return wire.Response{}, gone
			}
		case <-ctx.Done():
			return wire.Response{}, context.Cause(ctx)
		}
	}
}

func (l *Link) connected() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.polls > 0 || time.Since(l.left) < absence
}

// Next waits for a command, until ctx ends or the poll has been open long enough.
func (l *Link) Next(ctx context.Context, poll Poll) (next Command) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, pollTime)
	defer cancel()

	l.mu.Lock()
	l.displace() // an agent has one poll, so an older one is on a dead connection
	l.polls, l.displace = l.polls+1, cancel
	for id, c := range l.sent {
		if !slices.Contains(poll.Working, id) {
			delete(l.sent, id)
			c.done <- wire.Response{Error: wire.ErrorOf(errLost)}
		}
	}
	l.mu.Unlock()

	var c *call
	select {
	case c = <-l.waiting:
	case <-ctx.Done():
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.polls--
	l.left = time.Now()
	if c != nil {
		l.sent[c.id] = c
		next.ID = c.id
		next.Request = c.request
		next.Fence = l.fence
	}
	next.Sent, next.Waited = l.left.UnixMilli(), l.left.Sub(began).Milliseconds()
	return next
}

// Answer hands over a response, unless nobody waits for it any more.
func (l *Link) Answer(a Answer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.sent[a.ID]; c != nil {
		delete(l.sent, a.ID)
		c.done <- a.Response
	}
}
