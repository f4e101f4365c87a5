package placement_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/placement"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

const (
	now  = 1_900_000_000 // 2030-03-17T17:46:40Z
	hour = 3600
)

// pool returns the snapshot of a built-in site on which some claims are booked.
func pool(name string, cores int64, booked ...adapters.Claim) *sites.Snapshot {
	view := adapters.NewView(&adapters.Survey{Pool: &adapters.Pool{Nodes: cores, CoresPerNode: 1}}, adapters.Policy{}, nil, booked, now)
	return &sites.Snapshot{Site: plan.Site{Name: name, Speed: 1, View: view}, ForAnyClient: view}
}

// priced makes a site cost 5.00 for a core-hour.
func priced(site *sites.Snapshot) *sites.Snapshot {
	site.Rates = billing.Rates{Prices: billing.Prices{api.Cores: 5_000_000}, Owner: "bob"}
	return site
}

// claim takes one core.
func claim(from, to int64) adapters.Claim {
	return adapters.Claim{Span: slottable.Span{Start: now + from, End: now + to}, Cores: 1}
}

// task returns a task of one core and one hour, which waits for some others.
func task(name string, after ...int) workflow.Task {
	t := workflow.Task{Name: name, Demand: adapters.Demand{Cores: 1}, Fixed: hour, Deadline: slottable.Never}
	for _, from := range after {
		t.After = append(t.After, workflow.Edge{From: from})
	}
	return t
}

func with(t workflow.Task, change func(*workflow.Task)) workflow.Task {
	change(&t)
	return t
}

func by(hours int64) func(*workflow.Task) {
	return func(t *workflow.Task) { t.Deadline = now + hours*hour }
}

func program(t *workflow.Task) {
	t.Program = &agreement.Program{Executable: "true"}
	t.Flexible = true
}

func request(kind placement.Kind, tasks ...workflow.Task) placement.Request {
	w := &workflow.Workflow{Tasks: tasks}
	for i := range tasks {
		w.Groups = append(w.Groups, []int{i})
	}
	return placement.Request{Kind: kind, ID: "id", Client: "alice", Reading: placement.Reading{Workflow: w}}
}

func propose(r placement.Request, at int64, snapshots ...*sites.Snapshot) (*placement.Proposal, error) {
	placer := placement.NewPlacer(r, placement.World{Sites: snapshots, Now: now + at, Bandwidth: func(_, _ string) float64 { return 1 }})
	proposal, err := placer.Propose(nil)
	return proposal, placer.Explain(err)
}

// summary words a proposal: each move as NAME@SITE+SECONDS, how many reservations it
// makes, amends and drops, and its deposit. For a refusal it is the Fault.
func summary(proposal *placement.Proposal, err error) string {
	if err != nil {
		return fmt.Sprint(agreement.CodeOf(err), ": ", err)
	}
	var words []string
	for _, move := range proposal.Moves {
		words = append(words, fmt.Sprintf("%s@%s+%d", move.Task.Name, move.Task.Site, move.Task.Start-now))
	}
	changes := proposal.Changes
	return strings.Join(append(words, fmt.Sprintf("%d/%d/%d", len(changes.Made), len(changes.Amended), len(changes.Dropped)), proposal.Deposit.String()), " ")
}

