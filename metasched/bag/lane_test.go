package bag

import (
	"strings"
	"testing"

	"parley.example/parley/adapters"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/metasched/dispatch"
	"parley.example/parley/metasched/sites"
)

func TestLanesKeepToTheSizesOfTheirNodes(t *testing.T) {
	v := &venue{Snapshot: &sites.Snapshot{Hosts: []adapters.Node{{Name: "a", Cores: 2}, {Name: "b", Cores: 6}}}}
	place := dispatch.Place{Claim: adapters.Claim{Cores: 8, Hosts: []string{"a", "b"}}}
	for cores, want := range map[int64]string{1: "a b a b b b b b", 2: "a b b b", 4: "b", 8: "a+b"} {
		b := &Bag{}
		b.Demand.Cores = cores
		var got []string
		for _, l := range b.divide(v, place, int(8/cores)) {
			got = append(got, strings.Join(l.claim.Hosts, "+"))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("tasks of %d cores: got %q, want %q", cores, got, want)
		}
	}
}

func TestEachLaneHasItsTasksGPUsAndMemory(t *testing.T) {
	v := &venue{Snapshot: &sites.Snapshot{Hosts: []adapters.Node{
		{Name: "a", Cores: 8, Memory: 64, Resources: api.Amounts{"gpus": 1}},
		{Name: "b", Cores: 8, Memory: 64, Resources: api.Amounts{"gpus": 3}},
	}}}
	place := dispatch.Place{Claim: adapters.Claim{Cores: 16, Hosts: []string{"a", "b"}}}
	b := &Bag{}
	b.Demand = adapters.Demand{Cores: 1, MemoryPerNode: 16, Resources: []agreement.Resource{{Name: "gpus", Amount: 1}}}
	var hosts []string
	for _, l := range b.divide(v, place, 4) {
		hosts = append(hosts, l.claim.Hosts...)
		if adapters.CountGPUs(l.claim.Resources) != 1 || l.claim.Memory != 16 {
			t.Errorf("a lane has %+v", l.claim)
		}
	}
	if got := strings.Join(hosts, " "); got != "a b b b" {
		t.Errorf("the lanes are on %s", got)
	}
}
