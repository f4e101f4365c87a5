package sites

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"parley.example/parley/adapters"
	"parley.example/parley/internal/store"
	"parley.example/parley/slottable"
)

func TestAuditOfLeasesAtClusters(t *testing.T) {
	const now = 1000
	span := slottable.Span{Start: now + 100, End: now + 200}
	lease := func(buyer string, delivered bool, hosts ...string) *leaseRecord {
		return &leaseRecord{Lease: Lease{Buyer: buyer, Span: span}, Site: "farm", Hosts: hosts, Delivered: delivered}
	}
	backing := func(client string, state State, hosts ...string) *Reservation {
		return &Reservation{Site: "farm", Client: client, State: state, Backing: &Backing{}, Claim: adapters.Claim{Span: span, Hosts: hosts}}
	}
	const unbacked, twice = "has no reservation", "is leased twice"
	for name, c := range map[string]struct {
		leases   []*leaseRecord
		backings []*Reservation
		breach   string
	}{
		"backed":              {[]*leaseRecord{lease("alice", true, "n1")}, []*Reservation{backing("alice", Held, "n1")}, ""},
		"yet to be delivered": {[]*leaseRecord{lease("alice", false, "n1")}, nil, ""},
		"yet to be refunded":  {[]*leaseRecord{lease("alice", true, "n1")}, []*Reservation{backing("alice", Lost, "n1")}, ""},
		"released":            {[]*leaseRecord{lease("alice", true, "n1")}, []*Reservation{backing("alice", Released, "n1")}, unbacked},
		"a node short":        {[]*leaseRecord{lease("alice", true, "n1", "n2")}, []*Reservation{backing("alice", Held, "n1")}, unbacked},
		"another client's":    {[]*leaseRecord{lease("alice", true, "n1")}, []*Reservation{backing("bob", Held, "n1")}, unbacked},
		"sold twice":          {[]*leaseRecord{lease("alice", false, "n1"), lease("bob", false, "n2", "n1")}, nil, twice},
	} {
		t.Run(name, func(t *testing.T) {
			var b store.Batch
			for i, lease := range c.leases {
				leases.Put(&b, leaseKey("lot", i), lease)
			}
			for i, r := range c.backings {
				reservations.Put(&b, fmt.Sprint(adapters.KeyPrefix, i), r)
			}
			writer, err := (&store.Memory{}).Open()
			if err != nil {
				t.Fatal(err)
			}
			if err := writer.Submit(&b)(); err != nil {
				t.Fatal(err)
			}
			breaches, err := Audit(t.Context(), writer, nil, now, func(string) bool { return false })
			found := errors.Join(breaches...)
			if err != nil || (found == nil) != (c.breach == "") || !strings.Contains(fmt.Sprint(found), c.breach) {
				t.Errorf("got %v, %v; want %q", found, err, c.breach)
			}
		})
	}
}
