package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/pilot"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/internal/keyed"
)

// Starting the helper takes far longer than a program in a pilot may run. For requests about
// pilots it therefore stays, and answers one after another. That is a session.

// sessionFor is how long a session lasts. Each is then let in by sudo, and reads the agent's file, again.
const sessionFor = time.Minute

// Sessions has a session for each user whose pilots are at work. It is safe for concurrent use.
type Sessions struct {
	// Helper is as in Sudo.
	Helper [3]string

	turns keyed.Locks // by user
	open  sync.Map    // of *session, by user
}

type session struct {
	input   io.WriteCloser
	output  io.Closer
	limit   *io.LimitedReader
	answers *jsontext.Decoder
	// wait waits for the helper's end, and says why it failed.
	wait func() error
}

// AskPilots implements pilot.Asker, as the runs' user.
func (s *Sessions) AskPilots(ctx context.Context, request pilot.Request) ([]pilot.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTime/2)
	defer cancel()
	user := request.Runs[0].User.Name
	unlock, err := s.turns.Lock(ctx, user)
	if err != nil {
		return nil, err
	}
	defer unlock()
	current, err := s.sessionOf(user)
	if err != nil {
		return nil, err
	}
	response, err := current.ask(ctx, helperRequest{Op: pilotsOp, Pilots: request})
	if err != nil {
		s.open.Delete(user)
		return nil, fmt.Errorf("cannot act as %s: %w", user, errors.Join(current.end(), err))
	}
	if response.Error != nil {
		return nil, response.Error
	}
	if len(response.Pilots) != len(request.Runs) {
		return nil, fmt.Errorf("the helper for %s did not say how each run stands", user)
	}
	return response.Pilots, nil
}

func (s *Sessions) sessionOf(user string) (*session, error) {
	if current, found := s.open.Load(user); found {
		return current.(*session), nil
	}
	cmd := sudo(context.Background(), slices.Concat([]string{"--user=" + user, "--"}, s.Helper[:])...)
	var complaints bytes.Buffer
	cmd.Stderr = &cappedWriter{&complaints, 4096}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	started := &session{input: input, output: output, limit: &io.LimitedReader{R: output}}
	started.answers = jsontext.NewDecoder(started.limit)
	started.wait = func() error {
		if err := cmd.Wait(); err != nil {
			return fmt.Errorf("%w: %.200s", err, strings.TrimSpace(complaints.String()))
		}
		return nil
	}
	s.open.Store(user, started)
	time.AfterFunc(sessionFor, func() { s.expire(user, started) })
	return started, nil
}

func (s *Sessions) expire(user string, old *session) {
	unlock, _ := s.turns.Lock(context.Background(), user) // only a context can fail it
	defer unlock()
	if s.open.CompareAndDelete(user, old) {
		_ = old.end() // it has answered all that it was asked
	}
}

func (s *session) ask(ctx context.Context, request helperRequest) (response helperResponse, err error) {
	defer context.AfterFunc(ctx, s.hangUp)()
	s.limit.N = wire.MaxMessage
	if err := json.MarshalWrite(s.input, request); err != nil {
		return response, err
	}
	return response, json.UnmarshalDecode(s.answers, &response)
}

func (s *session) hangUp() {
	s.input.Close()
	s.output.Close()
}

// end does not wait long, since the helper is the user's own process, which the agent may not signal.
func (s *session) end() error {
	s.hangUp()
	ended := make(chan error, 1)
	go func() { ended <- s.wait() }()
	select {
	case err := <-ended:
		return err
	case <-time.After(time.Second):
		return nil
	}
}

// helpInSession is the part of Help that answers requests about pilots, until its input ends.
func helpInSession(ctx context.Context, executor Executor, users []adapters.User, request helperRequest, in io.Reader, out io.Writer) error {
	requests := jsontext.NewDecoder(in)
	for {
		statuses, err := helpWithPilots(ctx, executor, users, request.Pilots)
		if err := json.MarshalWrite(out, helperResponse{Pilots: statuses, Error: wire.ErrorOf(err)}); err != nil {
			return err
		}
		request = helperRequest{}
		err = json.UnmarshalDecode(requests, &request)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func helpWithPilots(ctx context.Context, executor Executor, users []adapters.User, request pilot.Request) ([]pilot.Status, error) {
	pilots, ok := executor.(pilot.Asker)
	if !ok || len(request.Runs) == 0 {
		return nil, deny("the site has no pilots, or the request has no runs")
	}
	for _, r := range request.Runs {
		if r == nil || !slices.Contains(users, r.User) {
			return nil, deny("the agent's file does not list that user for execute")
		}
		if err := checkRun(r, wire.Op(request.Op)); err != nil {
			return nil, err
		}
	}
	return pilots.AskPilots(ctx, request)
}