func TestNew(t *testing.T) {
	budget := func(amount api.Money, r placement.Request) placement.Request {
		r.Workflow.Budget = &amount
		return r
	}
	excluded := request(placement.New, task("a"))
	excluded.Exclude("s", agreement.SiteRefused.Fault("refused"))
	refused := request(placement.New, task("a"))
	refused.Refused = map[string][]adapters.Claim{"s": {claim(0, hour)}}
	busyForAnHour := func() *sites.Snapshot { return pool("s", 1, claim(0, hour)) }
	for name, c := range map[string]struct {
		request placement.Request
		sites   []*sites.Snapshot
		want    string
	}{
		"a chain":              {request(placement.New, task("a"), task("b", 0)), []*sites.Snapshot{pool("s", 2)}, "a@s+0 b@s+3600 2/0/0 0.00"},
		"just by its deadline": {request(placement.New, with(task("a"), by(2))), []*sites.Snapshot{busyForAnHour()}, "a@s+3600 1/0/0 0.00"},
		"a second too late":    {request(placement.New, with(task("a"), by(2))), []*sites.Snapshot{pool("s", 1, claim(0, hour+1))}, `does-not-fit: task "a": it would end at 2030-03-17T19:46:41Z, after its deadline of 2030-03-17T19:46:40Z; s is taken by other bookings until 2030-03-17T18:46:41Z`},
		"too wide":             {request(placement.New, with(task("a"), func(t *workflow.Task) { t.Demand.Cores = 3 })), []*sites.Snapshot{pool("s", 2)}, `never-fits: task "a": no site can take it: s has 2 cores, not 3`},
		"an excluded site":     {excluded, []*sites.Snapshot{pool("s", 1), pool("t", 1, claim(0, 60))}, "a@t+60 1/0/0 0.00"},
		"a claim just refused": {refused, []*sites.Snapshot{pool("s", 1)}, "a@s+3600 1/0/0 0.00"},
		"the whole budget":     {budget(500, request(placement.New, task("a"))), []*sites.Snapshot{busyForAnHour(), priced(pool("t", 1))}, "a@t+0 1/0/0 5.00"},
		"a cent less":          {budget(499, request(placement.New, task("a"))), []*sites.Snapshot{busyForAnHour(), priced(pool("t", 1))}, "a@s+3600 1/0/0 0.00"},
		"no site cheap enough": {budget(499, request(placement.New, task("a"))), []*sites.Snapshot{priced(pool("t", 1))}, "over-budget: it would cost 5.00, and may cost 4.99"},
	} {
		if got := summary(propose(c.request, 0, c.sites...)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestApproval(t *testing.T) {
	site := pool("s", 4)
	site.Rules.ApprovalAbove = 1
	for tasks, want := range map[int]bool{1: false, 2: true} {
		r := request(placement.New, []workflow.Task{task("a"), task("b")}[:tasks]...)
		if proposal, err := propose(r, 0, site); err != nil || proposal.NeedsApproval != want {
			t.Errorf("%d core-hours: %+v, %v", tasks, proposal, err)
		}
		r.HeldUntil = now + 60
		_, err := propose(r, 0, site)
		if _, refused := errors.AsType[*sites.PolicyError](err); refused != want {
			t.Errorf("a hold of %d core-hours: %v", tasks, err)
		}
	}
}

func TestAnAbandonedRequestIsNotPlanned(t *testing.T) {
	r := request(placement.New, task("a"), task("b"))
	gone := make(chan struct{})
	close(gone)
	r.Abandoned = gone
	if _, err := propose(r, 0, pool("s", 1)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// live is an agreement that is booked on one core at the site s.
type live struct {
	table        *timetable.Timetable
	reservations map[string]*sites.Reservation
}

func book(t *testing.T, tasks ...workflow.Task) live {
	t.Helper()
	proposal, err := propose(request(placement.New, tasks...), 0, pool("s", 1))
	if err != nil {
		t.Fatal(err)
	}
	l := live{table: timetable.New("id", timetable.Schedule{State: timetable.State{Serial: proposal.Serial}}, proposal.Tasks(nil)), reservations: map[string]*sites.Reservation{}}
	l.table.Link(proposal.Workflow)
	for _, r := range proposal.Changes.Made {
		l.reservations[r.Key] = r
	}
	return l
}

// succeed ends a task a minute after it began.
func (l live) succeed(i int) {
	task := l.table.Tasks[i]
	task.Phase = api.Succeeded
	task.Freed = true
	task.End = task.Start + 60
	l.table.Changed(i)
	delete(l.reservations, task.Reservation)
}

// again places the agreement once more, a minute after its start. The site s also has other bookings.
func (l live) again(r placement.Request, others []adapters.Claim, more ...*sites.Snapshot) string {
	r.Prior = &placement.Prior{Timetable: l.table, Reservation: func(_, key string) *sites.Reservation { return l.reservations[key] }}
	if r.Kind.KeepsTerms() {
		r.Workflow = l.table.Workflow
	}
	for _, held := range l.reservations {
		others = append(others, held.Claim)
	}
	return summary(propose(r, 60, append(more, pool("s", 1, others...))...))
}

func TestRenegotiate(t *testing.T) {
	longer := func(t *workflow.Task) { t.Fixed = 2 * hour }
	for name, c := range map[string]struct {
		tasks  []workflow.Task
		others []adapters.Claim
		want   string
	}{
		"the same terms":            {[]workflow.Task{task("a"), task("b", 0)}, nil, "a@s+0 b@s+3600 0/0/0 0.00"},
		"longer pushes a successor": {[]workflow.Task{with(task("a"), longer), task("b", 0)}, nil, "a@s+0 b@s+7200 0/2/0 0.00"},
		"a task is given up":        {[]workflow.Task{task("a")}, nil, "a@s+0 0/0/1 0.00"},
		"a task is added":           {[]workflow.Task{task("a"), task("b", 0), task("c")}, nil, "a@s+0 b@s+3600 c@s+7200 1/0/0 0.00"},
		"somebody is in the way":    {[]workflow.Task{task("a"), with(task("b", 0), longer)}, []adapters.Claim{claim(2*hour+5, 9*hour)}, `does-not-fit: task "b": s is taken after it: the latest possible end is 2030-03-17T19:46:45Z`},
	} {
		if got := book(t, task("a"), task("b", 0)).again(request(placement.Renegotiate, c.tasks...), c.others); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestRepair(t *testing.T) {
	for name, c := range map[string]struct {
		level placement.RepairLevel
		other *sites.Snapshot
		want  string
	}{
		"the same time elsewhere": {placement.SameTime, pool("t", 1), "b@t+3600 1/0/1 0.00"},
		"not at that time":        {placement.SameTime, pool("t", 1, claim(0, hour+1)), `does-not-fit: task "b": it would start at 2030-03-17T18:46:41Z, not at 2030-03-17T18:46:40Z`},
		"any time":                {placement.AnyTime, pool("t", 1, claim(0, hour+1)), "b@t+3601 1/0/1 0.00"},
		"at no more cost":         {placement.AnyTime, priced(pool("t", 1)), "b@s+32400 0/1/0 0.00"},
	} {
		r := request(placement.Repair)
		r.Repairs = map[string]placement.RepairLevel{"b": c.level}
		if got := book(t, task("a"), task("b", 0)).again(r, []adapters.Claim{claim(hour, 9*hour)}, c.other); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestPullForward(t *testing.T) {
	for name, c := range map[string]struct {
		readyOnly bool
		others    []adapters.Claim
		more      []*sites.Snapshot
		want      string
	}{
		"all tasks":                        {false, nil, nil, "b@s+60 c@s+3660 d@s+7260 0/3/0 0.00"},
		"not to a dearer site":             {false, nil, []*sites.Snapshot{priced(pool("t", 1))}, "b@s+60 c@s+3660 d@s+7260 0/3/0 0.00"},
		"only what can start":              {true, nil, nil, "b@s+60 0/1/0 0.00"},
		"also at another site":             {true, nil, []*sites.Snapshot{pool("t", 9)}, "b@s+60 c@t+60 1/1/1 0.00"},
		"nor start at a dearer one":        {true, nil, []*sites.Snapshot{priced(pool("t", 9))}, "b@s+60 0/1/0 0.00"},
		"nothing if the room is another's": {true, []adapters.Claim{claim(60, hour)}, nil, "0/0/0 0.00"},
	} {
		l := book(t, with(task("a"), program), with(task("b", 0), program), with(task("c", 0), program), with(task("d", 1, 2), program))
		l.succeed(0)
		r := request(placement.PullForward)
		r.ReadyOnly = c.readyOnly
		if got := l.again(r, c.others, c.more...); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestReadyProgramTakesVacatedRoom(t *testing.T) {
	l := book(t, with(task("a"), program), with(task("b"), program))
	ended := l.reservations[l.table.Tasks[0].Reservation]
	l.succeed(0)
	stillCounted := []adapters.Claim{ended.Claim}
	r := request(placement.PullForward)
	r.ReadyOnly = true
	if got, want := l.again(r, stillCounted), "0/0/0 0.00"; got != want {
		t.Errorf("with the room taken: got %s, want %s", got, want)
	}
	r.Vacated = []*sites.Reservation{ended}
	if got, want := l.again(r, stillCounted), "b@s+60 0/1/0 0.00"; got != want {
		t.Errorf("with the room vacated: got %s, want %s", got, want)
	}
}
