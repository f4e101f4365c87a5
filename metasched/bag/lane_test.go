package bag

import (
	"strings"
	"testing"

	"parley.example/parley/adapters"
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
