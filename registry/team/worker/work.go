package worker

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/agent"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/agreement/client"
	"parley.example/parley/registry/team"
)

const (
	// checkInterval is how often a worker looks at its agreement, at most.
	checkInterval = 10 * time.Second
	leaveTime     = 5 * time.Second
)

// Run joins a team and works for it until the agreement or ctx ends. In the second case it leaves.
func (w *Worker) Run(ctx context.Context) error {
	status, err := w.join(ctx)
	if err != nil {
		return err
	}
	w.Log.Info("it is a member", "team", status.Member.Team, "agreement", status.ID, "wage", *status.Member.Wage, "until", status.Member.Until)
	channel := w.Channel(status.ID)
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	var group sync.WaitGroup
	s := &shift{Worker: w, terms: w.Terms, channel: channel}
	defer s.courier.Stop()
	s.terms.Until = status.Member.Until
	obey := func(_ context.Context, c agent.Command) wire.Response { return s.obey(serving, c) } // a transfer ends with the worker
	group.Go(func() { agent.Serve(serving, channel, w.Log, obey, nil) })
	defer group.Wait()
	defer stop()
	for !status.State.Final() {
		select {
		case <-time.After(min(checkInterval, w.Term/8)):
			status = s.check(ctx, status)
		case <-ctx.Done():
			leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTime)
			defer cancel()
			_, err := w.Service.Terminate(leaving, status.ID)
			return err
		}
	}
	if status.Problem != "" {
		return errors.New("its membership has ended: " + status.Problem)
	}
	w.Log.Info("its membership has ended", "state", status.State)
	return nil
}

// shift is a worker while it is a member. Its own terms bind it, whatever the service says.
type shift struct {
	*Worker
	channel agent.Service
	courier agent.Courier

	mu    sync.Mutex
	terms api.Membership
	role  api.Role
	term  int
}

// check returns the agreement as it now stands, extended if it is to be.
func (s *shift) check(ctx context.Context, was api.Status) api.Status {
	status, err := s.Service.Get(ctx, was.ID)
	if err == nil && s.Renew && !status.State.Final() && time.Until(status.Member.Until) < s.Term/2 {
		status, err = Extend(ctx, s.Service, status, s.Term)
	}
	if err != nil {
		s.Log.Warn("cannot look at the agreement, or extend it", "error", err)
		return was
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.terms.Until = status.Member.Until
	return status
}

// Extend lengthens a membership, at its wage.
func Extend(ctx context.Context, service *client.Client, status api.Status, by time.Duration) (api.Status, error) {
	if status.Member == nil {
		return status, agreement.Invalid.Fault("%s is not a membership of a team", status.ID)
	}
	terms := status.Member.Membership
	terms.Until = terms.Until.Add(by)
	return amend(ctx, service, status, terms)
}

func amend(ctx context.Context, service *client.Client, status api.Status, terms api.Membership) (api.Status, error) {
	offer, err := agreement.MembershipOffer(terms, status.Member.Team)
	if err != nil {
		return status, err
	}
	return service.Renegotiate(ctx, status.ID, client.Offer{Document: offer.XML()})
}

func (s *shift) obey(ctx context.Context, c agent.Command) wire.Response {
	var response wire.Response
	var err error
	switch request := c.Request; request.Op {
	case wire.Ping:
		s.note(request.Role, request.Term)
	case wire.Price:
		response.Wage, err = s.price(ctx, request.Pricing)
	case wire.Folder:
		return s.carry(ctx, request)
	default:
		response, err = s.work(ctx, request.Op, request.Runs)
	}
	response.Error = wire.ErrorOf(err)
	return response
}

// carry moves the files of a run that this machine admits.
func (s *shift) carry(ctx context.Context, request wire.Request) wire.Response {
	if len(request.Runs) != 1 || request.Runs[0] == nil {
		return wire.Response{Error: wire.ErrorOf(errors.New("files are moved for one run at a time"))}
	}
	if err := s.admit(request.Runs[0], request.Op); err != nil {
		return wire.Response{Error: wire.ErrorOf(err)}
	}
	return s.courier.Carry(ctx, s.channel, s.Executor, request)
}

func (s *shift) note(role api.Role, term int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if term >= s.term && role != s.role {
		s.Log.Info("it has a new role", "role", role, "term", term)
		s.role = role
	}
	s.term = max(s.term, term)
}

func (s *shift) price(ctx context.Context, p *wire.Pricing) (*api.Money, error) {
	if p == nil {
		return nil, errors.New("there is nothing to price")
	}
	if s.Pricing == nil {
		return new(team.Wage(p.Rates, p.Applicant.Machine)), nil
	}
	wage, err := s.Pricing(ctx, p.Rates, p.Applicant)
	if err != nil {
		s.Log.Warn("cannot price an applicant", "error", err)
	}
	return &wage, err
}

// plainWord is what may name a folder.
var plainWord = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]{0,199}$`)

// admit makes a run one of this machine's: under its account, and ended with its shift.
func (s *shift) admit(r *adapters.Run, op wire.Op) error {
	s.mu.Lock()
	terms := s.terms
	s.mu.Unlock()
	now := time.Now().Unix()
	shifts, _ := team.Shifts(terms, now, max(now+1, r.Deadline)) // the team has checked the hours
	onDuty := len(shifts) > 0 && shifts[0].Start == now
	switch needsProgram := op == wire.Launch || op == wire.Collect; {
	case !plainWord.MatchString(r.Key) || op != wire.Poll && op != wire.Cancel && (!plainWord.MatchString(r.Agreement) || r.Task == ""), needsProgram && r.Program == nil:
		return errors.New("the run is malformed")
	case op != wire.Poll && op != wire.Cancel && !team.Allows(terms, r.User.Name):
		return fmt.Errorf("%s does not work for %s", terms.Name, r.User.Name)
	case op == wire.Launch && !onDuty:
		return fmt.Errorf("%s is outside its hours", terms.Name)
	}
	if onDuty {
		now = shifts[0].End
	}
	r.User = adapters.User{Name: s.Accounts.of(r.User.Name)}
	r.Deadline = min(r.Deadline, now)
	return nil
}

func (s *shift) work(ctx context.Context, op wire.Op, runs []*adapters.Run) (response wire.Response, err error) {
	if len(runs) == 0 || slices.Contains(runs, nil) {
		return response, fmt.Errorf("a worker cannot %s", op)
	}
	for _, r := range runs {
		if err := s.admit(r, op); err != nil {
			return response, err
		}
	}
	switch op {
	case wire.Launch:
		s.Log.Info("it starts a task", "agreement", runs[0].Agreement, "task", runs[0].Task)
		return response, s.Executor.Launch(ctx, runs[0])
	case wire.Cancel:
		return response, s.Executor.Cancel(ctx, runs[0])
	case wire.Poll:
		response.Progress, err = s.Executor.Poll(ctx, runs)
		return response, err
	}
	files, err := s.Executor.Files(runs[0])
	if err != nil {
		return response, err
	}
	if op == wire.Collect {
		err = files.Collect(ctx)
		if err != nil {
			return response, err
		}
	}
	response.Log, err = files.Log(ctx)
	return response, err
}
