package adapters_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/builtin"
	"parley.example/parley/adapters/sitetest"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/slottable"
)

func span(start, end int64) slottable.Span { return slottable.Span{Start: start, End: end} }

func nodes(cores ...int64) *adapters.Survey {
	s := &adapters.Survey{}
	for i, n := range cores {
		s.Nodes = append(s.Nodes, adapters.Node{Name: fmt.Sprint("n", i+1), Cores: n})
	}
	return s
}

func TestTheBuiltinSiteAndTheFakeKeepTheContract(t *testing.T) {
	site, err := builtin.New(adapters.Pool{Nodes: 4})
	if err != nil {
		t.Fatal(err)
	}
	sitetest.Test(t, site, adapters.User{})
	sitetest.Test(t, sitetest.NewFake(4, 2), adapters.User{Name: "alice"})
}

func TestWhatADemandTakesFromAPool(t *testing.T) {
	pool := &adapters.Pool{Nodes: 4, CoresPerNode: 8, MemoryPerNode: 100, Resources: api.Amounts{"gpus": 2}}
	view := adapters.NewView(&adapters.Survey{Pool: pool}, adapters.Policy{}, nil, nil, 0)
	gpus := func(n int64) []agreement.Resource { return []agreement.Resource{{Name: "gpus", Amount: n}} }
	for _, c := range []struct {
		demand adapters.Demand
		want   string
	}{
		{adapters.Demand{Cores: 3}, "map[cores:3]"},
		{adapters.Demand{Cores: 9, Exclusive: true}, "map[cores:16]"},
		{adapters.Demand{Nodes: 2}, "map[cores:16]"},
		{adapters.Demand{Nodes: 2, CoresPerNode: 3, MemoryPerNode: 10}, "map[cores:6 memory:20]"},
		{adapters.Demand{Resources: gpus(2)}, "map[gpus:2]"},
		{adapters.Demand{Resources: gpus(3)}, "has 2 gpus, not 3"},
		{adapters.Demand{Nodes: 5, CoresPerNode: 1}, "has 4 nodes, not 5"},
		{adapters.Demand{Nodes: 2, Cores: 18}, "has 8 cores on a node, not 9"},
		{adapters.Demand{Cores: 1, Memory: 401}, "has 400 bytes of memory, not 401"},
	} {
		got := fmt.Sprint(view.Admit(&c.demand, 1))
		if got == "<nil>" {
			claim, _ := view.Pick(&c.demand, span(0, 1))
			got = fmt.Sprint(claim.Amounts())
		}
		if got != c.want {
			t.Errorf("%+v: got %s, want %s", c.demand, got, c.want)
		}
	}
}

func TestFreeTimeIsWorkedOutForEachNode(t *testing.T) {
	view := adapters.NewView(nodes(1, 1, 1, 1), adapters.Policy{}, []adapters.Claim{
		{Span: span(0, 10), Hosts: []string{"n1", "n2"}},
		{Span: span(10, 20), Hosts: []string{"n3", "n4"}},
	}, nil, 0)
	if got := view.Earliest(&adapters.Demand{Nodes: 1}, 0, 20); got != 10 {
		t.Errorf("two nodes are always free, but none throughout: got %d, want 10", got)
	}
}

