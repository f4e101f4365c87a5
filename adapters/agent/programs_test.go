package agent_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/agent"
	"parley.example/parley/adapters/wire"
	"parley.example/parley/adapters/workspace"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

// executor notes what it is asked, and takes some time over each transfer.
type executor struct {
	agent.Executor
	transferTime time.Duration

	mu        sync.Mutex
	launched  []adapters.Run
	polls     [][]*adapters.Run
	collected int
}

func (e *executor) Timing() adapters.Timing { return adapters.Timing{StartDelay: 7, Poll: time.Second} }

func (e *executor) transfer(ctx context.Context, done func()) error {
	select {
	case <-time.After(e.transferTime):
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", adapters.ErrStaging, ctx.Err())
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	done()
	return nil
}

func (e *executor) Launch(ctx context.Context, r *adapters.Run) error {
	return e.transfer(ctx, func() { e.launched = append(e.launched, *r) })
}

func (e *executor) Poll(_ context.Context, runs []*adapters.Run) ([]adapters.Progress, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.polls = append(e.polls, runs)
	return slices.Repeat([]adapters.Progress{{Stage: adapters.Exited, Ended: 1_000_000}}, len(runs)), nil
}

func (e *executor) Cancel(context.Context, *adapters.Run) error { return nil }
func (e *executor) Files(*adapters.Run) (adapters.Files, error) { return e, nil }
func (e *executor) Log(context.Context) ([]byte, error)         { return []byte("printed"), nil }

func (e *executor) Collect(ctx context.Context) error {
	return e.transfer(ctx, func() { e.collected++ })
}

func (e *executor) Record(context.Context, *adapters.Run) (workspace.Record, error) {
	return workspace.Record{Begun: true}, nil
}

const sampleAgreement = "01936b2e-7c1a-7def-8a55-3f0c2d9e4b17"

// runIn returns a run of alice's that fills a reservation, and uploads a file.
func runIn(held adapters.Reservation) *adapters.Run {
	return &adapters.Run{
		Key: held.Key + "-0", Agreement: sampleAgreement, Task: "solve", User: adapters.User{Name: "alice"},
		Reservation: held.Key, Claim: held.Claim, Deadline: held.End,
		Program: &agreement.Program{Executable: "true", Staging: []agreement.Transfer{{File: "out", Target: "https://files.example/out"}}},
	}
}

// withPrograms is with, for an agent that runs alice's programs, and has her reservation of n1.
func withPrograms(t *testing.T, e *executor, test func(*testing.T, *rig, *adapters.Run)) {
	with(t, agent.Config{Executor: e, Execute: []string{"alice"}}, func(t *testing.T, r *rig) {
		held := at("a", 0, 2, "n1")
		r.must(r.reserve("alice", held))
		test(t, r, runIn(held))
	})
}

func TestTheAgentLaunchesOnlyWhatTheSiteAllows(t *testing.T) {
	e := &executor{}
	withPrograms(t, e, func(t *testing.T, r *rig, good *adapters.Run) {
		r.must(r.reserve("bob", at("b", 0, 2, "n2")))
		for why, spoil := range map[string]func(*adapters.Run){
			"no programs for the client \"bob\"":  func(run *adapters.Run) { *run = *runIn(at("b", 0, 2, "n2")); run.User.Name = "bob" },
			"no programs for the client \"root\"": func(run *adapters.Run) { run.User.Name = "root" },
			"no reservation parley-b":             func(run *adapters.Run) { run.Reservation = "parley-b" },
			"Parley's key":                        func(run *adapters.Run) { run.Reservation = "maintenance" },
			"not in the reservation":              func(run *adapters.Run) { run.Claim.Hosts = []string{"n2"} },
			"Parley's names":                      func(run *adapters.Run) { run.Key = "thesis" },
			"malformed":                           func(run *adapters.Run) { run.Agreement = "../.ssh" },
			"no program":                          func(run *adapters.Run) { run.Program = nil },
			"resource's name":                     func(run *adapters.Run) { run.Claim.Resources = []agreement.Resource{{Name: "gpus --uid=0"}} },
		} {
			run := *good
			spoil(&run)
			r.denied(r.Launch(t.Context(), &run), why)
		}
		_, err := r.Ask(t.Context(), wire.Request{Op: wire.Launch, Runs: []*adapters.Run{nil}})
		r.denied(err, "malformed")
		r.denied(r.Cancel(t.Context(), &adapters.Run{Key: "thesis", Agreement: sampleAgreement, User: good.User}), "Parley's names")

		greedy := *good
		greedy.User.Account = "director"
		greedy.Deadline += 100 * hour
		r.must(r.Launch(t.Context(), &greedy))
		if len(e.launched) != 1 || e.launched[0].User != (adapters.User{Name: "a123"}) || e.launched[0].Deadline != good.Deadline {
			t.Errorf("it launched %+v", e.launched)
		}
		r.expectLogged(`"op":"launch"`, `"executable":"true"`, `"as":{"name":"a123"},"outcome":"begun"`)

		r.survey()
		if r.Permits(good.User) != nil || r.Permits(adapters.User{Name: "bob"}) == nil || r.Timing().StartDelay != 7 {
			t.Error("the link has not learnt whose programs the agent runs, and how fast")
		}
	})
}

func TestAnAgentRunsNoProgramsByDefault(t *testing.T) {
	with(t, agent.Config{}, func(t *testing.T, r *rig) {
		held := at("a", 0, 2, "n1")
		r.must(r.reserve("alice", held))
		r.denied(r.Launch(t.Context(), runIn(held)), "no programs")
		r.survey()
		if r.Permits(adapters.User{Name: "alice"}) == nil {
			t.Error("the link permits them")
		}
	})
}

func TestRunsArePolledTogetherAndInTheSitesTime(t *testing.T) {
	e := &executor{}
	withPrograms(t, e, func(t *testing.T, r *rig, run *adapters.Run) {
		r.ahead.Store(90)
		r.survey()
		stranger := *run
		stranger.User.Name = "bob"
		found, err := r.Poll(t.Context(), []*adapters.Run{run, &stranger, run})
		r.must(err)
		if len(e.polls) != 1 || len(e.polls[0]) != 2 || e.polls[0][0].Deadline != run.Deadline+90 {
			t.Errorf("the executor was asked %+v", e.polls)
		}
		if found[1].Stage != adapters.Vanished || found[2].Ended != 1_000_000-90_000 {
			t.Errorf("got %+v", found)
		}
	})
}

func TestTransfersOutlastACommandAndARestart(t *testing.T) {
	e := &executor{transferTime: 10 * time.Minute}
	withPrograms(t, e, func(t *testing.T, r *rig, run *adapters.Run) {
		r.must(r.Launch(t.Context(), run))
		files, err := r.Files(run)
		r.must(err)
		collected := make(chan error)
		go func() { collected <- files.Collect(t.Context()) }()
		time.Sleep(time.Minute)
		r.stop()
		time.Sleep(time.Minute)
		r.start()
		r.must(<-collected)
		if len(e.launched) != 1 || e.collected != 1 {
			t.Errorf("%d launches and %d collections", len(e.launched), e.collected)
		}
	})
}

func TestACancelledLaunchSubmitsNothing(t *testing.T) {
	e := &executor{transferTime: 10 * time.Minute}
	withPrograms(t, e, func(t *testing.T, r *rig, run *adapters.Run) {
		ctx, giveUp := context.WithTimeout(t.Context(), time.Minute)
		defer giveUp()
		_ = r.Launch(ctx, run) // it is given up
		r.must(r.Cancel(t.Context(), run))
		time.Sleep(time.Hour)
		if len(e.launched) > 0 {
			t.Error("it was launched")
		}
	})
}

func TestTheServiceTrustsNoAnswerAboutRuns(t *testing.T) {
	link := agent.NewLink()
	answer := func(response wire.Response) {
		go func() { link.Answer(agent.Answer{ID: link.Next(t.Context(), agent.Poll{}).ID, Response: response}) }()
	}
	for _, progress := range [][]adapters.Progress{nil, {{Stage: 99}}, {{Stage: adapters.Exited, Ended: -1}}} {
		answer(wire.Response{Progress: progress})
		if _, err := link.Poll(t.Context(), []*adapters.Run{{}}); err == nil {
			t.Errorf("it believed %+v", progress)
		}
	}
	placing := api.Setting{Name: "SBATCH_RESERVATION", Value: "parley-a"}
	answer(wire.Response{Settings: []api.Setting{{Name: "LD_PRELOAD", Value: "/tmp/x"}, {Name: "SBATCH_QOS", Value: "a'; b"}, placing}})
	settings, err := link.AskEnvironment(t.Context(), adapters.Reservation{}, adapters.User{})
	if err != nil || !slices.Equal(settings, []api.Setting{placing}) {
		t.Errorf("got %v, %v", settings, err)
	}
}

func TestTheHelperActsOnlyAsTheAgentsFileSays(t *testing.T) {
	users := []adapters.User{{Name: "a123", Account: "fusion"}}
	for request, want := range map[string]string{
		`{"op": "record", "run": {"key": "parley-a-0", "agreement": "ID", "user": {"name": "a123", "account": "fusion"}}}`:   `"Begun":true`,
		`{"op": "record", "run": {"key": "parley-a-0", "agreement": "ID", "user": {"name": "a123", "account": "director"}}}`: "does not list that user",
		`{"op": "log", "run": {"key": "../../.ssh", "agreement": "ID", "user": {"name": "a123", "account": "fusion"}}}`:      "malformed",
		`{"op": "log"}`: "does not list that user",
	} {
		var out strings.Builder
		err := agent.Help(t.Context(), &executor{}, users, strings.NewReader(strings.Replace(request, "ID", sampleAgreement, 1)), &out)
		if err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%s gave %s", request, errors.Join(errors.New(out.String()), err))
		}
	}
}
