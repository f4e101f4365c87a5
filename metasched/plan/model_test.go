package plan

import (
	"math/rand/v2"
	"slices"
	"testing"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/workflow"
	"parley.example/parley/slottable"
)

// poolRequest has loaded pools with cores, memory and licences, and tasks with transfers, windows and deadlines.
func poolRequest(random *rand.Rand) Request {
	const now, gibibyte = 1000, 1 << 30
	r := Request{Workflow: &workflow.Workflow{}, Now: now, Bandwidth: func(_, _ string) float64 { return 10 }}
	for site, name := range []string{"a", "b"} {
		var booked []adapters.Claim
		for at := int64(now - 50); at < now+900; at += 60 {
			booked = append(booked, adapters.Claim{Span: slottable.Span{Start: at, End: at + 1 + random.Int64N(60)}, Cores: 1 + random.Int64N(8)})
		}
		pool := &adapters.Pool{Nodes: 1, CoresPerNode: 8, MemoryPerNode: 9 * gibibyte, Resources: api.Amounts{"licence": 3}}
		view := adapters.NewView(&adapters.Survey{Pool: pool}, adapters.Policy{}, booked, nil, now)
		r.Sites = append(r.Sites, Site{Name: name, Speed: float64(1 + site), View: view})
	}
	for i := range 2 + random.IntN(25) {
		task := workflow.Task{
			Runtimes:  []agreement.Runtime{{Seconds: 1 + random.Int64N(90)}},
			NotBefore: now + random.Int64N(100) - 50,
			Deadline:  now + random.Int64N(3000),
			Demand: adapters.Demand{
				Cores:     1 + random.Int64N(4),
				Memory:    2 * gibibyte * random.Int64N(4),
				Resources: []agreement.Resource{{Name: "licence", Amount: random.Int64N(3)}},
			},
		}
		for range min(i, random.IntN(3)) {
			task.After = append(task.After, workflow.Edge{From: random.IntN(i), Gap: random.Int64N(3), Bytes: random.Int64N(300)})
		}
		r.Workflow.Tasks = append(r.Workflow.Tasks, task)
		r.Workflow.Groups = append(r.Workflow.Groups, []int{i})
	}
	return r
}

func TestOnPoolsTheModelAgreesWithTheViews(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 2))
		p, err := newProblem(poolRequest(random))
		if err != nil {
			t.Fatal(err)
		}
		s := &search{problem: p}
		views, model := viewDrafter{s}, newModelDrafter(s, p.newModel(horizon))
		how := strategy{
			order:  p.rank(rankings[0], false),
			site:   func(task int) int { return task%3 - 1 },
			thrift: []float64{random.Float64(), random.Float64()},
		}
		want, got := views.draft(how), model.draft(how)
		if !slices.Equal(got.sites, want.sites) || !slices.Equal(got.spans, want.spans) || got.compare(want) != 0 {
			t.Fatalf("seed %d: the model gives %+v, and the views %+v", seed, got, want)
		}
		if !slices.Equal(model.justify(got), views.justify(want)) {
			t.Fatalf("seed %d: they justify a plan differently", seed)
		}
		if !model.holds(got) {
			t.Fatalf("seed %d: the views cannot match the model's draft", seed)
		}
	}
}

func TestTheRadixSortAgreesWithThePlainOne(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for bits := range 60 {
		keys := make([]int64, 1+random.IntN(300))
		for i := range keys {
			keys[i] = random.Int64N(1<<bits) - 500
		}
		if !slices.Equal(ascendingTimes(keys), ascending(keys)) {
			t.Errorf("they differ on keys of %d bits", bits)
		}
	}
}