func TestABookingLeavesRoomForTheQueue(t *testing.T) {
	s := nodes(4, 4)
	s.Running = []adapters.Job{{Nodes: 1, Cores: 4, Seconds: 100, Hosts: []string{"n1"}}}
	s.Queued = []adapters.Job{{Nodes: 2, Cores: 8, Seconds: 50}, {Nodes: 1, Cores: 1, Seconds: 30}, {Nodes: 1, Cores: 1, Seconds: 30}, {Nodes: 9, Cores: 9, Seconds: 5}}
	for _, c := range []struct {
		jump         bool
		length, want int64
	}{{false, 70, 30}, {false, 71, 150}, {true, 500, 0}} {
		if got := adapters.NewView(s, adapters.Policy{JumpQueue: c.jump}, nil, nil, 0).Earliest(&adapters.Demand{Nodes: 1}, 0, c.length); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestCapsAndNodesThatAreDown(t *testing.T) {
	s := nodes(4, 4, 4, 4)
	s.Nodes[3].Down = true
	view := adapters.NewView(s, adapters.Policy{MaxCoresAtOnce: 8, MaxDuration: 60}, nil, nil, 0)
	for _, c := range []struct {
		demand adapters.Demand
		length int64
		says   string
	}{
		{adapters.Demand{Cores: 8}, 61, "max_duration"}, {adapters.Demand{Cores: 9}, 60, "max_cores_at_once), not 12"},
		{adapters.Demand{Nodes: 4}, 60, "nodes down"}, {adapters.Demand{Nodes: 5}, 60, "has 4 suitable nodes"},
	} {
		if err := view.Admit(&c.demand, c.length); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

// Random bookings are checked against a search of every second.
func TestNodeViewAgreesWithBruteForce(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		const count, cores = 6, 2
		limit := int64(4 + 2*random.IntN(6))
		view := adapters.NewView(nodes(slices.Repeat([]int64{cores}, count)...), adapters.Policy{MaxCoresAtOnce: limit}, nil, nil, 0)
		var held []adapters.Claim
		fits := func(need int64, s slottable.Span) bool {
			busy := map[string]bool{}
			for at := s.Start; at < s.End; at++ {
				used := need * cores
				for _, c := range held {
					for _, host := range c.Hosts {
						if c.Start <= at && at < c.End {
							busy[host], used = true, used+cores
						}
					}
				}
				if used > limit {
					return false
				}
			}
			return int64(count-len(busy)) >= need
		}
		for range 40 {
			d, from, length := &adapters.Demand{Nodes: 1 + random.Int64N(2)}, random.Int64N(60), 1+random.Int64N(12)
			want := from
			for !fits(d.Nodes, span(want, want+length)) {
				want++
			}
			before := view.Fork()
			claim, ok := view.Pick(d, span(want, want+length))
			if got := view.Earliest(d, from, length); got != want || !ok {
				t.Fatalf("seed %d: Earliest = %d and Pick = %v, want %d", seed, got, ok, want)
			}
			view.Occupy(claim)
			held = append(held, claim)
			if view.Fits(claim) || !before.Fits(claim) {
				t.Fatalf("seed %d: Occupy missed the view, or reached its fork", seed)
			}
			if random.IntN(4) == 0 {
				view.Release(held[0])
				held = held[1:]
			}
		}
	}
}

func ExampleNewView() {
	maintenance := adapters.Claim{Span: span(0, 3600), Hosts: []string{"n1"}}
	view := adapters.NewView(nodes(8, 8), adapters.Policy{}, []adapters.Claim{maintenance}, nil, 0)
	fmt.Println(view.Earliest(&adapters.Demand{Cores: 8}, 0, 60), view.Earliest(&adapters.Demand{Cores: 9}, 0, 60))
	// Output: 0 3600
}

// The twin keeps the free cores of each node at each second.
func TestALargerNodeViewAgreesWithBruteForce(t *testing.T) {
	const horizon = 2000
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		sizes := slices.Concat(slices.Repeat([]int64{2}, 25), slices.Repeat([]int64{4}, 14), []int64{8, 8})
		survey := nodes(sizes...)
		view := adapters.NewView(survey, adapters.Policy{}, nil, nil, 0)
		taken := map[string]*[horizon]int64{}
		for _, n := range survey.Nodes {
			taken[n.Name] = new([horizon]int64)
		}
		count := func(c adapters.Claim, by int64) {
			for _, host := range c.Hosts {
				for at := c.Start; at < c.End; at++ {
					taken[host][at] += by
				}
			}
		}
		free := func(d *adapters.Demand, s slottable.Span) (hosts []string, cores int64) {
			for _, n := range survey.Nodes {
				if n.Cores >= d.CoresPerNode && slices.Max(taken[n.Name][s.Start:s.End]) == 0 {
					hosts = append(hosts, n.Name)
					cores += n.Cores
				}
			}
			return hosts, cores
		}
		var held []adapters.Claim
		for range 120 {
			d := []*adapters.Demand{
				{Nodes: 1 + random.Int64N(30)}, {Cores: 1 + random.Int64N(60)}, {Nodes: 1 + random.Int64N(9), CoresPerNode: 4}, {Nodes: 1 + random.Int64N(2), CoresPerNode: 8},
			}[random.IntN(4)]
			from, length := random.Int64N(200), 1+random.Int64N(12)
			want := from
			hosts, cores := free(d, span(want, want+length))
			for int64(len(hosts)) < d.Nodes || cores < d.Cores {
				want++
				hosts, cores = free(d, span(want, want+length))
			}
			claim, ok := view.Pick(d, span(want, want+length))
			if got := view.Earliest(d, from, length); got != want || !ok || !slices.Equal(claim.Hosts, hosts[:len(claim.Hosts)]) {
				t.Fatalf("seed %d, %+v: Earliest = %d, want %d; picked %v of %v", seed, d, got, want, claim.Hosts, hosts)
			}
			if random.IntN(5) == 0 { // somebody else's reservation, which need not be free
				claim.Span = span(from, from+3*length)
			}
			view.Fork().Occupy(adapters.Claim{Span: span(0, horizon), Hosts: hosts})
			view.Occupy(claim)
			count(claim, +1)
			held = append(held, claim)
			if i := random.IntN(3 * len(held)); i < len(held) {
				view.Release(held[i])
				count(held[i], -1)
				held = slices.Delete(held, i, i+1)
			}
		}
		for slot, amounts := range view.Slots(0) {
			hosts, cores := free(&adapters.Demand{}, span(slot.Start, min(slot.End, horizon)))
			if amounts[api.Nodes] != int64(len(hosts)) || amounts[api.Cores] != cores || slot.End != view.NextChange(slot.Start) {
				t.Fatalf("seed %d: %v has %v, want %d nodes and %d cores", seed, slot, amounts, len(hosts), cores)
			}
		}
	}
}
