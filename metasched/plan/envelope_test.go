package plan_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/plan"
	"parley.example/parley/slottable"
)

// cluster is a batch site with others' reservations.
type cluster struct {
	nodes  []adapters.Node
	others []adapters.Claim
	policy adapters.Policy
}

func randomCluster(random *rand.Rand) cluster {
	var c cluster
	for i := range 4 + random.IntN(40) {
		n := adapters.Node{Name: fmt.Sprint("n", i), Cores: 4 << random.IntN(2), Grain: random.Int64N(3)}
		for range random.IntN(4) {
			start := random.Int64N(5000)
			c.others = append(c.others, adapters.Claim{Span: slottable.Span{Start: start, End: start + 1 + random.Int64N(2000)}, Hosts: []string{n.Name}})
		}
		c.nodes = append(c.nodes, n)
	}
	if random.IntN(3) == 0 {
		c.policy = adapters.Policy{MaxCoresAtOnce: 32, MaxDuration: 3600}
	}
	return c
}

func (c cluster) request(t testing.TB, tasks []string) plan.Request {
	t.Helper()
	view := adapters.NewView(&adapters.Survey{Nodes: c.nodes}, c.policy, c.others, nil, 0)
	return plan.Request{
		Workflow:  read(t, `{"tasks": [`+strings.Join(tasks, ",")+"]}"),
		Sites:     []plan.Site{{Name: "batch", Speed: 1, View: view, MaxTasks: 20, Nodes: c.nodes}},
		Bandwidth: func(_, _ string) float64 { return 1 },
	}
}

// checkEnvelopes returns the first way in which a plan's envelopes break the site's rules.
func (c cluster) checkEnvelopes(p *plan.Plan) error {
	if len(p.Envelopes) > 20 {
		return fmt.Errorf("there are %d envelopes", len(p.Envelopes))
	}
	taken := slices.Clone(c.others)
	for _, e := range p.Envelopes {
		var cores int64
		for _, other := range p.Envelopes {
			if other.Start <= e.Start && e.Start < other.End {
				cores += other.Cores
			}
		}
		if slices.ContainsFunc(taken, e.Overlaps) || c.policy.MaxCoresAtOnce > 0 && (cores > c.policy.MaxCoresAtOnce || e.Length() > 3600) {
			return fmt.Errorf("%+v is not free, or not allowed", e)
		}
		taken = append(taken, e.Claim)
	}
	return nil
}

// checkTasks returns the first task that has no fit place in an envelope.
func (c cluster) checkTasks(r plan.Request, p *plan.Plan) error {
	for i, placed := range p.Placements {
		t := r.Workflow.Tasks[i]
		if !slices.ContainsFunc(p.Envelopes, func(e plan.Placement) bool { return e.Covers(placed.Claim) }) ||
			placed.Cores < t.Demand.Cores || int64(len(placed.Hosts)) < t.Demand.Nodes || placed.Length() != t.Length("batch", 1) {
			return fmt.Errorf("%s is placed as %+v", t.Name, placed)
		}
		for _, e := range t.After {
			if p.Placements[e.From].End > placed.Start {
				return fmt.Errorf("%s starts too soon", t.Name)
			}
		}
		for _, n := range c.nodes {
			var used int64
			for _, other := range p.Placements {
				if other.Start <= placed.Start && placed.Start < other.End && slices.Contains(other.Hosts, n.Name) {
					used += min(other.Cores, n.Cores)
				}
			}
			if alone := slices.Contains(placed.Hosts, n.Name); used > n.Cores || alone && (n.Grain == 0 && placed.Cores < n.Cores || placed.Cores%max(1, n.Grain) != 0) {
				return fmt.Errorf("%s is overfilled, or divided too finely, at %d", n.Name, placed.Start)
			}
		}
	}
	return nil
}

func TestEnvelopesHoldEveryTaskAndBreakNoRule(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var tasks []string
		for i := range 21 + random.IntN(60) {
			size, after := fmt.Sprint(`"cores": `, 1+random.IntN(6)), ""
			if random.IntN(10) == 0 {
				size = fmt.Sprint(`"nodes": `, 1+random.IntN(3))
			}
			if i > 0 && random.IntN(3) > 0 {
				after = fmt.Sprintf(`"t%d"`, random.IntN(i))
			}
			tasks = append(tasks, fmt.Sprintf(`{"name": "t%d", %s, "seconds": %d, "after": [%s]}`, i, size, 1+random.IntN(300), after))
		}
		c := randomCluster(random)
		r := c.request(t, tasks)
		p, err := plan.Pack(r)
		if err == nil {
			err = errors.Join(c.checkEnvelopes(p), c.checkTasks(r, p))
		}
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestEnvelopesLetIdleNodesGo(t *testing.T) {
	tasks := []string{`{"name": "first", "seconds": 600}`}
	var middle []string
	for i := range 32 {
		tasks, middle = append(tasks, fmt.Sprintf(`{"name": "t%d", "seconds": 600, "after": ["first"]}`, i)), append(middle, fmt.Sprintf(`"t%d"`, i))
	}
	var c cluster
	for i := range 100 {
		c.nodes = append(c.nodes, adapters.Node{Name: fmt.Sprint("n", i), Cores: 8, Grain: 1})
	}
	p, err := plan.Pack(c.request(t, append(tasks, `{"name": "last", "seconds": 600, "after": [`+strings.Join(middle, ",")+"]}")))
	if err != nil {
		t.Fatal(err)
	}
	var held int64
	for _, e := range p.Envelopes {
		held += int64(len(e.Hosts)) * e.Length()
	}
	if p.End != 1800 || held != (1+4+1)*600 {
		t.Errorf("it ends at %d, and holds %d node-seconds in %+v", p.End, held, p.Envelopes)
	}
}
